<%namespace name="source" file="source.mako"/>\
<% (section,) = sections %>\
${source.banner()}\

#include "_opsmith_kernels.hpp"
${source.each([*section.definitions, *section.bodies])}\

#ifndef WITHOUT_TABLE
static native_entry *const entries[] = {
% for body in section.bodies:
% if body.needs.is_generic:
    entry<${body.stem}<int>>, entry<${body.stem}<long>>,
% else:
    entry<${body.stem}_i${body.twins[0].width}>,
% endif
% endfor
    nullptr,
};
extern "C" const native_code ${prefix}_native_code_${plan.name} = {entries, extensions};
#endif
