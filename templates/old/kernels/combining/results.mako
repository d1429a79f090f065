## An output, from the final `value` of type `t`. `state` holds the other fields, if there are any.

<%def name="itself(t, value, state)">${value}</%def>
<%def name="square_root(t, value, state)">${c.math("sqrt", t)}(${value})</%def>
<%def name="logarithm(t, value, state)">${c.math("log", t)}(${value})</%def>
<%def name="root_of_power(t, value, state)">${c.math("pow", t)}(${value}, ${c.constant(t, 1 / k.combiner.power)})</%def>
<%def name="root_times_peak(t, value, state)">${state}.peak * ${root_of_power(t, value, state)}</%def>

## The peak's own term makes the total at least 1, unless the peak is not finite.
<%def name="above_peak(t, value, state)">${state}.peak + ${c.math("log", t)}(${value} > 1 ? ${value} : 1)</%def>

<%def name="average()">
${d.function} ${t} ${name}(const ${t} total, const ${int64} count)
{
% if t.dtype.is_float:
    return total / (${t.dtype})count;
% elif sign == "int":
    const ${t.of(int64)} quotient = ${c.convert("total", t, int64)} / (count ? count : 1);
    return ${c.convert("quotient", t.of(int64), t.dtype)};
% else:
    return total / (${t.dtype})(count ? count : 1);
% endif
}
</%def>
