## Helper functions for users' expressions, on values or vectors of type `t`.

<%def name="apply()">
<% printed = c.printed(of, t.lanes, of.parameters) %>
${d.function} ${t} ${name}(${", ".join(f"const {c(t)} {parameter}" for parameter in of.parameters)})
{
% for parameter in of.parameters:
    ${"" if printed.uses[parameter] else f"(void){parameter};"}
% endfor
% for statement in printed.statements:
    ${statement}
% endfor
    return ${printed.result};
}
</%def>

<%def name="sigmoid()">
${d.function} ${t} ${name}(const ${t} x)
{
    return ${c.constant(t, 1)} / (${c.constant(t, 1)} + ${c.math("exp", t)}(-x));
}
</%def>

<%def name="magnitude()">
<% bits = t.of(t.dtype.unsigned) %>
${d.function} ${bits} ${name}(const ${t} x)
{
    const ${bits} bits = ${c.convert("x", t, bits.dtype)};
    return x < 0 ? 0 - bits : bits;
}
</%def>

<%def name="quotient()">
<% bits = t.of(t.dtype.unsigned) %>
// Truncates. Dividing by 0 gives 0, and nothing traps.
${d.function} ${bits} ${name}(const ${t} a, const ${t} b)
{
% if t.dtype.kind == "int":
    const ${t} divisor = b == 0 || b == -1 ? ${c.constant(t, 1)} : b;
    const ${bits} bits = ${c.convert("a / divisor", t, bits.dtype)};
    return b == 0 ? ${c.constant(bits, 0)} : b == -1 ? 0 - bits : bits;
% else:
    const ${t} whole = a / (b == 0 ? ${c.constant(t, 1)} : b);
    return b == 0 ? ${c.constant(t, 0)} : whole;
% endif
}
</%def>

<%def name="whole_power()">
<% bits = t.of(t.dtype.unsigned) %>
// By squaring, and so that it wraps.${" A negative power truncates, as a division does." if t.dtype.kind == "int" else ""}
${d.function} ${bits} ${name}(const ${t} base, const ${t} power)
{
    ${bits} result = ${c.constant(bits, 1)}, factor = ${c.convert("base", t, bits.dtype)};
    for (${bits} rest = ${c.convert("power", t, bits.dtype)}; ${c.any("rest != 0", t)}; rest >>= 1) {
        result = (rest & 1) != 0 ? result * factor : result;
        factor *= factor;
    }
% if t.dtype.kind == "int":
    return power < 0 && base != 1 && base != -1 ? ${c.constant(bits, 0)} : result;
% else:
    return result;
% endif
}
</%def>

<%def name="to_integer()">
<% whole, low, high = t.of(of), c.constant(t, of.least), c.constant(t, of.greatest + 1) %>
// Truncates, and stops at the type's limits. NaN gives 0.
${d.function} ${whole} ${name}(const ${t} value)
{
    const ${t} inside = value > ${low} && value < ${high} ? value : ${c.constant(t, 0)};
    const ${whole} converted = ${c.convert("inside", t, of)};
    const ${whole} raised = ${c.mask(f"value <= {low}", t, of)} ? ${c.constant(whole, of.least)} : converted;
    return ${c.mask(f"value >= {high}", t, of)} ? ${c.constant(whole, of.greatest)} : raised;
}
</%def>
