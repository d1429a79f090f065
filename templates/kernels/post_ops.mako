## Stores `value`, of type `t`, at `offset` in `array`, after the steps of `ops`. `output` is the first
## lane's offset in the output and `channel` its channel; lanes are `channel_step` channels apart.
## With no channel, a plane has one output.
<%def name="store(array, offset, value, t, ops, output, channel=None, channel_step=1)">
% if ops:
    ${t} result = ${value};
    % for step in ops.stages:
        % if step.operand and not step.by_channel:
    ${c.step(step.fold, "result", c.load(step.operand, output, t), t.lanes)}
        % elif step.operand and channel is not None:
    ${c.step(step.fold, "result", c.load(step.operand, channel, t, channel_step), t.lanes)}
        % elif step.operand:
    ${c.step(step.fold, "result", c.vector(t, (c.load(step.operand, at, t.dtype) for at in ops.channels_from(output, t.lanes))), t.lanes)}
        % elif step.fold:
    ${c.step(step.fold, "result", c.constant(t, step.number), t.lanes)}
        % elif step.curve == "sigmoid":
    result = ${c.constant(t, 1)} / (${c.constant(t, 1)} + ${c.math("exp", t)}(-result));
        % elif step.curve == "tanh":
    result = ${c.math("tanh", t)}(result);
        % else:
    result = ${c.constant(t, 0.5)} * result * (${c.constant(t, 1)} + ${c.math("erf", t)}(result * ${c.constant(t, 0.5**0.5)}));
        % endif
    % endfor
    ${c.store(array, offset, "result", t)}
% else:
    ${c.store(array, offset, value, t)}
% endif
</%def>
