<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="elements()">
<% source = k.p.in_row("data", k.at, c.var("rows")[n]) %>
    // Reads all of a thread's indices, then all of its data, and then writes, so that loads overlap.
    ${gpu.first_element()}
    ${index} rows[${k.work}];
    bool bad = false;
    <%gpu:each_clamped>
        rows[n] = ${common.row_at(k.at.offset("indices"))};
        bad |= rows[n] < 0;
    </%gpu:each_clamped>
    ${k.pack if k.pack.size > 1 else k.pack.dtype} values[${k.work}];
    <%gpu:each_clamped>
    % if k.pack.size > 1:
        ${gpu.load("value", k.pack, k.data, source, c.var("rows")[n] >= 0)}
        values[n] = value;
    % else:
        values[n] = rows[n] < 0 ? 0 : data[${source}];
    % endif
    </%gpu:each_clamped>
    <%gpu:each>
    % if k.pack.size > 1:
        ${c.call("common:store_pack", c.at(k.out, k.at.offset("out")), "values[n]", pack=k.pack)};
    % else:
        out[${k.at.offset("out")}] = values[n];
    % endif
    </%gpu:each>
    if (bad) {
        *bad_index = 1;
    }
</%def>
