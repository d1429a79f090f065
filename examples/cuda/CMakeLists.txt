cmake_minimum_required(VERSION 3.18)
project(example LANGUAGES C)

set(OPSMITH_OPENCL OFF)
add_subdirectory(../../generated generated)  # which `make build` completes

add_executable(example main.c)
target_link_libraries(example PRIVATE opsmith::cuda)
