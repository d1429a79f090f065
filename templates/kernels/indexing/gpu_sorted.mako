## A scatter in sorted order. The ENTRIES are sorted between `label` and `runs`. A thread
## then takes one pack of columns of a RUN of them. A destination that crosses the end of a run
## leaves a total in `tails` there, and one in `heads` where it ends, for `join`.
#include "gpu.mako"
#include "sums.mako"
#include "indexing/updates.mako"
#include "segments/bounds.mako"

typedef like(pack_t, total_t) totals_t;
#define ENTRIES ${k.p.entries}
#define BAD_KEY ${k.p.destinations}
#define RUN ${k.run}
#define BUNDLE ${k.bundle}
## From a thread to the one that has the same columns of the next run.
#define RUN_STEP (BY_ELEMENT ? 1 : INNER)
## Entries whose loads are in flight together.
#define DEPTH 4
## Whether a result depends on what the output held.
#define READS_DATA ${k.scatter.reads_data}

// Gives each update its destination as a key; a bad index sorts last.
kernel label()
{
    <%gpu:elements>
        const index_t row = row_at(ENTRY(i).indices);
        if (row < 0) {
            report(row);
        }
        keys[i] = row < 0 ? BAD_KEY : key_of(ENTRY(i), row);
        order[i] = ENTRY(i).updates;
    </%gpu:elements>
}

// Combines a run of sorted updates, and writes each destination that has none outside it.
kernel runs()
{
    keys += ${k.sort.start};
    order += ${k.sort.start};
    <%gpu:elements>
        const index_t begin = ${k.at["runs"]} * RUN, end = min(begin + RUN, ENTRIES);
        const index_t earlier_key = begin > 0 ? keys[begin - 1] : -1;
        totals_t totals = 0;
        index_t hits = 0;
        for (index_t first = begin; first < end; first += DEPTH) {
            index_t own_keys[DEPTH + 1];
            #pragma unroll
            for (int n = 0; n <= DEPTH; ++n) {
                own_keys[n] = first + n < ENTRIES ? keys[first + n] : BAD_KEY;
            }
            updates_t values[DEPTH];
            pack_t old[DEPTH];
            #pragma unroll
            for (int n = 0; n < DEPTH; ++n) {
                const index_t update = order[min(first + n, ENTRIES - 1)];
                values[n] = load(updates_t, &UPDATES[${k.at.offset("updates")} + update]);
                const index_t key = own_keys[n];
                const bool finishes = key != own_keys[n + 1] && key != earlier_key;
                old[n] = READS_DATA && finishes ? load(pack_t, &out[target_of(key)]) : 0;
            }
            #pragma unroll
            for (int n = 0; n < DEPTH; ++n) {
                const index_t key = own_keys[n];
                #pragma unroll
                for (int m = 0; m < lanes(pack_t); ++m) {
                    const total_t value = values[n].at[m];
                    totals.at[m] = hits ? FOLD(totals.at[m], value) : value;
                }
                ++hits;
                if (key == own_keys[n + 1]) {
                    continue;
                }
                if (key == earlier_key) {
                    store(&heads[i * lanes(pack_t)], totals);
                } else {
                    write_results(target_of(key), old[n], totals, hits);
                }
                hits = 0;
            }
        }
        if (hits > 0 && end < ENTRIES) {
            store(&tails[i * lanes(pack_t)], totals);
        }
    </%gpu:elements>
}

// Where a whole bundle of runs lies within one destination, leaves their total as the first one's head.
kernel bundle()
{
    keys += ${k.sort.start};
    <%gpu:elements>
        const index_t run = ${k.at["runs"]};
        if (run % BUNDLE != 0 || run == 0 || run + BUNDLE >= ${k.runs}
                || keys[run * RUN - 1] != keys[(run + BUNDLE) * RUN] || keys[run * RUN] == BAD_KEY) {
            return;
        }
        totals_t totals = load(totals_t, &tails[i * lanes(pack_t)]);
        total_t carry[lanes(pack_t)] = {0};
        take_parts(&totals, carry, tails, i, 1, BUNDLE, 1);
        store(&heads[i * lanes(pack_t)], totals);
    </%gpu:elements>
}

// Finishes the destination whose updates start in this run, if they go on past its end.
kernel join()
{
    keys += ${k.sort.start};
    <%gpu:elements>
        const index_t begin = ${k.at["runs"]} * RUN, end = begin + RUN;
        if (end >= ENTRIES) {
            return;
        }
        const index_t key = keys[end - 1];
        if (key == BAD_KEY || keys[end] != key || (begin > 0 && keys[begin - 1] == key)) {
            return;
        }
        const bool ends_in_next = end + RUN >= ENTRIES || keys[end + RUN] != key;
        const index_t run = ${k.at["runs"]};
        const index_t last_run = ends_in_next ? run + 1 : (keys_below(key + 1) - 1) / RUN;
        totals_t totals = load(totals_t, &tails[i * lanes(pack_t)]);
        total_t carry[lanes(pack_t)] = {0};
        index_t taken = 1;  // runs, from this one on
        if (${k.bundles} && last_run - run > 2 * BUNDLE) {
            const index_t first_bundled = BUNDLE - run % BUNDLE;
            taken = last_run - last_run % BUNDLE - run;
            take_parts(&totals, carry, tails, i, 1, first_bundled, 1);
            take_parts(&totals, carry, heads, i, first_bundled, taken, BUNDLE);
        }
        take_parts(&totals, carry, tails, i, taken, last_run - run, 1);
        take_part(&totals, carry, &heads[(i + (last_run - run) * RUN_STEP) * lanes(pack_t)]);
        const index_t target = target_of(key);
        const pack_t old = load(pack_t, &out[target]);
        const index_t hits = keys_below(key + 1) - keys_below(key);
        write_results(target, old, totals, hits);
    </%gpu:elements>
}

## The offset in `out` of the thread's columns of a destination.
inline index_t target_of(const index_t key)
{
    return BY_ELEMENT ? CELL(key).out : ${k.at.offset("out")} + (IS_BATCHED ? ${k.p.destination}(key).out : key * OUT_STRIDE);
}

inline index_t keys_below(const index_t key)
{
    return bounds_below(keys, 1, ENTRIES, BAD_KEY, 0, key);
}

## Of the runs from `begin` to `end` after that of thread `i`, every so many.
inline void take_parts(totals_t *totals, total_t *carry, const total_t *parts, const index_t i,
                       const index_t begin, const index_t end, const index_t every)
{
    #pragma unroll min(256 / sizeof(totals_t), 8)
    for (index_t n = begin; n < end; n += every) {
        take_part(totals, carry, &parts[(i + n * RUN_STEP) * lanes(pack_t)]);
    }
}

inline void take_part(totals_t *totals, total_t *carry, const total_t *from)
{
    const totals_t part = load(totals_t, from);
    #pragma unroll
    for (int m = 0; m < lanes(pack_t); ++m) {
        if (${k.carries}) {
            add_with_carry(&totals->at[m], &carry[m], part.at[m]);
        } else {
            totals->at[m] = FOLD(totals->at[m], part.at[m]);
        }
    }
}

inline void write_results(const index_t target, const pack_t old, const totals_t totals, const index_t hits)
{
    pack_t results;
    #pragma unroll
    for (int m = 0; m < lanes(pack_t); ++m) {
        results.at[m] = result_of(old.at[m], totals.at[m], hits);
    }
    store(&out[target], results);
}
