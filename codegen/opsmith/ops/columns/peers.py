"""im2col and col2im in PyTorch and ONNX. None where a peer has no such op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.ops.columns.problem import ColumnKeys
from opsmith.ops.oracle import Array, Sizes
from opsmith.ops.peers import OnnxNode, TorchOp
from opsmith.ops.windows.oracle import window_attributes


def pytorch(keys: ColumnKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> TorchOp | None:
    import torch

    window = window_attributes(keys, keys.kernel_shape, sizes)
    count = len(keys.spatial_dims)
    if count > 2 or window["pads"][:count] != window["pads"][count:]:
        return None
    # It has only two spatial dims, so one is given a height of 1.
    flat = count == 1
    taps, dilations, strides = (
        [1] * flat + window[key] for key in ("kernel_shape", "dilations", "strides")
    )
    settings: tuple[Any, ...] = (taps, dilations, [0] * flat + window["pads"][:count], strides)
    aten = torch.ops.aten
    if keys.op == "im2col":
        shape = (*inputs[0].shape[:2], *[1] * flat, *inputs[0].shape[2:])
        if keys.has_patches or keys.result_dtype != keys.dtype:

            def ordered(image: Any) -> Any:
                columns = aten.im2col(image.view(shape), *settings)
                return columns.mT if keys.has_patches else columns

            like = {"dtype": getattr(torch, out.dtype.name)}
            return TorchOp(
                lambda image: ordered(image).to(**like).contiguous(),
                lambda to, image: to.copy_(ordered(image)),
            )
        return TorchOp(
            lambda image: aten.im2col(image.view(shape), *settings),
            lambda to, image: aten.im2col.out(image.view(shape), *settings, out=to),
        )
    size = [1] * flat + list(out.shape[2:])

    def theirs(columns: Any) -> Any:
        return columns.mT if keys.has_patches else columns

    return TorchOp(
        lambda columns: aten.col2im(theirs(columns), size, *settings),
        lambda to, columns: aten.col2im.out(theirs(columns), size, *settings, out=to),
    )


def onnx(keys: ColumnKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> OnnxNode | None:
    if keys.op == "im2col" or keys.has_patches:
        return None
    window = window_attributes(keys, keys.kernel_shape, sizes)
    constants = {"image": np.array(out.shape[2:]), "block": np.array(window.pop("kernel_shape"))}
    return OnnxNode("Col2Im", (0, "image", "block"), window, constants)
