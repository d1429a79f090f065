## Reduces runs of entries, with a strip of their columns in vector registers. A task has one tile
## of the columns. `holders[piece]` is the run that a piece of entries lies inside, or -1.
#include "cpu.mako"
#include "combining/state.mako"
#include "segments/common.mako"

## Entries in a piece, and in a block, whose terms are added with no carry.
#define PIECE ${k.piece}
#define BLOCK ${k.block}
## Vectors in a strip, columns in a strip and in a tile, and tiles in a row.
#define VECTORS ${k.vectors}
#define STRIP (VECTORS * LANES)
#define TILE ${k.tile}
#define TILES ${k.tiles}
#define ROWS_AHEAD ${k.rows_ahead}
## Whether a task first writes all of its runs as empty, and whether it collects each in `staged`.
#define STARTS_EMPTY ${k.starts_empty}
#define STAGES ${k.stages}

// Summarises each piece of ${k.piece} entries that lies inside one run.
kernel pieces()
{
    <%cpu:each_task>
        const index_t piece = task / TILES, begin = piece * PIECE;
        const index_t run = last_run_by(begin);
        const bool is_inside = run >= 0 && start_of(run + 1) >= begin + PIECE;
        holders[piece] = is_inside ? run : -1;
        if (!is_inside) {
            continue;
        }
        const index_t left = task % TILES * TILE, right = min(left + TILE, WIDTH);
        for (index_t strip = left; strip < right; strip += STRIP) {
            like(vector_t, state_t) states[VECTORS];
            start_states(states);
            for (index_t first = begin; first < begin + PIECE; first += BLOCK) {
                take_block(states, run, strip, first, first + BLOCK, false);
            }
            #pragma unroll
            for (index_t m = 0; m < VECTORS; ++m) {
                const index_t column = column_of(strip, m);
                store_summary(piece * WIDTH + column, states[m]);
            }
        }
    </%cpu:each_task>
}

// Reduces each run, a strip of its columns at a time.
kernel runs()
{
    <%cpu:each_task>
        const index_t part = task / TILES, end_run = first_run_of(part + 1);
        const index_t left = task % TILES * TILE, right = min(left + TILE, WIDTH);
        index_t unread = ENTRIES;  // only runs that overlap can take more
        const index_t first_run = first_run_of(part);
        if (STARTS_EMPTY) {
            write_empty_runs(first_run, end_run);
        }
        for (index_t run = first_run; run < end_run; ++run) {
            const index_t begin = start_of(run), given_end = start_of(run + 1);
            const bool is_bad = IS_FORWARD && (begin < 0 || given_end < begin || unread < 0);
            const index_t end = is_bad ? begin : given_end;
            if (is_bad) {
                *bad_index = 1;
            }
            unread -= end - begin;
            if (STARTS_EMPTY && begin == end) {
                while (run + 2 <= end_run && offsets[(run + 2) * OFFSETS_STEP] == begin) {
                    ++run;
                }
                continue;
            }
            typeof(out[0]) staged[LANES + TILE];  // with room in front for an overlapping vector
            for (index_t strip = left; strip < right; strip += STRIP) {
                like(vector_t, state_t) states[VECTORS];
                start_states(states);
                take_run(states, run, strip, begin, end);
                write_strip(states, run, strip, length_of(run, end - begin));
            }
            if (STAGES) {
                write_out(&out[run * WIDTH + left], &staged[LANES], right - left);
            }
        }
    </%cpu:each_task>
}

## The parts have equal shares of all runs and entries together.
inline index_t first_run_of(const index_t part)
{
    if (IS_FORWARD || IS_SORTED) {
        return runs_below(part * ${k.share}, 1);
    }
    return min(part * ${k.share}, ROWS);
}

## Of vector `m` in a strip. Vectors past the end of a row overlap those before them.
inline index_t column_of(const index_t strip, const index_t m)
{
    return ${k.whole_strips > 0} || is_multiple(WIDTH, STRIP) ? strip + m * LANES : min(strip + m * LANES, WIDTH - LANES);
}

inline void start_states(S *states)
{
    #pragma unroll
    for (int m = 0; m < VECTORS; ++m) {
        states[m] = no_inputs(vector_t);
    }
}

