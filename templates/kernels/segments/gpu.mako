## Reduces runs of entries. A run is the consecutive entries that make one row of `out`, and each
## entry reads a row of WIDTH columns: see segments/common.mako.
##
## A group takes one strip of columns in one tile of items: see segments/gpu_tiles.mako. It stages
## where the tile's runs start and which rows its entries read, and deals the items out evenly to its
## teams. A team has a member for each pack of the strip. It walks along its entries, and writes each
## run as it ends. Only a run that several teams share is merged, through shared memory.
##
## Runs and places that are `int`s count from the tile's first.
#include "segments/gpu_tiles.mako"
#include "segments/gpu_terms.mako"

## Columns in a pack, and packs in a row: WIDTH is PACKS * PACK.
#define PACK lanes(pack_t)
#define PACKS ${k.packs}
#define STRIPS ${k.strips}
#define TEAM_SIZE ${k.team_size}
#define TEAMS ${k.teams}
## The most items in a tile.
#define CAPACITY ${k.capacity}
## Entries whose loads are in flight together.
#define DEPTH ${k.depth}
## Entries that a thread stages together.
#define BATCH min(ceil_div(CAPACITY, GROUP_SIZE), 4)
#define MAY_CUT ${k.tiles != 1}
#define STAGES_ROWS (IS_INDEXED || !IS_FORWARD)

// Reduces a strip of columns in one tile of entries and runs.
kernel reduce_tile()
{
    shared index_t cut_runs[2], cut_places[2];
    shared index_t staged[CAPACITY + 1];  // where each run starts, and then each entry's row
    shared weight_t factors[CAPACITY];
    shared int team_runs[${k.most_teams} + 1];  // each team's first
    shared uint32_t has_bad_offsets[1];
% for field, dtype in k.kept_fields.items():
    shared ${dtype} tail_${field}[PACK][GROUP_SIZE];
% endfor
    const int thread = local_id, team = divide(thread, TEAM_SIZE);
    const index_t tile = divide(group_id, STRIPS), strip = group_id - tile * STRIPS;
    const index_t pack = strip * TEAM_SIZE + thread - team * TEAM_SIZE, column = pack * PACK;
    const bool has_column = (is_multiple(GROUP_SIZE, TEAM_SIZE) || team < TEAMS)
                            && (is_multiple(PACKS, TEAM_SIZE) || pack < PACKS);

    // Two warps find where the tile starts and where it ends.
    for (int cut = thread / WARP; cut < 2; cut += GROUP_SIZE / WARP) {
        find_cut(&cut_runs[cut], &cut_places[cut], tile + cut);
    }
    if (IS_FORWARD && thread == 0) {
        has_bad_offsets[0] = 0;
    }
    barrier();

    // Stage its runs and entries. Only bad offsets can give it more than there is room for.
    const index_t first_run = cut_runs[0], first_place = cut_places[0];
    const index_t given_runs = cut_runs[1] - first_run, given_entries = cut_places[1] - first_place;
    const bool fits = !IS_FORWARD || (first_place >= 0 && cut_places[1] <= ENTRIES && given_entries >= 0
                                      && given_runs + given_entries <= CAPACITY);
    const int run_count = fits ? given_runs : 0, entry_count = fits ? given_entries : 0;
    stage_runs();
    if (STAGES_ROWS || HAS_FACTORS) {
        stage_entries();
    }
    barrier();

    // Deal the items, which are the entries and the runs' ends, out evenly to the teams.
    const bool is_sound = !IS_FORWARD || (fits && !has_bad_offsets[0]);
    const int items = is_sound ? run_count + entry_count : 0, share = divide(items + TEAMS - 1, TEAMS);
    for (int each = thread; each <= TEAMS; each += GROUP_SIZE) {
        count_ended_runs(&team_runs[each], min(each * share, items));
    }
    barrier();

    // A team's first run may have begun with earlier teams, so its `head` waits for their tails.
    const int own_run = team_runs[min(team, TEAMS)], last_run = team_runs[min(team + 1, TEAMS)];
    state_t head[PACK], tail[PACK];
    clear(head);
    clear(tail);
    if (has_column) {
        const int begin = min(team * share, items) - own_run;
        const int stop = min(team * share + share, items) - last_run;
        walk(begin, stop);
    }
    merge_tails();

    // Write each team's first run, and leave summaries of any that the tile's two ends have cut.
    const bool is_cut = MAY_CUT && is_sound && staged[0] < first_place;
    const bool goes_on = MAY_CUT && is_sound && staged[run_count] < first_place + entry_count;
    if (has_column && own_run < last_run) {
        if (team > 0) {
            merge_tail(head, thread - TEAM_SIZE);
        }
        // If the run was cut, the next kernel writes it again.
        write_run(head, first_run + own_run, staged[own_run + 1] - staged[own_run], column);
        if (is_cut && own_run == 0) {
            store_summaries(head, head_of(tile));
        }
    }
    const bool is_within_run = is_cut && run_count == 0;
    if (goes_on && has_column && team == TEAMS - 1) {
        store_summaries(tail, is_within_run ? head_of(tile) : tail_of(tile));
    }
    if (MAY_CUT && strip == 0 && thread == 0) {
        holders[head_of(tile)] = is_cut ? first_run : -1;
        holders[tail_of(tile)] = goes_on && !is_within_run ? first_run + run_count : -1;
    }
    if (!is_sound && has_column) {
        reduce_unsound_runs();
    }
}

## The functions below use the kernel's variables.

