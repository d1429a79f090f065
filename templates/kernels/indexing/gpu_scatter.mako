<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="common" file="common.mako"/>
<%!
    from opsmith.dtypes import INDEX

    def cell_of(p, at, row):
        """A destination's place in a dense [outer, length, inner] table."""
        return (at["outer"] * p.length + row) * p.inner.size + at["inner"]
%>

## Reads the index of update `i`, and runs the body if it is in range.
<%def name="with_row(at, *needed)">\
    ${c.declare(at.offset("indices"), *needed)}
    const ${c.index} row = ${common.row_at(at.offset("indices"))};
    if (row < 0) {
        *bad_index = 1;
    } else {\
        ${caller.body()}\
    }
</%def>

<%def name="copy()">
    <%gpu:elements>
    % if u.has_data:
        <% source = c.walk("i", p.whole).offset("data") %>\
        ${c.declare(source)}
        out[i] = data[${source}];
    % else:
        out[i] = 0;
    % endif
    </%gpu:elements>
</%def>

<%def name="store()">
    <%gpu:elements>
<%
    at, row = c.walk("i", p.outer, p.positions, p.inner), c.var("row")
    target = at.offset("out") + row * p.axis_stride["out"]
    winner = cell_of(p, at, row) if p.by_element else row
    needed = [target, at.offset("updates"), *([winner, at["positions"]] if claimed else [])]
%>\
        <%call expr="with_row(at, *needed)">
        % if claimed:
            if (winners[${winner}] == ${at["positions"]}) {
        % endif
            out[${target}] = updates[${at.offset("updates")}];
        % if claimed:
            }
        % endif
        </%call>\
    </%gpu:elements>
</%def>

<%def name="reset()">${contend(False)}</%def>
<%def name="claim()">${contend(True)}</%def>

<%def name="contend(claiming)">
    <%gpu:elements>
<%
    at = c.walk("i", p.outer, p.positions, p.inner) if p.by_element else c.walk("i", p.positions)
    winner = cell_of(p, at, c.var("row")) if p.by_element else c.var("row")
%>\
        <%call expr="with_row(at, winner, at['positions'] if claiming else 0)">
        % if claiming:
            ${c.atomic("max", INDEX, c.at("winners", winner), f"({c.index})0" if at["positions"] == 0 else c(at["positions"]))};
        % else:
            winners[${winner}] = 0;
        % endif
        </%call>\
    </%gpu:elements>
</%def>

<%def name="seed()">
    <%gpu:elements>
        totals[i] = ${c.identity(u.how, u.accumulator, u.dtype)};
    % if u.counts:
        hits[i] = 0;
    % endif
    </%gpu:elements>
</%def>

## Applies update `i` to the array `totals` at `cell_at(at)`, and counts it in `hits`.
<%def name="apply(totals, hits, cell_at, space)">\
<%
    at = c.walk("i", p.outer, p.positions, p.inner)
    cell = c.let("cell", cell_at(at))
%>\
    <%call expr="with_row(at, cell_at(at), at.offset('updates'))">
        ${c.declare(cell)}
        ${c.atomic(u.how, u.accumulator, c.at(totals, cell), common.update_at(at.offset("updates")), space)};
    % if u.counts:
        ${c.atomic("add", INDEX, c.at(hits, cell), "1", space)};
    % endif
    </%call>\
</%def>

<%def name="atomic()">
<%
    row = c.var("row")
    in_output = lambda at: at.offset("out") + row * p.axis_stride["out"]
    in_table = lambda at: cell_of(p, at, row)
%>
    <%gpu:elements>
        ${apply("out" if direct else "totals", "hits", in_output if direct else in_table, "global")}\
    </%gpu:elements>
</%def>

<%def name="privatized()">
<%
    size = p.cells if isinstance(p.cells, int) else capacity
    identity = c.identity(u.how, u.accumulator, u.dtype)
%>
    ${d.shared} ${u.accumulator} group_totals[${size}];
% if u.counts:
    ${d.shared} ${c.index} group_hits[${size}];
% endif
    for (${c.index} i = ${d.local_id}; i < ${p.cells}; i += ${group}) {
        group_totals[i] = ${identity};
    % if u.counts:
        group_hits[i] = 0;
    % endif
    }
    ${d.barrier};

    const ${c.index} first = (${c.index})${d.group_id} * ${group} + ${d.local_id};
    for (${c.index} i = first; i < ${p.count}; i += ${groups * group}) {
        ${apply("group_totals", "group_hits", lambda at: cell_of(p, at, c.var("row")), "local")}\
    }
    ${d.barrier};

    for (${c.index} i = ${d.local_id}; i < ${p.cells}; i += ${group}) {
    % if direct:
<%
        at = c.walk("i", p.outer, ("length", p.length), p.inner)
        target = at.offset("out") + at["length"] * p.axis_stride["out"]
%>\
        ${c.declare(target)}
        ${c.atomic(u.how, u.accumulator, c.at("out", target), "group_totals[i]")};
    % else:
        ${c.atomic(u.how, u.accumulator, "&totals[i]", "group_totals[i]")};
    % endif
    % if u.counts:
        ${c.atomic("add", INDEX, "&hits[i]", "group_hits[i]")};
    % endif
    }
</%def>

<%def name="finish()">
    <%gpu:elements>
<%
    at = c.walk("i", p.outer, ("length", p.length), p.inner)
    place = {name: at.offset(name) + at["length"] * stride for name, stride in p.axis_stride.items()}
%>\
        ${c.declare(*place.values())}
        out[${place["out"]}] = ${common.result(u.has_data and f"data[{c(place['data'])}]", "totals[i]", "hits[i]")};
    </%gpu:elements>
</%def>
