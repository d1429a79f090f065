#include "gpu.mako"
#include "indexing/rows.mako"
#include "quantised/reading.mako"

// Reads all of a thread's indices, then all of its data, and then writes, so that loads overlap.
kernel elements()
{
    const index_t first = first_element();
    index_t rows[WORK];
    bool bad = false;
    <%gpu:each_clamped>
        rows[n] = row_at(ELEMENT(i).indices);
        bad |= is_bad_row(rows[n]);
    </%gpu:each_clamped>
    pack_t values[WORK];
    if (!IS_QUANTISED) {
        <%gpu:each_clamped>
            values[n] = rows[n] >= 0 ? load(pack_t, &data[ELEMENT(i).data + rows[n] * DATA_STRIDE]) : 0;
        </%gpu:each_clamped>
    } else {
        unpack_rows(values);
    }
    <%gpu:each>
        store(&out[ELEMENT(i).out], ${k.converts} ? converted_for(out, values[n]) : values[n]);
    </%gpu:each>
    if (bad) {
        *bad_index = 1;
    }
}

## Where there is no row it reads row 0, since a branch around each would make the loads take turns.
inline void unpack_rows(pack_t *values)
{
    if (LENGTH > 0) {
        <%gpu:each_clamped>
            const uint8_t *row = &data[ELEMENT(i).data + max(rows[n], 0) * DATA_STRIDE];
            values[n] = values_at(pack_t, row, ELEMENT(i).column * lanes(pack_t), ${k.width});
        </%gpu:each_clamped>
    }
    zero_where_missing(values, rows, WORK);
}
