## What the native backend spells its own way: signatures, helpers and host code.
<%namespace name="common" file="/kernels/common.mako"/>

<%def name="file_start()">\

#include "_opsmith_kernels.hpp"
</%def>

<%def name="file_end(name, symbols)">\
#ifndef WITHOUT_TABLE
static native_entry *const entries[] = {
% for symbol in symbols:
    entry<${symbol}>,
% endfor
    nullptr,
};
extern "C" const native_code ${prefix}_native_code_${name} = {entries, extensions};
#endif
</%def>

<%def name="qualifiers()">
KERNEL
</%def>

<%def name="pointer()">
${"" if array.written else "const "}${array.dtype} *${"" if array.aliased else "__restrict "}${array.name}
</%def>

<%def name="prologue()"></%def>

<%def name="from_float16()">
${d.function} float ${name}(const ushort bits)
{
    return widen_float16<8>(ushort8{bits})[0];
}
</%def>

<%def name="to_float16()">
${d.function} ushort ${name}(const float value)
{
    return narrow_float16<8>(float8{value})[0];
}
</%def>

<%def name="from_bfloat16()">${common.from_bfloat16()}</%def>

<%def name="to_bfloat16()"><%common:to_bfloat16/></%def>

<%def name="extreme()"><%common:extreme/></%def>

<%def name="rounded_product()">
<%common:rounded_product>
    return opaque(a * b);
</%common:rounded_product>
</%def>
