#include "gpu.mako"
#include "grid/corners.mako"

#define PACK lanes(pack_t)
#define PACKS ${k.packs}
#define PARTS ${k.parts}
## Where the gradient by x is summed: in `out`, or in a table of floats.
#define SUMS ${k.sums}

## Declares `corner_cells` and `all_factors`, for the grid's point number `place`.
<%def name="list_corners(place)">
    wide_t coordinates[DIMS], all_factors[CORNERS][FACTORS];
    index_t corner_cells[CORNERS];
    #pragma unroll
    for (int axis = 0; axis < DIMS; ++axis) {
        coordinates[axis] = grid[(${place}) * DIMS + axis];
    }
    <%corners:each_corner kind="wide_t">
        corner_cells[corner] = cell;
        #pragma unroll
        for (int axis = 0; axis < FACTORS; ++axis) {
            all_factors[corner][axis] = factors[axis];
        }
    </%corners:each_corner>
</%def>

## Runs its body for each of the thread's packs, which starts at `channel`, and is `sampled` in a tensor of points.
<%def name="each_pack()">
    #pragma unroll CORNERS > 4 ? 1 : 4
    for (index_t pack = ${k.at["parts"]}; pack < PACKS; pack += PARTS) {
        const index_t channel = pack * PACK, sampled = element_at(POINTS, sample, channel, point);
        ${caller.body()}
    }
</%def>

<%def name="each_lane()">
    #pragma unroll
    for (int m = 0; m < PACK; ++m) {
        ${caller.body()}
    }
</%def>

## Sets `sums` to a pack of channels, with each of the factors.
inline void blend_corners(wide_t *sums)
{
    #pragma unroll
    for (int n = 0; n < FACTORS * PACK; ++n) {
        sums[n] = 0;
    }
    #pragma unroll min(CORNERS, 16)
    for (int corner = 0; corner < CORNERS; ++corner) {
        const pack_t values = load(pack_t, &x[element_at(CELLS, sample, channel, corner_cells[corner])]);
        #pragma unroll
        for (int n = 0; n < FACTORS * PACK; ++n) {
            sums[n] += weighed(all_factors[corner][n / PACK], (wide_t)values.at[n % PACK]);
        }
    }
}

// Blends some channels of one point from its corners.
kernel sample()
{
    <%gpu:elements>
        const index_t sample = ${k.at["samples"]}, point = ${k.at["points"]};
        ${list_corners("sample * POINTS + point")}
        <%self:each_pack>
            wide_t sums[PACK];
            blend_corners(sums);
            pack_t results;
            <%self:each_lane>results.at[m] = sums[m];</%self:each_lane>
            store(&out[sampled], results);
        </%self:each_pack>
    </%gpu:elements>
}

// The gradient by one point's coordinates: the image's slope there, times `grad`, over all channels.
kernel slopes()
{
    <%gpu:elements>
        const index_t sample = ${k.at["samples"]}, point = ${k.at["points"]};
        wide_t totals[DIMS] = {0}, carries[DIMS] = {0};
        if (TAPS > 1) {
            ${list_corners("i")}
            <%self:each_pack>
                wide_t sums[DIMS * PACK];
                blend_corners(sums);
                const pack_t given = load(pack_t, &grad[sampled]);
                #pragma unroll
                for (int axis = 0; axis < DIMS; ++axis) {
                    <%self:each_lane>add_channels(&totals[axis], &carries[axis], sums[axis * PACK + m] * given.at[m]);</%self:each_lane>
                }
            </%self:each_pack>
        }
        #pragma unroll
        for (int axis = 0; axis < DIMS; ++axis) {
            grid_grad[i * DIMS + axis] = totals[axis];
        }
    </%gpu:elements>
}

// Empties the sums.
kernel clear()
{
    <%gpu:elements>
        SUMS[i] = 0;
    </%gpu:elements>
}

// Adds some channels of one point's gradient to its corners, atomically.
kernel spread()
{
    <%gpu:elements>
        const index_t sample = ${k.at["samples"]}, point = ${k.at["points"]};
        ${list_corners("sample * POINTS + point")}
        <%self:each_pack>
            const wide_t given = grad[sampled];
            #pragma unroll min(CORNERS, 16)
            for (int corner = 0; corner < CORNERS; ++corner) {
                if (all_factors[corner][0] != 0) {
                    atomic_add(&SUMS[element_at(CELLS, sample, channel, corner_cells[corner])], all_factors[corner][0] * given);
                }
            }
        </%self:each_pack>
    </%gpu:elements>
}

// Rounds each sum once.
kernel finish()
{
    <%gpu:elements>
        out[i] = totals[i];
    </%gpu:elements>
}

// Lists one point's corners, to be sorted by cell.
kernel label()
{
    <%gpu:elements>
        const index_t sample = divide(i, POINTS), point = i - sample * POINTS;
        ${list_corners("i")}
        #pragma unroll min(CORNERS, 16)
        for (int corner = 0; corner < CORNERS; ++corner) {
            const index_t entry = corner * COUNT + i;
            const wide_t weight = all_factors[corner][0];
            keys[entry] = weight != 0 ? sample * CELLS + corner_cells[corner] : ${k.p.samples} * CELLS;  // which sorts last
            order[entry] = entry;
            owners[entry] = element_at(POINTS, sample, 0, point);
            weights[entry] = weight;
        }
    </%gpu:elements>
}
