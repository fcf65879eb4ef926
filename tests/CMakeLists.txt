find_package(doctest CONFIG REQUIRED)

# The tests spend their time in the libraries, and compile sooner with less optimisation.
if(TILEC_SANITIZERS)
  add_compile_definitions(TILEC_SANITIZED)
else()
  add_compile_options(-O1)
endif()

add_library(tilec_test_main STATIC host.cpp main.cpp)
target_link_libraries(tilec_test_main PUBLIC tilec_common doctest::doctest)
target_include_directories(tilec_test_main PUBLIC .)
target_compile_definitions(tilec_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                                  TILEC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS TILEC_TEST_CACHE="${PROJECT_BINARY_DIR}/cache")

get_property(folders GLOBAL PROPERTY TILEC_FOLDERS)
add_test(NAME layers COMMAND ${CMAKE_COMMAND} "-DFOLDERS=${folders}" -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

tilec_folder(support USES jit)
target_link_libraries(tilec_support PUBLIC tilec_test_main)

# Makes the program test_NAME from tests/NAME, linked with the folders named after it.
function(tilec_test_program name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(test_${name} ${sources})
  list(TRANSFORM ARGN PREPEND tilec_)
  target_link_libraries(test_${name} PRIVATE tilec_test_main ${ARGN})
endfunction()

function(tilec_run_test name program)
  add_test(NAME ${name} COMMAND ${program} ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

function(tilec_test name)
  tilec_test_program(${name} ${ARGN})
  tilec_run_test(${name} test_${name})
endfunction()

# Runs a program that is built on support/check.h once for each device, so that they run side by side, and a GPU that
# is absent shows as skipped.
function(tilec_device_test name)
  tilec_test_program(${name} support)
  foreach(device cpu emulate:sm_80 emulate:sm_90 emulate:gfx942 gpu gpu:sm_80)
    tilec_run_test(${name}/${device} test_${name} --test-suite-exclude=code)
    set_property(TEST ${name}/${device} APPEND PROPERTY ENVIRONMENT TILEC_TEST_DEVICES=${device})
    set_property(TEST ${name}/${device} PROPERTY SKIP_RETURN_CODE 77)
  endforeach()
  set_property(TEST ${name}/emulate:sm_80 ${name}/gpu:sm_80 PROPERTY LABELS slow)
endfunction()

tilec_test(front front interpret)
tilec_test(interpret support)
tilec_test(emit jit)
tilec_test(emulator emulator emit)
tilec_test(algebra analysis target)
tilec_test(jit jit)
tilec_test(cli jit)
tilec_test(fuzz jit)
target_sources(test_fuzz PRIVATE ../src/cli/tensor_files.cpp)
option(TILEC_FUZZERS "Link the fuzz targets with libFuzzer; see tests/fuzz/libfuzzer/run.sh" OFF)
if(TILEC_FUZZERS)
  foreach(target front_end tensor_files)
    add_executable(fuzz_${target} fuzz/${target}.cpp fuzz/libfuzzer/entry.cc)
    target_compile_definitions(fuzz_${target} PRIVATE TARGET=${target})
    target_include_directories(fuzz_${target} PRIVATE .)
    target_link_libraries(fuzz_${target} PRIVATE tilec_tree -fsanitize=fuzzer)
  endforeach()
  target_link_libraries(fuzz_front_end PRIVATE tilec_front)
  target_sources(fuzz_tensor_files PRIVATE ../src/cli/tensor_files.cpp ../runtime/jit/tensor.cpp ../runtime/jit/system.cpp)
endif()
tilec_test_program(api jit)
tilec_run_test(api test_api --test-suite-exclude=gpu)
tilec_run_test(api/gpu test_api --test-suite=gpu)
set_property(TEST api/gpu PROPERTY SKIP_REGULAR_EXPRESSION "test cases: +0 ")
foreach(compiler nvcc hipcc)
  tilec_run_test(api/declarations/${compiler} bash tests/api/declarations.sh ${compiler})
  set_property(TEST api/declarations/${compiler} PROPERTY SKIP_RETURN_CODE 77)
endforeach()
tilec_device_test(random)
tilec_device_test(samples)
tilec_device_test(constructs)
tilec_run_test(constructs/other-targets test_constructs --source-file=*products*)
set_property(TEST constructs/other-targets APPEND PROPERTY ENVIRONMENT
             TILEC_TEST_DEVICES=emulate:sm_86,emulate:sm_89,emulate:sm_100,emulate:sm_120,emulate:gfx90a,emulate:gfx1100,emulate:gfx1201)
tilec_run_test(samples/other-targets test_samples --test-suite-exclude=code)
set_property(TEST samples/other-targets APPEND PROPERTY ENVIRONMENT
             TILEC_TEST_DEVICES=emulate:sm_120,emulate:gfx1100,emulate:gfx1201)
tilec_run_test(random/code test_random --test-suite=code)
tilec_run_test(random/other-targets test_random --test-suite-exclude=code)
set_property(TEST random/other-targets APPEND PROPERTY ENVIRONMENT
             TILEC_TEST_DEVICES=emulate:gfx90a,emulate:gfx1100,emulate:gfx1201)
tilec_test_program(tuning support)
tilec_run_test(tuning test_tuning --test-suite-exclude=drawn,ahead)
tilec_run_test(tuning/ahead test_tuning --test-suite=ahead)
tilec_run_test(tuning/drawn test_tuning --test-suite=drawn)
set_property(TEST tuning/drawn APPEND PROPERTY ENVIRONMENT TILEC_TEST_DEVICES=emulate:sm_90)
tilec_run_test(samples/code test_samples --test-suite=code)
if(TILEC_INSTALL_DEPENDENCIES)
  tilec_conda_prefix(old_nvrtc ${CMAKE_CURRENT_SOURCE_DIR}/old-nvrtc.yml)
  tilec_run_test(samples/old-nvrtc test_samples --no-skip "--test-case=an early NVRTC*")
  set_tests_properties(samples/old-nvrtc PROPERTIES LABELS slow ENVIRONMENT LD_LIBRARY_PATH=${old_nvrtc}/lib)
endif()
find_program(TILEC_NVDISASM nvdisasm REQUIRED)
find_program(TILEC_OBJDUMP llvm-objdump-19 REQUIRED)
set_source_files_properties(samples/disassembly.cpp PROPERTIES COMPILE_DEFINITIONS
                            "TILEC_NVDISASM=\"${TILEC_NVDISASM}\";TILEC_OBJDUMP=\"${TILEC_OBJDUMP}\"")
set_property(TEST samples/code samples/emulate:sm_90 samples/other-targets PROPERTY LABELS slow)

find_program(TILEC_REDIS_SERVER redis-server REQUIRED)
add_library(test_api_driver MODULE api/programs/driver.cpp)
set_target_properties(test_api_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/stand-in)
add_library(test_api_hip MODULE api/programs/hip.cpp)
target_link_libraries(test_api_hip PRIVATE tilec_emulator)
set_target_properties(test_api_hip PROPERTIES OUTPUT_NAME amdhip64 SUFFIX .so.7
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/stand-in-hip)
add_custom_command(TARGET test_api_hip POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink libamdhip64.so.7
                                                          $<TARGET_FILE_DIR:test_api_hip>/libhiprtc.so.7)
add_executable(test_api_client api/programs/client.cpp)
target_link_libraries(test_api_client PRIVATE tilec_jit)
add_executable(test_api_rocm api/programs/rocm.cpp)
target_link_libraries(test_api_rocm PRIVATE tilec_jit)
add_dependencies(test_api test_api_rocm tilec test_api_driver test_api_hip test_api_client)
target_compile_definitions(test_api PRIVATE TILEC_REDIS_SERVER="${TILEC_REDIS_SERVER}"
                                            TILEC_DEPENDENCY_PREFIX="${TILEC_DEPENDENCY_PREFIX}")

add_executable(bench_launch ../bench/launch.cpp)
target_include_directories(bench_launch PRIVATE .)
target_link_libraries(bench_launch PRIVATE tilec_jit)
add_library(bench_interface MODULE ../bench/interface.cpp)
target_link_libraries(bench_interface PRIVATE tilec_jit)
set_target_properties(bench_interface PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_dependencies(test_cli tilec)

if(TILEC_SANITIZERS)
  get_property(tests DIRECTORY PROPERTY TESTS)
  set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT_MODIFICATION
               # Their dlopen ignores the caller's own run path, by which HIPRTC finds its parts.
               LD_LIBRARY_PATH=path_list_append:${TILEC_DEPENDENCY_PREFIX}/lib
               # GCC 12's ASan takes a loaded library's thread-local block, if it starts 16 bytes into a page, for one
               # of an old glibc's, reads its bounds from a header that is not there, and crashes in the leak check.
               ASAN_OPTIONS=path_list_append:intercept_tls_get_addr=0)
endif()
