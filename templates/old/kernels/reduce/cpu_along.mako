## Reductions whose vectors run along the inputs of one output.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="ranges" file="/kernels/combining/range.mako"/>
<%namespace name="inputs" file="inputs.mako"/>
<%namespace name="outputs" file="outputs.mako"/>

## Takes the input at `offset` in the block, or a vector from there, into `target`.
<%def name="take(fold, t, target, source, first, offset)">
    const ${t} value = ${inputs.load(source + k.step * offset, t, k.step)};
% if fold.dtype.kind == "index":
    ${state.step(fold, t, target, "value", c.ramp(t.of(index), first + offset))}
% else:
    ${state.step(fold, t, target, "value")}
% endif
</%def>

## One fold over `count` inputs from `source`, the first of which is number `first` of its output.
<%def name="fold_block(fold, source, first, count)">
<% chains = c.var(f"{fold.name}_chains") %>
% if k.has_vectors:
    ${k.vector.of(fold.dtype)} ${chains}[${k.ways}];
    <%loops:unrolled name="way" count="${k.ways}" args="way">
        ${chains[way]} = ${c.start(fold, k.lanes)};
    </%loops:unrolled>
    % if k.ways > 1:
    for (; ${n + k.ways * k.lanes} <= ${count}; n += ${k.ways * k.lanes}) {
        % for line in k.fetched_lines(fold):
        ${c.prefetch(f"{c.at(k.p.x, source['x'] + n)} + {line}")}
        % endfor
        <%loops:unrolled name="way" count="${k.ways}" args="way">
            ${take(fold, k.vector, chains[way], source, first, n + way * k.lanes)}
        </%loops:unrolled>
    }
    ${c.unroll()}
    for (int way = 1; way < ${k.ways}; ++way) {
        ${c.step(fold, chains[0], chains[c.var("way")], k.lanes)}
    }
    % endif
    % if k.ways == 1 or not k.blocks_fill(k.ways * k.lanes):
    for (; n + ${k.lanes} <= ${count}; n += ${k.lanes}) {
        ${take(fold, k.vector, chains[0], source, first, n)}
    }
    % endif
    ${fold.dtype} ${fold.name} = ${c.call("vectors:fold_lanes", chains[0], fold=fold, lanes=k.lanes)};
% else:
    ${fold.dtype} ${fold.name} = ${c.start(fold)};
% endif
% if not k.blocks_fill(k.lanes):
    for (; n < ${count}; ++n) {
        ${take(fold, k.wide, fold.name, source, first, n)}
    }
% endif
</%def>

## Declares `summary`, the state of a block.
<%def name="summarise(source, first, count)">
% for fold in k.combiner.folds:
    ${index if loop.first else ""} n = 0;
    % if k.combiner.tracks_position and loop.last and not k.is_one_block:
    if (best ${"<" if k.combiner.how == "max" else ">"} state.best) {
        continue;  // no need to find where it is
    }
    % endif
    ${fold_block(fold, source, first, count)}
    ${state.after(fold, k.wide, count)}
% endfor
</%def>

<%def name="along()">
    // Summarises a block of one output's inputs at a time.
    <%cpu:each_task>
        ${inputs.origin(k.wide, k.base)}
    % if k.is_one_block:
        <%ranges:kept_summary t="${k.wide}">
            ${summarise(k.base, 0, k.p.run.size)}
        </%ranges:kept_summary>
        ${outputs.finish(k.wide, "summary", k.output)}
    % else:
        ${state.type(k.wide)} state = ${state.start(k.wide)};
        <%ranges:kept t="${k.wide}" final="state">
            for (${index} next = ${k.begin}; next < ${k.end};) {
                const ${index} first = next;
                next += ${k.count_from(first)};
            % if k.fetches_rows:
                ${c.helper("cpu:fetch")}(${c.at(k.p.x, k.source(first)["x"])} + 4 * (size_t)${k.p.rows.stride("x")}, ${minimum(k.count_from(first) * k.p.x.dtype.size + 64, 512)});
            % endif
                ${summarise(k.source(first), first, k.count_from(first))}
                ${state.merge_into(k.wide, "state", "summary")}
            }
        </%ranges:kept>
        ${outputs.deliver(k.wide, "state", k.output, k.at["parts"])}
    % endif
    </%cpu:each_task>
</%def>

