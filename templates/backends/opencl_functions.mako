## OpenCL's own bodies for functions of kernels/builtins.mako and kernels/cpu.mako.

<%def name="from_float16()">
% if T.lanes == 1:
#if defined(__F16C__) && defined(__clang__) && !defined(__SPIR__)
    return __builtin_load_halff((const half *)&bits);  // one instruction, where vload_half is a call
#else
    return vload_half(0, (const half *)&bits);
#endif
% else:
    return vload_half${T.lanes}(0, (const half *)&bits);
% endif
</%def>

<%def name="to_float16()">
% if T.lanes == 1:
    ushort bits;
#if defined(__F16C__) && defined(__clang__) && !defined(__SPIR__)
    __builtin_store_halff(value, (half *)&bits);
#else
    vstore_half(value, 0, (half *)&bits);
#endif
% else:
    ushort${T.lanes} bits;
    vstore_half${T.lanes}(value, 0, (half *)&bits);
% endif
    return bits;
</%def>

<%def name="rounded_product()">
#pragma OPENCL FP_CONTRACT OFF
    return a * b;
</%def>

<%def name="atomic_loop()">
% if fold.how == "add" and T.dtype.name == "float32":
<% space = spaces["cell"].strip("_ ") %>\
    // Build with -cl-std=CL3.0 -D FLOAT_ATOMICS where the device has cl_ext_float_atomics.
#if defined(FLOAT_ATOMICS) && defined(__opencl_c_ext_fp32_${space}_atomic_add) && defined(__opencl_c_atomic_scope_device)
    atomic_fetch_add_explicit((volatile __${space} atomic_float *)cell, value, memory_order_relaxed,
            memory_scope_${"device" if space == "global" else "work_group"});
#else
${portable()}
#endif
% else:
${portable()}
% endif
</%def>

<%def name="store_unaligned()">
    typedef struct __attribute__((packed)) {
        ${spell(V)} values;
    } unaligned;
    ((${spaces["to"]}unaligned *)to)->values = values;
</%def>

<%def name="unzip()">
% for way in range(ways):
    const ${spell(V)} part${way} = vload${V.lanes}(${way}, from);
% endfor
% for way in range(ways - 1):
    if (n == ${way}) {
        return ${members(way)};
    }
% endfor
    return ${members(ways - 1)};
</%def>

<%def name="members(way)">(${spell(V)})(${", ".join(f"part{at // V.lanes}.s{at % V.lanes:x}" for at in range(way, ways * V.lanes, ways))})</%def>

<%def name="zip()">
    return (${spell(V)})(even, odd).s${"".join(f"{lane:x}{lane + V.lanes // 2:x}" for lane in range(V.lanes // 2))};
</%def>
