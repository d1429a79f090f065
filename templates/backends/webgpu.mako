## The host code that is WebGPU's own. Each backend has the same defs.
<%namespace name="library" file="/host/library.cmake.mako"/>

<%def name="python_import()">\
from ._opsmith_webgpu import WebGPUKernel
</%def>

<%def name="python_load(plan)">\
def load(device=None, source=None):
    """Builds the kernel for a `wgpu` device, or for an adapter's number or part of its name."""
    source = source or Path(__file__).with_suffix(".wgsl").read_text(encoding="utf-8")
    return WebGPUKernel(SIGNATURE, ${plan}, source, device)
</%def>

## The device code that a C stub holds. The body defines `source_lines`.
<%def name="c_code(name, digest)">${caller.body()}</%def>

<%def name="c_code_field()">\
    .lines = source_lines,
</%def>

<%def name="cmake(P)">\
option(${P}_WEBGPU "Build the WebGPU kernels" ON)
if(${P}_WEBGPU)
  find_path(WEBGPU_INCLUDE_DIR webgpu.h PATH_SUFFIXES webgpu)
  find_library(WEBGPU_LIBRARY NAMES wgpu_native webgpu_dawn)
endif()
if(${P}_WEBGPU AND WEBGPU_INCLUDE_DIR AND WEBGPU_LIBRARY)
${library.target("webgpu", "wgpu")}\
  target_include_directories(${prefix}_webgpu SYSTEM PUBLIC "${"$"}{WEBGPU_INCLUDE_DIR}")
  target_link_libraries(${prefix}_webgpu PUBLIC "${"$"}{WEBGPU_LIBRARY}")
  include(CheckSymbolExists)
  set(CMAKE_REQUIRED_INCLUDES "${"$"}{WEBGPU_INCLUDE_DIR}")
  set(CMAKE_REQUIRED_LIBRARIES "${"$"}{WEBGPU_LIBRARY}")
  check_symbol_exists(wgpuDeviceCreateShaderModuleTrusted wgpu.h ${P}_WGPU_NATIVE)
  if(${P}_WGPU_NATIVE)
    target_compile_definitions(${prefix}_webgpu PRIVATE ${P}_WGPU_NATIVE)
  endif()
elseif(${P}_WEBGPU)
  message(STATUS "${prefix}::webgpu is left out: set WEBGPU_INCLUDE_DIR and WEBGPU_LIBRARY")
endif()
</%def>
