## What gather and scatter share across schedules.
<%! from opsmith.dtypes import DTYPES, INT64, UINT64 %>

<%def name="resolve()">
<%
    size = max(of.size, to.size)
    signed, unsigned = DTYPES[f"int{8 * size}"], DTYPES[f"uint{8 * size}"]
%>
// The row that an index names, or -1 if it is out of range, judged at the index's full width.
${d.function} ${to} ${name}(const ${of} index, const ${to} length)
{
% if of.kind == "int":
    % if c.schedule == "cpu":
<% c.helper("cpu:builtins") %>\
    if (LIKELY((${unsigned})index < (${unsigned})length)) {
        return index;
    }
    % endif
    const ${signed} row = index + (index < 0 ? length : 0);
    return (${unsigned})row < (${unsigned})length ? ${c.convert("row", signed, to)} : -1;
% else:
    return index < (${unsigned})length ? (${to})index : -1;
% endif
}
</%def>

<%def name="floor_mean()">
${d.function} ${INT64} ${name}(const ${INT64} sum, const ${INT64} count)
{
    return sum / count - (sum % count < 0);
}
</%def>

## The row that the index at `offset` names.
<%def name="row_at(offset)" buffered="True" filter="trim">
    ${c.call("indexing/common:resolve", f"indices[{c(offset)}]", p.length, of=p.index_dtype, to=c.index_dtype)}
</%def>

## An update, in the accumulator's type.
<%def name="update_at(offset)" buffered="True" filter="trim">
    ${c.convert(f"{u.updates_name}[{c(offset)}]", u.dtype, u.accumulator)}
</%def>

## What an output holds, from its old value and the total and number of its updates.
<%def name="result(old, total, hits)" buffered="True" filter="trim">
<%
    wide, count = u.accumulator, hits
    if u.include_self and u.has_data:
        total = c.combine(u.how, wide, c.convert(old, u.dtype, wide), total)
        count = f"({hits} + 1)"
    if u.mean and u.dtype.kind == "int":
        total = c.call("indexing/common:floor_mean", c.convert(total, UINT64, INT64), count.strip("()"))
        wide = INT64
    elif u.mean:
        total = f"({total}) / {count}" if u.include_self else f"{total} / {count}"
    value = c.convert(total, wide, u.dtype)
%>
    ${value if u.include_self else f"{hits} ? {value} : {old}"}
</%def>
