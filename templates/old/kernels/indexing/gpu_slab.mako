## Gather and scatter through a slab that a group holds: the whole axis of some columns or rows.
<%namespace name="common" file="common.mako"/>

## Runs its body for each step of `count` elements, `k.work` of them to a thread.
<%def name="steps(count)">
    for (${index} done = 0; done < ${count}; done += ${k.group * k.work}) {
        const ${index} first = done + ${d.local_id};
        ${caller.body()}
    }
</%def>

## Runs its body for the elements `i` of a step. One phase's loads are all in flight together.
<%def name="phase()">
    #pragma unroll
    for (int n = 0; n < ${k.work}; ++n) {
        const ${index} i = first + n * ${k.group};
        ${caller.body()}
    }
</%def>

<%def name="gather()">
    // Copies a slab of the data into ${d.shared_memory}, and gathers from there.
    ${d.shared} ${k.bits} slab[${k.capacity}];
    const ${index} task = ${d.group_id};
    <%self:steps count="${k.cells}">
        ${k.bits} values[${k.work}];
        <%self:phase>
            values[n] = ${k.cell.exists} ? data[${k.offset("data")}] : 0;
        </%self:phase>
        <%self:phase>
            if (i < ${k.cells}) {
                slab[i] = values[n];
            }
        </%self:phase>
    </%self:steps>
    ${d.barrier};

    bool bad = false;
    <%self:steps count="${k.picks}">
        ${k.p.picked_dtype} picked[${k.work}];
        <%self:phase>
            picked[n] = ${k.pick.exists} ? ${common.pick(k.offset("indices"))} : 0;
        </%self:phase>
        <%self:phase>
            const ${index} row = ${common.row_of("picked[n]")};
            bad |= row < 0;
            if (${k.pick.exists}) {
                out[${k.offset("out")}] = row < 0 ? 0 : slab[${k.pick.cell + row * k.columns}];
            }
        </%self:phase>
    </%self:steps>
    if (bad) {
        *bad_index = 1;
    }
</%def>

<%def name="scatter()">
<% s = k.scatter %>
    // Combines all of a slab's updates in ${d.shared_memory}, and writes each output once.
% for table in k.tables:
    ${d.shared} ${table.dtype} ${table.name}[${k.capacity}];
% endfor
    const ${index} task = ${d.group_id};
    for (${index} i = ${d.local_id}; i < ${k.cells}; i += ${k.group}) {
        totals[i] = ${c.start(s.fold)};
        ${"hits[i] = 0;" if s.counts else ""}
    }
    ${d.barrier};

    bool bad = false;
    <%self:steps count="${k.picks}">
        ${k.p.picked_dtype} picked[${k.work}];
        ${s.dtype} values[${k.work}];
        <%self:phase>
            picked[n] = ${k.pick.exists} ? ${common.pick(k.offset("indices"))} : 0;
            values[n] = ${k.pick.exists} ? ${s.updates[k.offset("updates")]} : 0;
        </%self:phase>
        <%self:phase>
            const ${index} row = ${common.row_of("picked[n]")};
            bad |= row < 0;
            const ${index} cell = row >= 0 && ${k.pick.exists} ? ${k.pick.cell + row * k.columns} : -1;
            ${s.wide} value = ${c.convert("values[n]", s.dtype, s.wide)};
            ${common.apply_merged(k.tables)}
        </%self:phase>
    </%self:steps>
    if (bad) {
        *bad_index = 1;
    }
    ${d.barrier};

    <%self:steps count="${k.cells}">
    % if s.has_data:
        ${s.dtype} old[${k.work}];
        <%self:phase>
            old[n] = ${k.cell.exists} ? data[${k.offset("data")}] : 0;
        </%self:phase>
    % endif
        <%self:phase>
            if (${k.cell.exists}) {
                out[${k.offset("out")}] = ${common.result("old[n]", "totals[i]", "hits[i]")};
            }
        </%self:phase>
    </%self:steps>
</%def>
