## Moving evenly spaced elements on a CPU.

void copy_strided(U *to, const T *from, const size_t count, const size_t stride)
{
    typedef vector_of(T, LANES) values_t;
    if (count < LANES) {
        for (size_t n = 0; n < count; ++n) {
            to[n] = from[n * stride];
        }
        return;
    }
    #pragma unroll ${k.unroll if k.unroll > 1 else 0}
    for (size_t done = 0; done < count; done += LANES) {
        const size_t n = min(done, count - LANES);  // the last vector overlaps the one before
        const values_t values = stride == 1 ? load(values_t, &from[n]) : load(values_t, &from[n * stride], stride);
        store(&to[n], values);
    }
}

inline V load_spaced(typename V, auto from, const index_t stride)
{
    return stride == 1 ? load(V, from) : load(V, from, stride);
}

// The vector at `offset`. Lanes that would lie outside the tensor's `count` elements hold others.
V load_clamped(typename V, const T *from, const index_t offset, const index_t count, const index_t stride)
{
    if (offset >= 0 && offset < count - (lanes(V) - 1) * stride) {
        return load_spaced(like(V, T), from + offset, stride);
    }
    T some[lanes(V)];
    for (int n = 0; n < lanes(V); ++n) {
        some[n] = from[max(min(offset + n * stride, count - 1), 0)];
    }
    return load(like(V, T), some);
}
