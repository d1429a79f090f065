## Separable pools: the rows under a row of windows are pooled into `row`, and then that is pooled along.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="windows" file="/kernels/windows.mako"/>
<%namespace name="post_ops" file="/kernels/post_ops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="norms" file="norms.mako"/>
<%namespace name="merges" file="/kernels/combining/merges.mako"/>
<%namespace name="forward" file="forward.mako"/>

## Pools the element at `source` in each line, or a vector from there, into `row` at `target`.
<%def name="pool_down(t, each_line, source, target)">
    ${forward.start(t, k.carries)}
    <%loops:nest loops="${each_line}">
    % if t.lanes > 1:
        ${cpu.look_ahead(k.source, source + k.line * k.p.channels)}
    % endif
        const ${t} value = ${c.load(k.source, source + k.line * k.p.channels, t)};
        ${forward.take(t, k.line, k.fold.name, "carry" if k.carries else None)}
    </%loops:nest>
    ${c.store(k.row, target, k.fold.name, t)}
% if k.p.tracks:
    ${c.store(k.row_at, target, "best_at", t.of(index))}
% endif
</%def>

<%def name="fill_row(source, target, count)">
    <%loops:when test="${count >= k.lanes}">
        <%windows:split nest="${k.lines}" args="each_line">
            ${c.unroll(k.unroll)}
            for (${index} done = 0; done < ${count}; done += ${k.lanes}) {
                ${pool_down(k.vector, each_line, source + k.overlapping(done, count), target + k.overlapping(done, count))}
            }
        </%windows:split>
    </%loops:when>
    <%loops:otherwise test="${count >= k.lanes}">
        for (${index} n = 0; n < ${count}; ++n) {
            ${pool_down(k.wide, k.lines.loops, source + n, target + n)}
        }
    </%loops:otherwise>
</%def>

<%def name="pad(begin, end)">
% if begin != end:
    for (${index} n = ${begin * k.p.channels}; n < ${end * k.p.channels}; n += ${k.lanes}) {
        ${c.store(k.row, n, c.start(k.fold, k.lanes), k.vector)}
    % if k.p.tracks:
        vstore${k.lanes}(${c.splat(k.vector.of(index), -1)}, 0, &row_at[n]);
    % endif
    }
% endif
</%def>

## Leaves in `windows` each window of `row`, from a number of passes that is the log of its taps.
<%def name="double()">
<% step, windows, bit = k.axis.dilation * k.p.channels, private("windows_of_row", k.p.wide), c.var("bit") %>
    ${k.wide} windows_of_row[${k.results}];
    for (${index} bit = 1, done = 0; bit <= ${k.axis.taps}; bit *= 2) {
        // Each element of `row` now stands for `bit` taps.
        if (${k.axis.taps} & bit) {
            for (${index} n = 0; n < ${k.run.size * k.p.channels}; n += ${k.lanes}) {
                ${k.vector} part = ${c.load(k.row, n + done * step, k.vector)};
                if (done) {
                    ${c.step(k.fold, "part", c.load(windows, n, k.vector), k.lanes)}
                }
                ${c.store(windows, n, "part", k.vector)}
            }
            done += bit;
        }
        for (${index} n = 0; bit * 2 <= ${k.axis.taps} && n < ${k.span * k.p.channels - bit * step}; n += ${k.lanes}) {
            const ${k.vector} next = ${c.load(k.row, n + bit * step, k.vector)};
            ${c.store(k.row, n, c.merged(k.fold, c.load(k.row, n, k.vector), "next", k.lanes), k.vector)}
        }
    }
</%def>

## Pools a vector of windows from `j`, or of its channels from `channel`.
<%def name="pool_along(channel)">
<% t, tap = k.vector, c.var("tap"); offset = k.point_of(j, tap) * k.p.channels + channel %>
% if k.doubles:
    const ${t} ${k.fold.name} = vload${k.lanes}(0, &windows_of_row[${j * k.p.channels + channel}]);
% elif k.p.tracks:
    ${forward.start(t, False)}
    for (${index} tap = 0; tap < ${k.axis.taps}; ++tap) {
        const ${t} value = ${c.load(k.row, offset, t, k.lane_step)};
        const ${t.of(index)} line = ${c.load(k.row_at, offset, t.of(index), k.lane_step)};
        const ${t.of(index)} place = line + ${c.ramp(t.of(index), k.start + k.point_of(j, tap), k.lane_step if k.p.channels == 1 else 0)};
        const ${t.of(index)} if_tied = line < 0 ? best_at : best_at < 0 ? place : min(best_at, place);
        best_at = ${merges.beats(k.fold, t, "best", "value")} ? best_at : if_tied;
        best_at = ${merges.beats(k.fold, t, "value", "best")} ? place : best_at;
        ${c.step(k.fold, "best", "value", k.lanes)}
    }
