## A scatter of many updates to few places: each part of them fills a table, and the tables merge.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="common" file="common.mako"/>
<%namespace name="scatter" file="cpu_scatter.mako"/>

<%def name="partial()">
    // Applies one part of the updates to a table of its own.
    <%cpu:each_task>
        ${d.global_}${k.scatter.wide} *own_totals = &totals[${k.task * k.pitch}];
    % if k.scatter.counts:
        ${d.global_}${index} *own_hits = &hits[${k.task * k.pitch}];
    % endif
        for (${index} cell = 0; cell < ${k.p.length * k.p.inner.size}; ++cell) {
            own_totals[cell] = ${c.start(k.scatter.fold)};
        % if k.scatter.counts:
            own_hits[cell] = 0;
        % endif
        }
    % if k.p.inner.size == 1:
        ${c.unroll(k.unroll)}
    % endif
        for (${index} position = ${k.run.start}; position < ${k.run.end}; ++position) {
            <%loops:when test="${all_of(k.is_uncached, k.soon(position) < k.p.positions.size)}">
                <%loops:over name="n" end="${k.p.inner.size}" args="n">
                    const ${index} row = ${common.row_at(k.offset("indices", k.soon(position), n))};
                    ${c.prefetch(f"own_totals + {c(row * k.p.inner.size + n)}")}
                </%loops:over>
            % for tensor, array in k.streams_read.items():
                ${c.helper("cpu:fetch")}(${c.at(array, k.offset(tensor, k.soon(position)))} + ${k.further(array)}, ${k.p.inner.size * array.dtype.size});
            % endfor
            </%loops:when>
            ${scatter.apply_position(k.p.inner.size, "own_hits")}
        }
    </%cpu:each_task>
</%def>

<%def name="merge()">
    // Merges the parts' tables, in order.
    <%cpu:each_task>
        <%loops:over name="n" end="${k.p.inner.size}" args="n">
            ${k.scatter.wide} total = ${c.start(k.scatter.fold)};
        % if k.scatter.counts:
            ${index} landed = 0;
        % endif
            <%loops:over name="part" end="${k.parts}" args="part">
            % if k.scatter.replaces:
                total = hits[${k.cell(part, n)}] ? totals[${k.cell(part, n)}] : total;
            % else:
                ${c.step(k.scatter.fold, "total", c.var("totals")[k.cell(part, n)])}
            % endif
            % if k.scatter.counts:
                landed += hits[${k.cell(part, n)}];
            % endif
            </%loops:over>
            ${scatter.write_result(k.at["length"], n, "total", "landed")}
        </%loops:over>
    </%cpu:each_task>
</%def>
