## The gradient by x. A work-item's `totals` have a strip of channels together at each cell, whatever the
## layout, so that one vector adds a corner's share to all of them.
#include "cpu.mako"
#include "grid/cpu_blocks.mako"

#define STRIP ${k.strip}
#define STRIP_LANES min(STRIP, LANES)
## After so many shares, a cell's total moves to `settled`, so that it does not drift.
#define PLAIN_HITS 64
typedef vector_of(wide_t, STRIP_LANES) share_t;

// Adds each point's gradient to its corners, in order.
kernel spread()
{
    <%cpu:each_task>
        const index_t sample = task / ${k.strips}, first_channel = task % ${k.strips} * STRIP;
        const index_t channels = min(STRIP, CHANNELS - first_channel), own = group_id * CELLS;
        for (index_t n = own * STRIP; n < (own + CELLS) * STRIP; ++n) {
            totals[n] = 0;
        }
        for (index_t n = own; n < own + CELLS; ++n) {
            hits[n] = 0;
        }
        bool has_settled = false;
        aligned wide_t shares[BLOCK][STRIP];
        for (index_t n = 0; n < BLOCK; ++n) {
            <%self:each_vector>store(&shares[n][lane], (share_t)0);</%self:each_vector>
        }
        for (index_t first = 0; first < POINTS; first += BLOCK) {
            const index_t count = min(BLOCK, POINTS - first);
            <%self:each_element>
                shares[n][channel] = grad[element_at(POINTS, sample, first_channel + channel, first + n)];
            </%self:each_element>
            ${cpu_blocks.list_corners()}
            for (index_t point = 0; point < count; ++point) {
                if (IS_CHANNELS_LAST) {
                    prefetch(&grad[element_at(POINTS, sample, first_channel, min(first + BLOCK + point, POINTS - 1))]);
                }
                #pragma unroll min(CORNERS, 4)
                for (int corner = 0; corner < CORNERS; ++corner) {
                    add_share(own + corner_cells[corner][point], all_factors[0][corner][point], point);
                }
            }
        }
        for (index_t first = 0; first < CELLS; first += BLOCK) {
            write_cells(first, min(BLOCK, CELLS - first));
        }
    </%cpu:each_task>
}

<%def name="each_vector()">
    #pragma unroll
    for (int lane = 0; lane < STRIP; lane += STRIP_LANES) {
        ${caller.body()}
    }
</%def>

## Runs its body for each `channel` of `count` places `n`, in the tensors' order.
<%def name="each_element()">
% if k.p.is_channels_last:
    for (index_t n = 0; n < count; ++n) {
        for (index_t channel = 0; channel < channels; ++channel) {
% else:
    for (index_t channel = 0; channel < channels; ++channel) {
        for (index_t n = 0; n < count; ++n) {
% endif
            ${caller.body()}
        }
    }
</%def>

inline void add_share(const index_t cell, const wide_t weight, const index_t point)
{
    if (!PADS_WITH_ZEROS || weight != 0) {
        <%self:each_vector>
            const index_t slot = cell * STRIP + lane;
            store(&totals[slot], load(share_t, &totals[slot]) + weight * load(share_t, &shares[point][lane]));
        </%self:each_vector>
        ++hits[cell];
        if (!likely((hits[cell] & (PLAIN_HITS - 1)) != 0)) {
            settle_cell(&settled[cell * STRIP], &totals[cell * STRIP], hits[cell] == PLAIN_HITS);
            has_settled = true;
        }
    }
}

// Few cells have so many shares, so `settled` is not cleared beforehand.
void settle_cell(wide_t *settled, wide_t *totals, const bool is_first)
{
    <%self:each_vector>
        share_t total = is_first ? 0 : load(share_t, &settled[lane]), running = load(share_t, &totals[lane]);
        settle(&total, &running);
        store(&settled[lane], total);
        store(&totals[lane], running);
    </%self:each_vector>
}

inline void write_cells(const index_t first, const index_t count)
{
    for (index_t cell = own + first; has_settled && cell < own + first + count; ++cell) {
        if (hits[cell] >= PLAIN_HITS) {
            for (index_t slot = cell * STRIP; slot < (cell + 1) * STRIP; ++slot) {
                totals[slot] += settled[slot];
            }
        }
    }
    <%self:each_element>
        out[element_at(CELLS, sample, first_channel + channel, first + n)] = totals[(own + first + n) * STRIP + channel];
    </%self:each_element>
}
