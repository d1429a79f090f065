<%namespace name="cpu" file="/kernels/cpu.mako"/>
<%namespace name="gpu" file="/kernels/gpu.mako"/>

<%def name="elements()">
    // Neighbouring threads write neighbouring outputs.
    <%gpu:elements>
        out[i] = x[${k.source}];
    </%gpu:elements>
</%def>

<%def name="rows()">
    // Reverses one row at a time.
    <%cpu:each_task>
        for (${index} n = 0; n < ${k.width}; ++n) {
            out[${k.task * k.width + n}] = x[${k.mirror(k.task, n)}];
        }
    </%cpu:each_task>
</%def>
