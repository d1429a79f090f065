<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="common" file="common.mako"/>
<%! from opsmith.plan.expr import all_of, minimum, named %>

## Where a task starts in each tensor.
<%def name="bases(at, names, left=0)"><%
    return {name: c.let(f"{name}_base", at.offset(name) + left * p.inner.stride(name)) for name in names}
%></%def>

## An offset in the data or the output.
<%def name="in_row(base, name, row, column)"><%
    return base[name] + row * p.axis_stride[name] + column * p.inner.stride(name)
%></%def>

## Combines an update into `target`, which has the type `held`.
<%def name="step(target, held, offset)">\
% if held == u.accumulator:
    ${c.update(u.how, held, target, common.update_at(offset))}
% else:
    ${target} = ${c.convert(c.combine(u.how, u.accumulator, c.convert(target, held, u.accumulator), common.update_at(offset)), u.accumulator, held)};
% endif
</%def>

## Applies the updates at one position to `totals` and `hits`, whose rows are `pitch` apart.
<%def name="apply_position(position, base, width, pitch, held, totals, hits)">\
<%
    at = c.walk(position, p.positions)
    index, update = (base[name] + at.offset(name) for name in ("indices", "updates"))
    row = c.var("row")
%>\
    ${c.declare(index, update)}
% if p.inner.stride("indices") == 0:
    const ${c.index} row = ${common.row_at(index)};
    if (row < 0) {
        *bad_index = 1;
        continue;
    }
% endif
    <%loops:over name="n" end="${width}" unroll="${None if p.inner.stride('indices') == 0 else unroll}" args="n">
    % if p.inner.stride("indices") != 0:
        const ${c.index} row = ${common.row_at(index + n * p.inner.stride("indices"))};
        if (row < 0) {
            *bad_index = 1;
            continue;
        }
    % endif
        ${step(f"{totals}[{c(row * pitch + n)}]", held, update + n * p.inner.stride("updates"))}\
    % if u.counts:
        ++${hits}[${row * pitch + n}];
    % endif
    </%loops:over>\
</%def>

<%def name="copy()">
    <%cpu:each_task>
        <% begin, size = c.piece("begin", "size", task, chunk, whole.size) %>\
        ${c.declare(begin, size)}
        <%loops:over name="n" end="${size}" args="n">
            <% source = c.walk(begin + n, whole).offset("data") %>\
            ${c.declare(source)}
            out[${begin + n}] = ${f"data[{c(source)}]" if u.has_data else 0};
        </%loops:over>\
    </%cpu:each_task>
</%def>

<%def name="partial()">
    <%cpu:each_task>
<%
    at = c.walk(task, p.outer, ("parts", parts))
    begin, size = c.piece("begin", "size", at["parts"], part_size, p.positions.size)
    base = bases(at, ("indices", "updates"))
    table = task * pitch
%>\
        ${c.declare(begin, size, *base.values())}
        __global ${u.accumulator} *own_totals = ${c.at("totals", table)};
    % if u.counts:
        __global ${c.index} *own_hits = ${c.at("hits", table)};
    % endif
        for (${c.index} cell = 0; cell < ${p.length * p.inner.size}; ++cell) {
            own_totals[cell] = ${c.identity(u.how, u.accumulator, u.dtype)};
        % if u.counts:
            own_hits[cell] = 0;
        % endif
        }
    % if p.inner.size == 1:
        #pragma unroll ${unroll}
    % endif
        for (${c.index} position = ${begin}; position < ${begin + size}; ++position) {
        % if uncached is not False:
<%
            soon = c.var("position") + lead
            index = base["indices"] + c.walk(soon, p.positions).offset("indices")
%>\
            if (${all_of(uncached, soon < p.positions.size)}) {
                <%loops:over name="n" end="${p.inner.size}" args="n">
                    const ${c.index} row = ${common.row_at(index + n * p.inner.stride("indices"))};
                    ${c.prefetch("own_totals + " + c(c.var("row") * p.inner.size + n))}
                </%loops:over>\
            % for name, pointer, of in (("indices", "indices", p.index_dtype), ("updates", u.updates_name, u.dtype)):
                % if p.inner.size != 1 and p.inner.stride(name) == 1 and p.positions.dims:
                ${c.call("cpu:fetch", f"{c.at(pointer, base[name] + c.walk(soon, p.positions).offset(name))} + {1536 // max(of.size, 8)}", p.inner.size * of.size)};
                % endif
            % endfor
            }
        % endif
            ${apply_position(c.var("position"), base, p.inner.size, p.inner.size, u.accumulator, "own_totals", "own_hits")}\
        }
    </%cpu:each_task>
