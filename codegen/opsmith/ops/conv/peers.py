"""Convolution in PyTorch and ONNX. None where a peer has no such op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith.ops.conv.keys import ConvKeys, TransposedKeys
from opsmith.ops.conv.oracle import transposed_lines
from opsmith.ops.oracle import Array, Sizes, resolved
from opsmith.ops.peers import OnnxNode, TorchOp
from opsmith.ops.windows.oracle import window_attributes


def _attributes(keys: ConvKeys, sizes: Sizes) -> dict[str, Any]:
    group = {"group": resolved([keys.group], sizes)[0]}
    if not isinstance(keys, TransposedKeys):
        return window_attributes(keys, keys.taps, sizes) | group
    before, after = zip(*(line.pads for line in transposed_lines(keys, sizes)), strict=True)
    ends = [
        max(pad, first) if pad <= first < pad + step else max(pad, 0)
        for first, pad, step in zip(
            before, after, resolved(keys.per_axis(keys.strides), sizes), strict=True
        )
    ]
    lists = {
        key: list(resolved(keys.per_axis(getattr(keys, key)), sizes))
        for key in ("strides", "dilations")
    }
    extra = [end - pad for end, pad in zip(ends, after, strict=True)]
    return lists | group | {"pads": [*before, *ends], "output_padding": extra}


def pytorch(keys: ConvKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> TorchOp:
    import torch

    from opsmith.ops.formulas.in_torch import post_ops_in_torch

    window, count = _attributes(keys, sizes), len(keys.spatial_dims)
    convolve = getattr(torch.nn.functional, f"{keys.op}{count}d")
    before, after = window["pads"][:count], window["pads"][count:]
    uneven = [pad for pair in zip(before[::-1], after[::-1], strict=True) for pad in pair]
    settings = {
        "stride": window["strides"],
        "padding": before if before == after else 0,
        "dilation": window["dilations"],
        "groups": window["group"],
    }
    is_transposed, post_ops = isinstance(keys, TransposedKeys), post_ops_in_torch(keys.post_ops)
    by_channel = keys.in_memory_order(1, -1, [1] * count)
    if is_transposed:
        settings["output_padding"] = window["output_padding"]

    def forward(x: Any, weights: Any, *rest: Any) -> Any:
        x = x.movedim(-1, 1) if keys.is_channels_last else x
        if before != after and not is_transposed:
            x = torch.nn.functional.pad(x, uneven)
        y = convolve(x, weights, rest[0] if keys.bias else None, **settings)
        if before != after and is_transposed:
            y = torch.nn.functional.pad(y, [-pad for pad in uneven])
        y = y.movedim(1, -1) if keys.is_channels_last else y
        operands = [item.view(by_channel) if item.ndim == 1 else item for item in rest]
        return post_ops(y, operands[keys.bias :])

    return TorchOp(forward)


def onnx(keys: ConvKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> OnnxNode | None:
    if keys.post_ops or keys.is_channels_last:
        return None
    # As in a model, the weights are constants, which the runtime may repack ahead of the calls.
    constants = dict(zip(("weights", "bias"), inputs[1:], strict=False))
    op = "ConvTranspose" if isinstance(keys, TransposedKeys) else "Conv"
    return OnnxNode(op, (0, *constants), _attributes(keys, sizes), constants)
