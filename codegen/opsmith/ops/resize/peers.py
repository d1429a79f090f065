"""Resize in PyTorch and ONNX. None where a peer has no such op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.ops.oracle import Array, Sizes
from opsmith.ops.peers import OnnxNode, TorchOp
from opsmith.ops.resize.in_torch import FORMS, keys_of
from opsmith.ops.resize.keys import ResizeKeys


def pytorch(keys: ResizeKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> TorchOp | None:
    import torch

    from opsmith.ops.formulas.in_torch import post_ops_in_torch

    count, steps = len(keys.spatial_dims), getattr(keys, "post_ops", ())
    matches = (
        (form, aligns)
        for form in FORMS
        for aligns in (False, True)
        if form.dims == count and _means_the_same(keys, keys_of(form.mode, aligns, form.antialias))
    )
    form, aligns = next(matches, (None, False))
    if form is None:
        return None
    options = [*[aligns] * form.interpolates, *(scale and float(scale) for scale in keys.ratios)]

    def theirs(tensor: Any) -> Any:
        return tensor.movedim(keys.channel_dim, 1)

    def ours(tensor: Any) -> Any:
        return tensor.movedim(1, keys.channel_dim)

    if keys.op == "resize_grad":
        backward = getattr(torch.ops.aten, f"{form.name}_backward")
        shapes = keys.spatial(inputs[0].shape), np.moveaxis(out, keys.channel_dim, 1).shape

        def gradient(grad: Any, **into: Any) -> Any:
            return ours(backward(theirs(grad), *shapes, *options, **into))

        return TorchOp(gradient, lambda to, grad: gradient(grad, grad_input=theirs(to)))
    op, post_ops = getattr(torch.ops.aten, form.name), post_ops_in_torch(steps)
    extents = keys.spatial(out.shape)

    def forward(x: Any, *operands: Any, **into: Any) -> Any:
        resized = op(theirs(x), extents, *options, **into)
        shaped = [y.view(-1, *[1] * count) if y.ndim == 1 else theirs(y) for y in operands]
        return ours(post_ops(resized, shaped))

    return TorchOp(forward, None if steps else lambda to, x: forward(x, out=theirs(to)))


def _means_the_same(keys: ResizeKeys, theirs: dict[str, Any]) -> bool:
    given = {name: getattr(keys, name) for name in (*theirs, "antialias", "exclude_outside")}
    return given == {"antialias": False, "exclude_outside": False} | theirs


def onnx(keys: ResizeKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> OnnxNode | None:
    if keys.op != "resize" or bool(getattr(keys, "post_ops", None)):
        return None
    names = "mode", "coordinate_transformation_mode", "nearest_mode", "cubic_coeff_a"
    attributes = {name: getattr(keys, name) for name in names}
    attributes |= {name: int(getattr(keys, name)) for name in ("exclude_outside", "antialias")}
    if keys.scales is None:
        return OnnxNode("Resize", (0, "", "", "sizes"), attributes, {"sizes": np.array(out.shape)})
    scales = keys.with_spatial([1.0] * out.ndim, [float(scale or 1) for scale in keys.ratios])
    return OnnxNode("Resize", (0, "", "scales"), attributes, {"scales": np.array(scales, "f4")})
