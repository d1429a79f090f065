## Declares `result` as `value` after each post-op. `output` is the first lane's offset, and
## `channel` its channel; lanes are `channel_step` channels apart. With no channel there is one point.
<%def name="apply(v, ops, value, output, channel=None, channel_step=1)">
<%
    from opsmith.dtypes import arithmetic_type

    wide = arithmetic_type(ops.dtype)
    number = lambda x: v.constant(wide, x)
    math = lambda name, argument: c.math(name, wide, argument)
%>\
    ${v.type(wide)} result = ${value};
% for n, step in enumerate(ops.steps):
    % if step.operand:
<%
    pointer = f"operand{n}"
    if step.operand == "full":
        operand = v.load(pointer, output, ops.dtype, wide)
    elif channel is not None:
        operand = v.load(pointer, channel, ops.dtype, wide, channel_step)
    else:
        operand = v.of(wide, lambda lane: c.convert(f"{pointer}[{c((output + lane) % ops.channel_count)}]", ops.dtype, wide))
%>\
    ${v.update(step.kind, wide, "result", operand)}
    % elif step.kind in ("relu", "clip"):
        % for how, bound in zip(("max", "min"), step.numbers or (0,)):
            % if bound != {"max": -float("inf"), "min": float("inf")}[how]:
    ${v.update(how, wide, "result", number(bound))}
            % endif
        % endfor
    % elif step.kind == "linear":
    result = ${"" if step.numbers[0] == 1 else f"{number(step.numbers[0])} * "}result${f" + {number(step.numbers[1])}" if step.numbers[1] else ""};
    % elif step.kind == "sigmoid":
    result = ${number(1)} / (${number(1)} + ${math("exp", "-result")});
    % elif step.kind == "tanh":
    result = ${math("tanh", "result")};
    % else:
    result = ${number(0.5)} * result * (${number(1)} + ${math("erf", f"result * {number(0.5 ** 0.5)}")});
    % endif
% endfor
</%def>
