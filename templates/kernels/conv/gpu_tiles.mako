## Filters whose windows overlap, over a tile in shared memory.
#include "sums.mako"
#include "conv/gpu_teams.mako"

#define TILE_WINDOWS (TILE.rows * TILE.columns)
#define COLUMN_PHASE ${k.at["column_phases"]}

// Stages a tile of the input and its weights in shared memory, a few channels at a time.
kernel tiles()
{
    shared wide_t tile[${k.tile_room}];  // the slices of a step, with their padding
    shared pack_t staged_weights[${k.weight_room} / BLOCK];  // for each team and tap of a step
    const index_t task = group_id, thread = local_id;
    const index_t team = run_of(thread, TEAMS.size, TEAMS.count);
    const index_t member = thread - team * TEAMS.size;
    wide_t sums[WORK][BLOCK] = {{0}}, settled[WORK][BLOCK] = {{0}};
    int origins[WORK];  // of each window, in a slice
    #pragma unroll
    for (index_t n = 0; n < WORK; ++n) {
        const index_t window = min(member + n * TEAMS.size, TILE_WINDOWS - 1);
        const index_t row = run_of(window, TILE.columns, TILE.rows);
        const index_t column = window - row * TILE.columns;
        origins[n] = row * DOWN.stride * TILE.line_size + column * (X_AXIS.stride / TILE.phases);
    }

    const index_t top = ${k.at["bands"]} * TILE.rows, left = ${k.at["spans"]} * TILE.columns;
    const index_t first_filter = ${k.at["chunks"]} * TEAMS.count * BLOCK;
    for (index_t first = 0; first < SLICES; first += STEP) {
        const index_t count = slices_from(first);
        if (CHANNELS_LAST) {
            stage_channels(first, count, top, left);
        } else {
            stage_inputs(first, count * TILE.size, top, left);
        }
        stage_weights(first, count);
        barrier();
        <%sums:nest loops="${k.summation.outer}">
            ## For each `slice`, `ty` and `tx` of one block of terms.
            <%sums:nest loops="${k.summation.inner}">
                const index_t line = TRANSPOSED ? DOWN_HITS.at(ty) : ty * DOWN.dilation;
                const index_t cell = TRANSPOSED ? ACROSS_HITS.at(tx) : tx * X_AXIS.dilation;
                const index_t offset = slice * TILE.size + line * TILE.line_size + by_phase(cell);
                multiply(slice * SLICE_TAPS + ty * ${k.p.most_taps[2]} + tx, offset);
            </%sums:nest>
            if (ENDS_BLOCK(first)) {
                settle_sums();
            }
        </%sums:nest>
        if (!surely(SLICES <= STEP)) {
            barrier();
        }
    }
    add_settled();

    #pragma unroll
    for (index_t n = 0; n < WORK; ++n) {
        const index_t window = member + n * TEAMS.size;
        const index_t row = run_of(window, TILE.columns, TILE.rows);
        const index_t column = window - row * TILE.columns;
        if ((surely(TEAMS.size * WORK == TILE_WINDOWS) || window < TILE_WINDOWS)
                && has_window(Y_AXIS, top + row, TILE.rows)
                && has_window(X_AXIS, left + column, TILE.columns)) {
            if (TRANSPOSED) {
                const index_t output_y = (top + row) * SPEC_Y.stride + LINE_PHASE;
                const index_t output_x = (left + column) * SPEC_X.stride + COLUMN_PHASE;
                if (has_output(SPEC_Y, output_y) && has_output(SPEC_X, output_x)) {
                    const index_t place = output_number(0, WINDOW_Z, output_y, output_x);
                    write_window(n, ${k.at["samples"]}, place);
                }
            } else {
                const index_t place = surely(TILE.columns == X_AXIS.windows)
                    ? output_number(0, WINDOW_Z, top, window)
                    : output_number(0, WINDOW_Z, top + row, left + column);
                write_window(n, ${k.at["samples"]}, place);
            }
        }
    }
}

## Whether a window of a tile, which has `size` of them along the axis, is also one of the output.
inline bool has_window(auto axis, const index_t window, const index_t size)
{
    return is_multiple(axis.windows, size) || window < axis.windows;
}

