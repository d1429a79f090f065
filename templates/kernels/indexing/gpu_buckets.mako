## A scatter of slices that writes each output once, with its first few updates. Atomics would fetch
## it again, long after it has left the cache. Only the updates that a row's bucket has no room for
## take them.
#include "gpu.mako"
#include "indexing/updates.mako"

#define BUCKET ${k.bucket}

// Empties each row's bucket, and the list of the updates that are left over.
kernel empty_buckets()
{
    <%gpu:elements>
        hits[i] = 0;
    </%gpu:elements>
}

// Puts each position in its row's bucket, or among those that are left over.
kernel file_updates()
{
    <%gpu:elements>
        const index_t row = row_at(POSITION(i).indices);
        if (row < 0) {
            report(row);
        } else {
            const uint32_t earlier = atomic_add(&hits[row], 1);
            if (earlier < BUCKET) {
                buckets[row * BUCKET + earlier] = i;
            } else {
                leftovers[atomic_add(&hits[LENGTH], 1)] = i;
            }
        }
    </%gpu:elements>
}

// Writes each output once, with the updates in its row's bucket.
kernel fill()
{
    const index_t first = first_element();
    pack_t results[WORK];
    uint32_t counts[WORK];
    <%gpu:each_clamped>
        results[n] = HAS_DATA ? load(pack_t, &data[CELL(i).data]) : 0;
        counts[n] = hits[${k.row_of_cell}(i)];
    </%gpu:each_clamped>
    index_t positions[WORK][BUCKET];
    <%gpu:each_clamped>
        #pragma unroll
        for (uint32_t place = 0; place < BUCKET; ++place) {
            positions[n][place] = place < counts[n] ? buckets[${k.row_of_cell}(i) * BUCKET + place] : 0;
        }
    </%gpu:each_clamped>
    updates_t values[WORK][BUCKET];
    <%gpu:each_clamped>
        #pragma unroll
        for (uint32_t place = 0; place < BUCKET; ++place) {
            const auto at = PLACE(CELL(i).outer, positions[n][place], CELL(i).column);
            values[n][place] = place < counts[n] ? load(updates_t, &UPDATES[at.updates]) : 0;
        }
    </%gpu:each_clamped>
    <%gpu:each>
        #pragma unroll
        for (uint32_t place = 0; place < BUCKET; ++place) {
            #pragma unroll
            for (int m = 0; m < lanes(pack_t); ++m) {
                if (place < counts[n]) {
                    results[n].at[m] = FOLD((total_t)results[n].at[m], (total_t)values[n][place].at[m]);
                }
            }
        }
        store(&out[CELL(i).out], results[n]);
    </%gpu:each>
}

// Applies the updates that were left over, atomically.
kernel apply_leftovers()
{
    const index_t count = (index_t)hits[LENGTH] * SLICE, step = GROUP_SIZE * WORK;
    for (index_t first = first_element(); first < count; first += ${k.groups} * step) {
        index_t targets[WORK];
        update_t values[WORK];
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            const index_t i = min(first + n * GROUP_SIZE, count - 1), listed = divide(i, SLICE);
            const index_t position = leftovers[listed];
            const auto at = ${k.p.in_slice}(position, i - listed * SLICE);
            targets[n] = at.out + row_at(at.indices) * OUT_STRIDE;
            values[n] = UPDATES[at.updates];
        }
        #pragma unroll
        for (int n = 0; n < WORK; ++n) {
            if (first + n * GROUP_SIZE < count) {
                atomic(FOLD, &out[targets[n]], (total_t)values[n]);
            }
        }
    }
}
