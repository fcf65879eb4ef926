cmake_minimum_required(VERSION 3.25)
project(tilec VERSION 0.1.0 LANGUAGES CXX)

option(TILEC_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TILEC_PYTHON "Build the Python module" OFF)
set(TILEC_SANITIZERS "" CACHE STRING "What to give -fsanitize=, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# A project that includes this one and names no kind of build still gets a fast compiler.
add_compile_options($<$<CONFIG:>:-O2>)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
add_link_options(LINKER:--gc-sections)
if(TILEC_SANITIZERS)
  set(tilec_sanitizing -fsanitize=${TILEC_SANITIZERS})
  add_compile_options(${tilec_sanitizing} -fno-sanitize-recover=all)
  add_link_options(${tilec_sanitizing})
else()
  # The programs need only the C library, so they can be copied to another machine, and they start quickly.
  add_link_options(-static-libstdc++ -static-libgcc)
endif()

include(cmake/dependencies.cmake)
include(cmake/folders.cmake)
include(cmake/grammar.cmake)

tilec_folder(src/tree)
tilec_folder(src/layout USES tree)
tilec_folder(src/target USES layout)
tilec_folder(src/front USES tree PRIVATE tilec_grammar EMBEDS src/front/*.tile)
tilec_folder(src/interpret USES tree)
tilec_folder(src/emit USES target EMBEDS runtime/device/*)
tilec_folder(src/analysis USES tree)
tilec_folder(src/passes USES analysis target)
tilec_folder(src/schedule USES passes)
tilec_folder(src/explain USES schedule)
tilec_folder(runtime/emulator USES tree EMBEDS runtime/emulator/shim/*)
tilec_folder(runtime/jit USES front interpret schedule emit emulator PRIVATE cereal::cereal EMBEDS runtime/jit/*.tile)

set_source_files_properties(src/tree/text.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY)
target_compile_options(tilec_emulator PRIVATE -O3)  # in every kind of build, most of the tests' time goes here
if(TILEC_SANITIZERS)  # which cannot follow the calls on its many stacks
  target_compile_options(tilec_emulator PRIVATE --param=asan-stack=0 --param=tsan-instrument-func-entry-exit=0)
endif()
target_compile_definitions(tilec_emulator PRIVATE TILEC_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
target_compile_definitions(tilec_jit PRIVATE TILEC_DEPENDENCY_PREFIX="${TILEC_DEPENDENCY_PREFIX}")
set_source_files_properties(runtime/jit/compiler.cpp runtime/jit/reproducer.cpp
                            PROPERTIES COMPILE_DEFINITIONS TILEC_VERSION="${PROJECT_VERSION}")
set_source_files_properties(runtime/jit/redis.cpp PROPERTIES COMPILE_DEFINITIONS TILEC_HIREDIS="${TILEC_HIREDIS}"
                            INCLUDE_DIRECTORIES ${TILEC_HIREDIS_INCLUDE} OBJECT_DEPENDS ${TILEC_HIREDIS})
target_link_options(tilec_jit INTERFACE LINKER:--build-id)  # the caches tell builds apart by it

file(GLOB commands CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(tilec ${commands})
target_link_libraries(tilec PRIVATE tilec_jit tilec_explain CLI11::CLI11)
target_compile_definitions(tilec PRIVATE TILEC_VERSION="${PROJECT_VERSION}")

if(NOT SKBUILD)
  include(cmake/package.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(sample ${PROJECT_SOURCE_DIR}/samples/matmul.tile -k matmul)
  add_custom_target(demo USES_TERMINAL VERBATIM
    COMMAND tilec emit ${sample} --target sm_90 -o matmul.cu
    COMMAND ${CMAKE_COMMAND} -E echo "The CUDA is in ${PROJECT_BINARY_DIR}/matmul.cu"
    COMMAND tilec compile ${sample} --target sm_90 -o matmul.cubin
    COMMAND tilec run ${sample} M=200 N=264 K=136 --device emulate:sm_90 --check
    COMMAND tilec run ${sample} M=200 N=264 K=136 --check)
endif()

if(TILEC_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tests/packaging)
endif()
if(TILEC_PYTHON)
  add_subdirectory(runtime/python)
endif()
