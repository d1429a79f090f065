## The steps that a spec adds to an op: `k.p.post_ops`.

## Stores `value` at `to`, after those steps. `output` is its first lane's offset in the output, and
## `channel` that lane's channel. Lanes are `channel_step` channels apart.
inline void store_result(auto to, const T value, const index_t output, const index_t channel, const index_t channel_step)
{
    <%self:applied args="operand">load(T, &${operand}[channel], channel_step)</%self:applied>
}

## The same, where each plane has one output, so that the channels come round in turn.
inline void store_plane_result(auto to, const T value, const index_t output)
{
    <%self:applied args="operand">(T){${operand}[(output + LANE) % ${k.p.post_ops.channel_count}]}</%self:applied>
}

## Its body reads an operand that has a value for each channel.
<%def name="applied()">
% if k.p.post_ops:
    T result = value;
    % for step in k.p.post_ops.stages:
        % if not step.operand:
    result = ${step.formula}(result);
        % elif not step.by_channel:
    result = ${step.formula}(result, load(T, &${step.operand}[output]));
        % else:
    result = ${step.formula}(result, ${caller.body(step.operand)});
        % endif
    % endfor
    store(to, result);
% else:
    store(to, value);
% endif
</%def>
