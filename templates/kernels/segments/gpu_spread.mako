## The gradient by the data where there are no indices. Each row is one entry, so nothing is summed.
#include "gpu.mako"
#include "segments/gpu_owners.mako"
#include "segments/gpu_terms.mako"

#define PACK lanes(pack_t)
#define PACKS ${k.packs}

// Gives each entry its share of its segment's gradient.
kernel spread()
{
    shared index_t bracket[2];
    const index_t first = first_element(), group_first = group_id * (WORK * GROUP_SIZE);
    bracket_segments(divide(group_first, PACKS), divide(group_first + WORK * GROUP_SIZE - 1, PACKS));
    index_t segments[WORK];
    <%gpu:each_clamped>
        find_owner(&segments[n], divide(i, PACKS));
    </%gpu:each_clamped>
    pack_t values[WORK];
    weight_t factors[WORK];
    <%gpu:each_clamped>
        const index_t entry = divide(i, PACKS);
        load_rows(&values[n], &segments[n], 1, (i - entry * PACKS) * PACK);
        factors[n] = segments[n] >= 0 ? factor_of(entry, segments[n]) : 0;
    </%gpu:each_clamped>
    <%gpu:each>
        const index_t entry = divide(i, PACKS), column = (i - entry * PACKS) * PACK;
        state_t states[PACK];
        clear(states);
        take_entry(states, values[n], factors[n], entry, segments[n], entry, column);
        write_run(states, entry, 1, column);
    </%gpu:each>
}
