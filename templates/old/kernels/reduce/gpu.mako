<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="ranges" file="/kernels/combining/range.mako"/>
<%namespace name="inputs" file="inputs.mako"/>
<%namespace name="outputs" file="outputs.mako"/>

## The state of the thread's output `lane`.
<%def name="own(lane)" buffered="True">${"state" if k.lanes == 1 else c.var("lane_states")[lane]}</%def>

## Merges the `state` of each team into its first member's, which then delivers it. Within a warp
## that takes shuffles, where the dialect has warps.
<%def name="merge_team(output, last_pass)">
% if k.spans_warps(d.warp):
    for (int gap = ${k.span // 2}; gap >= ${maximum(k.nearest, d.warp) if d.warp > 1 else k.nearest}; gap /= 2) {
        states[thread] = state;
        ${d.barrier};
        if (${k.place} < gap) {
            ${ranges.join_into(k.wide, "state", "states[thread + gap]")}
        }
        ${d.barrier};
    }
% endif
% if d.warp > 1 and not never(all_of(k.nearest < d.warp, k.nearest < k.span)):
    <%loops:when test="${not k.spans_warps(d.warp) or k.place < d.warp}">
        for (int gap = ${minimum(k.span // 2, d.warp // 2)}; gap >= ${k.nearest}; gap /= 2) {
            ${state.type(k.wide)} other;
        % for member in k.combiner.fields:
            other.${member} = ${d.shuffle_down.format(f"state.{member}", "gap")};
        % endfor
            ${ranges.join_into(k.wide, "state", "other")}
        }
    </%loops:when>
% endif
    <%loops:when test="${all_of(equal(k.member, 0), k.exists)}">
    % if last_pass:
        ${outputs.finish(k.wide, "state", output)}
    % else:
        ${outputs.deliver(k.wide, "state", output, k.at["parts"])}
    % endif
    </%loops:when>
</%def>

## For each of the group's tiles: runs the body to fill the thread's own states, and merges the teams.
<%def name="teams(last_pass)">
% if k.spans_warps(d.warp):
    ${d.shared} ${state.type(k.wide)} states[${k.group}];
% endif
    const int thread = ${d.local_id};
    for (${index} task = ${d.group_id}; task < ${k.tasks}; task += ${k.groups}) {
    % if k.lanes == 1:
        ${state.type(k.wide)} state = ${state.start(k.wide)};
    % else:
        ${state.type(k.wide)} lane_states[${k.lanes}] = {${", ".join([capture(state.start, k.wide)] * k.lanes)}};
    % endif
        <%loops:when test="${k.exists}">
            ${caller.body()}
        </%loops:when>
        <%loops:unrolled name="lane" count="${k.lanes}" args="lane">
        % if k.lanes > 1:
            ${state.type(k.wide)} state = ${own(lane)};
        % endif
            ${merge_team(k.output + lane, last_pass)}
        </%loops:unrolled>
    }
</%def>

## Merges the thread's share of its output's inputs into `state`.
<%def name="take_inputs()">
<% load, filler = k.load(first, n), "origin" if k.combiner.has_origin else c.start(k.combiner.fold) %>
<% exists = k.has_load(load) %>
    for (${index} first = ${k.at["parts"] * k.team_size * k.work + k.member}; first < ${k.loads}; first += ${k.parts * k.team_size * k.work}) {
        // All are read before any is widened, so that they are in flight together.
    % for array, _ in k.p.sources:
        ${gpu.type(k.pack)} from_${array.name}[${k.work}];
    % endfor
        #pragma unroll
        for (int n = 0; n < ${k.work}; ++n) {
        % for array, name in k.p.sources:
            from_${array.name}[n] = ${gpu.read(k.pack, array, k.source(load)[name], exists)};
        % endfor
        }
        ${k.wide} values[${k.work}][${k.pack.size}];
        ${"int count = 0;" if k.combiner.counts_inputs else ""}
        #pragma unroll
        for (int n = 0; n < ${k.work}; ++n) {
            <%loops:unrolled name="m" count="${k.pack.size}" args="m">
                <% value = inputs.mapped(k.wide, [gpu.element(k.pack, f"from_{array.name}[n]", m) for array, _ in k.p.sources]) %>
                values[n][${m}] = ${value if k.ignores_zeros or always(exists) else f"{c(exists)} ? {c.grouped(value)} : {filler}"};
            </%loops:unrolled>
        % if k.combiner.counts_inputs:
            count += ${select(exists, k.along, 0)};
        % endif
        }
        <%loops:unrolled name="lane" count="${k.lanes}" args="lane">
        % for fold in k.combiner.folds:
            ${fold.dtype} ${fold.name} = ${c.start(fold)};
            #pragma unroll
            for (int n = 0; n < ${k.work}; ++n) {
                <%loops:when test="${not (fold == k.combiner.answer and k.masks_last_fold) or exists}">
                    <%loops:unrolled name="m" count="${k.along}" args="m">
                        ${state.step(fold, k.wide, fold.name, c.var("values")[n, lane + m], load * k.along + m)}
                    </%loops:unrolled>
                </%loops:when>
            }
            ${state.after(fold, k.wide, "count")}
        % endfor
            ${state.merge_into(k.wide, own(lane), "summary")}
        </%loops:unrolled>
    }
</%def>

<%def name="accumulate()">
    // Each thread summarises a few loads at a time, and then its team merges.
    <%self:teams last_pass="${False}">
        ${inputs.origin(k.wide, k.base)}
        <%ranges:kept t="${k.wide}" final="state">
            ${take_inputs()}
        </%ranges:kept>
    </%self:teams>
</%def>

<%def name="merge()">
    // Merges each output's parts, always in the same order.
    <%self:teams last_pass="${True}">
        for (${index} n = ${k.member}; n < ${k.parts}; n += ${k.team_size}) {
            ${outputs.merge_part(k.output, n)}
        }
    </%self:teams>
</%def>

<%def name="no_inputs()">
    // Writes the result over no inputs.
    <%gpu:elements>
        const ${state.type(k.wide)} state = ${state.start(k.wide)};
        ## A mean is NaN. Its divisor is a literal, since Mesa turns 0 / x into 0 for any other x.
        ${outputs.finish_into(k.out, i, k.wide, "state", i, divisor=0)}
    </%gpu:elements>
</%def>
