"""Grid sample in PyTorch and ONNX. None where a peer has no such op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith.ops.grid.keys import PADDINGS, TORCH_MODES, GridKeys
from opsmith.ops.oracle import Array, Sizes
from opsmith.ops.peers import OnnxNode, TorchOp


def pytorch(keys: GridKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> TorchOp | None:
    """It gives contiguous results whatever the layout, and is not made to turn them."""
    import torch

    dims = len(keys.spatial_dims)
    if dims == 3 and keys.mode == "cubic":
        return None
    options = TORCH_MODES.index(keys.mode), PADDINGS.index(keys.padding_mode), keys.align_corners
    op = getattr(torch.ops.aten, f"grid_sampler_{dims}d{'_backward' * keys.op.endswith('grad')}")

    def sample(x: Any, grid: Any) -> Any:
        return op(x.movedim(keys.channel_dim, 1), grid, *options).movedim(1, keys.channel_dim)

    def gradients(grad: Any, x: Any, grid: Any) -> Any:
        images = (image.movedim(keys.channel_dim, 1) for image in (grad, x))
        return op(*images, grid, *options, [True, True])[0].movedim(1, keys.channel_dim)

    return TorchOp(gradients if keys.op.endswith("grad") else sample)


def onnx(keys: GridKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> OnnxNode | None:
    if keys.op != "grid_sample" or keys.layout != "nchw":
        return None
    attributes = {"mode": keys.mode, "padding_mode": keys.padding_mode}
    return OnnxNode("GridSample", (0, 1), attributes | {"align_corners": int(keys.align_corners)})
