## Outputs that are gathered whole, forward or backward.
<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="windows" file="/kernels/windows.mako"/>
<%namespace name="forward" file="forward.mako"/>
<%namespace name="gradient" file="gradient.mako"/>

<%def name="points()">
    // ${"Sums the windows that hold each point" if k.p.is_gradient else "Pools one window at a time"}.
    <%cpu:each_task>
        <%windows:split nest="${k.nest}" args="each">
            ${(gradient if k.p.is_gradient else forward).gather(k.wide, each, k.out, k.output)}
        </%windows:split>
    </%cpu:each_task>
</%def>

<%def name="channels()">
    // Gathers every channel of one output at a time.
    <%cpu:staged_tasks>
        <%cpu:stage_run start="${k.start}" size="${k.run.size}" slack="${0}">
            <%windows:split nest="${k.nest}" args="each">
                ${c.unroll(k.unroll)}
                for (${index} done = 0; done < ${k.run.size}; done += ${k.lanes}) {
                    ${(gradient if k.p.is_gradient else forward).gather(k.vector, each, k.staged, filled + k.in_run)}
                }
            </%windows:split>
        </%cpu:stage_run>
    </%cpu:staged_tasks>
</%def>
