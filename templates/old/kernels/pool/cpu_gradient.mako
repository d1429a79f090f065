<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="windows" file="/kernels/windows.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>

<%def name="add_to(cell, source)">
    ${state.take(k.fold, k.wide, k.totals[cell], c.load(k.source, source, k.wide), c.var("carries")[cell] if k.carries else None)}
</%def>

<%def name="bands()">
    // Adds the gradients of the windows over a band of points, in order, and writes it once.
    ${k.wide} totals[${k.capacity}];  // the points of the largest band
% if k.p.dtype.is_half:
    ${k.p.dtype} staged[${k.capacity}];
% endif
% if k.carries:
    ${k.wide} carries[${k.capacity}];
% endif
    <%cpu:each_task>
        for (${index} n = 0; n < ${(k.points.size + k.spare) * k.pitch}; ++n) {
            totals[n] = 0;
            ${"carries[n] = 0;" if k.carries else ""}
        }
        <%loops:nest loops="${k.lines.loops}">
            ${c.unroll(k.unroll) if k.p.channels == 1 else ""}
            for (${index} n = ${k.windows[0]}; n < ${k.windows[1]}; ++n) {
                <%loops:over name="m" end="${k.run.size}" args="m">
                    <% source = n * k.p.channels + k.run.start + m %>
                    const ulong place = ${c.var("(ulong)indices")[source] - k.points.start};
                % if k.spare:
                    const ${index} cell = min(place, (ulong)${c.grouped(k.points.size + n % k.spare)});
                    ${add_to(c.var("cell") * k.pitch + m, source)}
                % else:
                    if (place < (ulong)${k.points.size}) {
                        ${add_to(c.var("place") * k.pitch + m, source)}
                    }
                % endif
                </%loops:over>
            }
        </%loops:nest>
        <%loops:when test="${k.is_one_run}">
        % if k.p.dtype.is_half:
            for (${index} n = 0; n < ${k.points.size * k.pitch}; n += ${k.lanes}) {
                ${c.store(k.staged, n, c.load(k.totals, n, k.vector), k.vector)}
            }
        % endif
            ${cpu.write(k.in_tensor(0), k.staged if k.p.dtype.is_half else k.totals, 0, k.points.size * k.pitch)}
        </%loops:when>
        <%loops:otherwise test="${k.is_one_run}">
            for (${index} n = 0; n < ${k.points.size}; ++n) {
                <%loops:over name="m" end="${k.run.size}" args="m">
                    ${c.store(k.out, k.in_tensor(n) + m, k.totals[n * k.pitch + m], k.wide)}
                </%loops:over>
            }
        </%loops:otherwise>
    </%cpu:each_task>
</%def>

<%def name="spread()">
    // Sums the rows of windows over a row of points into one private row, and spreads that.
    ${k.wide} row[${k.capacity}];  // the windows over a chunk, and two vectors more
    <%cpu:staged_tasks>
        for (${index} n = 0; n < ${k.held}; ++n) {
            row[n] = 0;
        }
        <%loops:nest loops="${k.lines.loops}">
            for (${index} n = ${k.windows[0]}; n < ${k.windows[1]}; ++n) {
                row[${n - k.lowest}] += ${c.load(k.source, k.line + n, k.wide)} / (${k.wide})${c.grouped(k.window_size(n))};
            }
        </%loops:nest>
        <%cpu:stage_run start="${k.at.before('chunks') * k.axis.size + k.run.start}" size="${k.run.size}" slack="${k.axis.stride * k.lanes}">
            <%windows:by_phase all_exist="${True}" args="sum, term, checks">
                ${sum} += ${c.load(k.row, term.window - k.lowest, k.vector)};
            </%windows:by_phase>
        </%cpu:stage_run>
    </%cpu:staged_tasks>
</%def>

<%def name="repeat_share(type, channel)">
<% rounded = type.of(k.p.dtype) %>
    const ${type} share = ${c.load(k.source, k.first_input + j * k.p.channels + channel, type)} / (${k.wide})${k.window_size};
    const ${rounded} rounded = ${c.convert("share", type, k.p.dtype)};
    <%loops:over name="tap" end="${k.axis.taps}" args="tap">
        ${c.store(k.staged, (j * k.axis.taps + tap) * k.p.channels + channel, "rounded", rounded)}
    </%loops:over>
</%def>

<%def name="repeats()">
<% channel = k.overlapping(done, k.p.channels) %>
    // Divides and rounds each window's gradient once, and repeats it over the window.
    ${k.p.dtype} staged[${k.capacity}];  // one row of a run of windows
    <%cpu:each_task>
        for (${index} j = 0; j < ${k.run.size}; ++j) {
            <%loops:when test="${k.has_vectors}">
                ${c.unroll(k.unroll)}
                for (${index} done = 0; done < ${k.p.channels}; done += ${k.lanes}) {
                    ${cpu.look_ahead(k.source, k.first_input + j * k.p.channels + channel)}
                    ${repeat_share(k.vector, channel)}
                }
            </%loops:when>
            <%loops:otherwise test="${k.has_vectors}">
                for (${index} m = 0; m < ${k.p.channels}; ++m) {
                    ${repeat_share(Type(k.p.wide, 1), m)}
                }
            </%loops:otherwise>
        }
        <%loops:nest loops="${k.tap_loops}">
            ${cpu.write(k.target, k.staged, 0, k.run.size * k.axis.taps * k.p.channels)}
        </%loops:nest>
    </%cpu:each_task>
</%def>
