# The package lands in python/ of the build folder; put that on PYTHONPATH.
if(NOT SKBUILD AND NOT DEFINED Python_ROOT_DIR)
  set(Python_ROOT_DIR ${TILEC_DEPENDENCY_PREFIX})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/tilec)
nanobind_add_module(tilec_python NB_SUPPRESS_WARNINGS NOMINSIZE arrays.cpp module.cpp shapes.cpp)
target_link_libraries(tilec_python PRIVATE tilec_jit)
target_compile_definitions(tilec_python PRIVATE NDEBUG)  # or nanobind checks the lock at each change of a count
# The C++ library is linked in, and must not be mixed with the copy that another extension loads.
target_link_options(tilec_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(tilec_python PROPERTIES OUTPUT_NAME _tilec LIBRARY_OUTPUT_DIRECTORY ${package})
foreach(file __init__.py _operators.py _tilec.pyi py.typed)
  configure_file(tilec/${file} ${package}/${file} COPYONLY)
endforeach()

if(SKBUILD)
  # Both look for NVRTC in NVIDIA's wheels beside their own, whether or not the environment is activated.
  set(nvrtc nvidia/cu13/lib nvidia/cuda_nvrtc/lib)
  set(site lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages)
  list(TRANSFORM nvrtc PREPEND $ORIGIN/../ OUTPUT_VARIABLE from_package)
  list(TRANSFORM nvrtc PREPEND $ORIGIN/../${site}/ OUTPUT_VARIABLE from_scripts)
  set_target_properties(tilec_python PROPERTIES INSTALL_RPATH "${from_package}")
  set_target_properties(tilec PROPERTIES INSTALL_RPATH "${from_scripts}")
  install(TARGETS tilec_python DESTINATION tilec)
  install(TARGETS tilec DESTINATION ${SKBUILD_SCRIPTS_DIR})

  set(licences ${SKBUILD_METADATA_DIR}/licenses)
  tilec_install_licences(${licences})
  file(GLOB nanobind_licence ${NB_DIR}-*.dist-info/licenses/*)
  install(FILES ${nanobind_licence} DESTINATION ${licences}/nanobind)
  # The hash table inside nanobind has its licence only at the top of its headers.
  install(FILES ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h DESTINATION ${licences}/nanobind)
endif()

if(TILEC_TESTS)
  add_test(NAME python COMMAND ${Python_EXECUTABLE} -m unittest discover tests/python
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(python PROPERTIES ENVIRONMENT
                       "PYTHONPATH=${PROJECT_BINARY_DIR}/python;TILEC_CACHE_DIR=${PROJECT_BINARY_DIR}/python/cache")
endif()
