<%namespace name="source" file="source.mako"/>\
<%! from opsmith.emit.vector_bits import merged %>\
## A stub finds a function by its place here.
<%def name="table(section)" buffered="True">\
#ifndef WITHOUT_TABLE
static const native_function functions[] = {
% for body in section.bodies:
<% types = {kernel.width: f"<int{'64_t' * (kernel.width == 64)}>" if body.needs.is_generic else f"_i{kernel.width}" for kernel in body.twins} %>\
    ${", ".join(f"launchable<{body.stem}{types[width]}>" if width in types else "{}" for width in (32, 64))},
% endfor
% if not section.bodies:
    {},
% endif
};
extern "C" const native_code THIS_BUILD(${prefix}_native, ${plan.name}) = {
    functions, sizeof functions / sizeof *functions, VECTOR_BITS, extensions,
};
#endif\
</%def>\
${source.banner()}\

#include "_opsmith_kernels.hpp"
% for text in merged({bits: [*(x.text for x in (*own.definitions, *own.bodies)), table(own)] for bits, (own,) in sections_by_bits.items()}):

${text}
% endfor
