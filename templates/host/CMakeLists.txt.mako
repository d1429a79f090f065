<%! from opsmith.emit.describe import BANNER %>\
<%
    P = prefix.upper()
    var = lambda name: "${" + name + "}"
%>\
<%def name="library(backend, api)">\
  add_library(${prefix}_${backend} STATIC
    ${backend}/${prefix}_${api}.c
    ${backend}/${prefix}_${api}_table.c
% for name in names:
    ${backend}/${name}.c
% endfor
  )
  add_library(${prefix}::${backend} ALIAS ${prefix}_${backend})
  target_compile_features(${prefix}_${backend} PRIVATE c_std_99)
  set_target_properties(${prefix}_${backend} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${prefix}_${backend} INTERFACE "${"$"}{CMAKE_CURRENT_SOURCE_DIR}")
</%def>\
# ${BANNER}
#
# After add_subdirectory, link ${" or ".join(f"{prefix}::{backend}" for backend in backends)} and include "${backends[0]}/NAME.h".
# A backend is built if its SDK is found, unless its option is OFF.
cmake_minimum_required(VERSION 3.18)
project(${prefix} LANGUAGES C)
% if "opencl" in backends:

option(${P}_OPENCL "Build the OpenCL kernels" ON)
if(${P}_OPENCL AND NOT TARGET OpenCL::OpenCL)
  find_package(OpenCL)
endif()
if(${P}_OPENCL AND TARGET OpenCL::OpenCL)
${library("opencl", "cl")}\
  target_link_libraries(${prefix}_opencl PUBLIC OpenCL::OpenCL)
endif()
% endif
% if "cuda" in backends:

option(${P}_CUDA "Build the CUDA kernels" ON)
set(${P}_CUBINS "" CACHE PATH "Where opsmith build --embed-cubins wrote; empty to use NVRTC")
if(${P}_CUDA AND NOT TARGET CUDA::cuda_driver)
  find_package(CUDAToolkit)
endif()
if(${P}_CUDA AND TARGET CUDA::cuda_driver)
${library("cuda", "cu")}\
  target_link_libraries(${prefix}_cuda PUBLIC CUDA::cuda_driver)
  if(${P}_CUBINS)
    target_compile_definitions(${prefix}_cuda PRIVATE ${P}_EMBED_CUBINS)
    target_include_directories(${prefix}_cuda PRIVATE "${var(P + "_CUBINS")}/cuda")
  else()
    target_link_libraries(${prefix}_cuda PRIVATE CUDA::nvrtc)
  endif()
endif()
% endif
