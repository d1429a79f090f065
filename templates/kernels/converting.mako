## Moving runs of floats to another float type, on a CPU.

// Converts a vector at a time. If it `streams`, the results bypass the cache.
void convert_run(T *restrict to, const S *restrict from, const size_t count, const bool streams)
{
    const bool is_streamed = streams && can_stream(to);
    size_t n = 0;
    #pragma unroll 4
    for (; n + LANES <= count; n += LANES) {
        put(&to[n], load(vector_of(typeof(from[0] + to[0]), LANES), &from[n]), is_streamed);
    }
    for (; n < count; ++n) {
        to[n] = from[n];
    }
}

inline bool can_stream(const T *to)
{
    return (size_t)to % 16 == 0;
}

inline void put(T *to, const V values, const bool is_streamed)
{
    if (lanes(V) * sizeof(T) >= 16 && is_streamed) {
        stream_vector(to, values);
    } else {
        store(to, values);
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
