<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="copy_patch(n)">
    <%loops:nest loops="${k.tap_loops}">
        <% read, target = k.read(n), let("target", n * k.pitch + k.tap) + m * k.p.g.taps %>
        <%loops:when test="${read.is_inside}">
            for (${index} m = 0; m < ${k.p.inputs}; ++m) {
                patches[${target}] = ${c.load(k.x, read.offset + m * k.p.g.points, k.wide)};
            }
        </%loops:when>
        <%loops:otherwise test="${read.is_inside}">
            for (${index} m = 0; m < ${k.p.inputs}; ++m) {
                patches[${target}] = 0;
            }
        </%loops:otherwise>
    </%loops:nest>
</%def>

## Leaves in `sums` the whole vectors' products of the filters from `done` and the patches from `j`.
<%def name="multiply(done)">
% if always(k.p.filter_size <= k.longest_run):
    ${multiply_run(done, 0, k.p.filter_size)}
    ${k.wide} sums[${k.block}][${k.ways}];
    ${fold_lanes("=")}
% else:
    ${k.wide} sums[${k.block}][${k.ways}] = {{0}};
    <%loops:pieces name="first" size="count" end="${k.p.filter_size}" step="${k.longest_run}" args="first, count">
        ${multiply_run(done, first, let("end", first + count))}
        ${fold_lanes("+=")}
    </%loops:pieces>
% endif
</%def>

<%def name="multiply_run(done, start, end)">
    ${k.vector} block[${k.block}][${k.ways}];
    <%loops:unrolled name="m" count="${k.block}" args="m">
        <%loops:unrolled name="n" count="${k.ways}" args="n">
            block[${m}][${n}] = ${c.constant(k.vector, 0)};
        </%loops:unrolled>
    </%loops:unrolled>
    for (${index} i = ${start}; i + ${k.lanes} <= ${end}; i += ${k.lanes}) {
        <%loops:unrolled name="m" count="${k.block}" args="m">
            <% place = let("place", k.channel(k.filters.start + done + m, k.block) * k.p.filter_size + i) %>
            ${c.prefetch(f"{c.at(k.weights, place)} + {k.ahead}")}
            const ${k.vector} weight = ${c.load(k.weights, place, k.vector)};
            <%loops:unrolled name="n" count="${k.ways}" args="n">
                block[${m}][${n}] += weight * vload${k.lanes}(0, &patches[${minimum(j + n, k.run.size - 1) * k.pitch + i}]);
            </%loops:unrolled>
        </%loops:unrolled>
    }
</%def>

<%def name="fold_lanes(assignment)">
    <%loops:unrolled name="m" count="${k.block}" args="m">
        <%loops:unrolled name="n" count="${k.ways}" args="n">
            sums[${m}][${n}] ${assignment} ${c.call("vectors:fold_lanes", c.var("block")[m, n], fold=k.sum, lanes=k.lanes)};
        </%loops:unrolled>
    </%loops:unrolled>
</%def>

<%def name="dots()">
    // Copies the inputs of some windows, and takes ${k.block} x ${k.ways} dot products with the filters at a time.
    ${k.wide} patches[${k.room}] __attribute__((aligned(64)));
    ${index} outputs[${k.most_windows}];  // of each window, for the first filter
    <%cpu:each_task>
        for (${index} n = 0; n < ${k.run.size}; ++n) {
            outputs[n] = ${k.first_output(n)};
            ${copy_patch(n)}
        }
        <%loops:pieces name="done" size="taken" end="${k.filters.size}" step="${k.block}" args="done, taken">
            for (${index} j = 0; j < ${k.run.size}; j += ${k.ways}) {
                ${multiply(done)}
                for (${index} m = 0; m < ${taken}; ++m) {
                    <% number = k.filters.start + done + m %>
                    for (${index} n = 0; n < ${minimum(k.run.size - j, k.ways)}; ++n) {
                    % if not is_multiple(k.p.filter_size, k.lanes):
                        for (${index} i = ${k.p.filter_size // k.lanes * k.lanes}; i < ${k.p.filter_size}; ++i) {
                            sums[m][n] += ${c.load(k.weights, k.channel(number) * k.p.filter_size + i, k.wide)} * patches[${(j + n) * k.pitch + i}];
                        }
                    % endif
                        ${common.finish("sums[m][n]", c.var("outputs")[j + n] + number * k.p.g.windows, k.channel(number))}
                    }
                }
            }
        </%loops:pieces>
    </%cpu:each_task>
</%def>
