## Moving runs of floats to another float type, on a CPU.
#include "cpu.mako"

// Converts a few vectors at a time. If it `streams`, the results bypass the cache.
void convert_run(T *restrict to, const S *restrict from, const size_t count, const bool streams)
{
    convert_spans(to, from, false);
}

// Converts, and meanwhile prefetches as much from `soon`. If it `streams`, the results bypass the cache.
void convert_and_fetch(T *restrict to, const S *restrict from, const size_t count, const bool streams, const S *soon)
{
    convert_spans(to, from, true);
}

inline void convert_spans(T *to, const S *from, constexpr bool fetches)
{
    typedef vector_of(typeof(from[0] + to[0]), LANES) values_t;
    const bool is_streamed = streams && can_stream(to);
    size_t done = 0;
    for (; done + 4 * LANES <= count; done += 4 * LANES) {
        if (fetches) {
            fetch_run(soon + done, 4 * LANES);
        }
        values_t values[4];
        #pragma unroll
        for (int n = 0; n < 4; ++n) {
            values[n] = load(values_t, &from[done + n * LANES]);
        }
        put(&to[done], values, 4, is_streamed);
    }
    for (; done + LANES <= count; done += LANES) {
        store(&to[done], load(values_t, &from[done]));
    }
    for (; done < count; ++done) {
        to[done] = from[done];
    }
}

inline bool can_stream(const T *to)
{
    return (size_t)to % 16 == 0;
}

## Stores so many vectors.
inline void put(T *to, const V *values, constexpr int vectors, const bool is_streamed)
{
    if (lanes(V) * sizeof(T) >= 16 && is_streamed) {
        #pragma unroll
        for (int n = 0; n < vectors; ++n) {
            stream_vector(to + n * lanes(V), values[n]);
        }
    } else {
        #pragma unroll
        for (int n = 0; n < vectors; ++n) {
            store(to + n * lanes(V), values[n]);
        }
    }
}

// In parts of 16 bytes, to which arrays are usually aligned. The CPU joins them into lines.
void stream_vector(T *to, const V values)
{
    if (lanes(V) * sizeof(T) > 16) {
        stream_vector(to, lo(values));
        stream_vector(to + lanes(V) / 2, hi(values));
    } else {
        stream((like(V, T) *)to, (like(V, T))values);
    }
}
