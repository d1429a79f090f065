## Reduces runs of entries. A run is the consecutive entries that make one row of `out`, and each
## entry reads a row of WIDTH columns. If IS_FORWARD, a run is a segment, and an entry reads the row
## of `data` with its own number or, if IS_INDEXED, the one that its index names. Otherwise this is
## the gradient by the data: a run is the entries that read one row of `data`, and each now reads its
## segment's row of `grad`.
##
## One thread would be slow over a long run, so all the entries are cut into pieces, and three
## kernels are launched in turn:
##
##     pieces    summarises each piece that lies inside one run
##     bundles   merges those summaries again, for each bundle of pieces inside one run
##     runs      merges a run's summaries with the loose entries at its two ends
##
## `holders[piece]` is the run that a piece lies inside, or -1. The summaries are rows of WIDTH
## states in scratch: first one for each piece, and then one for each bundle. `store_summary` writes
## a state at an offset in them, and `merge_summary` reads one and merges it into another.
##
## `start_of(run)` is the place of a run's first entry, or -1 if its offset is out of range. One past
## the last run, it is where that run ends. Setting `*bad_index` reports bad input to the host.
## WORK is 1, so `return` ends a thread's only element. segments/common.mako has the other functions.
#include "gpu.mako"
#include "combining/state.mako"
#include "segments/common.mako"

## Entries in a piece, and pieces in a bundle.
#define PIECE ${k.piece}
#define BUNDLE ${k.bundle}
## Whole pieces in all. HAS_PIECES is baked, and false only where that is baked as 0: then only `runs`
## is launched, with no `holders`.
#define PIECES ${k.pieces}
#define HAS_PIECES ${k.pieces != 0}
## Columns in a pack, and packs in a row: WIDTH is PACKS * PACK. Each thread has one pack.
#define PACK lanes(pack_t)
#define PACKS ${k.packs}
## Entries in a step, whose loads are in flight together.
#define DEPTH ${k.depth}
## A state of single values, not vectors, that has taken nothing yet.
#define EMPTY_STATE no_inputs(wide_t)

// Summarises each piece of ${k.piece} entries that lies inside one run.
kernel pieces()
{
    <%gpu:elements>
        const index_t piece = divide(i, PACKS), pack = i - piece * PACKS, column = pack * PACK;
        const index_t begin = piece * PIECE;
        ## The last run to start at or before the piece, or -1. It must reach the piece's end.
        const index_t run = last_run_by(begin);
        const bool is_inside = run >= 0 && start_of(run + 1) >= begin + PIECE;
        if (pack == 0) {
            holders[piece] = is_inside ? run : -1;
        }
        if (!is_inside) {
            return;
        }

        state_t states[PACK];
        reduce_entries(states, run, column, begin, PIECE, 0, 0);
        #pragma unroll
        for (index_t m = 0; m < PACK; ++m) {
            store_summary(summary_offset(piece, pack, m), states[m]);
        }
    </%gpu:elements>
}

## Only whole bundles have threads.
// Merges each ${k.bundle} pieces that one run holds. A thread has one column.
kernel bundles()
{
    <%gpu:elements>
        const index_t bundle = divide(i, WIDTH), column = i - bundle * WIDTH;
        const index_t first_piece = bundle * BUNDLE, run = holders[first_piece];
        if (run < 0 || holders[first_piece + BUNDLE - 1] != run) {
            return;
        }
        ## Every summary has its columns in the same order, so which one this is does not matter.
        state_t state = EMPTY_STATE;
        #pragma unroll 16
        for (int n = 0; n < BUNDLE; ++n) {
            merge_summary(&state, (first_piece + n) * WIDTH + column);
        }
        store_summary((PIECES + bundle) * WIDTH + column, state);
    </%gpu:elements>
}

