## The general convolution. A `block` of sums, for BLOCK filters from `done` and VECTORS vectors of
## windows from `j`, stays in registers while a step's slices pass. Between steps it is in `sums`.
## The inline functions use the kernel's arrays, its `used` and its loops' counters.
#include "cpu.mako"
#include "sums.mako"
#include "conv/common.mako"
#include "conv/cpu_tile.mako"

#define VECTORS ${k.vectors}
#define CHUNK ${k.filters}  // the `start` and the `size` of the task's filters
#define ALL_SUMS ${k.all_sums}
#define FILTER_SUMS ${k.filter_sums}
#define SHIFT_ROOM ${k.shift_room}
#define REGISTERS ${k.settings.profile.registers}
#define SPARE_REGISTERS (REGISTERS - BLOCK * VECTORS - 2)  // for inputs, beside two weights
#define HAS_NO_TERMS (first == 0 && ${k.summation.is_first_block})  // yet, in `sums`

// Convolves a padded copy of a tile, ${k.block} x ${k.vectors} vectors of outputs at a time.
kernel blocks()
{
    aligned wide_t tile[${k.tile_room}];  // the slices of a step
    aligned wide_t sums[ALL_SUMS];  // filters x windows
    aligned wide_t settled[ALL_SUMS];  // the earlier part of very long sums
    wide_t converted[BLOCK][${k.weight_room}];
    typeof(out[0]) results[SUM_ROOM];
    index_t origins[SUM_ROOM / LANES];  // of each vector of windows, in a slice
    find_origins();
    index_t shifts[SHIFT_ROOM];  // of each tap, in a line that is split by phase
    for (index_t tx = 0; tx < X_AXIS.taps; ++tx) {
        shifts[tx] = shift_of(tx);
    }

    <%cpu:each_task>
        const index_t used = ROWS.size * ROW_VECTORS;
        for (index_t first = 0; first < SLICES; first += STEP) {
            const index_t count = slices_from(first);
            copy_slices(first, count);

            for (index_t done = 0; done < CHUNK.size; done += BLOCK) {
                global const typeof(weights[0]) *filter_at[BLOCK];
                #pragma unroll
                for (index_t m = 0; m < BLOCK; ++m) {
                    filter_at[m] = &weights[channel_at(m) * FILTER_SIZE + first * SLICE_TAPS];
                    if (is_half(weights[0])) {
                        for (index_t n = 0; n < count * SLICE_TAPS; ++n) {
                            converted[m][n] = filter_at[m][n];
                        }
                    }
                }
                for (index_t j = 0; j < used; j += VECTORS) {
                    multiply();
                }
                if (!CHANNELS_LAST && first + count == SLICES) {
                    const index_t taken = min(CHUNK.size - done, BLOCK);
                    for (index_t m = 0; m < taken; ++m) {
                        wide_t *totals = &sums[sum_at(m, 0, 0)];
                        write_tile(totals, CHUNK.start + done + m);
                    }
                }
            }
        }
        if (CHANNELS_LAST) {
            write_squares();
        }
    </%cpu:each_task>
}

## Adds the step's slices into one block.
inline void multiply()
{
    const wide_t *windows_at[VECTORS];
    vector_t block[BLOCK][VECTORS];
    <%sums:nest loops="${k.summation.outer}">
        start_block(0);
        ## For each `slice`, `ty` and `tx` of one block of terms.
        <%sums:nest loops="${k.summation.inner}">
            const index_t offset = slice * TILE.slice_size + ty * DOWN.dilation * TILE.line_size
                + (SHIFT_ROOM > 0 ? shifts[tx] : shift_of(tx));
            vector_t under[VECTORS];
            load_windows(under, offset);
            const index_t tap = slice * SLICE_TAPS + ty * X_AXIS.taps + tx;
            #pragma unroll
            for (index_t m = 0; m < BLOCK; ++m) {
                const wide_t weight = is_half(weights[0]) ? converted[m][tap] : filter_at[m][tap];
                add_products(m, weight, under);
            }
        </%sums:nest>
        end_block(0);
    </%sums:nest>
    settle_block(0);
}

