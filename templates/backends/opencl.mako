## The host code that is OpenCL's own. Each backend has the same defs.
<%namespace name="library" file="/host/library.cmake.mako"/>

<%def name="python_import()">\
from ._opsmith_opencl import OpenCLKernel
</%def>

<%def name="python_load(plan)">\
def load(queue, schedule=None, source=None):
    """Builds the kernel for a PyOpenCL queue. The schedule defaults to the device's own."""
    source = source or Path(__file__).with_suffix(".cl").read_text(encoding="utf-8")
    return OpenCLKernel(SIGNATURE, ${plan}, source, queue, schedule)
</%def>

## The device code that a C stub holds. The body defines `source_lines`.
<%def name="c_code(name, digest)">${caller.body()}</%def>

<%def name="c_code_field()">\
    .lines = source_lines,
</%def>

<%def name="cmake(P)">\
option(${P}_OPENCL "Build the OpenCL kernels" ON)
if(${P}_OPENCL AND NOT TARGET OpenCL::OpenCL)
  find_package(OpenCL)
endif()
if(${P}_OPENCL AND TARGET OpenCL::OpenCL)
${library.target("opencl", "cl")}\
  target_link_libraries(${prefix}_opencl PUBLIC OpenCL::OpenCL)
elseif(${P}_OPENCL)
  message(STATUS "${prefix}::opencl is left out: libOpenCL or CL/cl.h was not found")
endif()
</%def>
