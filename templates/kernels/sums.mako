## Nests of loops, and float sums that keep their accuracy at any length.

## Runs its body inside a sequence of `Loop`s.
<%def name="nest(loops)">
% for each in loops:
    #pragma unroll ${each.unroll or 0}
    for (index_t ${each.name} = ${each.start}; ${each.name} < ${each.end}; ${each.name} += ${each.step}) {
% endfor
        ${caller.body()}
% for each in loops:
    }
% endfor
</%def>

## Runs its body inside a Summation's loops. It adds to the running sums, each of which is a
## variable, or an array of that `shape`. After each block of terms, they are settled.
<%def name="over(summation, running, shape=())">
% if summation.is_long:
    ${start(running, shape)}
    <%self:nest loops="${summation.outer}">
        <%self:nest loops="${summation.inner}">${caller.body()}</%self:nest>
        ${end_block(running, shape)}
    </%self:nest>
    ${finish(running, shape)}
% else:
    <%self:nest loops="${summation.inner}">${caller.body()}</%self:nest>
% endif
</%def>

<%def name="start(running, shape)">
% for name in running:
    typeof(${name}${"[0]" * len(shape)}) settled_${name}${"".join(f"[{size}]" for size in shape) or " = 0"};
% endfor
% if shape:
    <%self:each running="${running}" shape="${shape}" args="sum">
        settled_${sum} = 0;
    </%self:each>
% endif
</%def>

<%def name="end_block(running, shape)">
    <%self:each running="${running}" shape="${shape}" args="sum">
        settle(&settled_${sum}, &${sum});
    </%self:each>
</%def>

## Leaves the whole in the running sums.
<%def name="finish(running, shape)">
    <%self:each running="${running}" shape="${shape}" args="sum">
        ${sum} += settled_${sum};
    </%self:each>
</%def>

<%def name="each(running, shape)">
    #pragma unroll
    for (int n = 0; n < ${shape[0] if len(shape) > 1 else 1}; ++n) {
        #pragma unroll
        for (int m = 0; m < ${shape[-1] if shape else 1}; ++m) {
        % for name in running:
            ${caller.body(name + ("", "[m]", "[n][m]")[len(shape)])}
        % endfor
        }
    }
</%def>

// Moves a running sum into a total, and leaves it only what the total is too coarse for. The next
// terms are then added to something small, so a long sum does not drift.
void settle(T *total, T *running)
{
    const T sum = pinned(*total + *running);
    *running = sum - sum == 0 ? *running - pinned(sum - *total) : 0;  // none once it is infinite
    *total = sum;
}

// Kahan's sum: what rounding loses of one term is added to the next, so a long sum does not stall.
void add_with_carry(T *total, T *carry, const T term)
{
    const T owed = pinned(term + *carry);
    const T sum = pinned(*total + owed);
    *carry = sum - sum == 0 ? owed - pinned(sum - *total) : 0;  // none once it is infinite
    *total = sum;
}

// Adds one total and its carry to another. A carry holds what its total is too coarse for, so that
// a long sum does not stall.
void add_exactly(T *total, T *carry, const T other, const T other_carry)
{
    const T sum = pinned(*total + other);
    const T from_other = pinned(sum - *total);
    const T error = *carry + other_carry + (pinned(*total - pinned(sum - from_other)) + pinned(other - from_other));
    const T rest = error == error ? error : 0;  // NaN once the sum is infinite
    *total = pinned(sum + rest);
    *carry = rest - pinned(*total - sum);
}
