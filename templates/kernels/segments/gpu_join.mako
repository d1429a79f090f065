## Joins the runs that tiles have cut, from their summaries: see segments/gpu_tiles.mako.
##
## There is a group for each strip of columns in each tile, and a thread has one column. The group of
## a run's last tile joins it. But a very long run has many tiles, whose groups share its columns out.
#include "segments/gpu_tiles.mako"
#include "segments/gpu_terms.mako"

#define STRIPS ${k.strips}
#define STRIP ${k.strip}
## From so many summaries on, a group takes only NARROW_STRIP columns.
#define MANY ${k.many}
#define NARROW_STRIP ${k.narrow_strip}

// Merges the summaries of each run that lies in several tiles, always in the same order.
kernel join()
{
    shared state_t states[GROUP_SIZE];
    const int thread = local_id;
    const index_t tile = divide(group_id, STRIPS), strip = group_id - tile * STRIPS;
    const index_t run = holders[head_of(tile)];
    index_t length = 0, first_tile = 0, last_tile = 0, summaries = 0;
    if (run >= 0) {
        const index_t begin = start_of(run), end = start_of(run + 1);
        length = end - begin;
        first_tile = first_tile_of(run, begin);
        last_tile = last_tile_of(run, end);
        // If offsets are out of order, the tiles at its ends may hold other runs. They vouch for the rest.
        const bool is_whole = !IS_FORWARD || (tile <= last_tile && holders[tail_of(first_tile)] == run
                                              && holders[head_of(last_tile)] == run);
        summaries = is_whole ? last_tile - first_tile + 1 : 0;
    }

    const bool is_long = summaries >= MANY;
    const int columns = is_long ? NARROW_STRIP : STRIP, teams = is_long ? GROUP_SIZE / NARROW_STRIP : GROUP_SIZE / STRIP;
    const int team = is_long ? thread / NARROW_STRIP : thread / STRIP;
    const index_t in_strip = min(last_tile - tile, STRIP) * columns + thread - team * columns;
    const index_t column = strip * STRIP + in_strip;
    const bool has_work = team < summaries && in_strip < STRIP && column < WIDTH;
    state_t state = no_inputs(wide_t);
    if (has_work) {
        #pragma unroll 8
        for (index_t n = team; n < summaries; n += teams) {
            const index_t summary = n == 0 ? tail_of(first_tile) : head_of(first_tile + n);
            merge_summary(&state, summary * WIDTH + column);
        }
        states[thread] = state;
    }
    barrier();
    if (has_work && team == 0) {
        for (int other = 1; other < min(teams, summaries); ++other) {
            merge_into(&state, states[thread + other * columns]);
        }
        write_run(&state, run, length, column);
    }
}
