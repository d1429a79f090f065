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

<%def name="floor_quotient()">
<% bits, zero, one = t.of(t.dtype.unsigned), c.constant(t, 0), c.constant(t, 1) %>
% if t.dtype.is_float:
// Python's a // b. Flooring a / b would be wrong where that rounds up to a whole number.
${d.function} ${t} ${name}(const ${t} a, const ${t} b)
{
    const ${t} rest = ${c.math("fmod", t)}(a, b);
    const ${t} borrow = (rest < 0 && b > 0) || (rest > 0 && b < 0) ? ${one} : ${zero};
    const ${t} rough = (a - rest) / b - borrow, below = ${c.math("floor", t)}(rough);
    const ${t} whole = rough - below > ${c.constant(t, 0.5)} ? below + ${one} : below;
    return b == 0 ? a / b : whole == 0 ? ${zero} * (a / b) : whole;  // a zero has the sign of a / b
}
% else:
// Python's a // b. Dividing by 0 gives 0, and nothing traps.
${d.function} ${bits} ${name}(const ${t} a, const ${t} b)
{
    const ${t} divisor = b == 0 || b == -1 ? ${one} : b;
    const ${t} borrow = a % divisor != 0 && (a ^ b) < 0 ? ${one} : ${zero};
    const ${bits} bits = ${c.convert("a / divisor - borrow", t, bits.dtype)};
    return b == 0 ? ${c.constant(bits, 0)} : b == -1 ? 0 - bits : bits;
}
% endif
</%def>

<%def name="modulo()">
<% bits, zero, one = t.of(t.dtype.unsigned), c.constant(t, 0), c.constant(t, 1) %>
% if t.dtype.is_float:
// Python's a % b, which has the sign of b.
${d.function} ${t} ${name}(const ${t} a, const ${t} b)
{
    const ${t} rest = ${c.math("fmod", t)}(a, b);
    const ${t} moved = (rest < 0 && b > 0) || (rest > 0 && b < 0) ? rest + b : rest;
    return rest != 0 ? moved : b < 0 ? -${zero} : ${zero};
}
% else:
// Python's a % b${", which has the sign of b" if t.dtype.kind == "int" else ""}. Dividing by 0 gives 0, and nothing traps.
${d.function} ${bits} ${name}(const ${t} a, const ${t} b)
{
    % if t.dtype.kind == "int":
    const ${t} rest = a % (b == 0 || b == -1 ? ${one} : b);
    const ${t} moved = rest + (rest != 0 && (rest ^ b) < 0 ? b : ${zero});
    return ${c.convert("moved", t, bits.dtype)};
    % else:
    return a % (b == 0 ? ${one} : b);
    % endif
}
% endif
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
