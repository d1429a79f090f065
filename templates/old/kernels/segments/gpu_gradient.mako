<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="common" file="common.mako"/>
<%namespace name="gradient" file="gradient.mako"/>

<%def name="label()">
    // Checks the offsets, and finds the segment of each entry.
    <%gpu:elements>
        if (i < ${k.p.segments}) {
            ${gradient.check_offsets(i)}
        }
        if (i < ${k.p.entries}) {
            const ${index} started = ${gradient.last_started(i)};
            const ${index} segment = ${gradient.owner(c.var("started"), i)};
            owners[i] = segment;
        % if k.p.is_sorted:
            const ${index} row = segment < 0 ? -1 : ${common.row_of(i)};
            if (segment >= 0 && row < 0) {
                *bad_index = 1;
            }
            keys[i] = row < 0 ? ${k.p.rows} : row;  // which sorts last
            order[i] = i;
        % endif
        }
    </%gpu:elements>
</%def>

<%def name="starts()">
    // Finds where each row's entries start among the sorted ones.
    <%gpu:elements>
        starts[i] = ${c.call("segments/common:bounds_below", c.at(k.sort.tally.keys.read, k.order_start), 1, k.p.entries, k.p.rows, 0, i, of=index, to=index)};
    </%gpu:elements>
</%def>

<%def name="weights()">
    // Takes the dot product of each entry's row with its share of the gradient.
    ${d.shared} ${k.wide} totals[${k.group}];
    const int thread = ${d.local_id};
    const ${index} j = (${index})${d.group_id} * ${k.group // k.team} + ${thread // k.team};
    ${k.wide} total = 0, carry = 0;
    if (j < ${k.p.entries}) {
        <%gradient:with_entry>
            #pragma unroll 4
            for (${index} n = ${thread % k.team}; n < ${k.p.width}; n += ${k.team}) {
                ${gradient.weight_term(k.wide, n)}
                ${state.take(k.combiner.fold, k.wide, "total", "term", "carry")}
            }
        </%gradient:with_entry>
    }
    totals[thread] = total;
    ${d.barrier};
    if (j < ${k.p.entries} && ${thread % k.team} == 0) {
        for (int n = 1; n < ${k.team}; ++n) {
            total += totals[thread + n];
        }
        ${c.store(k.out, j, "total", k.wide)}
    }
</%def>
