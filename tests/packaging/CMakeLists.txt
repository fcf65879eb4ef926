# Runs a script on this build, which it installs. Ninja is among the dependencies.
function(tilec_packaging_test name script)
  add_test(NAME packaging/${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${PROJECT_BINARY_DIR} ${ARGN})
  set_tests_properties(packaging/${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS slow
                       ENVIRONMENT_MODIFICATION PATH=path_list_append:${TILEC_DEPENDENCY_PREFIX}/bin)
endfunction()

tilec_packaging_test(archive archive.sh)
tilec_packaging_test(hip hip.sh)
tilec_packaging_test(manual manual.sh)
tilec_packaging_test(make rebuilds.sh "Unix Makefiles")
tilec_packaging_test(ninja rebuilds.sh Ninja)

# Only tells clang-tidy how the sample is compiled.
add_library(tilec_sample OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/samples/cpp/main.cpp)
target_link_libraries(tilec_sample PRIVATE tilec::tilec)
target_compile_definitions(tilec_sample PRIVATE MATMUL_TILE="matmul.tile")
