<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="common" file="common.mako"/>
<%! from opsmith.plan.expr import all_of, maximum, minimum %>

## Gathers into `target`. `source` gives the element of a row.
<%def name="pick(target, index, source)">\
    const ${c.index} row = ${common.row_at(index)};
    if (row >= 0) {
        ${target} = ${source(c.var("row"))};
    } else {
        ${target} = 0;
        *bad_index = 1;
    }
</%def>

## Prefetches just the elements that a later row will give, where each is a cache miss of its own.
<%def name="fetch_elements(size)">\
<% later = c.walk(task + 2, p.outer, ("chunks", chunks), prefix="later_") %>\
    if (${all_of(sparse, task + 2 < tasks)}) {
        ${c.declare(later.offset("indices"), later.offset("data"))}
        <%loops:over name="n" end="${size}" args="n">
            <% index = later.offset("indices") + c.walk(n, p.positions).offset("indices") %>\
            ${c.declare(index)}
            const ${c.index} row = ${common.row_at(index)};
            ${c.prefetch(c.at("data", later.offset("data") + maximum(c.var("row"), 0) * p.axis_stride["data"]))}
        </%loops:over>\
    }
</%def>

<%def name="rows()">
    <%cpu:each_task>
<%
    at = c.walk(task, p.outer, ("chunks", chunks))
    begin, size = c.piece("begin", "size", at["chunks"], chunk, p.positions.size)
    base = {name: c.let(f"{name}_base", at.offset(name)) for name in ("data", "indices", "out")}
    source = lambda row: f"data[{c(base['data'] + row * p.axis_stride['data'])}]"
    short = isinstance(size, int) and size < 32
    staged = not short and len(p.positions.dims) == 1 and p.positions.stride("out") == 1
%>\
        ${c.declare(begin, size, *base.values())}
    % if sparse is not False:
        ${fetch_elements(size)}\
    % endif
    % if staged:
<%
        done = c.var("done")
        run = c.let("run", minimum(size - done, block))
%>\
        % if warm is not False:
