## The loops of a FlatKernel, whose threads each take WORK of its COUNT elements.

#define COUNT ${k.count}

## A thread's elements are a group apart, so that neighbouring threads take neighbouring ones.
inline auto first_element()
{
    return group_id * (GROUP_SIZE * WORK) + local_id;
}

## Runs its body for each of the thread's elements `i`.
<%def name="elements()">
% if k.work > 1:
    const index_t first = first_element();
    <%self:each>${caller.body()}</%self:each>
% else:
    const index_t i = first_element();
    if (i >= COUNT) {
        return;
    }
    ${caller.body()}
% endif
</%def>

## The same, from a `first` that is declared already. `i` is the `n`th of them.
<%def name="each()">
    #pragma unroll
    for (int n = 0; n < WORK; ++n) {
        const index_t i = first + n * GROUP_SIZE;
        if (i < COUNT) {
            ${caller.body()}
        }
    }
</%def>

## As `each`, but `i` stops at the last element. Loads then need no branch, and are in flight together.
<%def name="each_clamped()">
    #pragma unroll
    for (int n = 0; n < WORK; ++n) {
        const index_t i = min(first + n * GROUP_SIZE, COUNT - 1);
        ${caller.body()}
    }
</%def>

## The pack `values`, in the type of the array that it is for.
inline auto converted_for(const T *array, const P values)
{
    return converted_pack(like(P, T), values);
}

Q converted_pack(typename Q, const P values)
{
    Q converted;
    #pragma unroll
    for (int m = 0; m < lanes(P); ++m) {
        converted.at[m] = values.at[m];
    }
    return converted;
}
