## Helpers that OpenCL spells its own way. cuda.mako has the same defs.
<%namespace name="common" file="/kernels/common.mako"/>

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
<%def name="to_bfloat16()">${common.to_bfloat16()}</%def>

<%def name="pack()">
typedef struct __attribute__((aligned(${min(lanes * of.size, 16)}))) {
    ${of} at[${lanes}];
} ${name};
</%def>
