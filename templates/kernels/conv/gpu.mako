<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>
<%!
    from opsmith.ops.windows.ranges import row_major
    from opsmith.plan.expr import all_of, is_multiple, minimum, same
%>

<%def name="points()">
    <%gpu:elements>
        ${common.one_window(c.var("i"), block, blocks)}\
    </%gpu:elements>
</%def>

<%def name="depthwise()">
    <%gpu:elements>
<%
    one, (z, y, x), wide = c.lanes(1), p.g.axes, p.wide
    at = c.walk("i", ("samples", p.batch), ("groups", p.groups), ("own_filters", p.filters), ("window_z", z.windows), ("bands", bands), ("window_x", x.windows))
    channel, top = c.let("channel", at["groups"] * p.filters + at["own_filters"]), c.let("top", at["bands"] * rows)
    plane, lines, is_whole = at.before("own_filters"), y.span_of(rows), is_multiple(y.windows, rows)
%>\
        ${c.declare(plane, channel, at["window_z"], top, at["window_x"])}
        ${wide} sums[${rows}] = {0};
        <%loops:over name="tz" end="${z.taps}" args="tz">
            <%loops:over name="tx" end="${x.taps}" args="tx" unroll="${x.taps if (x.taps <= 3) is True else 1}">
                <% point_z, point_x = common.point_of(z, at["window_z"], tz), common.point_of(x, at["window_x"], tx) %>\
                ${c.declare(point_z, point_x)}
                ${wide} column[${lines}];
                <%loops:unrolled name="line" count="${lines}" args="line">
<%
    point_y = c.let("point_y", top * y.stride + line - y.before)
    is_inside = all_of(common.inside(z, point_z), common.inside(x, point_x), common.inside(y, point_y, is_whole))
%>\
                    ${c.declare(point_y)}
                    column[${line}] = ${common.load_or_zero(is_inside, row_major([plane, point_z, point_y, point_x], [0, z.size, y.size, x.size]))};
                </%loops:unrolled>\
                <%loops:unrolled name="ty" count="${y.taps}" args="ty">
                    const ${wide} weight = ${one.load("weights", row_major([channel, tz, ty, tx], [0, z.taps, y.taps, x.taps]), p.dtype, wide)};
                    <%loops:unrolled name="n" count="${rows}" args="n">
                        sums[${n}] += weight * column[${n * y.stride + ty * y.dilation}];
                    </%loops:unrolled>\
                </%loops:unrolled>\
            </%loops:over>\
        </%loops:over>\
        <%loops:unrolled name="n" count="${rows}" args="n">
            <%call expr="loops.when(is_whole or top + n < y.windows)">
                ${common.finish(f"sums[{c(n)}]", c.let("output", (at.before("bands") * y.windows + top + n) * x.windows + at["window_x"]), channel)}\
            </%call>\
        </%loops:unrolled>\
    </%gpu:elements>
</%def>

## Declares the staged weights, the sums and the work-item's place, and returns that place.
<%def name="join_team()"><%
    context.write(capture(team_arrays))
    at = c.walk("item", ("own_teams", teams.count), ("members", teams.size))
    return at["own_teams"], at["members"]
%></%def>

