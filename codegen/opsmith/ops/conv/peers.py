"""Convolution in PyTorch and ONNX. None where a peer has no such op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith.ops.conv.keys import ConvKeys
from opsmith.ops.oracle import Array, Sizes, resolved
from opsmith.ops.peers import OnnxNode, TorchOp
from opsmith.ops.windows.oracle import window_attributes


def _attributes(keys: ConvKeys, sizes: Sizes) -> dict[str, Any]:
    return {**window_attributes(keys, keys.taps, sizes), "group": resolved([keys.group], sizes)[0]}


def pytorch(keys: ConvKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> TorchOp:
    import torch

    from opsmith.ops.formulas.in_torch import post_ops_in_torch

    window, count = _attributes(keys, sizes), len(keys.spatial_dims)
    convolve = getattr(torch.nn.functional, f"conv{count}d")
    before, after = window["pads"][:count], window["pads"][count:]
    uneven = [pad for pair in zip(before[::-1], after[::-1], strict=True) for pad in pair]
    settings = window["strides"], before if before == after else 0, window["dilations"]
    post_ops = post_ops_in_torch(keys.post_ops)

    def forward(x: Any, weights: Any, *rest: Any) -> Any:
        x = x if before == after else torch.nn.functional.pad(x, uneven)
        y = convolve(x, weights, rest[0] if keys.bias else None, *settings, window["group"])
        operands = [item.view(-1, *[1] * count) if item.ndim == 1 else item for item in rest]
        return post_ops(y, operands[keys.bias :])

    return TorchOp(forward)


def onnx(keys: ConvKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> OnnxNode | None:
    if keys.post_ops:
        return None
    # As in a model, the weights are constants, which the runtime may repack ahead of the calls.
    constants = dict(zip(("weights", "bias"), inputs[1:], strict=False))
    return OnnxNode("Conv", (0, *constants), _attributes(keys, sizes), constants)
