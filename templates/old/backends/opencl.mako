## What OpenCL spells its own way: signatures, helpers and host code. Each backend has the same defs.
<%namespace name="common" file="/kernels/common.mako"/>

<%def name="qualifiers()">
__kernel __attribute__((reqd_work_group_size(${kernel.group_size}, 1, 1)))
</%def>

## A pointer comes as a buffer and an offset into it.
<%def name="pointer()">
__global ${"" if array.written else "const "}${array.dtype} *${"" if array.aliased else "restrict "}${array.name}, const ulong ${array.name}_start
</%def>

<%def name="file_start()"></%def>

<%def name="file_end(name, symbols)"></%def>

<%def name="prologue()">
% for array in buffers:
    ${array.name} += ${array.name}_start;
% endfor
</%def>

<%def name="from_float16()">
${d.function} float ${name}(const ushort bits)
{
#if defined(__F16C__) && defined(__clang__) && !defined(__SPIR__)
    return __builtin_load_halff((const half *)&bits);  // one instruction, where vload_half is a call
#else
    return vload_half(0, (const half *)&bits);
#endif
}
</%def>

<%def name="to_float16()">
${d.function} ushort ${name}(const float value)
{
    ushort bits;
#if defined(__F16C__) && defined(__clang__) && !defined(__SPIR__)
    __builtin_store_halff(value, (half *)&bits);
#else
    vstore_half(value, 0, (half *)&bits);
#endif
    return bits;
}
</%def>

<%def name="from_bfloat16()">${common.from_bfloat16()}</%def>
<%def name="to_bfloat16()"><%common:to_bfloat16/></%def>
<%def name="extreme()"><%common:extreme/></%def>

<%def name="rounded_product()">
<%common:rounded_product>
#pragma OPENCL FP_CONTRACT OFF
    return a * b;
</%common:rounded_product>
</%def>

<%def name="pack()">
typedef struct {
#if !defined(__x86_64__) && !defined(__aarch64__)  // a CPU's buffer may start anywhere
    __attribute__((aligned(${min(of.bytes, 16)})))
#endif
    ${of.held.dtype} at[${of.held.size}];
} ${name};
</%def>