<%def name="team_arrays()">\
    ${d.shared} ${c.helper("dialect:pack", of=p.wide, lanes=teams.block)} staged_weights[${weight_room // teams.block}];
    const ${c.index} item = ${d.local_id};
    ${p.wide} sums[${teams.work}][${teams.block}] = {{0}};
</%def>

## Stages the weights of `count` slices from `first`: a pack for each team at each tap.
<%def name="stage_weights(own_group, first_filter, first, count)">\
<%
    at = c.walk("i", ("staged_teams", teams.count), ("staged_taps", step_taps), ("lanes", teams.block))
    number = common.existing(first_filter + at["staged_teams"] * teams.block + at["lanes"], teams.count * teams.block)
    source = (own_group * p.filters + number) * p.filter_size + first * p.slice_taps + at["staged_taps"]
%>\
    for (${c.index} i = item; i < ${teams.count * step_taps * teams.block}; i += ${group}) {
        ${c.declare(source, at.before("lanes"))}
        <%call expr="loops.when(same(count, step) or at['staged_taps'] < count * p.slice_taps)">
            staged_weights[${at.before("lanes")}].at[${at["lanes"]}] = ${c.lanes(1).load("weights", source, p.dtype, p.wide)};
        </%call>\
    }
</%def>

## Adds one tap into the sums. `value_of(n)` spells the input of the work-item's window `n`.
<%def name="multiply(team, tap, value_of)">\
    const ${c.helper("dialect:pack", of=p.wide, lanes=teams.block)} pack = staged_weights[${team * step_taps + tap}];
    <%loops:unrolled name="n" count="${teams.work}" args="n">
        const ${p.wide} value = ${value_of(n)};
        <%loops:unrolled name="m" count="${teams.block}" args="m">
            sums[${n}][${m}] += value * pack.at[${m}];
        </%loops:unrolled>\
    </%loops:unrolled>\
</%def>

## Writes the sums of the work-item's window `n`, which is at `place` in its plane.
<%def name="write_window(n, sample, own_group, first, place)">\
    <%loops:unrolled name="m" count="${teams.block}" args="m">
        <%call expr="loops.when(same(teams.chunks * teams.count * teams.block, p.filters) or first + m < p.filters)">
            <% channel = c.let("output_channel", own_group * p.filters + first + m) %>\
            ${common.finish(f"sums[{c(n)}][{c(m)}]", c.let("output", (sample * p.groups * p.filters + channel) * p.g.windows + place), channel)}\
        </%call>\
    </%loops:unrolled>\
</%def>

<%def name="pointwise()">
<%
    team, member = join_team()
    g, one = p.g, c.lanes(1)
    at = c.walk(c.let("task", d.group_id), ("tiles", context["tiles"]), ("groups", p.groups), ("chunks", teams.chunks))
    first_filter = c.let("first_filter", at["chunks"] * teams.count * teams.block)
    first_window = c.let("first_window", at["tiles"] * teams.size * teams.work + member)
%>\
    ${c.declare(team, at["groups"], first_filter, first_window)}
    ${c.index} origins[${teams.work}];
    <%loops:unrolled name="n" count="${teams.work}" args="n">
<%
    own = c.walk(c.let("window", minimum(first_window + n * teams.size, count - 1)), ("samples", p.batch), *((f"window_{axis.name}", axis.windows) for axis in g.axes))
    points = [own[f"window_{axis.name}"] * axis.stride for axis in g.axes]
    origin = row_major([(own["samples"] * p.groups + at["groups"]) * p.inputs, *points], [0, *(axis.size for axis in g.axes)])
%>\
        ${c.declare(origin)}
        origins[${n}] = ${origin};
    </%loops:unrolled>\

    <%loops:pieces name="first" size="staged" end="${p.inputs}" step="${step}" args="first, staged">
        ${stage_weights(at["groups"], first_filter, first, staged)}\
        ${d.barrier};
        <%loops:over name="channel" end="${staged}" args="channel" unroll="${2}">
            ${multiply(team, channel, lambda n: one.load("x", c.var(f"origins[{c(n)}]") + (first + channel) * g.points, p.dtype, p.wide))}\
        </%loops:over>\
        ${c.nothing if first == 0 else d.barrier + ";"}
    </%loops:pieces>\

    <%loops:unrolled name="n" count="${teams.work}" args="n">
<%
    window = c.let("own_window", first_window + n * teams.size)
    own = c.walk(window, ("own_samples", p.batch), ("places", g.windows))
%>\
        ${c.declare(window)}
        if (${window < count}) {
            ${c.declare(own["own_samples"], own["places"])}
            ${write_window(n, own["own_samples"], at["groups"], first_filter + team * teams.block, own["places"])}\
        }
    </%loops:unrolled>
</%def>

## Stages `count` slices from `first`, with zeros for the padding.
<%def name="stage_tile(at, top, left, first, count)">\
<%
    x = p.g.axes[2]
    cell = c.walk("i", ("slices", step), ("rows", tile.lines), ("cells", tile.line_size))
    is_inside, start = common.find_line(at.before("window_z"), at["window_z"], top, c.let("input_slice", first + cell["slices"]), cell["rows"], is_multiple(p.lines.windows, tile.rows))
    point = c.let("point_x", left * x.stride + cell["cells"] - x.before)
    is_inside = all_of(is_inside, common.inside(x, point, False))
    target = c.var("i") if tile.phases == 1 else cell.before("cells") * tile.line_size + by_phase(cell["cells"])
%>\
    for (${c.index} i = item; i < ${count * tile.size}; i += ${group}) {
        ${c.declare(start, is_inside, target)}
        tile[${target}] = ${common.load_or_zero(is_inside, start + point)};
    }
</%def>

## Where a point is in a line that is split by phase.
<%def name="by_phase(point)"><%
    return point // tile.phases + (point % tile.phases * tile.pitch if tile.phases > 1 else 0)
%></%def>

<%def name="tiles()">
    ${d.shared} ${p.wide} tile[${tile_room}];
<%
    team, member = join_team()
    z, y, x = p.g.axes
    at = c.walk(c.let("task", d.group_id), ("samples", p.batch), ("groups", p.groups), ("window_z", z.windows), ("bands", bands), ("spans", spans), ("chunks", teams.chunks))
    top, left = c.let("top", at["bands"] * tile.rows), c.let("left", at["spans"] * tile.columns)
    first_filter = c.let("first_filter", at["chunks"] * teams.count * teams.block)
    window_of = lambda number, prefix: c.walk(c.let("window", number), ("length", tile.rows), ("inner", tile.columns), prefix=prefix)
%>\
    ${c.declare(team, member, at["samples"], at["groups"], at["window_z"], top, left, first_filter)}
    int origins[${teams.work}];  // of each window, in a slice
    <%loops:unrolled name="n" count="${teams.work}" args="n">
<%
    own = window_of(minimum(member + n * teams.size, tile.rows * tile.columns - 1), "")
    origin = own["length"] * p.lines.stride * tile.line_size + own["inner"] * (x.stride // tile.phases)
%>\
        ${c.declare(origin)}
        origins[${n}] = ${origin};
    </%loops:unrolled>\

    <%loops:pieces name="first" size="count" end="${p.slices}" step="${step}" args="first, count">
        ${stage_tile(at, top, left, first, count)}\
        ${stage_weights(at["groups"], first_filter, first, count)}\
        ${d.barrier};
        <%loops:over name="slice" end="${count}" args="slice" unroll="${1}">
            <%loops:over name="ty" end="${p.lines.taps}" args="ty" unroll="${1}">
                <%loops:over name="tx" end="${x.taps}" args="tx" unroll="${x.taps if (x.taps <= 7) is True else 1}">
                    <% offset = c.let("offset", slice * tile.size + ty * p.lines.dilation * tile.line_size + by_phase(tx * x.dilation)) %>\
                    ${c.declare(offset)}
                    ${multiply(team, slice * p.slice_taps + ty * x.taps + tx, lambda n: f"tile[{c(c.var(f'origins[{c(n)}]') + offset)}]")}\
                </%loops:over>\
            </%loops:over>\
        </%loops:over>\
        ${c.nothing if first == 0 else d.barrier + ";"}
    </%loops:pieces>\

    <%loops:unrolled name="n" count="${teams.work}" args="n">
<%
    number = c.let("number", member + n * teams.size)
    own = window_of(number, "own_")
    row, column = top + own["length"], left + own["inner"]
    place = c.let("place", (at["window_z"] * y.windows + top) * x.windows + (number if spans == 1 else own["length"] * x.windows + column))
    exists = all_of(
        same(teams.size * teams.work, tile.rows * tile.columns) or number < tile.rows * tile.columns,
        is_multiple(y.windows, tile.rows) or bands == 1 or row < y.windows,
        is_multiple(x.windows, tile.columns) or spans == 1 or column < x.windows,
    )
%>\
        ${c.declare(exists)}
        <%call expr="loops.when(exists)">
            ${c.declare(place)}
            ${write_window(n, at["samples"], at["groups"], first_filter + team * teams.block, place)}\
        </%call>\
    </%loops:unrolled>
</%def>
