## Filling the tables. An entry is a point that will be written. It has a run of the points that
## it reads along its axis, and a weight for each. A gradient's table is the forward one turned over.
#include "filters.mako"
#include "sums.mako"

#define IS_GRADIENT ${k.p.is_gradient}
#define IS_NEAREST ${not k.p.has_weights}
#define ROUNDS_DOWN ${k.p.keys.nearest_mode == "floor"}
#define ROUNDS_UP ${k.p.keys.nearest_mode == "ceil"}
#define TIES_RISE ${k.p.keys.nearest_mode == "round_prefer_ceil"}
#define IS_CUBIC ${k.p.keys.mode == "cubic"}
#define CUBIC_A ${k.p.keys.cubic_coeff_a}
#define EXCLUDES_OUTSIDE ${k.p.keys.exclude_outside}
#define NORMALISES ${k.p.normalises}

inline void fill_entry(const index_t entry)
{
% for name in ("size", "resized", "step", "per", "lead", "shift", "radius", "taps"):
    const index_t ${name} = ${k.along(name)}(entry);
% endfor
    const wide_t squeeze = ${k.p.keys.antialias}
        ? (wide_t)${k.along("stretch_per")}(entry) / (wide_t)${k.along("stretch")}(entry) : 1;
    const index_t point = entry - ${k.along("start")}(entry);
    index_t whole, rest, first, last;
    if (${k.sums_filters}) {
        locate(point);
        totals[entry] = filter_total();
    } else if (IS_GRADIENT) {
        fill_readers();
    } else {
        fill_taps();
    }
}

## The functions below use its variables.

inline void fill_taps()
{
    locate(point);
    const index_t begin = inside(first), end = inside(last) + 1;
    runs[entry * 2] = begin;
    runs[entry * 2 + 1] = end;
    if (!IS_NEAREST) {
        const wide_t total = NORMALISES ? filter_total() : 1;
        for (index_t tap = begin; tap < end; ++tap) {
            put_weight(tap - begin, tap, total);
        }
    }
}

inline void fill_readers()
{
    // The outputs that read this point are neighbours, since their taps never move back.
    index_t begin = 0, end = 0;
    for (index_t open = resized; open > 0; open >>= 1) {
        const index_t gap = (open + 1) >> 1;
        locate(begin + gap - 1);
        begin += inside(last) < point ? gap : 0;
    }
    for (index_t open = min(resized - begin, taps); open > 0; open >>= 1) {
        const index_t gap = (open + 1) >> 1;
        locate(begin + end + gap - 1);
        end += inside(first) <= point ? gap : 0;
    }
    end += begin;
    runs[entry * 2] = begin;
    runs[entry * 2 + 1] = end;
    if (!IS_NEAREST) {
        for (index_t reader = begin; reader < end; ++reader) {
            locate(reader);
            put_weight(reader - begin, point, NORMALISES ? totals[${k.along("first_total")}(entry) + reader] : 1);
        }
    }
}

## Finds where a resized point lies, at `whole + rest / (2 * per)`, and its `first` and `last` taps.
inline void locate(const index_t output)
{
    place_of(&whole, &rest, 2 * output + lead, step, per, shift);
    if (IS_NEAREST) {
        first = ROUNDS_DOWN ? whole : whole + (ROUNDS_UP ? rest > 0 : TIES_RISE ? rest >= per : rest > per);
        last = first;
    } else {
        first = whole - radius + 1;
        last = whole + radius - (rest == 0);
    }
}

inline index_t inside(const index_t tap)
{
    return max(min(tap, size - 1), 0);
}

inline wide_t filter_total()
{
    return EXCLUDES_OUTSIDE ? weight_from(max(first, 0), min(last, size - 1)) : weight_from(first, last);
}

inline wide_t weight_from(const index_t low, const index_t high)
{
    return filter_sum(low - whole, high - whole, (wide_t)rest / (wide_t)(2 * per), squeeze);
}

## A point at an edge also takes the weights of the taps beyond it, unless those are excluded.
inline void put_weight(const index_t slot, const index_t tap, const wide_t total)
{
    const index_t low = tap == 0 && !EXCLUDES_OUTSIDE ? first : max(tap, first);
    const index_t high = tap == size - 1 && !EXCLUDES_OUTSIDE ? last : min(tap, last);
    const wide_t weight = weight_from(low, high);
    weights[${k.along("first_weight")}(entry) + point * taps + slot] = !NORMALISES ? weight : total != 0 ? weight / total : 0;
}

// The place (halves * step / per + shift) / 2, exactly: `whole`, and `rest` parts in 2 * per.
void place_of(index_t *whole, index_t *rest, const index_t halves, const index_t step, const index_t per,
              const index_t shift)
{
    const index_t unit = 2 * per;
    multiply_and_divide(whole, rest, max(halves, -halves), step, unit);
    if (${any(axis.is_centred for axis in k.p.changed)} && halves < 0) {
        *whole = -*whole - 1;
        *rest = unit - *rest;
    }
    add_parts(whole, rest, shift >> 1, (shift & 1) * per, unit);
}

// The quotient and the remainder of a * b / unit, even where that product is too large for an offset.
void multiply_and_divide(index_t *whole, index_t *rest, const index_t a, const index_t b, const index_t unit)
{
    if ((a | b) < 32768) {
        *whole = a * b / unit;
        *rest = a * b % unit;
        return;
    }
    *whole = 0;
    *rest = 0;
    index_t more_whole = b / unit, more_rest = b % unit;
    for (index_t bits = a; bits > 0; bits >>= 1) {
        if ((bits & 1) != 0) {
            add_parts(whole, rest, more_whole, more_rest, unit);
        }
        add_parts(&more_whole, &more_rest, more_whole, more_rest, unit);
    }
}

void add_parts(index_t *whole, index_t *rest, const index_t more_whole, const index_t more_rest, const index_t unit)
{
    const bool carries = *rest + more_rest >= unit;
    *whole += more_whole + carries;
    *rest += more_rest - (carries ? unit : 0);
}

// Adds up the filter at the points from `low` to `high`, where its centre is at `fraction`.
wide_t filter_sum(const index_t low, const index_t high, const wide_t fraction, const wide_t squeeze)
{
    wide_t total = 0, carry = 0;
    for (index_t tap = low; tap <= high; ++tap) {
        const wide_t distance = fabs((wide_t)tap - fraction) * squeeze;
        const wide_t weight = !IS_CUBIC ? (distance < 1 ? 1 - distance : 0)
            : distance < 1 ? cubic_near(distance, CUBIC_A) : distance < 2 ? cubic_far(distance, CUBIC_A) : 0;
        if (${k.p.keys.antialias}) {
            add_with_carry(&total, &carry, weight);
        } else {
            total += weight;
        }
    }
    return total;
}