</%def>

<%def name="merge()">
    <%cpu:each_task>
<%
    at = c.walk(task, p.outer, ("length", p.length))
    base, row = bases(at, p.axis_stride), at["length"]
%>\
        ${c.declare(row, at["outer"], *base.values())}
        <%loops:over name="n" end="${p.inner.size}" args="n">
            ${u.accumulator} total = ${c.identity(u.how, u.accumulator, u.dtype)};
        % if u.counts:
            ${c.index} landed = 0;
        % endif
            <%loops:over name="part" end="${parts}" args="part">
                const ${c.index} cell = ${(at["outer"] * parts + part) * pitch + row * p.inner.size + n};
            % if u.how == "none":
                total = hits[cell] ? totals[cell] : total;
            % else:
                ${c.update(u.how, u.accumulator, "total", "totals[cell]")}
            % endif
            % if u.counts:
                landed += hits[cell];
            % endif
            </%loops:over>\
            out[${in_row(base, "out", row, n)}] = ${common.result(u.has_data and f"data[{c(in_row(base, 'data', row, n))}]", "total", "landed")};
        </%loops:over>\
    </%cpu:each_task>
</%def>

<%def name="tiles()">
<% tiles = context["tiles"] %>
    ${cell} totals[${capacity}];
% if u.counts:
    ${c.index} hits[${capacity}];
% endif
    <%cpu:each_task>
<%
    at = c.walk(task, p.outer, ("tiles", tiles))
    left, width = c.piece("left", "width", at["tiles"], columns, p.inner.size)
    base = bases(at, (*p.axis_stride, "indices", "updates"), left)
    old = lambda row, n: u.has_data and f"data[{c(in_row(base, 'data', row, n))}]"
    at_position = lambda name: lambda position: base[name] + position * p.positions.stride(name)
    whole = p.inner.size == 1 and p.axis_stride["out"] == 1
%>\
        ${c.declare(width, *base.values())}
        <%loops:over name="row" end="${p.length}" args="row">
        % if u.stepwise and u.has_data and tiles != 1 and p.inner.stride("data") == 1:
            ${cpu.fetch_ahead(row, p.length, "data", lambda at: in_row(base, "data", at, 0), width * u.dtype.size)}\
        % endif
            <%loops:over name="n" end="${width}" args="n">
                totals[${row * columns + n}] = ${old(row, n) if u.stepwise and u.has_data else c.identity(u.how, cell, u.dtype)};
            % if u.counts:
                hits[${row * columns + n}] = 0;
            % endif
            </%loops:over>\
        </%loops:over>\
    % if p.inner.size == 1:
        #pragma unroll ${unroll}
    % endif
        for (${c.index} position = 0; position < ${p.positions.size}; ++position) {
        % for name, pointer, size in (("indices", "indices", p.index_dtype.size), ("updates", u.updates_name, u.dtype.size)):
            % if tiles != 1 and p.inner.stride(name) == 1:
            ${cpu.fetch_ahead(c.var("position"), p.positions.size, pointer, at_position(name), width * size)}\
            % endif
        % endfor
            ${apply_position(c.var("position"), base, width, columns, cell, "totals", "hits")}\
        }
    % if u.stepwise and whole:
        ${cpu.write(u.dtype, c.at("out", base["out"]), "totals", p.length)}\
    % else:
        <%loops:over name="row" end="${p.length}" args="row">
        % if u.stepwise and p.inner.stride("out") == 1:
            ${cpu.write(u.dtype, c.at("out", in_row(base, "out", row, 0)), c.at("totals", row * columns), width)}\
        % else:
            <%loops:over name="n" end="${width}" args="n">
                <% total, hits = (f"{name}[{c(row * columns + n)}]" for name in ("totals", "hits")) %>\
                out[${in_row(base, "out", row, n)}] = ${total if u.stepwise else common.result(old(row, n), total, hits)};
            </%loops:over>\
        % endif
        </%loops:over>\
    % endif
    </%cpu:each_task>
