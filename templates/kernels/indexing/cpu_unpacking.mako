## The gather of quantised rows. A task is one of them.
#include "cpu.mako"
#include "converting.mako"
#include "indexing/cpu_gather.mako"
#include "quantised/reading.mako"

typedef vector_of(float, LANES) values_t;
#define ROW_BYTES FORMAT.row_bytes(INNER)
## Values that are unpacked before any is stored, so that their scales are worked out once.
#define SPAN max(BLOCK_VALUES, 32)

// Unpacks one row for each index, fetching the rows that come next.
kernel rows()
{
    <%cpu:each_task>
        const index_t next = min(task + ${k.rows_ahead}, end_task - 1);
        const index_t next_row = row_at(LATER(next).indices);
        const uint8_t *soon = &data[LATER(next).data + max(next_row, 0) * DATA_STRIDE];
        const index_t row = row_at(in_indices(0, 0));
        if (row < 0) {
            report(row);
            for (index_t n = 0; n < INNER; ++n) {
                out[in_out(0, n)] = 0;
            }
            continue;
        }
        const uint8_t *from = &data[in_data(row, 0)];
        if (BLOCK_VALUES == 0 || task == first_task) {
            fetch_row(BLOCK_VALUES == 0 ? soon : from, min(ROW_BYTES, 2048));
        }
        const index_t in_spans = !DENSE_OUT ? 0 : BLOCK_VALUES > 0 ? INNER : INNER / SPAN * SPAN;
        const bool is_streamed = ${k.streaming} && can_stream(&out[in_out(0, 0)]);
        if (DENSE_OUT && BLOCK_VALUES > 0) {
            for (index_t number = 0; number < INNER / BLOCK_VALUES; ++number) {
                fetch(soon + number * BLOCK_BYTES, BLOCK_BYTES);
                const uint8_t *block = from + number * BLOCK_BYTES;
                <%self:span column="number * BLOCK_VALUES">dequantise(values_t, block, n * LANES)</%self:span>
            }
        } else {
            for (index_t first = 0; first < in_spans; first += SPAN) {
                <%self:span column="first">values_at(values_t, from, first + n * LANES, INNER)</%self:span>
            }
            for (index_t n = in_spans; n < INNER; ++n) {
                out[in_out(0, n)] = values_at(float, from, n, INNER);
            }
        }
    </%cpu:each_task>
}

## Its body is vector `n` of the span that starts at `column`.
<%def name="span(column)">
    values_t values[SPAN / LANES];
    #pragma unroll
    for (int n = 0; n < SPAN / LANES; ++n) {
        values[n] = ${caller.body()};
    }
    put(&out[in_out(0, ${column})], values, SPAN / LANES, is_streamed);
</%def>
