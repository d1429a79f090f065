## Merging the state `b` into `a`, for each kind of combiner.

inline void merge_folds(S *a, const S *b)
{
    a->${k.combiner.fold.name} = FOLD(a->${k.combiner.fold.name}, b->${k.combiner.fold.name});
}

inline void merge_sums(S *a, const S *b)
{
    add_exactly(&a->total, &a->carry, b->total, b->carry);
}

inline void merge_exponentials(S *a, const S *b)
{
    // Each move of the peak rounds the total, so it does not follow small rises.
    const auto peak = b->peak - a->peak < 1 ? a->peak : FOLD(a->peak, b->peak);
    const auto of_a = decay(a->peak - peak), of_b = decay(b->peak - peak);
    add_scaled(a, b);
}

## The same for one input, with one exponential.
inline void take_exponential(S *a, const T x)
{
    const T rise = x - a->peak;
    const bool stays = rise < 1;
    const T share = decay(stays ? rise : -rise);
    a->total = stays ? a->total + share : a->total * share + 1;
    a->peak = stays ? a->peak : FOLD(a->peak, x);
}

inline void merge_powers(S *a, const S *b)
{
    const auto peak = FOLD(a->peak, b->peak), least = a->peak < b->peak ? a->peak : b->peak;
    const auto fall = share_to_the_power(least, peak, POWER);
    const auto of_a = a->peak < peak ? fall : 1, of_b = b->peak < peak ? fall : 1;
    add_scaled(a, b);
}

inline void add_scaled(S *a, const S *b)
{
    a->peak = peak;
    a->total *= of_a;
    a->carry *= of_a;
    add_exactly(&a->total, &a->carry, b->total * of_b, b->carry * of_b);
}

inline void merge_moments(S *a, const S *b)
{
    typedef typeof(a->mean) T;
    const auto count = max(a->count + b->count, 1);
    const T share = (T)b->count / (T)count;
    const T gap = b->mean - a->mean;
    const T squares = b->squares + gap * share * gap * (T)a->count;
    add_exactly(&a->squares, &a->carry, squares, b->carry);
    add_exactly(&a->mean, &a->mean_carry, gap * share, (b->mean_carry - a->mean_carry) * share);
    a->count += b->count;
}

inline void merge_positions(S *a, const S *b)
{
    const auto if_tied = ${k.combiner.answer}(a->best_at, b->best_at);
    const auto unless_beaten = wins(FOLD, a->best, b->best) ? a->best_at : if_tied;
    a->best_at = wins(FOLD, b->best, a->best) ? b->best_at : unless_beaten;
    a->best = FOLD(a->best, b->best);
}

// Whether `a` beats `b`. NaN beats every number.
mask_of(T) wins(constexpr auto fold, const T a, const T b)
{
    return is_beyond(fold, a, b) || (is_float(T) && a != a && b == b);
}