<%
            ahead = c.let("ahead", c.walk(task + 1, p.outer, prefix="next_").offset("data"))
            pace = c.let("pace", p.length * dtype.size // size + 1)
%>\
        ${c.declare(pace)}
        % endif
        for (${c.index} done = 0; done < ${size}; done += ${block}) {
            ${c.declare(run)}
        % if warm is not False:
            if (${all_of(warm, task + 1 < tasks)}) {
                ${c.declare(ahead)}
                ${c.call("cpu:fetch", f"(__global const char *){c.at('data', ahead)} + {c(done * pace)}", run * pace)};
            }
        % endif
        % if streaming is not False:
            ${dtype} staged[${block}];
        % endif
            <%loops:over name="n" end="${run}" unroll="${unroll}" args="n">
                ${pick(f"out[{c(base['out'] + begin + done + n)}]" if streaming is False else f"staged[{c(n)}]", base["indices"] + (begin + done + n) * p.positions.stride("indices"), source)}\
            </%loops:over>\
        % if streaming is not False:
            ${cpu.write(dtype, c.at("out", base["out"] + begin + done), "staged", run)}\
        % endif
        }
    % else:
        <%loops:over name="n" end="${size}" unroll="${unroll}" args="n">
            <% step = c.walk(begin + n, p.positions) %>\
            ${c.declare(step.offset("out"), step.offset("indices"))}
            ${pick(f"out[{c(base['out'] + step.offset('out'))}]", base["indices"] + step.offset("indices"), source)}\
        </%loops:over>\
    % endif
    </%cpu:each_task>
</%def>

<%def name="slices()">
    <%cpu:each_task>
<%
    at = c.walk(task, p.outer, p.positions)
    source = at.offset("data") + c.var("row") * p.axis_stride["data"]
    target = c.let("target", at.offset("out"))
    steps = {name: p.inner.stride(name) for name in ("data", "out")}
    contiguous = steps == {"data": 1, "out": 1}
    fetches = contiguous and tasks != 1
%>\
    % if fetches:
<%
        lead = 8 if (p.inner.size * dtype.size <= 256) is True else 4
        soon = c.walk(c.let("next", minimum(task + lead, c.var("end_task") - 1)), p.outer, p.positions, prefix="next_")
%>\
        ${c.declare(soon.offset("indices"), soon.offset("data"))}
        const ${c.index} next_row = ${common.row_at(soon.offset("indices"))};
        __global const ${dtype} *soon = ${c.at("data", soon.offset("data") + maximum(c.var("next_row"), 0) * p.axis_stride["data"])};
    % endif
        ${c.declare(at.offset("indices"), source, target)}
        const ${c.index} row = ${common.row_at(at.offset("indices"))};
        if (row < 0) {
            *bad_index = 1;
            <%loops:over name="n" end="${p.inner.size}" args="n">
                out[${target + n * steps["out"]}] = 0;
            </%loops:over>\
        } else {
        % if contiguous:
            ${cpu.write(dtype, c.at("out", target), c.at("data", source), p.inner.size, "global", fetches and "soon")}\
        % else:
            <%loops:over name="n" end="${p.inner.size}" unroll="${unroll}" args="n">
                out[${target + n * steps["out"]}] = data[${source + n * steps["data"]}];
            </%loops:over>\
        % endif
        }
    </%cpu:each_task>
</%def>

<%def name="columns()">
    <%cpu:each_task>
<%
    at = c.walk(task, p.outer, p.positions)
    base = {name: c.let(f"{name}_base", at.offset(name)) for name in ("data", "indices", "out")}
%>\
        ${c.declare(*base.values())}
        <%loops:over name="n" end="${p.inner.size}" unroll="${unroll}" args="n">
            <% place = {name: start + n * p.inner.stride(name) for name, start in base.items()} %>\
            ${pick(f"out[{c(place['out'])}]", place["indices"], lambda row: f"data[{c(place['data'] + row * p.axis_stride['data'])}]")}\
        </%loops:over>\
    </%cpu:each_task>
</%def>

<%def name="tiles()">
<% columns, tiles = context["columns"], context["tiles"] %>
    ${dtype} packed[${capacity}];
    <%cpu:each_task>
<%
    at = c.walk(task, p.outer, ("chunks", chunks), ("tiles", tiles))
    left, width = c.piece("left", "width", at["tiles"], columns, p.inner.size)
    begin, size = c.piece("begin", "size", at["chunks"], chunk, p.positions.size)
    step = {name: p.inner.stride(name) for name in ("data", "indices", "out")}
    base = {
        name: c.let(f"{name}_base", at.offset(name) + begin * p.positions.stride(name) + left * step[name])
        for name in step
    }
    place = lambda name, position: base[name] + position * p.positions.stride(name)
    row_start = lambda row: base["data"] + row * p.axis_stride["data"]
%>\
        ${c.declare(width, size, *base.values())}
        <%loops:over name="row" end="${p.length}" args="row">
        % if step["data"] == 1:
            ${cpu.fetch_ahead(row, p.length, "data", row_start, width * dtype.size)}\
        % endif
            <%loops:over name="n" end="${width}" args="n">
                packed[${row * columns + n}] = data[${row_start(row) + n * step["data"]}];
            </%loops:over>\
        </%loops:over>\
        <%loops:over name="position" end="${size}" args="position">
        % if step["indices"] == 1:
            ${cpu.fetch_ahead(position, size, "indices", lambda at: place("indices", at), width * p.index_dtype.size)}\
        % endif
        % if step["out"] == 1:
            ${dtype} staged[${block}];
        % endif
            <%loops:over name="n" end="${width}" unroll="${unroll}" args="n">
                <% target = f"staged[{c(n)}]" if step["out"] == 1 else f"out[{c(place('out', position) + n * step['out'])}]" %>\
                ${pick(target, place("indices", position) + n * step["indices"], lambda row: f"packed[{c(row * columns + n)}]")}\
            </%loops:over>\
        % if step["out"] == 1:
            ${cpu.write(dtype, c.at("out", place("out", position)), "staged", width)}\
        % endif
        </%loops:over>\
    </%cpu:each_task>
</%def>