## Where a point is in a line of the tile, which is split by the phases of the stride.
inline index_t by_phase(const index_t cell)
{
    return cell / TILE.phases + cell % TILE.phases * TILE.pitch;
}

## Stages `total` inputs, from slice `first` on. A batch of values is read before any is stored, so
## that their loads overlap.
inline void stage_inputs(index_t first, index_t total, index_t top, index_t left)
{
    #pragma unroll 1
    for (index_t batch = thread; batch < total; batch += GROUP_SIZE * BATCH_OF(total)) {
        wide_t values[BATCH_OF(total)];
        #pragma unroll
        for (int n = 0; n < BATCH_OF(total); ++n) {
            const index_t i = min(batch + n * GROUP_SIZE, total - 1);
            const index_t line = run_of(i, TILE.line_size, STEP * TILE.lines);
            const index_t slice = run_of(line, TILE.lines, STEP);
            const index_t row = line - slice * TILE.lines, cell = i - line * TILE.line_size;
            read_cell(&values[n], first + slice, row, cell);
        }
        #pragma unroll
        for (int n = 0; n < BATCH_OF(total); ++n) {
            const index_t i = batch + n * GROUP_SIZE;
            if (i < total) {
                const index_t line = run_of(i, TILE.line_size, STEP * TILE.lines);
                const index_t cell = i - line * TILE.line_size;
                tile[TILE.phases == 1 ? i : line * TILE.line_size + by_phase(cell)] = values[n];
            }
        }
    }
}

## The same for `count` slices, where the channels are last: neighbouring threads read one point.
inline void stage_channels(index_t first, index_t count, index_t top, index_t left)
{
    const index_t total = STEP * TILE.lines * TILE.line_size;
    const int batch_size = BATCH_OF(STEP * TILE.lines * TILE.line_size);
    #pragma unroll 1
    for (index_t batch = thread; batch < total && (!TRANSPOSED || count > 0); batch += GROUP_SIZE * batch_size) {
        wide_t values[batch_size];
        #pragma unroll
        for (int n = 0; n < batch_size; ++n) {
            const index_t i = min(batch + n * GROUP_SIZE, total - 1), point = divide(i, STEP);
            const index_t row = run_of(point, TILE.line_size, TILE.lines), cell = point - row * TILE.line_size;
            ## A last step with fewer slices stages its last one again, and never reads it.
            const index_t slice = surely(count == STEP) ? i - point * STEP : min(i - point * STEP, count - 1);
            read_cell(&values[n], first + slice, row, cell);
        }
        #pragma unroll
        for (int n = 0; n < batch_size; ++n) {
            const index_t i = batch + n * GROUP_SIZE;
            if (i < total) {
                const index_t point = divide(i, STEP), row = run_of(point, TILE.line_size, TILE.lines);
                const index_t cell = point - row * TILE.line_size;
                tile[(i - point * STEP) * TILE.size + (TILE.phases == 1 ? point : row * TILE.line_size + by_phase(cell))] = values[n];
            }
        }
    }
}

## Reads one point of a slice of the tile at `top` and `left`, or 0 in the padding.
inline void read_cell(wide_t *value, const index_t slice, const index_t row, const index_t cell)
{
    const auto at = SLICE_AT(slice);
    const index_t point_z = ALONG_Z.at(at.nz);
    const index_t point_y = point_of_line(top, row, at.ty);
    const index_t point_x = left * X_AXIS.stride + cell - X_AXIS.before;
    *value = has_point(Z_AXIS, point_z)
            && is_inside(Y_AXIS, point_y, is_multiple(Y_AXIS.windows, TILE.rows))
            && is_inside(X_AXIS, point_x, false)
        ? x[input_offset(plane_in(IMAGE, at.channel), point_z, point_y, point_x)] : 0;
}

## Adds one tap of a step into the sums. Each window's input is `offset` past its origin.
inline void multiply(const index_t tap, const index_t offset)
{
    const pack_t pack = staged_weights[team * STEP_TAPS + tap];
    #pragma unroll
    for (index_t n = 0; n < WORK; ++n) {
        const wide_t value = tile[origins[n] + offset];
        #pragma unroll
        for (int m = 0; m < BLOCK; ++m) {
            sums[n][m] += value * pack.at[m];
        }
    }
}
