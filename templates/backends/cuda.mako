## The host code that is CUDA's own. Each backend has the same defs.
<%namespace name="library" file="/host/library.cmake.mako"/>

<%def name="python_import()">\
from ._opsmith_cuda import CudaKernel
</%def>

<%def name="python_load(plan)">\
def load(driver=None, source=None):
    """Builds the kernel for the current CUDA context, or else for the first device."""
    source = source or Path(__file__).with_suffix(".cu").read_text(encoding="utf-8")
    return CudaKernel(SIGNATURE, ${plan}, source, driver)
</%def>

## The device code that a C stub holds. The body defines `source_lines`.
<%def name="c_code(name, digest)">\
#ifdef ${prefix.upper()}_EMBED_CUBINS
#include "${name}.cubins.inc"
#if SOURCE_DIGEST != ${digest}
#error "${name}.cubins.inc is stale: run opsmith build --embed-cubins again"
#endif
#else
${caller.body()}\
#endif
</%def>

<%def name="c_code_field()">\
#ifdef ${prefix.upper()}_EMBED_CUBINS
    .cubins = cubin_table,
#else
    .lines = source_lines,
#endif
</%def>

<%def name="cmake(P)">\
option(${P}_CUDA "Build the CUDA kernels" ON)
set(${P}_CUBINS "" CACHE PATH "Where opsmith build --embed-cubins wrote; empty to use NVRTC")
if(${P}_CUDA AND NOT TARGET CUDA::cuda_driver)
  find_package(CUDAToolkit)
endif()
if(${P}_CUDA AND NOT TARGET CUDA::cuda_driver AND NOT TARGET CUDA::toolkit)
  message(STATUS "${prefix}::cuda is left out: the CUDA Toolkit, with cuda.h and libcuda, was not found")
elseif(${P}_CUDA AND NOT ${P}_CUBINS AND NOT TARGET CUDA::nvrtc)
  message(STATUS "${prefix}::cuda is left out: libnvrtc was not found, and ${P}_CUBINS is not set")
elseif(${P}_CUDA)
${library.target("cuda", "cu")}\
  target_link_libraries(${prefix}_cuda PRIVATE ${"$"}{CMAKE_DL_LIBS})
  # The stubs open the driver themselves, so it is linked only if your own code calls it.
  if(NOT TARGET CUDA::cuda_driver)
    target_link_libraries(${prefix}_cuda PUBLIC CUDA::toolkit)
  elseif(CMAKE_SYSTEM_NAME STREQUAL Linux)
    target_link_libraries(${prefix}_cuda PUBLIC -Wl,--push-state,--as-needed CUDA::cuda_driver -Wl,--pop-state)
  else()
    target_link_libraries(${prefix}_cuda PUBLIC CUDA::cuda_driver)
  endif()
  if(${P}_CUBINS)
    target_compile_definitions(${prefix}_cuda PRIVATE ${P}_EMBED_CUBINS)
    target_include_directories(${prefix}_cuda PRIVATE "${"$"}{${P}_CUBINS}/cuda")
  else()
    target_link_libraries(${prefix}_cuda PRIVATE CUDA::nvrtc)
  endif()
endif()
</%def>
