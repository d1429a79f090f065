<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="elements()">
    ${gather(c(dtype), p.inner, "0", lambda at: f"data[{c(at)}]", lambda at, value: f"out[{c(at)}] = {value}")}
</%def>

<%def name="packs()">
<%
    from opsmith.plan.dims import Dim, Span
    shape = {"of": dtype, "lanes": 16 // dtype.size}
    steps = {"data": shape["lanes"], "out": shape["lanes"], "indices": 0}
    inner = Span("packs", (Dim(context["packs"], steps),), context["packs"])
    load = lambda at: c.call("common:load_pack", c.at("data", at), **shape)
    store = lambda at, value: c.call("common:store_pack", c.at("out", at), value, **shape)
    pack = c.helper("dialect:pack", **shape)
%>
    const ${pack} zeros = {{0}};
    ${gather(pack, inner, "zeros", load, store)}
</%def>

<%def name="gather(type, inner, zero, load, store)">\
<% value = "values[n]" if work > 1 else "value" %>\
    ${gpu.first()}\
    ${type} ${f"values[{work}]" if work > 1 else "value"};
    bool bad = false;
    <%gpu:each>
        <% at = c.walk("i", p.outer, p.positions, inner) %>\
        ${c.declare(at.offset("indices"), at.offset("data"))}
        const ${c.index} row = ${common.row_at(at.offset("indices"))};
        bad |= row < 0;
        ${value} = row < 0 ? ${zero} : ${load(at.offset("data") + c.var("row") * p.axis_stride["data"])};
    </%gpu:each>\
    <%gpu:each>
        <% at = c.walk("i", p.outer, p.positions, inner) %>\
        ${c.declare(at.offset("out"))}
        ${store(at.offset("out"), value)};
    </%gpu:each>\
    if (bad) {
        *bad_index = 1;
    }
</%def>
