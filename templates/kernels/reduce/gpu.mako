<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="st" file="state.mako"/>
<%!
    from functools import partial

    from opsmith.plan.dims import Dim, Span
    from opsmith.plan.expr import all_of, equal, is_multiple, maximum, minimum

    def shares_memory(d, low, high):
        return all_of(low < high, high > d.warp) is not False
%>

## Merges `state` over the lanes that differ in the bits from `low` up to `high`, into the lowest.
## Within a warp it shuffles, where the dialect has warps; further apart it uses local memory.
<%def name="merge_lanes(low, high)">\
<% v = c.lanes(1) %>\
% if shares_memory(d, low, high):
    for (int gap = ${high // 2}; gap >= ${maximum(low, d.warp) if d.warp > 1 else low}; gap /= 2) {
        states[lane] = state;
        ${d.barrier};
        if (${"lane" if high == group else f"(lane & {c(high - 1) if isinstance(high, int) else f'({c(high - 1)})'})"} < gap) {
            ${st.absorb(v, "state", "states[lane + gap]")}
        }
        ${d.barrier};
    }
% endif
% if d.warp > 1 and all_of(low < d.warp, low < high) is not False:
    for (int gap = ${minimum(high // 2, d.warp // 2)}; gap >= ${low}; gap /= 2) {
        const ${v.helper("reduce/state:partial", r=p.reducer)} other = {${", ".join(d.shuffle_down.format(f"state.{field}", "gap") for field in p.reducer.fields)}};
        ${st.absorb(v, "state", "other")}
    }
% endif
</%def>

## For each of the group's tiles: runs the body for a member of the team of `output`, merges the
## team, and has its first member deliver.
<%def name="teams(together, last_pass=False)">\
<%
    v, lane = c.lanes(1), c.var("lane")
    low, high = (abreast, group) if together else (1, team)
    divisor = abreast if together else team
    quotient = 0 if divisor == group else lane // divisor
    remainder = lane if divisor == group else lane % divisor
    member, seat = (quotient, remainder) if together else (remainder, quotient)
    member, seat = c.let("member", member), c.let("seat", seat)
    at = c.walk("task", ("parts", 1 if last_pass else parts), ("tiles", tiles))
    output = c.var("output")
    exists = (isinstance(abreast, int) and is_multiple(p.outputs, abreast)) or output < p.outputs
%>\
% if shares_memory(d, low, high):
    ${d.shared} ${v.helper("reduce/state:partial", r=p.reducer)} states[${group}];
% endif
    const int lane = ${d.local_id};
    ${c.declare(member, seat)}
    for (${c.index} task = ${d.group_id}; task < ${tasks}; task += ${groups}) {
        ${c.declare(at["tiles"], at["parts"])}
        const ${c.index} output = ${at["tiles"] * abreast + seat};
        ${st.start(v)}
        <%loops:when test="${exists}">
            ${caller.body(member, at["parts"])}\
        </%loops:when>\
        ${merge_lanes(low, high)}\
        <%loops:when test="${all_of(equal(member, 0), exists)}">
            ${st.finish(v, "state", output) if last_pass else st.deliver(v, "state", output, at["parts"])}\
        </%loops:when>\
    }
</%def>

<%def name="fold(size, position, name, how, dtype, term)">\
<% v = c.lanes(1) %>\
    ${dtype} ${name} = ${st.neutral(v, how, dtype)};
    #pragma unroll
    for (int n = 0; n < ${size}; ++n) {
        if (present[n]) {
            ${v.update(how, dtype, name, term(v, "values[n]", lambda: position))}
        }
    }
</%def>

<%def name="accumulate(member, part)">\
<%
    v, r = c.lanes(1), p.reducer
    base = c.let("base", c.walk("output", p.outer, p.width).offset("x"))
    steps = Span("packs", (Dim(packs, {"x": p.run.stride("x") * lanes}),) if packs != 1 else (), packs, p.run.fused)
    at = c.walk("load", p.rows, steps)
    source, start = base + at.offset("x"), at["packs"] * lanes
    ragged, slot = not is_multiple(p.run.size, lanes), c.var("n") * lanes + (c.var("k") if lanes > 1 else 0)
    tracks, counts = r.reduction.kind == "arg", r.reduction.kind == "moments"
    size = work * lanes
    widened = lambda value: st.shifted(c.convert(value, r.dtype, r.accumulator))
%>\
    ${c.declare(base)}
    ${st.origin(v, base)}\
    for (${c.index} first = ${part * team * work + member}; first < ${loads}; first += ${parts * team * work}) {
        ${r.accumulator} values[${size}];
        bool present[${size}] = {false};
    % if tracks:
        ${c.index} positions[${size}];
    % endif
    % if counts:
        int found = 0;
    % endif
        #pragma unroll
        for (int n = 0; n < ${work}; ++n) {
            const ${c.index} load = ${c.var("first") + c.var("n") * team};
            if (load < ${loads}) {
                ${c.declare(source, start if ragged or tracks else 0, at["rows"] if tracks else 0)}
            % if lanes > 1:
<% shape = {"of": r.dtype, "lanes": lanes} %>\
                % if ragged:
                const ${c.index} left = ${p.run.size - start};
                const ${c.helper("dialect:pack", **shape)} loaded = ${c.call("common:load_up_to", c.at("x", source), "left", **shape)};
                % else:
                const ${c.helper("dialect:pack", **shape)} loaded = ${c.call("common:load_pack", c.at("x", source), **shape)};
                % endif
                #pragma unroll
                for (int k = 0; k < ${lanes}; ++k) {
            % endif
                    values[${slot}] = ${widened("loaded.at[k]" if lanes > 1 else f"x[{c(source)}]")};
                    present[${slot}] = ${"k < left" if ragged else "true"};
                % if tracks:
                    positions[${slot}] = ${at["rows"] * p.run.size + start + (c.var("k") if lanes > 1 else 0)};
                % endif
                % if counts:
                    found += present[${slot}];
                % endif
            % if lanes > 1:
                }
            % endif
            }
        }
        ${st.summarise(v, "found", partial(fold, size, "positions[n]"))}\
        ${st.absorb(v, "state", "summary")}
    }
</%def>

<%def name="along()">
    <%call expr="teams(False)" args="member, part">
        ${accumulate(member, part)}\
    </%call>
</%def>

<%def name="across()">
    <%call expr="teams(True)" args="member, part">
        ${accumulate(member, part)}\
    </%call>
</%def>

<%def name="merge()">
    <%call expr="teams(True, last_pass=True)" args="member, part">
        for (${c.index} part = ${member}; part < ${parts}; part += ${team}) {
            ${st.absorb_part(c.lanes(1), c.var("output"))}\
        }
    </%call>
</%def>

<%def name="identity()">
    <%gpu:elements>
        const ${st.start(c.lanes(1))}
        ${st.finish(c.lanes(1), "state", c.var("i"))}\
    </%gpu:elements>
</%def>
