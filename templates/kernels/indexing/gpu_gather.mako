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
    <%gpu:each_clamped>
        values[n] = rows[n] >= 0 ? read_pack(&data[ELEMENT(i).data + rows[n] * DATA_STRIDE]) : 0;
    </%gpu:each_clamped>
    <%gpu:each>
        store(&out[ELEMENT(i).out], ${k.converts} ? converted_for(out, values[n]) : values[n]);
    </%gpu:each>
    if (bad) {
        *bad_index = 1;
    }
}

## Element `i`. Its offset in quantised data is that of its row.
inline pack_t read_pack(const T *from)
{
    return IS_QUANTISED ? values_at(pack_t, from, ELEMENT(i).column * lanes(pack_t), ${k.width}) : load(pack_t, from);
}
