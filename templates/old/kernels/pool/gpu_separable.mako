<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="shared" file="/kernels/common.mako"/>
<%namespace name="post_ops" file="/kernels/post_ops.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="norms" file="norms.mako"/>

## Declares `pooled`: a slide of windows of `taps` elements of `array`, `step` apart from `start`.
<%def name="slide(array, start, step, taps)">
    ${k.wide} pooled[${k.slide}];
% if taps == 1:
    #pragma unroll
    for (int m = 0; m < ${k.slide}; ++m) {
        pooled[m] = ${array[start + m * step]};
    }
% else:
    // The last window starts with what all share. Each earlier one has one more of the first points.
    pooled[${k.slide - 1}] = ${array[start + (k.slide - 1) * step]};
    #pragma unroll
    for (int n = ${k.slide}; n < ${taps}; ++n) {
        ${c.step(k.fold, f"pooled[{k.slide - 1}]", array[start + n * step])}
    }
    #pragma unroll
    for (int m = ${k.slide - 2}; m >= 0; --m) {
        pooled[m] = ${c.merged(k.fold, "pooled[m + 1]", array[start + m * step])};
    }
    ${k.wide} later = ${c.start(k.fold)};
    #pragma unroll
    for (int m = 1; m < ${k.slide}; ++m) {
        ${c.step(k.fold, "later", array[start + (m + (taps - 1)) * step])}
        ${c.step(k.fold, "pooled[m]", "later")}
    }
% endif
</%def>

<%def name="separable()">
    // Stages a tile in ${d.shared_memory}, pools along its lines, and then down its columns.
    ${d.shared} ${k.wide} tile[${k.room_for(k.lines * k.pitch)}];  // the points, with their padding
    ${d.shared} ${k.wide} lines[${k.room_for(k.lines * k.columns)}];  // each line's windows
    const ${index} task = ${d.group_id};
    const int thread = ${d.local_id};
    for (${index} first = thread; first < ${k.points}; first += ${k.group * k.batch}) {
        ${k.wide} values[${k.batch * k.deep.taps}];
        #pragma unroll
        for (int n = 0; n < ${k.batch}; ++n) {
            const ${index} i = first + n * ${k.group};
            <%loops:unrolled name="tap_z" count="${k.deep.taps}" args="tap_z">
                <% is_inside, source = k.read(tap_z) %>
                values[${n * k.deep.taps + tap_z}] = ${shared.load_if(is_inside, k.source, source, k.p.wide, k.fold)};
            </%loops:unrolled>
        }
        #pragma unroll
        for (int n = 0; n < ${k.batch}; ++n) {
            const ${index} i = first + n * ${k.group};
            ${k.wide} point = ${state.term(k.fold, k.wide, c.var("values")[n * k.deep.taps])};
            <%loops:unrolled name="m" count="${k.deep.taps - 1}" args="m">
                ${state.step(k.fold, k.wide, "point", c.var("values")[n * k.deep.taps + m + 1])}
            </%loops:unrolled>
            if (i < ${k.points}) {
                tile[${k.staged_at}] = point;
            }
        }
    }
    ${d.barrier};

    for (${index} i = thread; i < ${k.lines * k.slides}; i += ${k.group}) {
        ${slide(c.var("tile"), k.slide_start, 1, k.across.taps)}
        #pragma unroll
        for (int m = 0; m < ${k.slide}; ++m) {
            lines[i * ${k.slide} + m] = pooled[m];
        }
    }
    ${d.barrier};

    for (${index} i = thread; i < ${k.rows // k.slide * k.columns}; i += ${k.group}) {
        ${slide(c.var("lines"), k.drop_start, k.columns, k.down.taps)}
        #pragma unroll
        for (int m = 0; m < ${k.slide}; ++m) {
            if (${k.has_window(m)}) {
                ${norms.mend(k.wide, "pooled[m]", k.output(m))}
                ${post_ops.store(k.out, k.output(m), norms.result(k.wide, "pooled[m]", k.window_size(m)), k.wide, k.p.post_ops, k.output(m), k.channel_at(m))}
            }
        }
    }
</%def>
