cmake_minimum_required(VERSION 3.18)
project(serve LANGUAGES C)
if(DEFINED CMAKE_CXX_COMPILER)
  enable_language(CXX)
endif()
add_compile_options(-Wall -Wextra -Werror)

add_subdirectory("${KERNELS}" kernels)
add_executable(serve serve.c)
target_link_libraries(serve PRIVATE opsmith::native)

# What the Python backend compiles. It is only compiled here.
if(NOT CMAKE_SYSTEM_NAME STREQUAL Generic)
  add_library(launcher OBJECT ../../codegen/opsmith/runtime/_opsmith_launcher.c)
endif()
