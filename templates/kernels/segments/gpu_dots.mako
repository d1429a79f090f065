## The gradient by the weights.
#include "segments/gpu_owners.mako"

#define PACK lanes(pack_t)
#define PACKS ${k.packs}
#define LOADS_PACKS ${k.loads_packs}
## Threads that share an entry, and the packs of each row that one has in flight.
#define TEAM_SIZE ${k.team_size}
#define STEPS ${k.steps}
#define TEAMS ${k.teams}

// Takes the dot product of each entry's row with its share of the gradient.
kernel dots()
{
    shared index_t bracket[2];
    shared wide_t totals[GROUP_SIZE];
    const int thread = local_id, team = divide(thread, TEAM_SIZE), member = thread - team * TEAM_SIZE;
    const index_t first_entry = group_id * TEAMS, entry = first_entry + team;
    bracket_segments(first_entry, first_entry + TEAMS - 1);
    wide_t total = 0;
    if (entry < ENTRIES) {
        const index_t row = data_row_of(entry);
        index_t segment;
        find_owner(&segment, entry);
        if (segment >= 0 && row >= 0) {
            add_products(&total, segment, row);
        } else if (segment >= 0) {
            report(row);
        }
    }
    totals[thread] = total;
    barrier();
    if (entry < ENTRIES && member == 0) {
        for (int n = 1; n < TEAM_SIZE; ++n) {
            total += totals[thread + n];
        }
        out[entry] = total;
    }
}

## Of the member's columns, for the kernel's `entry`.
inline void add_products(wide_t *total, const index_t segment, const index_t row)
{
    const weight_t weight = weight_of(entry);
    const wide_t share = IS_MEAN ? share_of((wide_t)1, weight, entry, segment, row, 0) : 1;
    wide_t carry = 0;
    for (index_t first = member; first < PACKS; first += STEPS * TEAM_SIZE) {
        // Past the last column, that one is read again, so that no load needs a branch.
        pack_t values[STEPS], gradients[STEPS];
        #pragma unroll
        for (int n = 0; n < STEPS; ++n) {
            const index_t left = min(first + n * TEAM_SIZE, PACKS - 1) * PACK;
            if (LOADS_PACKS) {
                values[n] = load(pack_t, &data[AT(row, left).data]);
                gradients[n] = load(pack_t, &grad[AT(segment, left).grad]);
            } else {
                #pragma unroll
                for (int m = 0; m < PACK; ++m) {
                    const index_t column = min(left + m, WIDTH - 1);
                    values[n].at[m] = data[AT(row, column).data];
                    gradients[n].at[m] = grad[AT(segment, column).grad];
                }
            }
        }
        #pragma unroll
        for (int n = 0; n < STEPS; ++n) {
            const index_t left = (first + n * TEAM_SIZE) * PACK;
            wide_t sum = 0;
            #pragma unroll
            for (int m = 0; m < PACK; ++m) {
                ## A loser of a maximum may be infinite, so it is not multiplied by 0.
                if ((LOADS_PACKS ? left : left + m) < WIDTH && (!SELECTS || has_won(wide_t, entry, segment, left + m))) {
                    const wide_t gradient = gradients[n].at[m];
                    sum += (IS_SOFT ? share_of(gradient, weight, entry, segment, row, left + m) : gradient) * values[n].at[m];
                }
            }
            add_with_carry(total, &carry, IS_MEAN ? sum * share : sum);
        }
    }
}
