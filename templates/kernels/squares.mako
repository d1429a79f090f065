## Transposing vectors on a CPU, for ops that read along one dim and write along another.

// Transposes a square of vectors. Shuffles within 16 bytes are the cheap ones, so most steps stay there.
void transpose(V *rows)
{
    const int near = min(lanes(V), 16 / sizeof(lane_of(V)));
    #pragma unroll
    for (int step = 1; step < near; step *= 2) {
        V mixed[lanes(V)];
        #pragma unroll
        for (int n = 0; n < lanes(V); n += 2) {
            const int first = n / near * near + n % near / 2;
            const V a = rows[first], b = rows[first + near / 2];
            mixed[n] = (V){lane_at(LANE % 2 ? b : a, LANE / near * near + LANE % near / 2)};
            mixed[n + 1] = (V){lane_at(LANE % 2 ? b : a, LANE / near * near + (LANE % near + near) / 2)};
        }
        #pragma unroll
        for (int n = 0; n < lanes(V); ++n) {
            rows[n] = mixed[n];
        }
    }
% for gap in (2, 4, 8):
    if (${gap} >= near && ${gap} < lanes(V)) {
        swap_corners(rows, ${gap});
    }
% endfor
}

## In each square of twice `gap` rows and lanes, swaps the two corners that are off the diagonal.
inline void swap_corners(V *rows, constexpr int gap)
{
    #pragma unroll
    for (int n = 0; n < lanes(V) / 2; ++n) {
        const int upper = n / gap * gap + n;
        const V a = rows[upper], b = rows[upper + gap];
        rows[upper] = (V){LANE / gap % 2 ? lane_at(b, LANE - gap) : lane_at(a, LANE)};
        rows[upper + gap] = (V){LANE / gap % 2 ? lane_at(b, LANE) : lane_at(a, LANE + gap)};
    }
}
