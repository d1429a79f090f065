## The host code that is the native backend's own. Each backend has the same defs.
<%namespace name="library" file="/host/library.cmake.mako"/>

<%def name="python_import()">\
from ._opsmith_native import NativeKernel
</%def>

<%def name="python_load()">\
def load(threads=None, source=None):
    """The kernel for this CPU. Each function is compiled, and cached, when a call first needs it."""
    source = source or Path(__file__).with_suffix(".cpp").read_text(encoding="utf-8")
    return NativeKernel(SIGNATURE, plan, source, threads)
</%def>

## The kernels are linked in, so a C stub holds no source.
<%def name="c_code(name, digest)">\
<% from opsmith.emit.host_c import listing %>\
extern const struct native_code ${prefix}_native_code_${name};
% if source.entries:
${listing("static const int entry_table[] =", map(str, stub.entry_places))}
% endif
</%def>

<%def name="c_code_field()">\
    .code = &${prefix}_native_code_${source.plan.name},
% if source.entries:
    .entry_of = entry_table,
% endif
</%def>

<%def name="cmake(P)">\
option(${P}_NATIVE "Build the native CPU kernels" ON)
if(CMAKE_CROSSCOMPILING)
  set(this_cpu "")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(this_cpu -march=native)
else()
  set(this_cpu -mcpu=native)
endif()
set(${P}_NATIVE_FLAGS "${"$"}{this_cpu}" CACHE STRING "Which CPUs to build for, such as -march=x86-64-v3")
if(${P}_NATIVE)
${library.target("native", "native")}\
  # The C compiler builds these too, so that no C++ library is linked and a C project needs no C++.
  set(kernels
% for name in names:
    native/${name}.cpp
% endfor
  )
  separate_arguments(cpu_flags UNIX_COMMAND "${"$"}{${P}_NATIVE_FLAGS}")
  foreach(kernel IN LISTS kernels)
    get_filename_component(name "${"$"}{kernel}" NAME_WE)
    set(object "${"$"}{CMAKE_CURRENT_BINARY_DIR}/${"$"}{name}.kernels.o")
    add_custom_command(OUTPUT "${"$"}{object}"
      COMMAND "${"$"}{CMAKE_C_COMPILER}" ${"$"}{cpu_flags} ${" ".join(kernel_flags)} -fPIC
        -c "${"$"}{CMAKE_CURRENT_SOURCE_DIR}/${"$"}{kernel}" -o "${"$"}{object}"
      DEPENDS "${"$"}{kernel}" native/_opsmith_kernels.hpp
      VERBATIM)
    target_sources(${prefix}_native PRIVATE "${"$"}{object}")
  endforeach()
  find_package(Threads REQUIRED)
  target_link_libraries(${prefix}_native PUBLIC Threads::Threads m)
endif()
</%def>
