## The host code that is the native backend's own. Each backend has the same defs.
<%namespace name="library" file="/host/library.cmake.mako"/>

<%def name="python_import()">\
from ._opsmith_native import NativeKernel
</%def>

<%def name="python_load(plan)">\
def load(threads=None, source=None, vector_bits=None):
    """The kernel for this CPU. Each function is compiled, and cached, when a call first needs it."""
    source = source or Path(__file__).with_suffix(".cpp").read_text(encoding="utf-8")
    return NativeKernel(SIGNATURE, ${plan}, source, threads, vector_bits)
</%def>

## The kernels are linked in, so a C stub holds no source.
<%def name="c_code(name, digest)">\
NATIVE_BUILDS(build_table, ${prefix}_native, ${name});
</%def>

<%def name="c_code_field()">\
    .builds = build_table,
</%def>

<%def name="cmake(P)">\
<% use = lambda name: "${" + name + "}" %>\
option(${P}_NATIVE "Build the native CPU kernels" ON)
set(${P}_NATIVE_FLAGS "" CACHE STRING "One kind of CPU to build for, such as -march=native")
if(${P}_NATIVE)
  if(MSVC)
    message(FATAL_ERROR "${prefix}::native needs GCC or Clang with GCC's options, as in MinGW")
  endif()
${library.target("native", "native")}\
  find_package(Threads)
  if(Threads_FOUND AND NOT WIN32)
    target_link_libraries(${prefix}_native PUBLIC Threads::Threads)
  endif()
  if(NOT WIN32)
    target_link_libraries(${prefix}_native PUBLIC m)
  endif()

  set(kernels
% for name in names:
    native/${name}.cpp
% endfor
  )
  # These follow the project's own flags, so its fast math and its lack of -O3 change nothing.
  set(kernel_flags ${" ".join(compiler.KERNEL_FLAGS)} -Wno-error)
  if(MINGW AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    list(APPEND kernel_flags ${compiler.MINGW_FLAG})  # it misaligns the stack
  endif()
  set_target_properties(${prefix}_native PROPERTIES LINKER_LANGUAGE C UNITY_BUILD OFF)

  # Adds one build of the kernels to the library. Its flags follow its name.
  function(${prefix}_add_kernels build)
    set(sources "")
    foreach(kernel IN LISTS kernels)
      set(source "${use("CMAKE_CURRENT_SOURCE_DIR")}/${use("kernel")}")
      if(NOT build STREQUAL "base")
        # Under a name of its own, since `ar x` would keep only one of several objects that share one.
        set(wrapper "${use("CMAKE_CURRENT_BINARY_DIR")}/${use("kernel")}.${use("build")}.cpp")
        file(GENERATE OUTPUT "${use("wrapper")}" CONTENT "#include \"${use("source")}\"\n")
        set(source "${use("wrapper")}")
      endif()
      list(APPEND sources "${use("source")}")
    endforeach()
    if(NOT CMAKE_CXX_COMPILER_LOADED)  # the kernels need no C++ library, so a C compiler serves
      set_source_files_properties(${use("sources")} PROPERTIES LANGUAGE C COMPILE_OPTIONS -xc++)
    endif()
    set(objects ${prefix}_native_${use("build")})
    add_library(${use("objects")} OBJECT ${use("sources")})
    set_property(TARGET ${use("objects")} PROPERTY C_STANDARD)
    set_target_properties(${use("objects")} PROPERTIES CXX_STANDARD 17 POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
    target_compile_options(${use("objects")} PRIVATE
      $<TARGET_PROPERTY:${prefix}_native,COMPILE_OPTIONS> ${use("kernel_flags")} ${use("ARGN")})
    target_sources(${prefix}_native PRIVATE $<TARGET_OBJECTS:${use("objects")}>)
  endfunction()

  separate_arguments(cpu_flags UNIX_COMMAND "${use(P + "_NATIVE_FLAGS")}")
  ${prefix}_add_kernels(base ${use("cpu_flags")})
  if(cpu_flags)
    message(STATUS "${prefix}::native is only for ${use(P + "_NATIVE_FLAGS")}: empty ${P}_NATIVE_FLAGS for any CPU")
  endif()
% if builds:

  # Unless that pins a CPU, x86-64 also gets builds with wider vectors, among which `create` chooses.
  include(CheckSymbolExists)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  check_symbol_exists(__x86_64__ "" ${P}_IS_X86_64)
  if(${P}_IS_X86_64 AND NOT cpu_flags)
% for build in builds:
    ${prefix}_add_kernels(${build.name} ${build.kernel_flags[0]}
      ${" ".join(build.kernel_flags[1:])})
% endfor
    target_compile_definitions(${prefix}_native PRIVATE ${" ".join(build.macro for build in builds)})
  endif()
% endif
endif()
</%def>
