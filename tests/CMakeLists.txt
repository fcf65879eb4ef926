find_package(doctest CONFIG REQUIRED)

add_library(tilec_test_main STATIC main.cpp)
target_link_libraries(tilec_test_main PUBLIC tilec_common doctest::doctest)
target_include_directories(tilec_test_main PUBLIC .)
target_compile_definitions(tilec_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                                  TILEC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

tilec_folder(support USES jit test_main)

# Makes the program test_NAME from tests/NAME, linked with the folders named after it.
function(tilec_test name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(test_${name} ${sources})
  list(TRANSFORM ARGN PREPEND tilec_)
  target_link_libraries(test_${name} PRIVATE tilec_test_main ${ARGN})
  add_test(NAME ${name} COMMAND test_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

tilec_test(tree tree)
tilec_test(layout layout)
tilec_test(front front interpret)
tilec_test(interpret interpret front)
tilec_test(emit jit)
tilec_test(emulator emulator emit)
tilec_test(passes schedule front)
tilec_test(jit jit)
tilec_test(cli jit)
tilec_test(random support)
tilec_test(samples support)
tilec_test(constructs support)

if(TARGET test_cli AND TARGET tilec)
add_dependencies(test_cli tilec)
target_compile_definitions(test_cli PRIVATE TILEC_PROGRAM="$<TARGET_FILE:tilec>")
endif()
