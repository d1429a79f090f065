<%def name="bound_of()">
// An offset, or -1 if it lies outside 0 to `entries`, judged at its full width.
${d.function} ${to} ${name}(const ${of} offset, const ${to} entries)
{
    return (${uint64})offset <= (${uint64})entries ? (${to})offset : -1;
}
</%def>

<%def name="bounds_below()">
<% ways = 2 if c.on_cpu else 8 %>
// By cutting the range in ${ways} at each step. The answer never falls as `target` rises, even if the
// offsets are out of order.
${d.function} ${to} ${name}(${d.global_}const ${of} *offsets, const ${to} step, ${to} count, const ${to} entries, const ${to} slope, const ${to} target)
{
    ${to} below = 0;
    while (count > 0) {
        const ${to} gap = count / ${ways} + 1, end = below + count;
        ${to} passed = 0;
        ${c.unroll()}
        for (int n = 1; n < ${ways}; ++n) {
            const ${to} last = below + min(n * gap, count) - 1;
            const ${to} bound = ${c.call("segments/common:bound_of", "offsets[last * step]", "entries", of=of, to=to)};
            passed += (bound < 0 ? 0 : bound) + last * slope < target;
        }
        below += min(passed * gap, count);
        count = min(gap - 1, end - below);
    }
    return below;
}
</%def>
