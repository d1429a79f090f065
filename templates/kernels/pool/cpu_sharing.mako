## An average's gradient where many points get the same value, which is worked out once.
#include "cpu.mako"
#include "pool/cpu_common.mako"

// Gives every point of a plane the same share.
kernel whole()
{
    <%cpu:staged_tasks>
        const wide_t share = grad[PLANE] / (wide_t)${k.p.divisor_or(k.p.g.points)};
        make_room(${k.at.before("chunks")} * POINTS + RUN.start, RUN.size + LANES);
        for (index_t n = 0; n < RUN.size; n += LANES) {
            store(&staged[filled + n], (vector_t)share);
        }
        filled += RUN.size;
    </%cpu:staged_tasks>
}

## The windows over the run are those from BEGIN to END.
#define BEGIN ${k.windows[0]}
#define END ${k.windows[1]}

// Sums the rows of windows over a row of points, and gives each point its one or two of those.
kernel lookups()
{
    wide_t row[CAPACITY + 4];  // a zero, and the windows over a chunk
    int latest[CAPACITY], earlier[CAPACITY];  // where each point's windows are in `row`
    bool has_list = false;
    wide_t values[CAPACITY + LANES] = {0};
    ## All that `values` depend on. The rows of one window share them.
    index_t held_plane = -1, held_left = -1;
    index_t held_first_z = -1, held_count_z = -1, held_first_y = -1, held_count_y = -1;
    <%cpu:staged_tasks>
        const auto deep = ${k.nest.ranges[0]}, down = ${k.nest.ranges[1]};
        if (held_plane != PLANE || differs(held_left, RUN.start)
            || differs(held_first_z, deep.first) || differs(held_count_z, deep.count)
            || differs(held_first_y, down.first) || differs(held_count_y, down.count)) {
            held_plane = PLANE;
            held_left = RUN.start;
            held_first_z = deep.first;
            held_count_z = deep.count;
            held_first_y = down.first;
            held_count_y = down.count;
            for (index_t n = 0; n <= max(END - BEGIN, 0); ++n) {
                row[n] = 0;
            }
            add_lines(&row[1], BEGIN, BEGIN, END);
            if (${k.is_listed}) {
                if (!has_list) {
                    has_list = true;
                    for (index_t n = 0; n < RUN.size; ++n) {
                        latest[n] = earlier[n] = 0;
                    }
                    visit_points(true);
                }
                for (index_t n = 0; n < RUN.size; ++n) {
                    values[n] = row[earlier[n]] + row[latest[n]];
                }
            } else {
                for (index_t n = 0; n < RUN.size; ++n) {
                    values[n] = 0;
                }
                visit_points(false);
            }
        }
        make_room(${k.at.before("chunks")} * ACROSS.size + RUN.start, RUN.size + LANES);
        for (index_t n = 0; n < RUN.size; n += LANES) {
            store(&staged[filled + n], load(vector_t, &values[n]));
        }
        filled += RUN.size;
    </%cpu:staged_tasks>
}

inline bool differs(const index_t held, const index_t value)
{
    return !is_baked(value) && held != value;
}

## For each of the run's points in each window, lists the window or adds it, in the kernel's arrays.
inline void visit_points(constexpr bool lists)
{
    const bool is_whole_row = ${k.chunks == 1};
    for (index_t j = BEGIN; j < END; ++j) {
        const auto along = ${k.points_of}(ACROSS, j);
        const index_t skip = is_whole_row ? 0 : ceil_div(max(RUN.start - along.first, 0), along.step);
        const index_t room = ceil_div(max(RUN.end - along.first, 0), along.step);
        for (index_t m = skip; m < (is_whole_row ? along.count : min(along.count, room)); ++m) {
            const index_t n = along.first + m * along.step - RUN.start;
            if (lists) {
                earlier[n] = latest[n];
                latest[n] = j - BEGIN + 1;
            } else {
                values[n] += row[j - BEGIN + 1];
            }
        }
    }
}
