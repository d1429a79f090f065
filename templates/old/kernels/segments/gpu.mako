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

## Declares `term`, from column `m` of the step's entry `n`.
<%def name="term(run, m)">
    ${"" if k.p.is_forward else f"const {c(index)} row = picked[n];"}
    ${f"const {c(k.p.product_dtype)} weight = factors[n];" if k.p.has("weights") else ""}
    ${f"const {c(index)} j = numbers[n];" if k.p.has("arg") else ""}
    ${common.term(k.wide, c.convert(gpu.element(k.pack, "values[n]", m), k.p.dtype, k.p.wide), run, k.column + m)}
</%def>

<%def name="each_read()">
    #pragma unroll
    for (${index} n = 0; n < ${k.depth}; ++n) {
        ${caller.body()}
    }
</%def>

<%def name="each_entry()">
    <%self:each_read>
        <%loops:when test="${k.has_entry(n)}">${caller.body()}</%loops:when>
    </%self:each_read>
</%def>

## Merges a step of entries, from `first`, into `states`. Past the last it reads that one again, so
## no load needs a branch.
<%def name="take_step(run)">
<% p, picked, states = k.p, c.var("picked"), c.var("states") %>
    ${f"{c(index)} picked[{k.depth}];" if p.minds_row else ""}
    ${f"{c(index)} numbers[{k.depth}];" if p.has("arg") else ""}
    ${f"{c(p.product_dtype)} factors[{k.depth}];" if p.has("weights") else ""}
% if p.minds_row or p.has("arg") or p.has("weights"):
    <%self:each_read>
        ${common.entry(k.place(n))}
        ${"picked[n] = row;" if p.minds_row else ""}
        ${"numbers[n] = j;" if p.has("arg") else ""}
        ${"factors[n] = weight;" if p.has("weights") else ""}
        ${"bad |= row < 0;" if p.is_forward and p.keys.indexed else ""}
    </%self:each_read>
% endif
    ${gpu.type(k.pack)} values[${k.depth}];
    <%self:each_read>
        values[n] = ${gpu.read(k.pack, p.source, p.offset(p.source.name, picked[n], k.column), (p.is_forward and not p.keys.indexed) or picked[n] >= 0)};
    </%self:each_read>
% if len(k.combiner.folds) == 1:
    <%self:each_entry>
        <%self:each_column args="m">
            ${term(run, m)}
            ${state.step(k.combiner.fold, k.wide, f"{c(states[m])}.{k.combiner.fold.name}", "term")}
        </%self:each_column>
    </%self:each_entry>
% else:
    <%self:each_column args="m">
    % for fold in k.combiner.folds:
        ${fold.dtype} ${fold.name} = ${c.start(fold)};
        <%self:each_entry>
            ${term(run, m)}
            ${state.step(fold, k.wide, fold.name, "term", k.place(n))}
        </%self:each_entry>
    % endfor
        ${state.after(k.combiner.answer, k.wide, None)}
        ${state.merge_into(k.wide, states[m], "summary")}
    </%self:each_column>
% endif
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
    // Summarises each piece of ${k.piece} entries that lies inside one run.
    <%gpu:elements>
        ${common.find_run(k.start)}
        <%loops:when test="${equal(k.at['packs'], 0)}">
            holders[${k.at["lines"]}] = is_inside ? run : -1;
        </%loops:when>
        if (!is_inside) {
            return;
        }
        ${start_states()}
        <%self:checking>
            #pragma unroll 1
            for (${index} first = 0; first < ${k.piece}; first += ${k.depth}) {
                ${take_step(c.var("run"))}
            }
        </%self:checking>
        <%self:each_column args="m">
            ${common.store_part(k.wide, c.var("states")[m], k.at["lines"], k.part_column(m))}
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

## Merges the summaries of the run's whole pieces: one for each whole bundle, and those at its sides.
<%def name="take_pieces(run)">
    // If the offsets are out of order, a piece may have been summarised for another run.
    if (whole > 0 && holders[first_piece] == ${run} && holders[first_piece + whole - 1] == ${run}) {
        const ${index} first_bundle = (first_piece + ${k.bundle - 1}) / ${k.bundle};
        const ${index} bundled = max((first_piece + whole) / ${k.bundle} - first_bundle, ${c.constant(index, 0)});
        const ${index} leading = first_bundle * ${k.bundle} - first_piece, skipped = bundled * ${k.bundle - 1};
        ${c.unroll(k.parts_at_once)}
        for (${index} n = 0; n < whole - skipped; ++n) {
            const bool is_bundle = n >= leading && n < leading + bundled;
            const ${index} piece = first_piece + n + (n < leading ? 0 : skipped);
            const ${index} part = is_bundle ? ${k.pieces} + first_bundle + n - leading : piece;
            <%self:each_column args="m">
                ${common.merge_part(k.wide, c.var("states")[m], c.var("part"), k.part_column(m))}
            </%self:each_column>
        }
    }
</%def>

<%def name="runs()">
<% run, output = k.at["lines"], let("output", k.at["lines"] * k.p.width + k.column) %>
    // Reduces some columns of one run: the loose entries at its ends, and the pieces between them.
    <%gpu:elements>
        ${common.bounds(run)}
    % if k.partials:
        const ${index} first_piece = (begin + ${k.piece - 1}) / ${k.piece};
        const ${index} whole = max(end / ${k.piece} - first_piece, ${c.constant(index, 0)});
        const ${index} loose = end - begin - whole * ${k.piece};
    % else:
        const ${index} loose = end - begin;
    % endif
        ${start_states()}
        <%self:checking>
            #pragma unroll 1
            for (${index} first = 0; first < loose; first += ${k.depth}) {
                ${take_step(run)}
            }
        </%self:checking>
    % if k.partials:
        ${take_pieces(run)}
    % endif

        ${gpu.type(k.pack)} results;
        <%self:each_column args="m">
            ${common.finish(k.wide, c.var("states")[m], output + m)}
            ${gpu.element(k.pack, "results", m)} = ${c.convert("answer", k.wide, k.p.dtype)};
        </%self:each_column>
        ${gpu.write(k.pack, k.out, output, "results")}
    </%gpu:elements>
</%def>