## Where each vector of windows starts in a slice. A tile of one row never reads `origins`.
inline void find_origins()
{
    for (index_t n = 0; n < TILE.vectors; ++n) {
        origins[n] = n / TILE.row_vectors * DOWN.stride * TILE.line_size + n % TILE.row_vectors * LANES;
    }
}

## The output channel of the block's filter `m`.
inline index_t channel_at(const index_t m)
{
    return channel_of(existing(CHUNK.start + done + m, BLOCK));
}

## Where `sums` has a vector of the block's filter `m`. A transposed one has a row for each phase.
inline index_t sum_at(const index_t m, const index_t phase, const index_t vector)
{
    return ((${k.keeps_all_sums} ? done : 0) + m) * FILTER_SUMS + phase * SUM_ROOM + vector * LANES;
}

## Finds the block's windows, and starts its sums. A long sum starts each block of terms from zero.
inline void start_block(const index_t phase)
{
    #pragma unroll
    for (index_t n = 0; n < VECTORS; ++n) {
        ## Past the last vector, a block repeats it.
        const index_t number = is_multiple(used, VECTORS) ? j + n : min(j + n, used - 1);
        windows_at[n] = &tile[surely(TILE.rows == 1) ? number * LANES : origins[number]];
        #pragma unroll
        for (index_t m = 0; m < BLOCK; ++m) {
            if (HAS_LONG_SUMS) {
                block[m][n] = HAS_BIAS && HAS_NO_TERMS ? first_sum(channel_at(m)) : 0;
            } else {
                block[m][n] = HAS_NO_TERMS
                    ? first_sum(channel_at(m)) : load(vector_t, &sums[sum_at(m, phase, j + n)]);
            }
        }
    }
}

## Loads, for each vector of windows, the inputs under the tap at `offset`.
inline void load_windows(vector_t *under, const index_t offset)
{
% for n in range(k.vectors):
    if (${n} < SPARE_REGISTERS) {
        under[${n}] = in_register(load(vector_t, &windows_at[${n}][offset]));
    } else {
        under[${n}] = load(vector_t, &windows_at[${n}][offset]);
    }
% endfor
}

inline void add_products(const index_t m, const wide_t weight, const vector_t *under)
{
    #pragma unroll
    for (index_t n = 0; n < VECTORS; ++n) {
        ## Short of registers, GCC moves sums between them and spills some, unless it is told.
        if (SPARE_REGISTERS < VECTORS) {
            block[m][n] = add_product(block[m][n], (vector_t)weight, under[n]);
        } else {
            block[m][n] += weight * under[n];
        }
    }
}

V add_product(const V sum, const V a, const V b)
{
    return sum + a * b;
}

## Puts the block into `sums`, with the earlier blocks of a long sum.
inline void end_block(const index_t phase)
{
    if (HAS_LONG_SUMS && !HAS_NO_TERMS) {
        #pragma unroll
        for (index_t m = 0; m < BLOCK; ++m) {
            #pragma unroll
            for (index_t n = 0; n < VECTORS; ++n) {
                block[m][n] += load(vector_t, &sums[sum_at(m, phase, j + n)]);
            }
        }
    }
    #pragma unroll
    for (index_t m = 0; m < BLOCK; ++m) {
        #pragma unroll
        for (index_t n = 0; n < VECTORS; ++n) {
            store(&sums[sum_at(m, phase, j + n)], block[m][n]);
        }
    }
}

## Now and then moves very long sums into `settled`, and after the last step back again.
inline void settle_block(const index_t phase)
{
    const bool is_last = SLICES - first <= STEP;
    if (${k.has_many_blocks} && (first % ${k.plain_slices} == 0 || is_last)) {
        #pragma unroll 1
        for (index_t m = 0; m < BLOCK; ++m) {
            #pragma unroll 1
            for (index_t n = 0; n < VECTORS; ++n) {
                const index_t place = sum_at(m, phase, j + n);
                vector_t total = first == 0 ? 0 : load(vector_t, &settled[place]);
                vector_t rest = load(vector_t, &sums[place]);
                settle(&total, &rest);
                store(&settled[place], total);
                store(&sums[place], is_last ? total : rest);
            }
        }
    }
}
