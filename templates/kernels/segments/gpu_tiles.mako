## How the work is cut up. Lay every run's entries out in order, each run followed by its end: these
## are the items. An entry costs a read and an end costs a write, so equal numbers of items are equal
## work, however long the runs are. A tile is TILE items, and starts at a `cut`.
##
## Tile t may leave two summaries in scratch, each a row of WIDTH states: its HEAD, of a run that
## began in an earlier tile, and its TAIL, of one that begins in it and goes on. `holders` has the run
## that each belongs to, or -1.
#include "segments/common.mako"

#define RUNS ${k.p.runs}
#define TILE ${k.tile}
## A cut moves back by up to so many entries, if that keeps a run whole.
#define SLACK ${k.slack}

inline index_t head_of(const index_t tile)
{
    return 2 * tile;
}

inline index_t tail_of(const index_t tile)
{
    return 2 * tile + 1;
}

## A warp finds the run and the place at which a tile starts. The run never falls from one tile to
## the next, even if the offsets are out of order.
inline void find_cut(index_t *run, index_t *place, const index_t tile)
{
    const index_t item = tile * TILE;
    const index_t ended = IS_SORTED ? bounds_below_by_warp(&starts[1], 1, RUNS, ENTRIES, 1, item)
        : bounds_below_by_warp(&offsets[OFFSETS_STEP], OFFSETS_STEP, RUNS, ENTRIES, 1, item);
    if ((int)local_id % WARP == 0) {
        const index_t start = start_of(ended);
        *run = ended;
        *place = ended == RUNS || item - ended <= start + SLACK ? start : item - ended;
    }
}

## The tiles that a run's entries and its end lie in, from where it begins and ends.
inline index_t first_tile_of(const index_t run, const index_t begin)
{
    return divide(begin + run + SLACK, TILE);
}

inline index_t last_tile_of(const index_t run, const index_t end)
{
    return divide(end + run, TILE);
}
