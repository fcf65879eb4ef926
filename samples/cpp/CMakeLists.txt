# At run time, from C++. It builds with no CUDA toolkit too, and then has only host memory to offer.
cmake_minimum_required(VERSION 3.25)
project(run_time CXX)

find_package(tilec REQUIRED)
add_executable(run_time main.cpp)
target_link_libraries(run_time PRIVATE tilec::tilec)
target_compile_definitions(run_time PRIVATE MATMUL_TILE="${CMAKE_CURRENT_SOURCE_DIR}/../matmul.tile")

find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  target_link_libraries(run_time PRIVATE CUDA::cudart_static)
  target_compile_definitions(run_time PRIVATE HAS_CUDA)
endif()
