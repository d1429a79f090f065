"""Pools, fold and unfold, over any number of leading dims. `jobs.windows` explains a window."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opsmith.torch.jobs import windows as jobs
from opsmith.torch.ops.defining import Call, Op, Tensors, batch_first, empty, register
from opsmith.torch.ops.indexing import take
from opsmith.torch.running import Planned

_POOL = "SymInt[] window, str mode, bool channels_last"
_AVERAGE = f"{_POOL}, bool counts_pads, SymInt divisor"


class _WindowOp(Op):
    def vmap(self, size: int, dims: Sequence[int | None], *arguments: Any) -> Any:
        pairs = zip(arguments, dims, strict=True)
        return self.op(*(batch_first(x, d, size) if isinstance(x, Tensor) else x for x, d in pairs))


def _pool_of(call: Call) -> tuple[Any, ...]:
    return call.window, call.mode, call.channels_last


def _size_of(call: Call) -> Sequence[int]:
    return call.shapes["x"][-jobs.axes_of(call.window, call.mode) :]  # type: ignore[no-any-return]


def _at_maxima(x: Tensor, indices: Tensor, call: Call) -> Tensor:
    first = x.ndim - jobs.axes_of(call.window, call.mode)
    planes, places = (t.reshape(*t.shape[:first], t.shape[first:].numel()) for t in (x, indices))
    return take(planes, first, places, True, True).reshape(indices.shape)


class MaxPool(_WindowOp):
    schema = f"max_pool(Tensor x, {_POOL}) -> Tensor"
    run = Planned(jobs.max_pool)

    def fake(self, *arguments: Any) -> Any:
        return empty(arguments[0], jobs.pooled(*arguments))

    def stand_in(self, *arguments: Any) -> Any:
        return max_pool_indices(*arguments)[0]


class MaxPoolIndices(_WindowOp):
    schema = f"max_pool_indices(Tensor x, {_POOL}) -> (Tensor, Tensor)"
    saves = ("output",)
    run = Planned(jobs.max_pool_indices)

    def fake(self, *arguments: Any) -> Any:
        x, out = arguments[0], jobs.pooled(*arguments)
        return empty(x, out), empty(x, out._replace(dtype=torch.int64))

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        return {"x": max_pool_grad(grad, call.output, _size_of(call), *_pool_of(call))}

    def jvp(self, call: Call, tangents: Tensors) -> Tensor:
        return _at_maxima(tangents["x"], call.output, call)


class MaxPoolGrad(_WindowOp):
    schema = f"max_pool_grad(Tensor grad, Tensor indices, SymInt[] size, {_POOL}) -> Tensor"
    saves = ("indices",)
    run = Planned(jobs.max_pool_grad)

    def fake(self, *arguments: Any) -> Any:
        grad, _, size, _, _, channels_last = arguments
        return empty(grad, jobs.image(grad, size, channels_last))

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        return {"grad": _at_maxima(grad, call.indices, call)}


class AvgPool(_WindowOp):
    schema = f"avg_pool(Tensor x, {_AVERAGE}) -> Tensor"
    run = Planned(jobs.avg_pool)

    def fake(self, *arguments: Any) -> Any:
        return empty(arguments[0], jobs.pooled(*arguments[:4]))

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        settings = *_pool_of(call), call.counts_pads, call.divisor
        return {"x": avg_pool_grad(grad, _size_of(call), *settings)}


class AvgPoolGrad(_WindowOp):
    schema = f"avg_pool_grad(Tensor grad, SymInt[] size, {_AVERAGE}) -> Tensor"
    run = Planned(jobs.avg_pool_grad)

    def fake(self, *arguments: Any) -> Any:
        grad, size, _, _, channels_last, _, _ = arguments
        return empty(grad, jobs.image(grad, size, channels_last))

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        return {"grad": avg_pool(grad, *_pool_of(call), call.counts_pads, call.divisor)}


class Unfold(_WindowOp):
    schema = "unfold(Tensor image, SymInt[] window) -> Tensor"
    run = Planned(jobs.unfold)

    def fake(self, *arguments: Any) -> Any:
        return empty(arguments[0], jobs.unfolded(*arguments))

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        return {"image": fold(grad, call.shapes["image"][-(len(call.window) // 4) :], call.window)}


class Fold(_WindowOp):
    schema = "fold(Tensor columns, SymInt[] size, SymInt[] window) -> Tensor"
    run = Planned(jobs.fold)

    def fake(self, *arguments: Any) -> Any:
        return empty(arguments[0], jobs.folded(*arguments))

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        return {"columns": unfold(grad, call.window)}


max_pool, max_pool_indices = register(MaxPool), register(MaxPoolIndices)
max_pool_grad = register(MaxPoolGrad)
avg_pool, avg_pool_grad = register(AvgPool), register(AvgPoolGrad)
unfold, fold = register(Unfold), register(Fold)