## Merges a run into `states`: whole pieces by their summaries, and the rest a block at a time.
inline void take_run(S *states, const index_t run, const index_t strip, const index_t begin,
                     const index_t end)
{
    const bool has_pieces = ${k.pieces != 0};
    for (index_t next = begin; next < end;) {
        const index_t first = next;
        if (has_pieces && first % PIECE == 0 && end - first >= PIECE) {
            if (holders[first / PIECE] != run) {
                break;  // the offsets are out of order, and every run might cover every entry
            }
            #pragma unroll
            for (index_t m = 0; m < VECTORS; ++m) {
                const index_t column = column_of(strip, m);
                merge_summary(&states[m], first / PIECE * WIDTH + column);
            }
            next += PIECE;
            continue;
        }
        next += min(end - first, has_pieces ? min(PIECE - first % PIECE, BLOCK) : BLOCK);
        take_block(states, run, strip, first, next, first == begin);
    }
}

## Merges the entries from `first` to `next` into `states`, in one pass for each fold.
inline void take_block(S *states, const index_t run, const index_t strip, const index_t first,
                       const index_t next, const bool is_first)
{
% for fold in k.combiner.folds:
    like(vector_t, ${fold.dtype}) ${fold.name}_of[VECTORS];
    #pragma unroll
    for (int m = 0; m < VECTORS; ++m) {
        ${fold.name}_of[m] = identity(${fold});
    }
    for (index_t place = first; place < next; ++place) {
        if (${loop.first} && IS_FORWARD && IS_INDEXED && ROWS_AHEAD > 0) {
            const index_t soon = data_row_of(min(place + ROWS_AHEAD, ENTRIES - 1));
            const index_t column = column_of(strip, 0);
            if (!IS_QUANTISED) {
                fetch_row(source_at(max(soon, 0), column), ${k.p.has_dense_rows} ? min(WIDTH, STRIP) : 1);
            } else {
                fetch_values(source_at(max(soon, 0), column), ${k.p.in_row}(column), STRIP, ROW_WIDTH);
            }
        }
        const index_t entry = entry_at(place), row = source_row_of(entry);
        const weight_t weight = weight_of(entry);
        if (is_ignored(row)) {
            continue;
        }
        if (IS_FORWARD && IS_INDEXED && row < 0) {
            *bad_index = 1;
            <%self:take_entry fold="${fold}">0</%self:take_entry>
            continue;
        }
        <%self:take_entry fold="${fold}">(vector_t)source_values(vector_t, row, column)</%self:take_entry>
    }
% endfor
    #pragma unroll
    for (int m = 0; m < VECTORS; ++m) {
    % for fold in k.combiner.folds:
        const auto ${fold.name} = ${fold.name}_of[m];
    % endfor
        ${state.after(k.combiner.answer, "next - first")}
        if (is_first) {
            states[m] = summary;
        } else {
            merge_into(&states[m], summary);
        }
    }
}

## Takes the entry in hand into a fold. Its body is what the entry holds at `column`.
<%def name="take_entry(fold)">
    #pragma unroll
    for (index_t m = 0; m < VECTORS; ++m) {
        ## A second fold's term uses the first one's result.
        const vector_t ${k.combiner.folds[0].name} = ${k.combiner.folds[0].name}_of[m];
        const index_t column = column_of(strip, m);
        vector_t term;
        find_term(&term, ${caller.body()}, weight, entry, row, run, column);
        ${state.step(fold, "term", "entry", "_of[m]")}
    }
</%def>

inline void write_empty_runs(const index_t first, const index_t end)
{
    for (index_t output = first * WIDTH; output < end * WIDTH; ++output) {
        out[output] = answer_of(no_inputs(wide_t), 0);
        if (HAS_ARG) {
            arg[output] = -1;
        }
    }
}

inline void write_strip(const S *states, const index_t run, const index_t strip, const index_t length)
{
    #pragma unroll
    for (index_t m = 0; m < VECTORS; ++m) {
        const index_t output = run * WIDTH + column_of(strip, m);
        const vector_t answer = answer_of(states[m], length);
        if (HAS_ARG) {
            store(&arg[output], length > 0 ? states[m].best_at : -1);
        }
        store(STAGES ? &staged[LANES + column_of(strip, m) - left] : &out[output], answer);
    }
}
