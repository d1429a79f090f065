## A thread that takes one place in each plane of a stack. A stack of one is a plain plane.

#define LAYERS ${k.stacks.layers}

## Runs its body for each `layer`, from which PLANE is worked out.
<%def name="each()">
    #pragma unroll
    for (int layer = 0; layer < LAYERS; ++layer) {
        ${caller.body()}
    }
</%def>

## The same, without the layers that the last stack has in common with the one before.
<%def name="each_own()">
    <%self:each>
        if (${k.stacks.is_own(k.at["stacks"])}) {
            ${caller.body()}
        }
    </%self:each>
</%def>
