# tilec_add_library: a static library of launchers, and a header for each source. See docs/cmake.md.
if(CMAKE_VERSION VERSION_LESS 3.25)
  message(FATAL_ERROR "tilec needs CMake 3.25 or later")
endif()
cmake_policy(VERSION 3.25)

# Sets `compile` to the vendor's command, which lacks only the name of a file of options at its end, and `runtime` to
# the library that the result needs. The project need not enable the vendor's language.
function(_tilec_find_toolkit targets)
  if(targets MATCHES "gfx")
    find_package(hip CONFIG REQUIRED)
    find_program(TILEC_HIPCC hipcc HINTS ${HIP_BIN_INSTALL_DIR} REQUIRED)
    set(compiler ${TILEC_HIPCC})
    set(compile ${compiler} -std=c++17 -O3 -fPIC @)
    set(runtime hip::host)
    return(PROPAGATE compiler compile runtime)
  endif()
  find_package(CUDAToolkit 12.5 REQUIRED)
  set(compiler ${CUDAToolkit_NVCC_EXECUTABLE})
  set(compile ${compiler} -O2 -Xcompiler=-fPIC)
  if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND compile -ccbin ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  list(APPEND compile --options-file=)
  string(TOLOWER "${CMAKE_CUDA_RUNTIME_LIBRARY}" kind)
  set(runtime CUDA::cudart_static)
  if(kind STREQUAL "shared")
    set(runtime CUDA::cudart)
  endif()
  return(PROPAGATE compiler compile runtime)
endfunction()

# Sets `options` to what `tilec emit` needs of the caller's arg_ variables.
function(_tilec_emit_options)
  foreach(paths INCLUDE_DIRECTORIES SCHEDULES)
    list(TRANSFORM arg_${paths} PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ REGEX "^[^/]")
  endforeach()
  list(TRANSFORM arg_OPTIONAL_TENSORS APPEND =on)
  set(options ${arg_OPTIONAL_TENSORS} ${arg_OPTIONS})
  set(keywords TARGETS KERNELS DEFINES SHAPES INCLUDE_DIRECTORIES SCHEDULES PREFIX)
  set(flags --target --kernel --define --shape --include --schedule --prefix)
  foreach(keyword flag IN ZIP_LISTS keywords flags)
    foreach(value IN LISTS arg_${keyword})
      list(APPEND options ${flag} ${value})
    endforeach()
  endforeach()
  return(PROPAGATE options)
endfunction()

function(tilec_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PREFIX"
    "SOURCES;TARGETS;KERNELS;DEFINES;SHAPES;OPTIONAL_TENSORS;INCLUDE_DIRECTORIES;SCHEDULES;OPTIONS;COMPILE_OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR NOT DEFINED arg_SOURCES)
    message(FATAL_ERROR "Write tilec_add_library(${name} SOURCES file.tile ...)")
  endif()
  if(NOT DEFINED arg_TARGETS)
    set(arg_TARGETS portable sm_90)
  endif()
  _tilec_emit_options()
  _tilec_find_toolkit("${arg_TARGETS}")

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.tilec)
  file(MAKE_DIRECTORY ${folder}/emitted ${folder}/include)
  add_library(${name} STATIC)
  set(lists "")
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source STEM LAST_ONLY stem)
    set(emitted ${folder}/emitted/${stem})
    if("${emitted}.unused" IN_LIST lists)
      message(FATAL_ERROR "Two sources of ${name} would both give ${stem}.h: rename ${source}")
    endif()
    list(APPEND lists ${emitted}.unused)
    add_custom_command(OUTPUT ${emitted}.cu BYPRODUCTS ${emitted}.h ${emitted}.flags ${emitted}.unused
      COMMAND tilec::program emit ${source} ${options} --output ${emitted}.cu --header ${emitted}.h
              --depfile ${emitted}.d --flags ${emitted}.flags --unused ${emitted}.unused
      # For Make, CMake otherwise remembers every past import, and one that was deleted is out of date for ever.
      COMMAND ${CMAKE_COMMAND} -E rm -f CMakeFiles/${name}.dir/compiler_depend.internal
      DEPENDS ${source} tilec::program DEPFILE ${emitted}.d COMMENT "Translating ${stem}.tile" VERBATIM)
    # A file that comes out the same keeps its time, so that editing a kernel's body does not recompile its callers.
    foreach(kept ${stem}.cu include/${stem}.h)
      cmake_path(GET kept EXTENSION LAST_ONLY extension)
      add_custom_command(OUTPUT ${folder}/${kept} DEPENDS ${emitted}.cu COMMENT "" VERBATIM
        COMMAND ${CMAKE_COMMAND} -E copy_if_different ${emitted}${extension} ${folder}/${kept})
    endforeach()
    add_custom_command(OUTPUT ${folder}/${stem}.o DEPENDS ${folder}/${stem}.cu ${compiler}
      COMMAND ${compile}emitted/${stem}.flags ${arg_COMPILE_OPTIONS} -c ${stem}.cu -o ${stem}.o
      WORKING_DIRECTORY ${folder} COMMENT "Compiling ${stem}.cu" VERBATIM)
    target_sources(${name} PRIVATE ${source} ${folder}/include/${stem}.h ${folder}/${stem}.o)
  endforeach()

  list(TRANSFORM lists REPLACE "unused$" cu OUTPUT_VARIABLE translations)
  add_custom_command(OUTPUT ${folder}/names-checked DEPENDS ${translations} COMMENT "" VERBATIM
    COMMAND ${CMAKE_COMMAND} -DLIBRARY=${name} "-DLISTS=${lists}"
            -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/tilec-check-names.cmake
    COMMAND ${CMAKE_COMMAND} -E touch ${folder}/names-checked)
  target_sources(${name} PRIVATE ${folder}/names-checked)

  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${folder}/include>)
  target_link_libraries(${name} INTERFACE ${runtime} $<$<LINK_LANGUAGE:C>:stdc++> m)
  # Any language that the project has can make the archive.
  foreach(language HIP CUDA CXX C)
    if(CMAKE_${language}_COMPILER_LOADED)
      set_target_properties(${name} PROPERTIES LINKER_LANGUAGE ${language})
    endif()
  endforeach()
endfunction()