// Reduces some columns of one run: the loose entries at its ends, and the pieces between them.
kernel runs()
{
    <%gpu:elements>
        const index_t run = divide(i, PACKS), pack = i - run * PACKS, column = pack * PACK;
        const index_t begin = start_of(run), given_end = start_of(run + 1);
        ## Bad offsets are reported, and leave the run empty. A gradient has checked them already.
        const bool is_bad = IS_FORWARD && (begin < 0 || given_end < begin);
        const index_t end = is_bad ? begin : given_end, length = end - begin;
        if (is_bad) {
            *bad_index = 1;
        }
        ## The run holds `whole` pieces, from `first_piece` on. Its other entries are loose.
        const index_t first_piece = ceil_div(begin, PIECE);
        const index_t whole = HAS_PIECES ? max(end / PIECE - first_piece, 0) : 0;
        const index_t loose = length - whole * PIECE;

        state_t states[PACK];
        reduce_entries(states, run, column, begin, loose, first_piece * PIECE, whole * PIECE);
        // If the offsets are out of order, a piece may have been summarised for another run.
        ## `last_run_by` never falls from piece to piece, so the two ends vouch for those between.
        ## Where they differ, some run is bad and reports it, so this one need only be safe.
        if (whole > 0 && holders[first_piece] == run && holders[first_piece + whole - 1] == run) {
            merge_pieces(states, pack, first_piece, whole);
        }

        ## `answer_of` finishes a state: a mean is divided by the length, for example.
        const index_t output = run * WIDTH + column;
        like(pack_t, typeof(out[0])) answers;
        #pragma unroll
        for (int m = 0; m < PACK; ++m) {
            answers.at[m] = answer_of(states[m], length_of(run, length));
            ## A min or a max may also return the entry that won. Its state is then the `best` term and
            ## that entry, `best_at`. A tie goes to the lower entry, in whatever order states merge.
            if (HAS_ARG) {
                arg[output + m] = length_of(run, length) > 0 ? states[m].best_at : -1;
            }
        }
        store(&out[output], answers);
    </%gpu:elements>
}

## Reduces `count` entries of `run` into `states`, one for each column of the pack at `column`. The
## entries lie from `begin` on, except that `gap` of them, from `gap_start` on, are passed over.
inline void reduce_entries(state_t *states, const index_t run, const index_t column,
                           const index_t begin, const index_t count,
                           const index_t gap_start, const index_t gap)
{
    #pragma unroll
    for (int m = 0; m < PACK; ++m) {
        states[m] = EMPTY_STATE;
    }
    ## An entry's row is -1 if its index is out of range, which is reported here, or in a gradient if
    ## it lies in no segment. It is not skipped: it reads zeros, which add nothing to a gradient.
    ## Only an entry that `is_ignored` is skipped.
    const bool checks_rows = IS_FORWARD && IS_INDEXED, has_all_rows = IS_FORWARD && !IS_INDEXED;
    ## True only if that is known before the call, as it is for a piece.
    const bool fills_steps = is_multiple(count, DEPTH);
    bool has_bad_row = false;
    #pragma unroll 1
    for (index_t first = 0; first < count; first += DEPTH) {
        ## Find the step's entries. Past the last, take that one again, so no load needs a branch.
        ## An entry's number `j` is its place, unless a gradient has sorted the entries by row. Its
        ## weight is 1 if the spec has none, and `weight_t` is the type that it is multiplied in.
        index_t entry[DEPTH], row[DEPTH];
        weight_t weight[DEPTH];
        ## The functions lead from a place to its entry, and from that to its row and its weight.
        #pragma unroll
        for (int n = 0; n < DEPTH; ++n) {
            const index_t place = begin + (fills_steps ? first + n : min(first + n, count - 1));
            const index_t j = entry_at(place + (place >= gap_start ? gap : 0));
            entry[n] = j;
            row[n] = source_row_of(j);
            weight[n] = weight_of(j);
            if (checks_rows) {
                has_bad_row |= is_bad_row(row[n]);
            }
        }

        ## Load a pack from each entry's row. `source_at` points into `data`, or a gradient's `grad`.
        pack_t values[DEPTH];
        if (!IS_QUANTISED || has_all_rows) {
            #pragma unroll
            for (int n = 0; n < DEPTH; ++n) {
                values[n] = has_all_rows || row[n] >= 0 ? source_values(pack_t, row[n], column) : 0;
            }
        } else {
            ## A branch around each unpacking would make the loads take turns.
            if (ROWS > 0) {
                #pragma unroll
                for (int n = 0; n < DEPTH; ++n) {
                    values[n] = source_values(pack_t, max(row[n], 0), column);
                }
            }
            zero_where_missing(values, row, DEPTH);
        }

        if (${len(k.combiner.folds)} == 1) {
            fold_once(states);
        } else {
            fold_twice(states);
        }
    }
    if (checks_rows && has_bad_row) {
        *bad_index = 1;
    }
}

