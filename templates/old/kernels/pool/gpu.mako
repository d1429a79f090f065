<%namespace name="gpu" file="/kernels/gpu.mako"/>
<%namespace name="loops" file="/kernels/loops.mako"/>
<%namespace name="windows" file="/kernels/windows.mako"/>
<%namespace name="state" file="/kernels/combining/state.mako"/>
<%namespace name="forward" file="forward.mako"/>
<%namespace name="gradient" file="gradient.mako"/>

<%def name="points()">
    // ${"Sums the windows that hold each point" if k.p.is_gradient else "Pools one window"}.
    <%gpu:elements>
        ${(gradient if k.p.is_gradient else forward).gather(k.wide, k.nest.loops, k.out, k.output)}
    </%gpu:elements>
</%def>

<%def name="load_pack(name, array, offset)">${gpu.load(name, k.pack_of(array), array, offset)}</%def>

<%def name="widened(pack)" buffered="True">${c.convert(f"{pack}.at[m]", k.p.dtype, k.p.wide)}</%def>

<%def name="packs()">
<% running, carry, results = c.var(k.fold.name)[m], "carry[m]" if k.carries else None, private("results.at", k.p.dtype) %>
    // Gathers ${k.pack.size} neighbouring channels of one output.
    <%gpu:elements>
        ${k.wide} ${k.fold.name}[${k.pack.size}]${f", carry[{k.pack.size}] = {{0}}" if k.carries else ""};
    % if k.p.tracks and not k.p.is_gradient:
        ${index} best_at[${k.pack.size}] = {${", ".join(["-1"] * k.pack.size)}};
    % elif k.p.power and k.p.is_gradient:
        ${load_pack("own", k.forward("input"), k.output)}
    % endif
        <%loops:unrolled name="m" count="${k.pack.size}" args="m">
            ${running} = ${c.start(k.fold)};
        </%loops:unrolled>
        <%loops:nest loops="${k.nest.loops}">
            ${load_pack("values", k.source, k.offset)}
        % if k.p.is_gradient and k.p.power:
            ${load_pack("norms", k.forward("pooled"), k.offset)}
        % elif k.p.is_gradient and k.p.tracks:
            ${load_pack("winners", k.indices, k.offset)}
        % endif
            <%loops:unrolled name="m" count="${k.pack.size}" args="m">
                const ${k.wide} value = ${widened("values")};
            % if k.p.is_gradient:
                ${state.take(k.fold, k.wide, running, gradient.share(k.wide, "winners.at[m]", widened("norms"), widened("own")), carry)}
            % else:
                ${forward.take(k.wide, k.place, running, carry, "best_at[m]")}
            % endif
            </%loops:unrolled>
        </%loops:nest>
        ${k.pack} results;
        <%loops:unrolled name="m" count="${k.pack.size}" args="m">
        % if k.p.is_gradient:
            ${c.store(results, m, running, k.wide)}
        % else:
            ${forward.finish(results, m, k.wide, running, k.window_size, k.output + m, k.channel + m)}
            ${forward.write_index(k.output + m, c.var("best_at")[m], k.channel + m) if k.p.tracks else ""}
        % endif
        </%loops:unrolled>
        ${gpu.write(k.pack, k.out, k.output, "results")}
    </%gpu:elements>
</%def>

<%def name="sliding()">
    // Reads the points of ${k.slide} neighbouring windows once.
    <%gpu:elements>
        ${state.type(k.wide)} common = ${state.start(k.wide)};  // of the points in all of the windows
        ${k.wide} ends[${k.slide}]${f", carry[{k.slide}] = {{0}}" if k.carries else ""};
        <%loops:unrolled name="m" count="${k.slide}" args="m">
            ends[m] = ${c.start(k.fold)};
        </%loops:unrolled>
        <%loops:nest loops="${k.lines.loops}">
            for (${index} j = ${k.taps[0]}; j < ${k.taps[1]}; ++j) {
                const ${k.wide} value = ${c.load(k.source, k.offset(j), k.wide)};
                const ${k.wide} ${k.fold.name} = ${state.term(k.fold, k.wide, "value")};
                if (j >= ${k.slide - 1} && j < ${k.axis.taps}) {
                    ${state.after(k.fold, k.wide, 1)}
                    ${state.merge_into(k.wide, "common", "summary")}
                    continue;
                }
                <%loops:unrolled name="m" count="${k.slide}" args="m">
                    if (j >= m && j < ${m + k.axis.taps}) {
                        ${state.take(k.fold, k.wide, "ends[m]", k.fold.name, "carry[m]" if k.carries else None)}
                    }
                </%loops:unrolled>
            }
        </%loops:nest>
        <%loops:unrolled name="m" count="${k.slide}" args="m">
            if (${k.left + m < k.axis.windows}) {
                const ${k.wide} whole = ${c.merged(k.fold, "ends[m]", f"common.{k.fold.name}")};
                ${forward.finish(k.out, k.output(m), k.wide, "whole", k.window_size(m), k.output(m), k.at["channels"])}
            }
        </%loops:unrolled>
    </%gpu:elements>
</%def>
