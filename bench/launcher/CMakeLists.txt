# Times emitted launchers, made with no options, beside launches at run time. Build it against an installed tilec.
cmake_minimum_required(VERSION 3.25)
project(launcher CXX)

find_package(tilec REQUIRED)
cmake_path(SET samples NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../samples)
file(GLOB sources ${samples}/*.tile)
tilec_add_library(kernels SOURCES ${sources} COMPILE_OPTIONS -Werror=all-warnings -Xcompiler=-Wall,-Wextra,-Werror)

add_executable(launcher main.cu)
set_source_files_properties(main.cu PROPERTIES LANGUAGE CXX)
target_link_libraries(launcher PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,kernels> tilec::tilec)
target_compile_definitions(launcher PRIVATE SAMPLES="${samples}/")