## The next two end a step of `reduce_entries`, and use its variables. `find_term` sets `term` to what
## a value adds to the run: it is widened, and then mapped and weighted if the spec says so. Only a
## gradient uses the last four arguments, to find the entry's share: all or none of a maximum's, say.

## For a sum, a min or a max: each term goes straight into the state's field that is named after the
## fold, `total` or `best`. A thread takes under two pieces' worth, too few to need a carry.
inline void fold_once(state_t *states)
{
    #pragma unroll
    for (int n = 0; n < DEPTH; ++n) {
        if ((fills_steps || first + n < count) && !is_ignored(row[n])) {
            #pragma unroll
            for (int m = 0; m < PACK; ++m) {
                wide_t term;
                find_term(&term, values[n].at[m], weight[n], entry[n], row[n], run, column + m);
                states[m].${k.combiner.fold.name} = FOLD(states[m].${k.combiner.fold.name}, term);
            }
        }
    }
}

## For a reduction that looks at the terms twice. Its first fold finds the best of them. Its second
## finds which entry that was or, for log_sum_exp, adds up exp(term - the best). For an argmax, the
## two turns of the `% for` give these, where `position_if_best` reads the variable `best` by name:
##
##     best = max(best, itself(term, entry[n]));
##     best_at = min(best_at, position_if_best(term, entry[n]));
inline void fold_twice(state_t *states)
{
    #pragma unroll
    for (int m = 0; m < PACK; ++m) {
    % for fold in k.combiner.folds:
        ${fold.dtype} ${fold.name} = identity(${fold});
        #pragma unroll
        for (int n = 0; n < DEPTH; ++n) {
            if ((fills_steps || first + n < count) && !is_ignored(row[n])) {
                wide_t term;
                find_term(&term, values[n].at[m], weight[n], entry[n], row[n], run, column + m);
                ${fold.name} = ${fold}(${fold.name}, ${fold.term}(term, entry[n]));
            }
        }
    % endfor
        ## A state of the two folds' variables. A field that no fold fills, such as a carry, is 0.
        const state_t summary = {
        % for field in k.combiner.fields:
            ${field if k.combiner.fold_of(field) else 0},
        % endfor
        };
        merge_into(&states[m], summary);
    }
}

## Merges the summaries of `whole` pieces into `states`, in order: the pieces that lead up to the
## first whole bundle, then the whole bundles, and then the pieces after them.
inline void merge_pieces(state_t *states, const index_t pack, const index_t first_piece,
                         const index_t whole)
{
    const index_t first_bundle = ceil_div(first_piece, BUNDLE);
    const index_t bundled = max((first_piece + whole) / BUNDLE - first_bundle, 0);
    ## Each bundle is one summary in place of BUNDLE, so it saves all but one of their turns.
    const index_t leading = first_bundle * BUNDLE - first_piece, saved = bundled * (BUNDLE - 1);
    ## About 16 loads are in flight: one for each column of each field that scratch keeps.
    #pragma unroll max(16 / (PACK * ${len(k.kept_fields)}), 1)
    for (index_t n = 0; n < whole - saved; ++n) {
        const bool is_bundle = n >= leading && n < leading + bundled;
        const index_t piece = first_piece + n + (n < leading ? 0 : saved);
        const index_t part = is_bundle ? PIECES + first_bundle + n - leading : piece;
        #pragma unroll
        for (index_t m = 0; m < PACK; ++m) {
            merge_summary(&states[m], summary_offset(part, pack, m));
        }
    }
}

## Where column `m` of a pack lies in summary number `part`. Column 0 of every pack comes first, and
## so on, so that neighbouring threads touch neighbouring elements.
inline index_t summary_offset(const index_t part, const index_t pack, const index_t m)
{
    return part * WIDTH + m * PACKS + pack;
}
