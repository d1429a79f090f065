## Pooling one window, on either schedule. T is `wide_t`, or a vector of it.
#include "post_ops.mako"
#include "sums.mako"
#include "combining/state.mako"
#include "pool/common.mako"

## Takes `value`, which is at `point` in the plane, into a window. `best_at` starts at -1, and is
## where its maximum is: the first, of equal ones.
inline void take_point(T *pooled, T *carry, auto best_at, const T value, const index_t point)
{
    if (TRACKS) {
        *best_at = wins(FOLD, value, *pooled) || *best_at < 0 ? point : *best_at;
    }
    take(pooled, carry, term_of(value));
}

## Stores at `to` the result of a window, after any post-ops. It is the one for `out[output]`.
inline void store_window(auto to, const T pooled, auto divisor, const index_t output, const index_t channel)
{
    if (MENDS) {
        T norm = result_of(pooled, 1);
        mend(&norm, pooled, output);
        store_output(to, norm, output, channel);
    } else {
        store_output(to, result_of(pooled, divisor), output, channel);
    }
}

## The same, from its `result`. Post-ops count the channels of a sample, which has `groups` planes.
inline void store_output(auto to, const T result, const index_t output, const index_t channel)
{
    store_result(to, result, output, PLANE % ${k.p.groups} * CHANNELS + channel, 1);
}

## Writes where a maximum is, as the spec asks: in its plane, or in the whole tensor.
inline void store_index(const index_t output, const index_t channel, const index_t point)
{
    if (${k.p.tracks and k.p.keys.indices == "flat"}) {
        indices[output] = point < 0 ? -1 : (PLANE * CHANNELS + channel) * POINTS + ${k.p.as_stored}(point);
    } else {
        indices[output] = point;
    }
}

## An Lp pool's sum may overflow or vanish where its norm would not. Such a window is read again.
#define MENDS ${k.p.mends}

## The `norm` of `out[output]`, and of those that follow it in other lanes.
inline void mend(T *norm, const T total, const index_t output)
{
    if (is_out_of_range(total)) {
        if (lanes(T) == 1) {
            norm_from_peak(norm, output);
        } else {
            wide_t totals[LANES], norms[LANES];
            store(totals, total);
            store(norms, *norm);
            for (index_t lane = 0; lane < LANES; ++lane) {
                if (is_out_of_range(totals[lane])) {
                    norm_from_peak(&norms[lane], output + lane);
                }
            }
            *norm = load(T, norms);
        }
    }
}

bool is_out_of_range(const T total)
{
    return any(total > ${2.0**-k.combiner.limits.tiny} || (total < ${2.0**k.combiner.limits.low} && total > 0));
}

inline void norm_from_peak(wide_t *norm, const index_t output)
{
<% each_point, offset = k.p.window_of("output") %>
    wide_t peak = 0, shares = 0, shares_carry = 0;
    <%sums:nest loops="${each_point}">
        const wide_t size = fabs(x[${offset}]);
        peak = size > peak ? size : peak;
    </%sums:nest>
    <%sums:nest loops="${each_point}">
        const wide_t share = share_to_the_power(fabs(x[${offset}]), peak, POWER);
        add_with_carry(&shares, &shares_carry, share);
    </%sums:nest>
    *norm = peak * result_of(shares, 1);
}
