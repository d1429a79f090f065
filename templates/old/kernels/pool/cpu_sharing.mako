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

## Runs its body for each `point` of the chunk in each window, whose sum is at `cell` in `row`.
<%def name="each_point()">
<% along = k.points_in(j) %>
    for (${index} j = ${k.windows[0]}; j < ${k.windows[1]}; ++j) {
        for (${index} m = ${k.first_step(along)}; m < ${k.end_step(along)}; ++m) {
            ${caller.body(along.at(m) - k.run.start, j - k.windows[0] + 1)}
        }
    }
</%def>

<%def name="lookups()">
    // Sums the rows of windows over a row of points, and gives each point its one or two of those.
    ${k.wide} row[${k.capacity + 4}];  // a zero, and the windows over a chunk
% if not never(k.is_listed):
    int latest[${k.capacity}], earlier[${k.capacity}];  // where each point's windows are in `row`
    bool has_list = false;
% endif
    ${k.wide} values[${k.capacity + k.lanes}] = {0};
    ${index} ${", ".join(f"{name} = -1" for name in k.sources)};
    <%cpu:staged_tasks>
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
            <%loops:when test="${k.is_listed}">
                if (!has_list) {
                    has_list = true;
                    for (${index} n = 0; n < ${k.run.size}; ++n) {
                        latest[n] = earlier[n] = 0;
                    }
                    <%self:each_point args="point, cell">
                        earlier[${point}] = latest[${point}];
                        latest[${point}] = ${cell};
                    </%self:each_point>
                }
                for (${index} n = 0; n < ${k.run.size}; ++n) {
                    values[n] = row[earlier[n]] + row[latest[n]];
                }
            </%loops:when>
            <%loops:otherwise test="${k.is_listed}">
                for (${index} n = 0; n < ${k.run.size}; ++n) {
                    values[n] = 0;
                }
                <%self:each_point args="point, cell">
                    values[${point}] += row[${cell}];
                </%self:each_point>
            </%loops:otherwise>
        }
        <%cpu:stage_run start="${k.output}" size="${k.run.size}" slack="${k.lanes}">
            for (${index} n = 0; n < ${k.run.size}; n += ${k.lanes}) {
                ${c.store(k.staged, filled + n, f"vload{k.lanes}(0, &values[n])", k.vector)}
            }
        </%cpu:stage_run>
    </%cpu:staged_tasks>
</%def>
