cmake_minimum_required(VERSION 3.18)
project(example LANGUAGES C)

# First, in this folder: opsmith generate spec.toml --backend webgpu --out kernels
# Then set WEBGPU_INCLUDE_DIR and WEBGPU_LIBRARY, unless wgpu-native or Dawn is installed.
add_subdirectory(kernels)

add_executable(example main.c)
target_link_libraries(example PRIVATE opsmith::webgpu)
