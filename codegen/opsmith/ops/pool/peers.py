"""Pooling in PyTorch and ONNX. None where a peer has no such op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith.ops.oracle import Array, Sizes
from opsmith.ops.peers import OnnxNode, TorchOp
from opsmith.ops.pool.keys import LpKeys, PoolKeys
from opsmith.ops.pool.oracle import Windows
from opsmith.ops.windows.oracle import window_attributes


def pytorch(keys: PoolKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> TorchOp | None:
    import torch

    from opsmith.ops.formulas.in_torch import post_ops_in_torch

    if keys.block or keys.op.startswith("lp"):  # PyTorch's takes no absolute values
        return None
    windows, count = Windows(keys, sizes), len(keys.spatial_dims)
    channels_last, flat = keys.layout == "nhwc", count == 1

    def theirs(tensor: Any) -> Any:
        tensor = tensor.movedim(-1, 1) if channels_last else tensor
        return tensor.unsqueeze(2) if flat else tensor

    def ours(tensor: Any) -> Any:
        tensor = tensor.squeeze(2) if flat else tensor
        return tensor.movedim(1, -1) if channels_last else tensor

    name, aten = f"{keys.op[:3]}_pool{max(count, 2)}d", torch.ops.aten
    settings: list[Any] = []
    if keys.kernel_shape is None:
        name, settings = f"adaptive_{name}", [[1] * flat + windows.pooled]
    else:
        window = window_attributes(keys, keys.kernel_shape, sizes)
        if window["pads"][:count] != window["pads"][count:] or (
            "avg" in name and set(window["dilations"]) != {1}
        ):
            return None
        taps, strides, dilations = (
            [1] * flat + window[key] for key in ("kernel_shape", "strides", "dilations")
        )
        settings = [taps, strides, [0] * flat + window["pads"][:count]]
        divisor = windows.fixed_divisor or None
        settings += (
            [dilations, keys.ceil_mode]
            if "max" in name
            else [keys.ceil_mode, getattr(keys, "count_include_pad", False), divisor]
        )

    if keys.op.endswith("grad"):
        if keys.kernel_shape is None:
            name, settings = f"{'_' * ('avg' in name)}{name}", []
        backward = getattr(aten, f"{name}{'_with_indices' * name.startswith('max')}_backward")
        x = theirs(torch.empty(out.shape, dtype=getattr(torch, out.dtype.name)))

        def gradient(grad: Any, *indices: Any, **into: Any) -> Any:
            return ours(backward(theirs(grad), x, *settings, *map(theirs, indices), **into))

        if keys.kernel_shape is None:
            return TorchOp(gradient)
        return TorchOp(gradient, lambda to, *given: gradient(*given, grad_input=theirs(to)))

    post_ops = post_ops_in_torch(getattr(keys, "post_ops", ()))

    def forward(x: Any, *operands: Any) -> Any:
        pooled = getattr(aten, name)(theirs(x), *settings)
        pooled = ours(pooled[0] if isinstance(pooled, tuple) else pooled)
        shaped = [windows.by_channel(item) if item.ndim == 1 else item for item in operands]
        return post_ops(pooled, shaped)

    return TorchOp(forward)


def onnx(keys: PoolKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> OnnxNode | None:
    if keys.layout != "nchw" or keys.op.endswith("grad") or bool(getattr(keys, "post_ops", None)):
        return None
    if getattr(keys, "divisor", None):
        return None
    op = {"max_pool": "MaxPool", "avg_pool": "AveragePool", "lp_pool": "LpPool"}[keys.op]
    attributes: dict[str, Any] = {"p": int(keys.p)} if isinstance(keys, LpKeys) else {}
    if keys.kernel_shape is None:
        return OnnxNode(f"Global{op}", (0,), attributes) if set(out.shape[2:]) == {1} else None
    attributes |= window_attributes(keys, keys.kernel_shape, sizes) | {
        "ceil_mode": int(keys.ceil_mode)
    }
    if keys.op == "avg_pool":
        attributes["count_include_pad"] = int(getattr(keys, "count_include_pad", False))
    return OnnxNode(op, (0,), attributes)