## A tile is sound if its starts are in range and in order, and its entries lie between them.
inline void stage_runs()
{
    for (int n = thread; n <= run_count; n += GROUP_SIZE) {
        const index_t run = first_run + n, start = start_of(run);
        staged[n] = start;
        if (IS_FORWARD) {
            const index_t end = run < RUNS ? start_of(run + 1) : start;
            const bool is_inside = n == 0 || (start >= first_place && start <= first_place + entry_count);
            if (start < 0 || end < start || !is_inside) {
                atomic_or(&has_bad_offsets[0], 1);
            }
        }
    }
}

inline void stage_entries()
{
    bool has_bad_row = false;
    #pragma unroll 1
    for (int first = thread; first < entry_count; first += BATCH * GROUP_SIZE) {
        // Past the last entry, that one is read again, so that no load needs a branch.
        index_t picked[BATCH];
        weight_t own_factors[BATCH];
        #pragma unroll
        for (int n = 0; n < BATCH; ++n) {
            const index_t entry = entry_at(first_place + min(first + n * GROUP_SIZE, entry_count - 1));
            picked[n] = source_row_of(entry);
            own_factors[n] = factor_of(entry, picked[n]);
        }
        #pragma unroll
        for (int n = 0; n < BATCH; ++n) {
            const int place = first + n * GROUP_SIZE;
            if (place < entry_count) {
                if (STAGES_ROWS) {
                    staged[run_count + 1 + place] = picked[n];
                }
                if (HAS_FACTORS) {
                    factors[place] = own_factors[n];
                }
            }
            has_bad_row |= is_bad_row(picked[n]);
        }
    }
    if (IS_FORWARD && IS_INDEXED && has_bad_row) {
        *bad_index = 1;
    }
}

inline int end_of(const int run)
{
    return staged[run + 1] - first_place;
}

## How many of the tile's runs end before an item.
inline void count_ended_runs(int *count, const int item)
{
    int low = 0, high = is_sound ? run_count : 0;
    while (low < high) {
        const int middle = (low + high) >> 1;
        if (end_of(middle) + middle < item) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    *count = low;
}

## Takes the entries from `begin` to `stop`, and ends the runs from `own_run` to before `last_run`.
inline void walk(const int begin, const int stop)
{
    int run = own_run, end = run < last_run ? end_of(run) : -1;
    #pragma unroll 1
    for (int first = begin; first <= stop; first += DEPTH) {
        const int left = stop - first;
        index_t picked[DEPTH];
        #pragma unroll
        for (int n = 0; n < DEPTH; ++n) {
            picked[n] = n >= left ? -1 : STAGES_ROWS ? staged[run_count + 1 + first + n] : first_place + first + n;
        }
        pack_t values[DEPTH];
        load_rows(values, picked, DEPTH, column);
        #pragma unroll
        for (int n = 0; n < DEPTH; ++n) {
            while (end - first == n) {
                if (run == own_run) {
                    copy(head, tail);
                } else {
                    write_run(tail, first_run + run, staged[run + 1] - staged[run], column);
                }
                clear(tail);
                ++run;
                end = run < last_run ? end_of(run) : -1;
            }
            if (n < left) {
                take_entry(tail, values[n], HAS_FACTORS ? factors[first + n] : 1, entry_at(first_place + first + n),
                           picked[n], first_run + run, column);
            }
        }
    }
}

inline void merge_tails()
{
    // Each team's tail takes in those of the earlier teams that stopped in the same run.
    share_tail();
    barrier();
    for (int gap = 1; gap < TEAMS; gap *= 2) {
        const bool has_earlier = has_column && team >= gap && team_runs[team - gap + 1] == last_run;
        if (has_earlier) {
            merge_tail(tail, thread - gap * TEAM_SIZE);
        }
        barrier();
        if (has_earlier) {
            share_tail();
        }
        barrier();
    }
}

inline void share_tail()
{
    #pragma unroll
    for (int m = 0; m < PACK; ++m) {
    % for field in k.kept_fields:
        tail_${field}[m][thread] = tail[m].${field};
    % endfor
    }
}

inline void merge_tail(state_t *states, const int owner)
{
    #pragma unroll
    for (int m = 0; m < PACK; ++m) {
        const state_t other = {
        % for field in k.combiner.fields:
            ${field in k.kept_fields} ? tail_${field}[m][owner] : 0,
        % endfor
        };
        merge_plainly(&states[m], other);
    }
}

inline void store_summaries(const state_t *states, const index_t summary)
{
    #pragma unroll
    for (int m = 0; m < PACK; ++m) {
        store_summary(summary * WIDTH + column + m, states[m]);
    }
}

## Some offset is bad, so the tile's runs may overlap, and be any number. Each is written all the same.
inline void reduce_unsound_runs()
{
    // Bad offsets could make every run cover every entry, so a team stops after its share.
    int allowed = ${k.most_share};
    for (index_t run = first_run + team; run < first_run + given_runs; run += TEAMS) {
        const index_t begin = start_of(run), end = start_of(run + 1);
        if (begin < 0 || end < begin) {
            *bad_index = 1;
        }
        const int length = begin < 0 ? 0 : min(max(end - begin, 0), allowed);
        allowed -= length;
        clear(tail);
        #pragma unroll 1
        for (index_t entry = begin; entry < begin + length; ++entry) {
            const index_t row = source_row_of(entry);
            pack_t values;
            load_rows(&values, &row, 1, column);
            take_entry(tail, values, weight_of(entry), entry, row, run, column);
        }
        write_run(tail, run, length, column);
    }
}
