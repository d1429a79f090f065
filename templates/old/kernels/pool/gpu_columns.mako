## Small baked windows. A thread takes a column of outputs, and masks the taps that are not there.
<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="shared" file="/kernels/common.mako"/>
<%namespace name="post_ops" file="/kernels/post_ops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="pool" file="forward.mako"/>

## Loads the pack of `array` where the loops are. `element` then gives each of its channels.
<%def name="load(name, array)">
% if k.width > 1:
    ${gpu.load(name, k.pack_of(array), array, k.offset, k.exists)}
% endif
</%def>

<%def name="element(name, array, t, fold=None)" filter="trim">
% if k.width == 1:
    ${shared.load_if(k.exists, array, k.offset, t, fold)}
% elif always(k.exists) or not fold:
    ${c.convert(f"{name}.at[m]", array.dtype, t)}
% else:
    ${k.exists} ? ${c.convert(f"{name}.at[m]", array.dtype, t)} : ${c.start(fold)}
% endif
</%def>

## The reciprocal of the number of points in a window.
<%def name="share_of(windows)" buffered="True" filter="trim">
% for count, most in k.counts(windows):
    % if always(count == most):
${" * " * (not loop.first)}${c.constant(k.wide, 1 / most)}\
    % elif most <= 8:
${" * " * (not loop.first)}${c.call("common:share_of", count, of=k.p.wide, most=most)}\
    % else:
${" * " * (not loop.first)}(${c.constant(k.wide, 1)} / ${c.grouped(count)})\
    % endif
% endfor
${"" if k.counts(windows) else 1}
</%def>

## Runs its body to put the output at `row` and `m` at `offset` in `array`.
<%def name="write_column()">
    <%loops:unrolled name="row" count="${k.height}" args="row">
        <%loops:when test="${k.has_row(row)}">
        % if k.width == 1:
            ${caller.body(row, 0, k.out, k.output(row))}
        % else:
            ${k.pack} results;
            <%loops:unrolled name="m" count="${k.width}" args="m">
                ${caller.body(row, m, private("results.at", k.p.dtype), m)}
            </%loops:unrolled>
            ${gpu.write(k.pack, k.out, k.output(row), "results")}
        % endif
        </%loops:when>
    </%loops:unrolled>
</%def>

## Runs its body for each channel of each output that takes in the line in hand.
<%def name="each_taker()">
    <%loops:unrolled name="row" count="${k.height}" args="row">
        <%loops:when test="${k.takes_line(row)}">
            <%loops:unrolled name="m" count="${k.width}" args="m">
                ${caller.body(row, row * k.width + m, m)}
            </%loops:unrolled>
        </%loops:when>
    </%loops:unrolled>
</%def>

<%def name="forward()">
<% running, in_line, best_at = c.var(k.fold.name), c.var("in_line"), c.var("best_at") %>
<% extreme = None if k.fold.how == "add" else k.fold %>
    // Pools a column of ${k.height} windows, which share their lines. Taps in the padding are masked.
    <%gpu:elements>
        ${k.wide} ${running}[${k.height * k.width}];
    % if k.p.tracks:
        ${index} best_at[${k.height * k.width}];
    % endif
        <%loops:unrolled name="j" count="${k.height * k.width}" args="j">
            ${running[j]} = ${c.start(k.fold)};
        % if k.p.tracks:
            ${best_at[j]} = -1;
        % endif
        </%loops:unrolled>
        <%loops:nest loops="${k.line_loops}">
        % if k.p.tracks:
            <%loops:nest loops="${[k.steps[-1].loop]}">
                ${load("values", k.source)}
                <%self:each_taker args="row, own, m">
                    const ${k.wide} value = ${element("values", k.source, k.p.wide, extreme)};
                    ${pool.take(k.wide, select(k.exists, k.place, -1), running[own], None, best_at[own])}
                </%self:each_taker>
            </%loops:nest>
        % else:
            ${k.wide} in_line[${k.width}] = {${", ".join([c.start(k.fold)] * k.width)}};
            <%loops:nest loops="${[k.steps[-1].loop]}">
                ${load("values", k.source)}
                <%loops:unrolled name="m" count="${k.width}" args="m">
                    const ${k.wide} value = ${element("values", k.source, k.p.wide, extreme)};
                    ${state.step(k.fold, k.wide, in_line[m], "value")}
                </%loops:unrolled>
            </%loops:nest>
            <%self:each_taker args="row, own, m">
                ${c.step(k.fold, running[own], in_line[m])}
            </%self:each_taker>
        % endif
        </%loops:nest>
        <%self:write_column args="row, m, array, offset">
        % if k.p.averages:
            ${running[row * k.width + m]} *= ${share_of(k.own(row))};
            ${post_ops.store(array, offset, running[row * k.width + m], k.wide, k.p.post_ops, k.output(row) + m, k.channel_of(k.channel + m))}
        % else:
            ${pool.finish(array, offset, k.wide, running[row * k.width + m], 1, k.output(row) + m, k.channel + m)}
        % endif
        % if k.p.tracks:
            ${pool.write_index(k.output(row) + m, best_at[row * k.width + m], k.channel + m)}
        % endif
        </%self:write_column>
    </%gpu:elements>
</%def>

<%def name="backward()">
    // Sums the windows over a column of ${k.height} points, reading each once. Missing ones are masked.
    <%gpu:elements>
        ${k.wide} totals[${k.height * k.width}] = {0};
        <%loops:nest loops="${[*k.line_loops, k.steps[-1].loop]}">
            ${load("grads", k.source)}
        % if k.p.tracks:
            ${load("winners", k.indices)}
        % else:
            const ${k.wide} share = ${share_of(k.places)};
        % endif
            <%self:each_taker args="row, own, m">
                const ${k.wide} value = ${element("grads", k.source, k.p.wide)};
            % if k.p.tracks:
                const ${int64} winner = ${element("winners", k.indices, int64)};
                totals[${own}] += winner == ${k.own_place(row)} ? value : 0;
            % else:
                totals[${own}] += value * share;
            % endif
            </%self:each_taker>
        </%loops:nest>
        <%self:write_column args="row, m, array, offset">
            ${c.store(array, offset, c.var("totals")[row * k.width + m], k.wide)}
        </%self:write_column>
    </%gpu:elements>
</%def>
