## The loop of a TaskKernel, and how it reads ahead and writes out.
<%namespace name="loops" file="loops.mako"/>

<%def name="each_task()">
% if k.tasks == 1:
    ${caller.body()}
% else:
    const ${index} first_task = ${d.group_id} * ${k.tasks_per_item};
    const ${index} end_task = first_task + ${minimum(k.tasks_per_item, k.tasks - c.var("first_task"))};
    for (${index} task = first_task; task < end_task; ++task) {
        ${caller.body()}
    }
% endif
</%def>

## As `each_task`, for tasks whose outputs follow each other. They are collected in `staged`, so
## that short rows still leave as whole cache lines and vectors may overrun them.
<%def name="staged_tasks()">
    ${k.out.dtype} staged[${k.stage} + ${64 // k.out.dtype.size}];  // outputs, and a cache line kept back
    ${index} filled = 0, staged_from = 0;
    <%self:each_task>${caller.body()}</%self:each_task>
    ${write(c.var("staged_from"), k.staged, 0, filled)}
</%def>

## Makes room for the `size` outputs from `start`, and `slack` more; the body puts them at `filled`.
<%def name="stage_run(start, size, slack)">
    if (${filled + size + slack} > ${k.stage}) {
        // A last, partial cache line is kept back until it is whole.
        const ${index} kept = min(filled, (${index})((size_t)&${k.out.name}[staged_from + filled] % 64 / sizeof *staged));
        ${write(c.var("staged_from"), k.staged, 0, "filled - kept")}
        for (int n = 0; n < kept; ++n) {
            staged[n] = staged[filled - kept + n];
        }
        filled = kept;
    }
    staged_from = ${start - filled};
    ${caller.body()}
    filled += ${size};
</%def>

## Copies `count` elements of `source` to the output, past the cache if that is large.
<%def name="write(to, source, start, count)">
    <%loops:when test="${k.streaming}">
        ${c.call("cpu:stream", c.at(k.out, to), c.at(source, start), count, space=source.space, of=k.out.dtype.as_moved)};
    </%loops:when>
    <%loops:otherwise test="${k.streaming}">
        ${c.call("cpu:copy", c.at(k.out, to), c.at(source, start), count, space=source.space, of=k.out.dtype.as_moved)};
    </%loops:otherwise>
</%def>

## Prefetches `count` elements.
<%def name="fetch_run(array, offset, count)">
    ${c.call("cpu:fetch", c.at(array, offset), count * array.dtype.size)};
</%def>

## As `fetch_run`, for a row that lies anywhere in a large tensor.
<%def name="fetch_row(array, offset, count)">
    ${c.call("cpu:fetch_far", c.at(array, offset), count * array.dtype.size)};
</%def>

## Prefetches some way past an element. The hardware's own prefetch stops between bursts.
<%def name="look_ahead(array, offset)">
% if k.lookahead(array):
    ${c.prefetch(f"{c.at(array, offset)} + {k.lookahead(array)}")}
% endif
</%def>

<%def name="needs_builtins()">${c.helper("lanes:builtins") and ""}</%def>

<%def name="fetch()">
${d.function} void ${name}(${d.global_}const void *start, const size_t bytes)
{
    for (size_t done = 0; done < bytes; done += 64) {
        ${c.prefetch(f"({d.global_}const char *)start + done")}
    }
}
</%def>

<%def name="fetch_far()">
// Into the second cache, which can wait for more lines at once. The row may end in one line more.
${d.function} void ${name}(${d.global_}const void *start, const size_t bytes)
{
    ${needs_builtins()}
    for (size_t done = 0; done < bytes; done += 64) {
        PREFETCH_FAR((${d.global_}const char *)start + done);
    }
    PREFETCH_FAR((${d.global_}const char *)start + bytes - 1);
}
</%def>

<%def name="copy()">
${d.function} void ${name}(${d.global_}${of} *${d.restrict} to, ${d.qualifier(space)}const ${of} *${d.restrict} from, const size_t count)
{
    for (size_t n = 0; n < count; ++n) {
        to[n] = from[n];
    }
}
</%def>

<%def name="stream()">
// Copies without first reading the destination's cache lines, wherever it fills them whole.
${d.function} void ${name}(${d.global_}${of} *${d.restrict} to, ${d.qualifier(space)}const ${of} *${d.restrict} from, const size_t count)
{
    ${stream_lines(fetches=False)}
}
</%def>

<%def name="stream_and_fetch()">
// Copies past the cache, and meanwhile prefetches as much from `soon`.
${d.function} void ${name}(${d.global_}${of} *${d.restrict} to, ${d.global_}const ${of} *${d.restrict} from, const size_t count, ${d.global_}const ${of} *soon)
{
    ${stream_lines(fetches=True)}
}
</%def>

<%def name="stream_lines(fetches)">
<% line, vector = 64 // of.size, Type(of, min(16, 32 // of.size)) %>
    ${needs_builtins()}
    size_t n = 0;
    for (; n < count && (size_t)(to + n) % 64 != 0; ++n) {
        to[n] = from[n];
    }
    for (; n + ${line} <= count; n += ${line}) {
        ${c.prefetch("soon + n") if fetches else ""}
    % for part in range(line // vector.lanes):
        STREAM(vload${vector.lanes}(${part}, from + n), (${d.global_}${vector} *)(to + n) + ${part});
    % endfor
    }
    for (; n < count; ++n) {
        to[n] = from[n];
    }
</%def>
