## Loops over windows, for col2im, pooling and convolution.

## Runs its body with a Nest's loops, in a second copy for the interior, where their counts are baked.
<%def name="split(nest)">
% if never(nest.is_interior):
    ${caller.body(nest.loops)}
% else:
    if (${nest.is_interior}) {
        ${caller.body(nest.interior_loops)}
    } else {
        ${caller.body(nest.loops)}
    }
% endif
</%def>

// The first tap that lands on a padded coordinate, or `taps` if none does. Stride and dilation share
// the factor `common`; without it they are `period`, and the number that `inverse` undoes modulo that.
index_t first_tap(const index_t padded, const index_t common, const index_t period, index_t inverse, const index_t taps)
{
    if (padded % common != 0) {
        return taps;
    }
    // Multiplies by doubling, which cannot overflow.
    index_t tap = 0;
    for (index_t term = padded / common % period; inverse > 0; inverse >>= 1) {
        tap = inverse & 1 ? (tap + term) % period : tap;
        term = term * 2 % period;
    }
    return min(tap, taps);
}