</%def>

<%def name="ranges()">
<% tiles = context["tiles"] %>
    <%cpu:each_task>
<%
    at = c.walk(task, p.outer, ("tiles", tiles), ("parts", parts))
    left, width = c.piece("left", "width", at["tiles"], columns, p.inner.size)
    top, height = c.piece("top", "height", at["parts"], part_rows, p.length)
    base = bases(at, (*p.axis_stride, "indices", "updates"), left)
    old = lambda row, n: u.has_data and f"data[{c(in_row(base, 'data', row, n))}]"
    table = c.let("table", at["outer"] * p.length * p.inner.size + left)
    cell = lambda row, n: in_row(base, "out", row, n) if u.stepwise else table + row * p.inner.size + n
    batch = named("batch", block // columns)
%>\
        ${c.declare(width, top, height, *base.values(), cell(0, 0))}
    % if u.stepwise and u.has_data:
        if (data != out) {
    % endif
        <%loops:over name="row" start="${top}" end="${top + height}" args="row">
            <%loops:over name="n" end="${width}" args="n">
            % if u.stepwise:
                out[${cell(row, n)}] = ${old(row, n) or 0};
            % else:
                totals[${cell(row, n)}] = ${c.identity(u.how, u.accumulator, u.dtype)};
            % endif
            % if u.counts:
                hits[${cell(row, n)}] = 0;
            % endif
            </%loops:over>\
        </%loops:over>\
    % if u.stepwise and u.has_data:
        }
    % endif

        for (${c.index} begin = 0; begin < ${p.positions.size}; begin += ${batch}) {
            // Listing this range's updates first leaves no branch to mispredict.
            ${c.index} targets[${block}], sources[${block}];
            int found = 0;
            const ${c.index} end = ${minimum(c.var("begin") + batch, p.positions.size)};
            for (${c.index} position = begin; position < end; ++position) {
                <% here = c.walk("position", p.positions) %>\
                ${c.declare(here.offset("indices"), here.offset("updates"))}
                <%loops:over name="n" end="${width}" args="n">
                    const ${c.index} row = ${common.row_at(base["indices"] + here.offset("indices") + n * p.inner.stride("indices"))};
                    if (row < 0) {
                        *bad_index = 1;
                        continue;
                    }
                    targets[found] = ${cell(c.var("row"), n)};
                    sources[found] = ${base["updates"] + here.offset("updates") + n * p.inner.stride("updates")};
                    found += ${1 if parts == 1 else f"(row >= {c(top)}) & (row < {c(top + height)})"};
                </%loops:over>\
            }
            #pragma unroll ${unroll}
            for (int n = 0; n < found; ++n) {
                ${step("out[targets[n]]" if u.stepwise else "totals[targets[n]]", u.dtype if u.stepwise else u.accumulator, "sources[n]")}\
            % if u.counts:
                ++hits[targets[n]];
            % endif
            }
        }
    % if not u.stepwise:

        <%loops:over name="row" start="${top}" end="${top + height}" args="row">
            <%loops:over name="n" end="${width}" args="n">
                out[${in_row(base, "out", row, n)}] = ${common.result(old(row, n), f"totals[{c(cell(row, n))}]", f"hits[{c(cell(row, n))}]")};
            </%loops:over>\
        </%loops:over>\
    % endif
    </%cpu:each_task>
</%def>
