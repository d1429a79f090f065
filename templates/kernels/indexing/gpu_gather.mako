<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="elements()">
<% value, source = c.var("values")[n if k.work > 1 else 0], k.p.in_row("data", k.at, row) %>
    // Reads all of a thread's elements before it writes any.
    ${gpu.first_element()}
% if k.pack.size > 1:
    const ${k.pack} zeros = {{0}};
    ${k.pack} values[${k.work}];
% else:
    ${k.pack.dtype} values[${k.work}];
% endif
    bool bad = false;
    <%gpu:each>
        const ${index} row = ${common.row_at(k.at.offset("indices"))};
        bad |= row < 0;
    % if k.pack.size > 1:
        ${value} = row < 0 ? zeros : ${c.call("common:load_pack", c.at(k.data, source), pack=k.pack)};
    % else:
        ${value} = row < 0 ? 0 : data[${source}];
    % endif
    </%gpu:each>
    <%gpu:each>
    % if k.pack.size > 1:
        ${c.call("common:store_pack", c.at(k.out, k.at.offset("out")), value, pack=k.pack)};
    % else:
        out[${k.at.offset("out")}] = ${value};
    % endif
    </%gpu:each>
    if (bad) {
        *bad_index = 1;
    }
</%def>
