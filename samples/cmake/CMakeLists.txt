# Ahead of time, as a step of a CMake build. The program needs nothing of tilec to run.
cmake_minimum_required(VERSION 3.25)
project(ahead_of_time C)

find_package(tilec REQUIRED)
tilec_add_library(kernels SOURCES ../matmul.tile KERNELS matmul)

add_executable(ahead_of_time ../emit/main.c)
target_link_libraries(ahead_of_time PRIVATE kernels)
