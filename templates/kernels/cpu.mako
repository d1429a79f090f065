## The loop of a TaskKernel, how it reads ahead and writes out, and functions of vectors.

## Runs its body for each `task` of the work-item.
<%def name="each_task()">
    const index_t first_task = ${k.tasks == 1} ? 0 : group_id * ${k.tasks_per_item};
    const index_t end_task = first_task + min(${k.tasks_per_item}, ${k.tasks} - first_task);
    for (index_t task = first_task; task < end_task; ++task) {
        ${caller.body()}
    }
</%def>

## As `each_task`, for tasks whose outputs follow each other. They are collected in `staged`, so
## that short rows still leave as whole cache lines and vectors may overrun them.
<%def name="staged_tasks()">
    ${k.out.dtype} staged[${k.stage} + 64 / sizeof(${k.out.dtype})];  // outputs, and a cache line kept back
    index_t filled = 0, staged_from = 0;
    <%self:each_task>${caller.body()}</%self:each_task>
    write_out(&${k.out}[staged_from], staged, filled);
</%def>

## Makes room in `staged` for the outputs from `start`, and any overrun. The caller then puts them
## at `filled`, and adds their number to that.
inline void make_room(const index_t start, const index_t room)
{
    if (filled + room > ${k.stage}) {
        // A last, partial cache line is kept back until it is whole.
        const index_t kept = min(filled, (index_t)((size_t)&${k.out}[staged_from + filled] % 64 / sizeof(staged[0])));
        write_out(&${k.out}[staged_from], staged, filled - kept);
        for (int n = 0; n < kept; ++n) {
            staged[n] = staged[filled - kept + n];
        }
        filled = kept;
    }
    staged_from = start - filled;
}

## Copies to the output, past the cache if that is large.
inline void write_out(T *to, const T *from, const index_t count)
{
    if (${k.streaming}) {
        stream_copy(to, from, count);
    } else {
        copy(to, from, count);
    }
}

void copy(T *restrict to, const T *restrict from, const size_t count)
{
    for (size_t n = 0; n < count; ++n) {
        to[n] = from[n];
    }
}

// Copies without first reading the destination's cache lines, wherever it fills them whole.
void stream_copy(T *restrict to, const T *restrict from, const size_t count)
{
    stream_lines(to, from, false);
}

// Copies past the cache, and meanwhile prefetches as much from `soon`.
void stream_and_fetch(T *restrict to, const T *restrict from, const size_t count, const T *soon)
{
    stream_lines(to, from, true);
}

inline void stream_lines(T *to, const T *from, constexpr bool fetches)
{
    const int line = 64 / sizeof(T), part = min(16, 32 / sizeof(T));
    typedef vector_of(T, part) part_t;
    size_t n = 0;
    for (; n < count && (size_t)(to + n) % 64 != 0; ++n) {
        to[n] = from[n];
    }
    for (; n + line <= count; n += line) {
        if (fetches) {
            prefetch(soon + n);
        }
    % for number in range(4):
        if (${number} * part < line) {
            stream((part_t *)(to + n) + ${number}, load(part_t, from + n + ${number} * part));
        }
    % endfor
    }
    for (; n < count; ++n) {
        to[n] = from[n];
    }
}

## Prefetches `count` elements.
inline void fetch_run(const T *from, const index_t count)
{
    fetch(from, count * sizeof(T));
}

## As `fetch_run`, for a row that lies anywhere in a large tensor.
inline void fetch_row(const T *from, const index_t count)
{
    fetch_far(from, count * sizeof(T));
}

## Prefetches some way past an element. The hardware's own prefetch stops between bursts.
inline void look_ahead(const T *from)
{
    if (${k.settings["lookahead"]}) {
        prefetch(from + ${k.settings["lookahead"]} / sizeof(T));
    }
}

void fetch(const void *start, const size_t bytes)
{
    for (size_t done = 0; done < bytes; done += 64) {
        prefetch((const char *)start + done);
    }
}

// Into the second cache, which can wait for more lines at once. The row may end in one line more.
void fetch_far(const void *start, const size_t bytes)
{
    for (size_t done = 0; done < bytes; done += 64) {
        prefetch_far((const char *)start + done);
    }
    prefetch_far((const char *)start + bytes - 1);
}

// The vector at `offset`, with 0 in lanes whose place, counted from `first`, is outside `extent`.
V load_within(typename V, const T *from, const index_t offset, const index_t count, const index_t first, const index_t extent)
{
    like(V, T) loaded;
    if (offset >= 0 && offset <= count - lanes(V)) {
        loaded = load(like(V, T), from + offset);
    } else {
        T some[lanes(V)];
        for (int n = 0; n < lanes(V); ++n) {
            some[n] = offset + n >= 0 && offset + n < count ? from[offset + n] : 0;
        }
        loaded = load(like(V, T), some);
    }
    const auto place = bit_cast(unsigned_of(like(V, index_t)), ramp(V, first));
    return place < (unsigned_of(index_t))extent ? (V)loaded : 0;
}

// Member `n` of each of some packed groups. With `n` constant, this is only shuffles.
V unzip(typename V, constexpr int ways, const lane_of(V) *from, const int n);

// The lanes of two half vectors, in turns.
V zip(typename V, const H even, const H odd);

lane_of(V) fold_lanes(constexpr auto fold, const V all)
{
    return lanes(V) == 2 ? fold(lo(all), hi(all)) : fold_lanes(fold, fold(lo(all), hi(all)));
}
