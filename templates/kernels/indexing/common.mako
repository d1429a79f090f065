## What gathers and scatters share with segments.

#define IGNORES ${k.p.ignored is not None}
#define IGNORED_INDEX ${k.p.ignored}
#define IGNORED_ROW -2

## As `resolve`, or IGNORED_ROW.
inline index_t row_named(auto index, const index_t length)
{
    return IGNORES && index == IGNORED_INDEX ? IGNORED_ROW : resolve(index, length);
}

inline bool is_bad_row(const index_t row)
{
    return IGNORES ? row == -1 : row < 0;
}

## For a row below 0.
inline void report(const index_t row)
{
    if (!IGNORES || row == -1) {
        *bad_index = 1;
    }
}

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
