cmake_minimum_required(VERSION 3.18)
project(example LANGUAGES C CXX)

# First: opsmith generate examples/ggml/kernels.toml --backend native --stubs c --out build/ggml/kernels
set(KERNELS "${CMAKE_CURRENT_SOURCE_DIR}/../../build/ggml/kernels" CACHE PATH "The generated tree")
add_subdirectory("${KERNELS}" kernels)

# From CMAKE_PREFIX_PATH. ggml's own package file would ask for every backend that it was built with.
find_path(GGML_INCLUDE ggml-cpu.h REQUIRED)
find_library(GGML_BASE ggml-base REQUIRED)
find_library(GGML_CPU ggml-cpu REQUIRED)

add_executable(example
  cases.cpp compare.cpp graph.cpp main.cpp nodes.cpp ops.cpp tensors.cpp timing.cpp trial.cpp)
target_compile_features(example PRIVATE cxx_std_17)
target_include_directories(example SYSTEM PRIVATE "${GGML_INCLUDE}")
target_link_libraries(example PRIVATE opsmith::native "${GGML_CPU}" "${GGML_BASE}")
