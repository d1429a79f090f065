<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="common" file="common.mako"/>
<%namespace name="gradient" file="gradient.mako"/>

<%def name="label()">
<% segments, entries, segment = k.among("segment", k.p.segments), k.among("entry", k.p.entries), c.var("segment") %>
    // Checks the offsets, and finds the segment of each entry.
    <%cpu:each_task>
        for (${index} n = ${segments.start}; n < ${segments.end}; ++n) {
            ${gradient.check_offsets(n)}
        }
        const ${index} last_segment = ${gradient.last_started(entries.end - 1)};
        ${index} segment = ${gradient.last_started(entries.start)};
        for (${index} j = ${entries.start}; j < ${entries.end}; ++j) {
            while (segment < last_segment && ${common.offset_of(segment + 1)} <= j) {
                ++segment;
            }
            owners[j] = ${gradient.owner(segment, j)};
        }
    </%cpu:each_task>
</%def>

<%def name="sort()">
    // Sorts the entries by row, by counting. Those of one row stay in order.
    for (${index} row = 0; row <= ${k.p.rows}; ++row) {
        starts[row] = 0;
    }
    for (${index} j = 0; j < ${k.p.entries}; ++j) {
        const ${index} row = owners[j] < 0 ? -1 : ${common.row_of(j)};
        if (row >= 0) {
            ++starts[row];
        } else if (owners[j] >= 0) {
            *bad_index = 1;
        }
    }
    for (${index} row = 0; row < ${k.p.rows}; ++row) {
        starts[row + 1] += starts[row];
    }
    for (${index} j = ${k.p.entries - 1}; j >= 0; --j) {
        const ${index} row = owners[j] < 0 ? -1 : ${common.row_of(j)};
        if (row >= 0) {
            order[--starts[row]] = j;
        }
    }
</%def>

<%def name="weights()">
<% fold = k.combiner.fold %>
    // Takes the dot product of each entry's row with its share of the gradient.
    <%cpu:each_task>
        const ${index} j = ${k.task};
        ${k.wide} total = 0, carry = 0;
        <%gradient:with_entry>
            <%loops:pieces name="first" size="count" end="${k.p.width}" step="${k.block}" args="first, count">
                <% whole = let("in_vectors", count // k.lanes * k.lanes) if k.p.has_dense_rows else 0 %>
            % if whole != 0:
                ${k.vector} sums = ${c.constant(k.vector, 0)};
                for (${index} n = 0; n < ${whole}; n += ${k.lanes}) {
                    ${gradient.weight_term(k.vector, first + n)}
                    sums += term;
                }
                ${state.take(fold, k.wide, "total", c.call("vectors:fold_lanes", "sums", fold=fold, lanes=k.lanes), "carry")}
            % endif
            % if whole != count:
                for (${index} n = ${whole}; n < ${count}; ++n) {
                    ${gradient.weight_term(k.wide, first + n)}
                    ${state.take(fold, k.wide, "total", "term", "carry")}
                }
            % endif
            </%loops:pieces>
        </%gradient:with_entry>
        ${c.store(k.out, j, "total", k.wide)}
    </%cpu:each_task>
</%def>
