"""Resize, grid sample and segment softmax. `jobs.sampling` explains the arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opsmith.torch.jobs import bags
from opsmith.torch.jobs import sampling as jobs
from opsmith.torch.jobs.windows import image
from opsmith.torch.ops.defining import Call, Op, Tensors, batch_first, empty, register
from opsmith.torch.running import Planned, aten_op

_RESIZE = (
    "SymInt[] size, bool channels_last, float[] scales, str mode, bool align_corners, "
    "bool antialias"
)
_GRID = "Tensor x, Tensor grid, bool channels_last, int mode, int padding, bool align_corners"


class _ImageOp(Op):
    def vmap(self, size: int, dims: Sequence[int | None], *arguments: Any) -> Any:
        """The batch joins the samples."""
        pairs = zip(arguments, dims, strict=True)
        joined = (
            batch_first(x, d, size).flatten(0, 1) if isinstance(x, Tensor) else x for x, d in pairs
        )
        result = self.op(*joined)
        if isinstance(result, tuple):
            return tuple(item.unflatten(0, (size, -1)) for item in result)
        return result.unflatten(0, (size, -1))


def _resizing(call: Call) -> tuple[Any, ...]:
    return call.channels_last, call.scales, call.mode, call.align_corners, call.antialias


class Resize(_ImageOp):
    schema = f"resize(Tensor x, {_RESIZE}) -> Tensor"
    run = Planned(jobs.resize)

    def fake(self, *arguments: Any) -> Any:
        return empty(arguments[0], image(*arguments[:3]))

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        return {"x": resize_grad(grad, call.shapes["x"][2:], *_resizing(call))}


class ResizeGrad(Resize):
    schema = f"resize_grad(Tensor grad, {_RESIZE}) -> Tensor"
    run = Planned(jobs.resize_grad)

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        return {"grad": resize(grad, call.shapes["grad"][2:], *_resizing(call))}


class GridSample(_ImageOp):
    schema = f"grid_sample({_GRID}) -> Tensor"
    saves = ("x", "grid")
    run = Planned(jobs.grid_sample)

    def fake(self, *arguments: Any) -> Any:
        x, grid, channels_last, *_ = arguments
        return empty(x, image(x, grid.shape[1:-1], channels_last))

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        given = (getattr(call, name) for name in self.names)
        return dict(zip(self.saves, grid_sample_grad(grad, *given), strict=True))

    def jvp(self, call: Call, tangents: Tensors) -> Tensor:
        if "grid" in tangents:
            raise NotImplementedError("grid_sample has no forward-mode derivative by its grid")
        return super().jvp(call, tangents)


class GridSampleGrad(_ImageOp):
    schema = f"grid_sample_grad(Tensor grad, {_GRID}) -> (Tensor, Tensor)"
    run = Planned(jobs.grid_sample_grad)

    def fake(self, *arguments: Any) -> Any:
        return tuple(empty(arguments[1], item) for item in jobs.grid_gradients(*arguments[1:4]))

    def stand_in(self, *arguments: Any) -> Any:
        grad, x, grid, _, *settings = arguments
        return aten_op(f"grid_sampler_{x.ndim - 2}d_backward")(grad, x, grid, *settings, [True] * 2)


class SegmentSoftmax(Op):
    schema = "segment_softmax(Tensor data, Tensor offsets) -> Tensor"
    saves = ("output", "offsets")
    run = Planned(bags.softmax)

    def fake(self, *arguments: Any) -> Any:
        return arguments[0].new_empty(arguments[0].shape)

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        return {"data": segment_softmax_grad(grad, call.output, call.offsets)}

    def jvp(self, call: Call, tangents: Tensors) -> Tensor:
        """Its Jacobian is symmetric."""
        tangent: Tensor = segment_softmax_grad(tangents["data"], call.output, call.offsets)
        return tangent


class SegmentSoftmaxGrad(SegmentSoftmax):
    schema = "segment_softmax_grad(Tensor grad, Tensor result, Tensor offsets) -> Tensor"

    def stand_in(self, *arguments: Any) -> Any:
        grad, result, offsets = arguments
        rows = torch.arange(grad.shape[0], device=grad.device)
        owners = torch.searchsorted(offsets.contiguous(), rows, right=True)
        dots = grad.new_zeros(offsets.shape[0] + 1, *grad.shape[1:]).index_add(
            0, owners, grad * result
        )
        return result * (grad - dots.index_select(0, owners))


resize, resize_grad = register(Resize), register(ResizeGrad)
grid_sample, grid_sample_grad = register(GridSample), register(GridSampleGrad)
segment_softmax, segment_softmax_grad = register(SegmentSoftmax), register(SegmentSoftmaxGrad)