% else:
    ${t} ${k.fold.name} = ${c.load(k.row, k.point_of(j, 0) * k.p.channels + channel, t, k.lane_step)};
    % if k.axis.taps != 1:
    ${f"{c(t)} carry = {c.splat(t, 0)};" if k.carries else ""}
    ${c.unroll() if always(k.axis.taps <= 16) else ""}
    for (${index} tap = 1; tap < ${k.axis.taps}; ++tap) {
        ${state.take(k.fold, t, k.fold.name, c.load(k.row, offset, t, k.lane_step), "carry" if k.carries else None)}
    }
    % endif
% endif
</%def>

## The vector of outputs from window `j` and `channel`.
<%def name="pool_vector(channel)">
    ${pool_along(channel)}
% if k.divisor_varies:
    const ${k.vector} counts = ${c.load(private("divisors", k.p.wide), j, k.vector, int(k.p.channels == 1))};
    const ${k.vector} result = total / (counts * (${k.wide})${c.grouped(k.row_divisor)});
% else:
    ${norms.mend(k.vector, k.fold.name, k.output + j * k.p.channels + channel)}
    const ${k.vector} result = ${norms.result(k.vector, k.fold.name, k.row_divisor)};
% endif
% if k.has_exact_pass:
    vstore${k.lanes}(result, 0, &pooled[${j * k.p.channels + channel}]);
% else:
    ${c.store(k.staged, filled + j * k.p.channels + channel, "result", k.vector)}
% endif
% if k.p.tracks:
    vstore${k.lanes}(best_at, 0, &places[${j * k.p.channels + channel}]);
% endif
</%def>

<%def name="rows()">
    // Pools the rows under a row of windows into one private row, and then pools along that.
    ${k.wide} row[${k.capacity}] = {0};  // a chunk's points; a stray subnormal past them would be slow
% if k.p.tracks:
    ${index} row_at[${k.capacity}], places[${k.results}];
% endif
% if k.has_exact_pass:
    ${k.wide} pooled[${k.results}];  // a chunk's outputs, and one vector more
% endif
% if k.divisor_varies:
    ${k.wide} divisors[${k.results}] = {0};
    ${index} divisors_from = -1;
% endif
    <%cpu:staged_tasks>
        ${pad(0, k.low)}
        ${fill_row(k.first_input, k.low * k.p.channels, k.elements)}
        ${pad(k.high, k.span)}
    % if k.doubles:
        ${double()}
    % endif
    % if k.divisor_varies:
        if (divisors_from != ${k.run.start}) {
            divisors_from = ${k.run.start};
            for (${index} j = 0; j < ${k.run.size}; ++j) {
                divisors[j] = ${k.divisor([k.axis], [k.run.start + j])};
            }
        }
    % endif

        <%cpu:stage_run start="${k.output}" size="${k.run.size * k.p.channels}" slack="${k.lanes}">
        % if k.p.channels == 1:
            for (${index} j = 0; j < ${k.run.size}; j += ${k.lanes}) {
                ${pool_vector(0)}
            }
        % else:
            for (${index} j = 0; j < ${k.run.size}; ++j) {
                for (${index} m = 0; m < ${k.p.channels}; m += ${k.lanes}) {
                    ${pool_vector(m)}
                }
            }
        % endif
        % if k.has_exact_pass:
            for (${index} j = 0; j < ${k.run.size}; ++j) {
                <%loops:over name="m" end="${k.p.channels}" args="m">
                    const ${index} n = ${j * k.p.channels + m};
                    ${post_ops.store(k.staged, filled + n, "pooled[n]", k.wide, k.p.post_ops, k.output + n, k.channel_of(m))}
                % if k.p.tracks:
                    ${forward.write_index(k.output + n, c.var("places")[n], m)}
                % endif
                </%loops:over>
            }
        % endif
        </%cpu:stage_run>
    </%cpu:staged_tasks>
</%def>

<%def name="adaptive_rows()">
<% along, output = k.along(j), k.task * k.axis.windows + j %>
    // Pools the rows under a row of windows into one private row, and then pools along that.
    ${k.wide} row[${k.capacity}];
% if k.p.tracks:
    ${index} row_at[${k.capacity}];
% endif
    <%cpu:each_task>
        ${fill_row(k.plane * k.p.g.points, 0, k.axis.size)}
        for (${index} j = 0; j < ${k.axis.windows}; ++j) {
            ${k.wide} ${k.fold.name} = row[${along.first}]${", carry = 0" if k.carries else ""};
            for (${index} n = 1; n < ${along.count}; ++n) {
                ${state.take(k.fold, k.wide, k.fold.name, k.row[along.at(n)], "carry" if k.carries else None)}
            }
        % if k.p.tracks:
            ${index} best_at = ${k.p.g.points};
            for (${index} n = 0; n < ${along.count}; ++n) {
                const ${k.wide} value = row[${along.at(n)}];
                best_at = ${merges.beats(k.fold, k.wide, "best", "value")} ? best_at : min(best_at, ${k.row_at[along.at(n)] + along.at(n)});
            }
            ${forward.write_index(output, c.var("best_at"), 0)}
        % endif
            ${forward.finish(k.out, output, k.wide, k.fold.name, k.lines_divisor * along.count, output, 0)}
        }
    </%cpu:each_task>
</%def>
