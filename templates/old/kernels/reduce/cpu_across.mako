## Reductions whose vectors run across neighbouring outputs.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="ranges" file="/kernels/combining/range.mako"/>
<%namespace name="inputs" file="inputs.mako"/>
<%namespace name="outputs" file="outputs.mako"/>

## Declares `summary`: the state of `count` inputs, `apart` from `first` on, of the outputs at `source`.
<%def name="summarise(source, first, count, apart, unroll)">
    ${inputs.origin(k.vector, source, k.step)}
% for fold in k.combiner.folds:
    ${k.vector.of(fold.dtype)} ${fold.name} = ${c.start(fold, k.lanes)};
    ${c.unroll() if unroll else ""}
    for (${index} n = 0; n < ${count}; ++n) {
    % if k.packed_ways:
        <% stored = [c.call("lanes:unzip", c.at(array, source["x"]), n, ways=k.packed_ways, t=k.vector.of(array.dtype)) for array, _ in k.p.sources] %>
        const ${k.vector} value = ${inputs.mapped(k.vector, stored)};
    % else:
        const ${k.vector} value = ${inputs.load(source + k.offset_of(first + n * apart), k.vector, k.step)};
    % endif
    % if fold.dtype.kind == "index":
        ${state.step(fold, k.vector, fold.name, "value", c.splat(k.vector.of(index), first + n * apart))}
    % else:
        ${state.step(fold, k.vector, fold.name, "value")}
    % endif
    }
    ${state.after(fold, k.vector, count)}
% endfor
</%def>

<%def name="few()">
    // Reduces ${k.lanes} neighbouring outputs at a time, each of a few inputs.
    <%cpu:each_task>
    % if not never(k.streaming):
        ${k.out.dtype} staged[${k.lanes} + ${k.chunk}];  // with room in front for an overlapping vector
    % endif
        ${c.unroll(k.unroll)}
        for (${index} j = 0; j < ${k.vectors}; ++j) {
        % for line in k.fetched_lines:
            ${cpu.look_ahead(k.p.x, k.source(j)["x"] + line)}
        % endfor
            <%ranges:kept_summary t="${k.vector}">
                ${summarise(k.source(j), 0, k.p.inputs, 1, always(k.p.inputs <= 16))}
            </%ranges:kept_summary>
        % if never(k.streaming):
            ${outputs.finish(k.vector, "summary", k.output(j))}
        % else:
            ${outputs.finish_into(k.staged, k.column(j) - k.tile.start + k.lanes, k.vector, "summary", k.output(j))}
        % endif
        }
    % if not never(k.streaming):
        ${cpu.write(k.at["outer"] * k.p.width.size + k.tile.start, k.staged, k.lanes, k.tile.size)}
    % endif
    </%cpu:each_task>
</%def>

## Takes the inputs of vector `j` again, if some lane needs another unit.
<%def name="bring_into_range()">
<% count = let("count", minimum(k.end - first, k.pass_rows)) %>
    const ${k.vector} unit = ${ranges.unit_for(k.vector, "states[j]")};
    if (${c.any("unit != 1", k.vector)}) {
        ${ranges.scaling(k.vector, "unit")}
        states[j] = ${state.start(k.vector)};
        for (${index} first = ${k.begin}; first < ${k.end}; first += ${k.pass_rows}) {
            ${summarise(k.source(j), first, count, 1, False)}
            ${state.merge_into(k.vector, "states[j]", "summary")}
        }
    }
    states[j].unit = unit;
</%def>

<%def name="across()">
    // Adds a few rows at a time to a tile of neighbouring outputs.
    ${state.type(k.vector)} states[${k.most_vectors}];  // one for each vector of the widest tile
    <%cpu:each_task>
        for (${index} j = 0; j < ${k.vectors}; ++j) {
            states[j] = ${state.start(k.vector)};
        }
        // The rows of a pass lie far apart, so that each is a stream that the hardware prefetches.
        for (${index} first = ${k.begin}; first < ${k.begin + k.apart}; ++first) {
            ${c.unroll(k.unroll)}
            for (${index} j = 0; j < ${k.vectors}; ++j) {
                ${ranges.scaling(k.vector, None)}
                ${summarise(k.source(j), first, k.pass_rows, k.apart, True)}
                ${state.merge_into(k.vector, "states[j]", "summary")}
            }
        }
        <%loops:when test="${not is_multiple(k.p.inputs, k.pass_rows) and k.rest < k.end}">
            for (${index} j = 0; j < ${k.vectors}; ++j) {
                ${ranges.scaling(k.vector, None)}
                ${summarise(k.source(j), k.rest, k.end - k.rest, 1, False)}
                ${state.merge_into(k.vector, "states[j]", "summary")}
            }
        </%loops:when>
        for (${index} j = 0; j < ${k.vectors}; ++j) {
        % if k.combiner.rescales:
            ${bring_into_range()}
        % endif
            ${outputs.deliver(k.vector, "states[j]", k.output(j), k.at["parts"])}
        }
    </%cpu:each_task>
</%def>
