## The native backend's own bodies for functions of kernels/builtins.mako and kernels/cpu.mako.

<%def name="from_float16()">
% if T.lanes == 1:
    return widen_float16<8>(ushort8{bits})[0];
% else:
    return widen_float16<${T.lanes}>(bits);
% endif
</%def>

<%def name="to_float16()">
% if T.lanes == 1:
    return narrow_float16<8>(float8{value})[0];
% else:
    return narrow_float16<${T.lanes}>(value);
% endif
</%def>

<%def name="rounded_product()">
    return opaque(a * b);
</%def>

<%def name="add_product()">
    return accumulate(sum, a, b);
</%def>

<%def name="load_strided()">
    if (stride == 2) {
        return load_every_other<${V.lanes}>(from);
    }
${portable()}
</%def>

<%def name="unzip()">
% for way in range(ways - 1):
    if (n == ${way}) {
        return load_members<${V.lanes}, ${ways}, ${way}>(from);
    }
% endfor
    return load_members<${V.lanes}, ${ways}, ${ways - 1}>(from);
</%def>

<%def name="zip()">
    return interleave(even, odd);
</%def>
