## An average's gradient where many points get the same value, which is worked out once.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>

<%def name="whole()">
    // Gives every point of a plane the same share.
    <%cpu:staged_tasks>
        const ${k.wide} share = ${c.load(k.source, k.plane, k.wide)} / (${k.wide})${c.grouped(k.window_size)};
        <%cpu:stage_run start="${k.output}" size="${k.run.size}" slack="${k.lanes}">
            for (${index} n = 0; n < ${k.run.size}; n += ${k.lanes}) {
                ${c.store(k.staged, filled + n, c.splat(k.vector, "share"), k.vector)}
            }
        </%cpu:stage_run>
    </%cpu:staged_tasks>
</%def>

<%def name="list_windows()">
<% along = k.points_in(j) %>
    for (${index} n = 0; n < ${k.run.size}; ++n) {
        latest[n] = earlier[n] = 0;
    }
    for (${index} j = ${k.windows[0]}; j < ${k.windows[1]}; ++j) {
        for (${index} m = ${k.first_step(along)}; m < ${k.end_step(along)}; ++m) {
            const ${index} n = ${along.at(m) - k.run.start};
            earlier[n] = latest[n];
            latest[n] = ${j - k.windows[0] + 1};
        }
    }
</%def>

<%def name="lookups()">
    // Sums the rows of windows over a row of points, and gives each point its one or two of those.
    ${k.wide} row[${k.capacity + 4}];  // a zero, and the windows over a chunk
    int latest[${k.capacity}], earlier[${k.capacity}];  // where each point's windows are in `row`
    ${k.wide} values[${k.capacity + k.lanes}] = {0};
    ${index} listed_from = -1, ${", ".join(f"{name} = -1" for name in k.sources)};
    <%cpu:staged_tasks>
        if (listed_from != ${k.run.start}) {
            listed_from = ${k.run.start};
            ${list_windows()}
        }
        if (${" || ".join(f"{name} != {c(value)}" for name, value in k.sources.items())}) {
        % for name, value in k.sources.items():
            ${name} = ${value};
        % endfor
            for (${index} n = 0; n <= ${maximum(k.windows[1] - k.windows[0], 0)}; ++n) {
                row[n] = 0;
            }
            <%loops:nest loops="${k.lines.loops}">
                for (${index} n = ${k.windows[0]}; n < ${k.windows[1]}; ++n) {
                    row[${n - k.windows[0] + 1}] += ${c.load(k.source, k.line + n, k.wide)} / (${k.wide})${c.grouped(k.window_size(n))};
                }
            </%loops:nest>
            for (${index} n = 0; n < ${k.run.size}; ++n) {
                values[n] = row[earlier[n]] + row[latest[n]];
            }
        }
        <%cpu:stage_run start="${k.output}" size="${k.run.size}" slack="${k.lanes}">
            for (${index} n = 0; n < ${k.run.size}; n += ${k.lanes}) {
                ${c.store(k.staged, filled + n, f"vload{k.lanes}(0, &values[n])", k.vector)}
            }
        </%cpu:stage_run>
    </%cpu:staged_tasks>
</%def>
