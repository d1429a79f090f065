<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="each_column()">
    <%loops:unrolled name="m" count="${k.pack.size}" args="m">${caller.body(m)}</%loops:unrolled>
</%def>

<%def name="start_states()">
    ${state.type(k.wide)} states[${k.pack.size}];
    <%self:each_column args="m">
        states[${m}] = ${state.start(k.wide)};
    </%self:each_column>
</%def>

## Runs its body for each of a step's entries. Past `next` it has the last again, so no load needs a branch.
<%def name="each_entry()">
    #pragma unroll
    for (${index} n = 0; n < ${k.depth}; ++n) {
        ${common.entry(minimum(first + n, c.var("next") - 1) if k.depth > 1 else first)}
        ${caller.body(n)}
    }
</%def>

## Merges the entries from `first` to `next`, at most a step of them, into `states`.
<%def name="take_step(run)">
<% p, picked, values = k.p, c.var("picked"), c.var("values") %>
    ${f"{c(index)} picked[{k.depth}];" if p.minds_row else ""}
    ${f"{c(index)} numbers[{k.depth}];" if p.has("arg") else ""}
    ${f"{c(p.product_dtype)} factors[{k.depth}];" if p.has("weights") else ""}
% if p.minds_row or p.has("arg") or p.has("weights"):
    <%self:each_entry args="n">
        ${f"picked[{c(n)}] = row;" if p.minds_row else ""}
        ${f"numbers[{c(n)}] = j;" if p.has("arg") else ""}
        ${f"factors[{c(n)}] = weight;" if p.has("weights") else ""}
    </%self:each_entry>
% endif
    ${k.pack if k.pack.size > 1 else p.dtype} values[${k.depth}];
    <%loops:unrolled name="n" count="${k.depth}" args="n">
        <% source, exists = p.offset(p.source.name, picked[n], k.column), (p.is_forward and not p.keys.indexed) or picked[n] >= 0 %>
    % if k.pack.size > 1:
        ${gpu.load("value", k.pack, p.source, source, exists)}
        values[${n}] = value;
    % else:
        values[${n}] = ${p.source[source] if always(exists) else f"{c(exists)} ? {c(p.source[source])} : 0"};
    % endif
    % if p.is_forward and p.keys.indexed:
        bad |= picked[${n}] < 0;
    % endif
    </%loops:unrolled>
    <%self:each_column args="m">
    % for fold in k.combiner.folds:
        ${fold.dtype} ${fold.name} = ${c.start(fold)};
        #pragma unroll
        for (${index} n = 0; n < ${k.depth}; ++n) {
            <%loops:when test="${k.depth == 1 or first + n < c.var('next')}">
                ${"" if p.is_forward else f"const {c(index)} row = picked[{c(n)}];"}
                ${f"const {c(p.product_dtype)} weight = factors[{c(n)}];" if p.has("weights") else ""}
                ${f"const {c(index)} j = numbers[{c(n)}];" if p.has("arg") else ""}
                ${common.term(k.wide, c.convert(f"{c(values[n])}.at[{c(m)}]" if k.pack.size > 1 else values[n], p.dtype, p.wide), run, k.column + m)}
                ${state.step(fold, k.wide, fold.name, "term", first + n)}
            </%loops:when>
        }
    % endfor
        ${state.after(k.combiner.answer, k.wide, None)}
        ${state.merge_into(k.wide, c.var("states")[m], "summary")}
    </%self:each_column>
</%def>

## Runs its body, which may set `bad`, and then reports that.
<%def name="checking()">
% if k.p.is_forward and k.p.keys.indexed:
    bool bad = false;
    ${caller.body()}
    if (bad) {
        *bad_index = 1;
    }
% else:
    ${caller.body()}
% endif
</%def>

<%def name="pieces()">
<% start = let("start", k.at["lines"] * k.piece) %>
    // Summarises each piece of ${k.piece} entries that lies inside one run.
    <%gpu:elements>
        ${common.find_run(start)}
        <%loops:when test="${equal(k.at['packs'], 0)}">
            holders[${k.at["lines"]}] = is_inside ? run : -1;
        </%loops:when>
        if (!is_inside) {
            return;
        }
        ${start_states()}
        <%self:checking>
            for (${index} first = ${start}; first < ${start + k.piece}; first += ${k.depth}) {
            % if k.depth > 1:
                const ${index} next = ${first + k.depth if k.piece % k.depth == 0 else minimum(first + k.depth, start + k.piece)};
            % endif
                ${take_step(c.var("run"))}
            }
        </%self:checking>
        <%self:each_column args="m">
            ${common.store_part(k.wide, c.var("states")[m], k.at["lines"], k.column + m)}
        </%self:each_column>
    </%gpu:elements>
</%def>

<%def name="bundles()">
    // Merges each ${k.bundle} pieces that one run holds.
    <%gpu:elements>
        const ${index} run = holders[${k.at["lines"] * k.bundle}];
        if (run < 0 || holders[${k.at["lines"] * k.bundle + k.bundle - 1}] != run) {
            return;
        }
        ${state.type(k.wide)} state = ${state.start(k.wide)};
        #pragma unroll 16
        for (int n = 0; n < ${k.bundle}; ++n) {
            ${common.merge_part(k.wide, "state", k.at["lines"] * k.bundle + n, k.column)}
        }
        ${common.store_part(k.wide, "state", k.pieces + k.at["lines"], k.column)}
    </%gpu:elements>
</%def>

<%def name="runs()">
<% run, output, span = k.at["lines"], let("output", k.at["lines"] * k.p.width + k.column), k.piece * k.bundle %>
    // Reduces some columns of one run: the entries at its ends, and the summaries between them.
    <%gpu:elements>
        ${common.bounds(run)}
        ${start_states()}
        <%self:checking>
            for (${index} next = begin; next < end;) {
                const ${index} first = next;
            % if k.partials:
                if (first % ${k.piece} == 0 && end - first >= ${k.piece}) {
                    ${common.expect_holder(run)}
                    const bool is_bundle = first % ${span} == 0 && end - first >= ${span} && holders[${first // k.piece + k.bundle - 1}] == ${run};
                    const ${index} part = is_bundle ? ${k.pieces + first // span} : ${first // k.piece};
                    <%self:each_column args="m">
                        ${common.merge_part(k.wide, c.var("states")[m], c.var("part"), k.column + m)}
                    </%self:each_column>
                    next += is_bundle ? ${span} : ${k.piece};
                    continue;
                }
                next += min(end - first, min(${k.piece} - first % ${k.piece}, ${c.constant(index, k.depth)}));
            % else:
                next += min(end - first, ${c.constant(index, k.depth)});
            % endif
                ${take_step(run)}
            }
        </%self:checking>

        ${f"{c(k.pack)} results;" if k.pack.size > 1 else ""}
        <%self:each_column args="m">
            ${common.finish(k.wide, c.var("states")[m], output + m)}
            ${"results.at[m]" if k.pack.size > 1 else k.out[output]} = ${c.convert("answer", k.wide, k.p.dtype)};
        </%self:each_column>
    % if k.pack.size > 1:
        ${c.call("common:store_pack", c.at(k.out, output), "results", pack=k.pack)};
    % endif
    </%gpu:elements>
</%def>
