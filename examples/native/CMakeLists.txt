cmake_minimum_required(VERSION 3.18)
project(example LANGUAGES C)

# First: opsmith generate specs/stock.toml --backend native --out build/kernels
set(KERNELS "${CMAKE_CURRENT_SOURCE_DIR}/../../build/kernels" CACHE PATH "The generated tree")
add_subdirectory("${KERNELS}" kernels)

add_executable(example main.c)
target_link_libraries(example PRIVATE opsmith::native)
