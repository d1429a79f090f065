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
    ${gpu.type(k.pack)} values[${k.work}];
    <%gpu:each_clamped>
        values[n] = ${gpu.read(k.pack, k.data, source, c.var("rows")[n] >= 0)};
    </%gpu:each_clamped>
    <%gpu:each>
        ${gpu.write(k.pack, k.out, k.at.offset("out"), "values[n]")}
    </%gpu:each>
    if (bad) {
        *bad_index = 1;
    }
</%def>
