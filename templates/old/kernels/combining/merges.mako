## Merging the state `b` into `a`, for the combiner `of`. Its running values have the type `t`.
## Those that `merge_at` uses are told how to reach a member of each.

<%def name="folds(a='a.', b='b.')">
    ${c.step(of.fold, a + of.fold.name, b + of.fold.name, t.lanes)}
</%def>

<%def name="sums(a='a.', b='b.')">
    ${c.helper("combining/merges:add_exactly", t=t)}(&${a}total, &${a}carry, ${b}total, ${b}carry);
</%def>

<%def name="exponentials()">
    // Each move of the peak rounds the total, so it does not follow small rises.
    const ${t} peak = b.peak - a.peak < 1 ? a.peak : ${c.merged(of.fold, "a.peak", "b.peak", t.lanes)};
    const ${t} of_a = ${c.helper("combining/terms:decay", t=t)}(a.peak - peak);
    const ${t} of_b = ${c.helper("combining/terms:decay", t=t)}(b.peak - peak);
    a.peak = peak;
    a.total *= of_a;
    a.carry *= of_a;
    ${c.helper("combining/merges:add_exactly", t=t)}(&a.total, &a.carry, b.total * of_b, b.carry * of_b);
</%def>

<%def name="powers()">
    const ${t} peak = ${c.merged(of.fold, "a.peak", "b.peak", t.lanes)}, least = a.peak < b.peak ? a.peak : b.peak;
    const ${t} fall = ${c.call("combining/terms:share_to_the_power", "least", "peak", c.constant(t, of.power), t=t)};
    const ${t} of_a = a.peak < peak ? fall : ${c.constant(t, 1)}, of_b = b.peak < peak ? fall : ${c.constant(t, 1)};
    a.peak = peak;
    a.total *= of_a;
    a.carry *= of_a;
    ${c.helper("combining/merges:add_exactly", t=t)}(&a.total, &a.carry, b.total * of_b, b.carry * of_b);
</%def>

<%def name="moments(a='a.', b='b.')">
    const ${t.of(index)} count = max(${a}count + ${b}count, ${c.constant(t.of(index), 1)});
    const ${t} share = ${c.convert(f"{b}count", t.of(index), t.dtype)} / ${c.convert("count", t.of(index), t.dtype)};
    const ${t} gap = ${b}mean - ${a}mean;
    const ${t} squares = ${b}squares + gap * share * gap * ${c.convert(f"{a}count", t.of(index), t.dtype)};
    ${c.helper("combining/merges:add_exactly", t=t)}(&${a}squares, &${a}carry, squares, ${b}carry);
    ${c.helper("combining/merges:add_exactly", t=t)}(&${a}mean, &${a}mean_carry, gap * share, (${b}mean_carry - ${a}mean_carry) * share);
    ${a}count += ${b}count;
</%def>

<%def name="positions()">
    const ${t.of(index)} if_tied = ${c.merged(of.answer, "a.best_at", "b.best_at")};
    const ${t.of(index)} unless_beaten = ${beats(of.fold, t, "a.best", "b.best")} ? a.best_at : if_tied;
    a.best_at = ${beats(of.fold, t, "b.best", "a.best")} ? b.best_at : unless_beaten;
    ${c.step(of.fold, "a.best", "b.best", t.lanes)}
</%def>

## A test that can choose between offsets.
<%def name="beats(fold, t, a, b)">${c.mask(c.call("combining/merges:wins", a, b, how=fold.how, t=t), t, index)}</%def>

<%def name="wins()">
${"// NaN beats every number." if t.dtype.is_float else ""}
${d.function} ${t.of(t.dtype.signed) if t.lanes > 1 else "bool"} ${name}(const ${t} a, const ${t} b)
{
    return a ${">" if how == "max" else "<"} b${" || (a != a && b == b)" if t.dtype.is_float else ""};
}
</%def>

<%def name="add_exactly()">
// Adds one total and its carry to another. A carry holds what its total is too coarse for, so that
// a long sum does not stall.
${d.function} void ${name}(${t} *total, ${t} *carry, const ${t} other, const ${t} other_carry)
{
    const ${t} sum = *total + other;
    const ${t} from_other = sum - *total;
    const ${t} error = *carry + other_carry + ((*total - (sum - from_other)) + (other - from_other));
    const ${t} rest = error == error ? error : ${c.constant(t, 0)};  // NaN once the sum is infinite
    *total = sum + rest;
    *carry = rest - (*total - sum);
}
</%def>

<%def name="add_with_carry()">
// Kahan's sum: what rounding loses of one term is added to the next, so a long sum does not stall.
${d.function} void ${name}(${t} *total, ${t} *carry, const ${t} term)
{
    const ${t} owed = term + *carry;
    const ${t} sum = *total + owed;
    *carry = sum - sum == 0 ? owed - (sum - *total) : ${c.constant(t, 0)};  // none once it is infinite
    *total = sum;
}
</%def>
