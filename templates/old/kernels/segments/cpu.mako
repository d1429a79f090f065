<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="common" file="common.mako"/>

<%def name="each_vector()">
    <%loops:unrolled name="m" count="${k.vectors}" args="m">${caller.body(m)}</%loops:unrolled>
</%def>

## Runs its body for each strip of the task's columns, with `states` started.
<%def name="each_strip()">
    <%loops:pieces name="done" size="_" end="${k.tile.size}" step="${k.strip}" args="done, _">
        ${state.type(k.vector)} states[${k.vectors}];
        <%self:each_vector args="m">
            states[${m}] = ${state.start(k.vector)};
        </%self:each_vector>
        ${caller.body(done)}
    </%loops:pieces>
</%def>

## The results of earlier folds, by the names that a term knows them by.
<%def name="recall(folds, m)">
% for fold in folds:
    const ${k.vector.of(fold.dtype)} ${fold.name} = ${fold.name}_of[${m}];
% endfor
</%def>

## A bad index reads as zeros.
<%def name="take_entry(fold, earlier, done, is_bad=False)">
    <%self:each_vector args="m">
        <% t, column = k.vector, k.column(done, m); source = k.p.offset(k.p.source.name, row, column) %>
        ${recall(earlier, m)}
        ${common.term(t, c.constant(t, 0) if is_bad else c.load(k.p.source, source, t), c.var("run"), column)}
        ${state.step(fold, t, c.var(f"{fold.name}_of")[m], "term", c.splat(t.of(index), j))}
    </%self:each_vector>
</%def>

## Merges the entries from `first` to `next` into `states`.
<%def name="take_block(done)">
<% t = k.vector %>
% for fold in k.combiner.folds:
    ${t.of(fold.dtype)} ${fold.name}_of[${k.vectors}];
    <%self:each_vector args="m">
        ${fold.name}_of[${m}] = ${c.start(fold, k.lanes)};
    </%self:each_vector>
    <% earlier = k.combiner.folds[: loop.index] %>
    for (${index} position = first; position < next; ++position) {
    % if k.rows_ahead and loop.first:
        const ${index} soon = ${common.row_of(minimum(position + k.rows_ahead, k.p.entries - 1))};
        ${cpu.fetch_row(k.p.source, *k.fetched(maximum(c.var("soon"), 0), done))}
    % endif
        ${common.entry(position)}
    % if k.p.is_forward and k.p.keys.indexed:
        if (row < 0) {
            *bad_index = 1;
            ${take_entry(fold, earlier, done, is_bad=True)}
            continue;
        }
    % endif
        ${take_entry(fold, earlier, done)}
    }
% endfor
    <%self:each_vector args="m">
        ${recall(k.combiner.folds, m)}
        ${state.after(k.combiner.answer, t, None)}
        ${state.merge_into(t, c.var("states")[m], "summary")}
    </%self:each_vector>
</%def>

<%def name="pieces()">
<% start = let("start", k.at["pieces"] * k.piece) %>
    // Summarises each piece of ${k.piece} entries that lies inside one run.
    <%cpu:each_task>
        ${common.find_run(start)}
        holders[${k.at["pieces"]}] = is_inside ? run : -1;
        if (!is_inside) {
            ${"return" if k.tasks == 1 else "continue"};
        }
        <%self:each_strip args="done">
            for (${index} first = ${start}; first < ${start + k.piece}; first += ${k.block}) {
                const ${index} next = first + ${k.block};
                ${take_block(done)}
            }
            <%self:each_vector args="m">
                ${common.store_part(k.vector, c.var("states")[m], k.at["pieces"], k.column(done, m))}
            </%self:each_vector>
        </%self:each_strip>
    </%cpu:each_task>
</%def>

## The first run of one of the tasks' parts.
<%def name="first_run(part)" filter="trim">
% if k.p.has_offsets:
    ${common.count_below(k.bounds, k.bounds_step, k.p.runs, 1, part * k.share)}
% else:
    ${minimum(part * k.share, k.p.runs)}
% endif
</%def>

<%def name="runs()">
    // Reduces each run, a strip of its columns at a time.
    <%cpu:each_task>
        const ${index} end_run = ${first_run(k.at["parts"] + 1)};
    % if k.p.is_forward:
        ${index} unread = ${k.p.entries};  // only runs that overlap can take more
    % endif
        for (${index} run = ${first_run(k.at["parts"])}; run < end_run; ++run) {
            ${common.bounds(c.var("run"), "unread < 0")}
        % if k.p.is_forward:
            unread -= end - begin;
        % endif
            <%self:each_strip args="done">
                for (${index} next = begin; next < end;) {
                    const ${index} first = next;
                % if k.partials:
                    if (first % ${k.piece} == 0 && end - first >= ${k.piece}) {
                        if (holders[first / ${k.piece}] != run) {
                            break;  // the offsets are out of order, and every run might cover every entry
                        }
                        <%self:each_vector args="m">
                            ${common.merge_part(k.vector, c.var("states")[m], first // k.piece, k.column(done, m))}
                        </%self:each_vector>
                        next += ${k.piece};
                        continue;
                    }
                    next += min(end - first, min(${k.piece} - first % ${k.piece}, ${c.constant(index, k.block)}));
                % else:
                    next += min(end - first, ${c.constant(index, k.block)});
                % endif
                    ${take_block(done)}
                }
                ${write_strip(done)}
            </%self:each_strip>
        }
    </%cpu:each_task>
</%def>

<%def name="write_strip(done)">
% if k.stages:
    ${k.out.dtype} staged[${k.strip}];
% endif
    <%self:each_vector args="m">
        ${common.finish(k.vector, c.var("states")[m], k.output(k.column(done, m)))}
    % if k.stages:
        ${c.store(k.staged, m * k.lanes, "answer", k.vector)}
    % else:
        ${c.store(k.out, k.output(k.column(done, m)), "answer", k.vector)}
    % endif
    </%self:each_vector>
% if k.stages:
    ${cpu.write(k.output(k.column(done, 0)), k.staged, 0, k.strip)}
% endif
</%def>