## Merges the inputs of each output into its place in `states`.
<%def name="take_streams()">
<% fold = k.combiner.fold %>
    <%loops:pieces name="first" size="count" end="${k.p.run.size}" step="${k.block}" args="first, count">
        ${k.vector} chains[${k.ways}];
        <%loops:unrolled name="way" count="${k.ways}" args="way">
            chains[${way}] = ${c.start(fold, k.lanes)};
        </%loops:unrolled>
        for (${index} n = 0; n + ${k.lanes} <= ${count}; n += ${k.lanes}) {
            <%loops:unrolled name="way" count="${k.ways}" args="way">
                ${ranges.scaling(k.wide, c.var("units")[way])}
                const ${k.vector} value = ${inputs.load(k.source(way) + first + n, k.vector)};
                ${state.step(fold, k.vector, c.var("chains")[way], "value")}
            </%loops:unrolled>
        }
        <%loops:unrolled name="way" count="${k.ways}" args="way">
            ${k.wide} ${fold.name} = ${c.call("vectors:fold_lanes", c.var("chains")[way], fold=fold, lanes=k.lanes)};
        % if not is_multiple(k.p.run.size, k.lanes):
            for (${index} n = ${count - count % k.lanes}; n < ${count}; ++n) {
                ${ranges.scaling(k.wide, c.var("units")[way])}
                const ${k.wide} value = ${inputs.load(k.source(way) + first + n, k.wide)};
                ${state.step(fold, k.wide, fold.name, "value")}
            }
        % endif
            ${state.after(fold, k.wide, count)}
        % if k.is_one_block:
            states[${way}] = summary;
        % else:
            ${state.merge_into(k.wide, c.var("states")[way], "summary")}
        % endif
        </%loops:unrolled>
    </%loops:pieces>
</%def>

<%def name="take_streams_in_range()">
    ${k.wide} units[${k.ways}] = {${", ".join([c.constant(k.wide, 1)] * k.ways)}};
    ${c.unroll(2)}
    for (int attempt = 0; attempt < 2; ++attempt) {
        ${take_streams()}
        bool are_in_range = true;
        <%loops:unrolled name="way" count="${k.ways}" args="way">
            states[${way}].unit = units[${way}];
            units[${way}] = ${ranges.unit_for(k.wide, c.var("states")[way])};
            are_in_range &= units[${way}] == 1;
        </%loops:unrolled>
        if (attempt == 1 || are_in_range) {
            break;
        }
        <%loops:unrolled name="way" count="${k.ways}" args="way">
            states[${way}] = ${state.start(k.wide)};
        </%loops:unrolled>
    }
</%def>

<%def name="streams()">
    // Reduces ${k.ways} far-apart outputs at once, each a stream that the hardware prefetches.
    <%cpu:each_task>
        ${index} bases[${k.ways}];
        ${state.type(k.wide)} states[${k.ways}];
        <%loops:unrolled name="way" count="${k.ways}" args="way">
            bases[${way}] = ${k.p.first_input(k.output(way))["x"]};
        % if not k.is_one_block:
            states[${way}] = ${state.start(k.wide)};
        % endif
        </%loops:unrolled>
    % if k.combiner.rescales:
        ${take_streams_in_range()}
    % else:
        ${take_streams()}
    % endif
        <%loops:unrolled name="way" count="${k.ways}" args="way">
            ${outputs.finish(k.wide, c.var("states")[way], k.output(way))}
        </%loops:unrolled>
    </%cpu:each_task>
</%def>

<%def name="merge()">
    // Merges each output's parts, in order.
    <%cpu:each_task>
        ${state.type(k.wide)} states[${k.ways}];
        <%loops:over name="n" end="${k.outputs.size}" args="n">
            states[${n}] = ${state.start(k.wide)};
        </%loops:over>
        for (${index} part = 0; part < ${k.parts}; ++part) {
            <%loops:over name="n" end="${k.outputs.size}" args="n">
                ${outputs.merge_part(k.outputs.start + n, c.var("part"), c.var("states")[n])}
            </%loops:over>
        }
        <%loops:over name="n" end="${k.outputs.size}" args="n">
            ${outputs.finish(k.wide, c.var("states")[n], k.outputs.start + n)}
        </%loops:over>
    </%cpu:each_task>
</%def>

<%def name="no_inputs()">
    // Writes the result over no inputs.
    <%cpu:each_task>
        const ${state.type(k.wide)} state = ${state.start(k.wide)};
        ${outputs.finish(k.wide, "state", k.task)}
    </%cpu:each_task>
</%def>
