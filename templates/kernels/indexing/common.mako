## What gathers and scatters share with segments.

// The row that an index names, or -1 if it is out of range, judged at the index's full width.
index_t resolve(const T index, const index_t length)
{
    typedef typeof(index + length) full_t;
    typedef unsigned_of(full_t) bits_t;
    if (!is_signed(T)) {
        return index < (bits_t)length ? (index_t)index : -1;
    }
    if (ON_CPU && likely((bits_t)index < (bits_t)length)) {
        return index;
    }
    const full_t row = index + (index < 0 ? length : 0);
    return (bits_t)row < (bits_t)length ? (index_t)row : -1;
}
