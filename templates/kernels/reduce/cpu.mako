<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="st" file="state.mako"/>
<%!
    from functools import partial

    from opsmith.dtypes import INDEX
    from opsmith.ops.launching import LANES
    from opsmith.plan.expr import capped, ceil_div, is_multiple, maximum, minimum, same
%>

## Combines `count` inputs, `apart` from `first` on, of each of the neighbouring outputs at `source`.
<%def name="fold_across(source, first, count, apart, name, how, dtype, term)">\
<%
    v, r = c.lanes(LANES), p.reducer
    position = first + (0 if count == 1 else c.var("n") * apart)
    offset, step = c.walk(position, p.rows, p.run).offset("x"), p.width.stride("x")
    if offset == c.var("n") and step == count and isinstance(step, int) and step <= 8:
        loaded = v.convert(v.call("cpu:unzip", c.at("x", source), offset, ways=step, of=r.dtype), r.dtype, r.accumulator)
    else:
        loaded = v.load("x", source + offset, r.dtype, r.accumulator, step)
%>\
    ${v.type(dtype)} ${name} = ${st.neutral(v, how, dtype)};
% if count != 1:
    ${"#pragma unroll" if isinstance(count, int) else c.nothing}
    for (${c.index} n = 0; n < ${count}; ++n) {
% else:
    {
% endif
        ${c.declare(offset)}
        const ${v.type(r.accumulator)} value = ${st.shifted(loaded)};
        ${v.update(how, dtype, name, term(v, "value", lambda: v.splat(INDEX, position)))}
    }
</%def>

## Runs its body for each vector of `size` outputs from `left`. The last may overlap the one before.
<%def name="each_vector(left, size, unrolled=None)">\
<%
    column = left + c.var("vector") * LANES
    column = c.let("column", column if is_multiple(p.width.size, LANES) else minimum(column, p.width.size - LANES))
%>\
    ${f"#pragma unroll {unrolled}" if unrolled else c.nothing}
    for (${c.index} vector = 0; vector < ${ceil_div(size, LANES)}; ++vector) {
        ${capture(caller.body, column).strip()}
    }
</%def>

<%def name="few()">
    <%cpu:each_task>
<%
    v, at = c.lanes(LANES), c.walk(task, p.outer, ("chunks", chunks))
    left, size = c.piece("left", "size", at["chunks"], chunk, p.width.size)
%>\
        ${c.declare(left, size, at["outer"], at.offset("x"))}
    % if streaming is not False:
        ${p.reducer.result_dtype} staged[${chunk + LANES}];  // with room in front for an overlapping vector
    % endif
        <%call expr="each_vector(left, size, unroll)" args="column">
            <% source = c.let("source", at.offset("x") + column * p.width.stride("x")) %>\
            ${c.declare(column, source)}
        % if p.run.stride("x") == 1 and same(p.width.stride("x"), p.inputs):
            % for line in range(0, capped(p.inputs * LANES, 64), 64 // p.reducer.dtype.size):
            ${cpu.look_ahead("x", source + line, p.reducer.dtype)}
            % endfor
        % endif
            ${st.origin(v, source, p.width.stride("x"))}\
            ${st.summarise(v, p.inputs, partial(fold_across, source, 0, p.inputs, 1))}\
            ${st.finish(v, "summary", at["outer"] * p.width.size + column, into=streaming is not False and ("staged", column - left + LANES))}\
        </%call>\
    % if streaming is not False:
        ${cpu.write(p.reducer.result_dtype, c.at("out", at["outer"] * p.width.size + left), c.at("staged", LANES), size)}\
    % endif
    </%cpu:each_task>
</%def>

<%def name="add_rows(base, left, size, count, apart, unrolled=None)">\
<% v, step = c.lanes(LANES), p.width.stride("x") %>\
    <%call expr="each_vector(left, size, unrolled)" args="column">
        <% source = c.let("source", base + column * step) %>\
        ${c.declare(source)}
        ${st.origin(v, source, step)}\
        ${st.summarise(v, count, partial(fold_across, source, c.var("first"), count, apart))}\
        ${st.absorb(v, "states[vector]", "summary")}
    </%call>\
</%def>

<%def name="across()">
<% v = c.lanes(LANES) %>
    ${v.helper("reduce/state:partial", r=p.reducer)} states[${capacity}];
    <%cpu:each_task>
<%
    at = c.walk(task, p.outer, ("parts", parts), ("tiles", tiles))
    left, size = c.piece("left", "size", at["tiles"], columns, p.width.size)
    begin = c.let("begin", at["parts"] * part_size)
    end = p.inputs if parts == 1 else c.let("end", minimum(begin + part_size, p.inputs))
    base = c.let("base", at.offset("x"))
%>\
        ${c.declare(left, size, begin, end, base, at["outer"])}
        for (${c.index} vector = 0; vector < ${ceil_div(size, LANES)}; ++vector) {
            states[vector] = ${v.call("reduce/state:no_inputs", r=p.reducer)};
        }
        // The rows of a pass lie far apart, so that each is a stream that the hardware prefetches.
        <% apart = c.let("apart", (end - begin) // pass_rows if parts == 1 else maximum(end - begin, 0) // pass_rows) %>\
        ${c.declare(apart)}
        for (${c.index} first = ${begin}; first < ${begin + apart}; ++first) {
            ${add_rows(base, left, size, pass_rows, apart, unroll)}\
        }
    % if not is_multiple(p.inputs, pass_rows):
        const ${c.index} first = ${begin + apart * pass_rows};
        if (first < ${end}) {
            ${add_rows(base, left, size, end - c.var("first"), 1)}\
        }
    % endif
        <%call expr="each_vector(left, size)" args="column">
            ${c.declare(column)}
            ${st.deliver(v, "states[vector]", at["outer"] * p.width.size + column, at["parts"])}\
        </%call>\
    </%cpu:each_task>
</%def>

## Combines `count` inputs from `source`, the first of which is number `first` of its output.
<%def name="fold_along(source, first, count, name, how, dtype, term)">\
<%
    v, one, r, step = c.lanes(LANES), c.lanes(1), p.reducer, p.run.stride("x")
    n, baked = c.var(f"{name}_at"), isinstance(count, int)
    longest = min(size for size in (count, p.run.size, block) if isinstance(size, int))
    chains = unroll * (2 if r.reduction.kind == "exponentials" and longest >= 512 else 1)  # exp is long
    ways = max(min(chains, 8, longest // (2 * LANES)), 1)
    sums = [f"{name}{way}" for way in range(ways)]
    # The pass with the most arithmetic hides the next block's loads best.
    fetches = r.reduction.kind != "fold" and step == 1 and ways > 1 and (name == "total") != (r.reduction.kind == "arg")

    value_name = lambda number: f"value{number or ''}"

    def load(w, offset, number):
        loaded = st.shifted(w.load("x", source + (n + offset) * step, r.dtype, r.accumulator, step))
        return f"const {w.type(r.accumulator)} {value_name(number)} = {loaded};"

    def add(w, target, offset, number=0):
        position = first + n + offset
        positions = lambda: c(position) if w is one else f"{w.splat(INDEX, position)} + {w.of(INDEX, str)}"
        return f"{load(w, offset, number)}\n{w.update(how, dtype, target, term(w, value_name(number), positions))}"

    exact = lambda size: is_multiple(count, size) or (block % size == 0 and is_multiple(p.run.size, size) and (parts == 1 or 32 % size == 0))
%>\
    ${c.index} ${n} = 0;
% if longest >= LANES:
    ${v.type(dtype)} ${sums[0]} = ${st.neutral(v, how, dtype)}${"".join(f", {way} = {sums[0]}" for way in sums[1:])};
    % if ways > 1:
    for (; ${n + ways * LANES} <= ${count}; ${n} += ${ways * LANES}) {
        % if fetches:
            % for line in range(0, ways * LANES, 64 // r.dtype.size):
        ${c.prefetch(f"x + {c(source)} + {c(n + (line + block))}")}
            % endfor
        % endif
        % for way, target in enumerate(sums):
        ${add(v, target, way * LANES, way)}
        % endfor
    }
    % endif
    % for target in sums[1:]:
    ${v.update(how, dtype, sums[0], target)}
    % endfor
    % if ways == 1 or not exact(ways * LANES):
    for (; ${n + LANES} <= ${count}; ${n} += ${LANES}) {
        ${add(v, sums[0], 0)}
    }
    % endif
    ${dtype} ${name} = ${v.fold(how, dtype, sums[0])};
% else:
    ${dtype} ${name} = ${st.neutral(one, how, dtype)};
% endif
% if not exact(LANES):
    for (; ${n} < ${count}; ++${n}) {
        ${add(one, name, 0)}
    }
% endif
</%def>

<%def name="along()">
    <%cpu:each_task>
<%
    v = c.lanes(1)
    # Parts before the last kept dim: its outputs may be interleaved in memory.
    at = c.walk(task, p.outer, ("parts", parts), p.width)
    base = c.let("base", at.offset("x"))
    output = c.let("output", at["outer"] * p.width.size + at["width"])
    begin = c.let("begin", at["parts"] * part_size)
    end = p.inputs if parts == 1 else c.let("end", minimum(begin + part_size, p.inputs))
    single = parts == 1 and not p.rows.dims and (p.run.size <= block) is True
    first = c.var("first")
    here = c.walk(first, p.rows, p.run)
    source = c.let("source", base + here.offset("x"))
    limits = [end - first, block, *([p.run.size - here["run"]] if p.rows.dims else [])]
%>\
        ${c.declare(base, output, begin, end)}
    % if single:
        ${st.origin(v, base)}\
        ${st.summarise(v, p.run.size, partial(fold_along, base, 0, p.run.size))}\
        ${st.finish(v, "summary", output)}\
    % else:
        ${st.origin(v, base)}\
        ${st.start(v)}
        for (${c.index} first = ${begin}, count; first < ${end}; first += count) {
            ${c.declare(source, *limits)}
            count = ${minimum(*limits)};
        % if len(p.rows.dims) == 1 and p.run.stride("x") == 1 and (p.run.size > 256) is not True:
            ${c.call("cpu:fetch", f"x + {c(source)} + 4 * (size_t){c(p.rows.stride('x'))}", minimum(c.var("count") * p.reducer.dtype.size + 64, 512))};
        % endif
            ${st.summarise(v, "count", partial(fold_along, source, first, c.var("count")), best="state")}\
            ${st.absorb(v, "state", "summary")}
        }
        ${st.deliver(v, "state", output, at["parts"])}\
    % endif
    </%cpu:each_task>
</%def>

<%def name="streams()">
    <%cpu:each_task>
<%
    v, one, r = c.lanes(LANES), c.lanes(1), p.reducer
    how, wide, n = r.reduction.how, r.accumulator, c.var("n")
    outputs = [task + tasks * way for way in range(ways)]
    # Where the outputs do not share out evenly, the last is computed more than once.
    outputs = [c.let(f"output{way}", at if is_multiple(p.outputs, ways) else minimum(at, p.outputs - 1)) for way, at in enumerate(outputs)]
    bases = [c.let(f"base{way}", c.walk(at, p.outer, p.width, prefix="abcdefgh"[way] + "_").offset("x")) for way, at in enumerate(outputs)]
    single = (p.run.size <= block) is True
    first = 0 if single else c.var("first")
    end = p.run.size if single else c.let("end", minimum(first + block, p.run.size))
    term = lambda w, offset: st.term(w, w.load("x", offset, r.dtype, wide))
%>\
        ${c.declare(*outputs, *bases)}
    % if not single:
        % for way in range(ways):
        ${st.start(one, f"state{way}")}
        % endfor
        for (${c.index} first = 0; first < ${p.run.size}; first += ${block}) {
            ${c.declare(end)}
    % endif
            ${v.type(wide)} sums0 = ${st.neutral(v, how, wide)}${"".join(f", sums{way} = sums0" for way in range(1, ways))};
            ${c.index} n = ${first};
            for (; n + ${LANES} <= ${end}; n += ${LANES}) {
            % for way, base in enumerate(bases):
                ${v.update(how, wide, f"sums{way}", term(v, base + n))}
            % endfor
            }
        % for way in range(ways):
            ${wide} total${way} = ${v.fold(how, wide, f"sums{way}")};
        % endfor
        % if not is_multiple(p.run.size, LANES):
            for (; n < ${end}; ++n) {
            % for way, base in enumerate(bases):
                ${one.update(how, wide, f"total{way}", term(one, base + n))}
            % endfor
            }
        % endif
        % for way in range(ways):
            ${st.fresh(one, f"summary{way}", total=f"total{way}")}
            % if not single:
            ${st.absorb(one, f"state{way}", f"summary{way}")}
            % endif
        % endfor
    % if not single:
        }
    % endif
    % for way, output in enumerate(outputs):
        ${"{" if p.post_ops else c.nothing}
        ${st.finish(one, f"summary{way}" if single else f"state{way}", output)}\
        ${"}" if p.post_ops else c.nothing}
    % endfor
    </%cpu:each_task>
</%def>

<%def name="merge()">
    <%cpu:each_task>
        ${st.start(c.lanes(1))}
        for (${c.index} part = 0; part < ${parts}; ++part) {
            ${st.absorb_part(c.lanes(1), task)}\
        }
        ${st.finish(c.lanes(1), "state", task)}\
    </%cpu:each_task>
</%def>

<%def name="identity()">
    <%cpu:each_task>
        const ${st.start(c.lanes(1))}
        ${st.finish(c.lanes(1), "state", task)}\
    </%cpu:each_task>
</%def>
