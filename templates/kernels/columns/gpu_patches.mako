## im2col into patches on a GPU. A patch has an entry for each channel and tap of one window.
#include "gpu.mako"
#include "columns/common.mako"

#define PACK lanes(pack_t)
#define ALL_WINDOWS ${k.windows}  // across the batch

## These split a number into its `plane`, which is a sample or a channel, and its `z`, `y` and `x`.
#define WINDOW_AT ${k.window_at}
#define ENTRY_AT ${k.entry_at}
#define TAP_AT ${k.tap_at}  // of the first channel

## The image under one tap of a window, or 0 in the padding.
inline auto under(auto window, const index_t channel, const index_t tap_z, const index_t tap_y, const index_t tap_x)
{
    return point_or_zero(window.plane * CHANNELS + channel, tap_point(DEEP, window.z, tap_z),
        tap_point(DOWN, window.y, tap_y), tap_point(ACROSS, window.x, tap_x));
}

inline auto point_or_zero(const index_t plane, const index_t z, const index_t y, const index_t x)
{
    return is_inside(DEEP, z, true) && is_inside(DOWN, y, true) && is_inside(ACROSS, x, true)
        ? image[plane * POINTS + point_at(z, y, x)] : 0;
}

## A thread reads HELD entries. A group's tile has SIDE windows, and ROW packs of each one's patch.
#define HELD ${k.held}
#define SHARES ${k.shares}
#define SIDE (GROUP_SIZE / SHARES)
#define ROW (SHARES * HELD / PACK)
#define WHOLE_TAPS ${k.whole_taps}

// Reads ${k.held} entries of neighbouring windows, and turns them in shared memory to write along the patches.
kernel unfold_tiles()
{
    shared pack_t turned[SIDE][${k.pitch}];
    const index_t task = group_id;
    const int thread = local_id;
    const int along = thread % SIDE, share = SHARES == 1 ? 0 : thread / SIDE;
    const index_t first_window = ${k.at["tiles"]} * SIDE, first_share = ${k.at["chunks"]} * SHARES;
    const index_t own_window = min(first_window + along, ALL_WINDOWS - 1);
    const auto window = WINDOW_AT(own_window);
    const bool is_whole = is_multiple(PATCH_SIZE, SHARES * HELD);
    typeof(image[0]) values[HELD];
    #pragma unroll
    for (int n = 0; n < HELD; ++n) {
        if (WHOLE_TAPS) {
            const index_t wanted = (first_share + share) * (HELD / TAPS) + n / TAPS;
            const index_t channel = is_whole ? wanted : min(wanted, CHANNELS - 1);
            const auto tap = TAP_AT(n % TAPS);
            values[n] = under(window, channel, tap.z, tap.y, tap.x);
        } else {
            const index_t wanted = (first_share + share) * HELD + n;
            const index_t number = is_whole ? wanted : min(wanted, PATCH_SIZE - 1);
            const auto entry = ENTRY_AT(number);
            values[n] = under(window, entry.plane, entry.z, entry.y, entry.x);
        }
    }
    #pragma unroll
    for (int n = 0; n < HELD / PACK; ++n) {
        pack_t pack;
        #pragma unroll
        for (int m = 0; m < PACK; ++m) {
            pack.at[m] = values[n * PACK + m];
        }
        turned[along][share * (HELD / PACK) + n] = pack;
    }
    barrier();
    #pragma unroll
    for (int n = 0; n < HELD / PACK; ++n) {
        const int row = (thread + n * GROUP_SIZE) / ROW, column = (thread + n * GROUP_SIZE) % ROW;
        const index_t entry = first_share * HELD + column * PACK;
        if ((is_multiple(ALL_WINDOWS, SIDE) || first_window + row < ALL_WINDOWS) && (is_whole || entry < PATCH_SIZE)) {
            store(&columns[(first_window + row) * PATCH_SIZE + entry], turned[row][column]);
        }
    }
}

// Copies neighbouring taps of a window's line, which are all read before any is written.
kernel unfold_runs()
{
    const index_t first = first_element();
    typeof(image[0]) values[WORK][PACK];
    <%gpu:each_clamped>
        const index_t own_window = divide(i * PACK, PATCH_SIZE), number = i * PACK - own_window * PATCH_SIZE;
        const auto window = WINDOW_AT(own_window);
        const auto entry = ENTRY_AT(number);
        #pragma unroll
        for (int m = 0; m < PACK; ++m) {
            values[n][m] = under(window, entry.plane, entry.z, entry.y, entry.x + m);
        }
    </%gpu:each_clamped>
    <%gpu:each>
        pack_t pack;
        #pragma unroll
        for (int m = 0; m < PACK; ++m) {
            pack.at[m] = values[n][m];
        }
        store(&columns[i * PACK], pack);
    </%gpu:each>
}
