## A transposed convolution, in the blocks of cpu_blocks.mako. A task has one phase of y and every
## phase of x. The inline functions use the kernel's arrays and its loops' counters.
#include "cpu.mako"
#include "sums.mako"
#include "conv/common.mako"
#include "conv/cpu_tile.mako"
#include "conv/cpu_blocks.mako"

#define STRIDE SPEC_X.stride

// Each phase of the stride is a convolution with some of the taps, over one copy of a tile.
kernel phases()
{
    aligned wide_t tile[${k.tile_room}];  // the slices of a step
    aligned wide_t sums[ALL_SUMS];  // filters x phases x windows
    aligned wide_t settled[ALL_SUMS];  // the earlier part of very long sums
    aligned wide_t totals[${k.row_room}];  // of one row of outputs
    wide_t copied[${k.weight_room}][BLOCK];  // weights, for each tap and slice
    typeof(out[0]) results[${k.row_room}];
    index_t origins[SUM_ROOM / LANES];  // of each vector of windows, in a slice
    find_origins();

    <%cpu:each_task>
        const index_t used = ROWS.size * ROW_VECTORS;
        for (index_t first = 0; first < SLICES; first += STEP) {
            const index_t count = slices_from(first);
            copy_slices(first, count);

            for (index_t done = 0; done < CHUNK.size; done += BLOCK) {
                copy_weights();
                for (index_t j = 0; j < used; j += VECTORS) {
                    #pragma unroll 1
                    for (index_t phase = 0; phase < STRIDE; ++phase) {
                        multiply_phase();
                    }
                }
                ## After the last step. If this is tested with `<=`, GCC may not vectorise what follows.
                if (!CHANNELS_LAST && first + min(SLICES - first, STEP) == SLICES) {
                    const index_t taken = min(CHUNK.size - done, BLOCK);
                    for (index_t m = 0; m < taken; ++m) {
                        for (index_t row = 0; row < ROWS.size; ++row) {
                            write_row(m, row);
                        }
                    }
                }
            }
        }
        if (CHANNELS_LAST) {
            write_squares();
        }
    </%cpu:each_task>
}

## Gathers the block's weights for the step's slices.
inline void copy_weights()
{
    for (index_t slice = 0; slice < count; ++slice) {
        const auto at = SLICE_AT(first + slice);
        const index_t tz = ALONG_Z.tap_at(at.nz);
        for (index_t ty = 0; ty < DOWN_HITS.count; ++ty) {
            for (index_t tx = 0; tx < SPEC_X.taps; ++tx) {
                #pragma unroll
                for (index_t m = 0; m < BLOCK; ++m) {
                    const index_t filter = existing(CHUNK.start + done + m, BLOCK);
                    copied[copied_at(ty, tx, slice)][m] =
                        weights[weight_offset(filter, at.channel, tz, DOWN_HITS.tap_at(ty), tx)];
                }
            }
        }
    }
}

inline index_t copied_at(const index_t ty, const index_t tap, const index_t slice)
{
    return (ty * SPEC_X.taps + tap) * STEP + slice;
}

## Adds the step's slices into one phase of one block.
inline void multiply_phase()
{
    const wide_t *windows_at[VECTORS];
    vector_t block[BLOCK][VECTORS];
    <%sums:nest loops="${k.summation.outer}">
        start_block(phase);
        ## For each `ty`, `tx` and `slice` of one block of terms.
        <%sums:nest loops="${k.summation.inner}">
            const index_t offset = DOWN_HITS.at(ty) * TILE.line_size + ACROSS_HITS.at(tx)
                + slice * TILE.slice_size;
            vector_t under[VECTORS];
            load_windows(under, offset);
            #pragma unroll
            for (index_t m = 0; m < BLOCK; ++m) {
                const wide_t weight = copied[copied_at(ty, ACROSS_HITS.tap_at(tx), slice)][m];
                add_products(m, weight, under);
            }
        </%sums:nest>
        end_block(phase);
    </%sums:nest>
    settle_block(phase);
}

## Interleaves the phases of one row of the block's filter `m` into `totals`, and writes them.
inline void write_row(const index_t m, const index_t row)
{
    const index_t output_y = (ROWS.start + row) * SPEC_Y.stride + LINE_PHASE;
    if (has_output(SPEC_Y, output_y)) {
        const index_t row_sums = sum_at(m, 0, row * TILE.row_vectors);
        if (STRIDE == 2) {
            for (index_t n = 0; n < COLUMNS.size; n += LANES) {
                const vector_t even = load(vector_t, &sums[row_sums + n]);
                const vector_t odd = load(vector_t, &sums[row_sums + n + SUM_ROOM]);
                store(&totals[n * 2], zip(vector_t, lo(even), lo(odd)));
                store(&totals[n * 2 + LANES], zip(vector_t, hi(even), hi(odd)));
            }
        } else {
            for (index_t n = 0; n < ROW_VECTORS * LANES; ++n) {
                for (index_t phase = 0; phase < STRIDE; ++phase) {
                    totals[n * STRIDE + phase] = sums[row_sums + phase * SUM_ROOM + n];
                }
            }
        }
        const index_t filter = CHUNK.start + done + m, output_x = COLUMNS.start * STRIDE;
        const index_t output = output_offset(IMAGE * FILTERS + filter, WINDOW_Z, output_y, output_x);
        const index_t size = surely(output_x == 0)
            ? SPEC_X.size : min(COLUMNS.size * STRIDE, SPEC_X.size - output_x);
        write_run(totals, channel_of(filter), output, size);
    }
}
