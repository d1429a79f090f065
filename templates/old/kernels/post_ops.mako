## Stores `value`, of type `t`, at `offset` in `array`, after the steps of `ops`. `output` is the first
## lane's offset in the output and `channel` its channel; lanes are `channel_step` channels apart.
## With no channel, a plane has one output.
<%def name="store(array, offset, value, t, ops, output, channel=None, channel_step=1)">
% if ops:
    ${t} result = ${value};
    % for step in ops.stages:
        % if not step.operand:
    result = ${c.formula(step.formula, t.lanes, "result")};
        % elif not step.by_channel:
    result = ${c.formula(step.formula, t.lanes, "result", c.load(step.operand, output, t))};
        % elif channel is not None:
    result = ${c.formula(step.formula, t.lanes, "result", c.load(step.operand, channel, t, channel_step))};
        % else:
    result = ${c.formula(step.formula, t.lanes, "result", c.vector(t, (c.load(step.operand, at, t.dtype) for at in ops.channels_from(output, t.lanes))))};
        % endif
    % endfor
    ${c.store(array, offset, "result", t)}
% else:
    ${c.store(array, offset, value, t)}
% endif
</%def>
