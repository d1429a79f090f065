## One backend's static library, for CMakeLists.txt.
<%def name="target(backend, api)">\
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
</%def>
