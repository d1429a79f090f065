#include "gpu.mako"
#include "indexing/rows.mako"

// Reads all of a thread's indices, then all of its data, and then writes, so that loads overlap.
kernel elements()
{
    const index_t first = first_element();
    index_t rows[WORK];
    bool bad = false;
    <%gpu:each_clamped>
        rows[n] = row_at(ELEMENT(i).indices);
        bad |= rows[n] < 0;
    </%gpu:each_clamped>
    pack_t values[WORK];
    <%gpu:each_clamped>
        values[n] = rows[n] >= 0 ? load(pack_t, &data[ELEMENT(i).data + rows[n] * DATA_STRIDE]) : 0;
    </%gpu:each_clamped>
    <%gpu:each>
        store(&out[ELEMENT(i).out], values[n]);
    </%gpu:each>
    if (bad) {
        *bad_index = 1;
    }
}
