"""Embedding bags and segments. `jobs.bags` explains the arguments.

A weighted sum is linear in the data, in the weights and in the gradient, so the derivatives of each
of its three ops are the other two.
"""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from opsmith.torch.jobs import bags as jobs
from opsmith.torch.ops.defining import Call, Op, Tensors, register
from opsmith.torch.ops.indexing import put, take, take_grad

_ENTRIES = "Tensor offsets, Tensor? indices, Tensor? weights, str reduction, int padding"


class _Bilinear(Op):
    def jvp(self, call: Call, tangents: Tensors) -> Tensor:
        terms = (
            self.op(*(tangent if name == moved else getattr(call, name) for name in self.names))
            for moved, tangent in tangents.items()
        )
        return reduce(operator.add, terms)


def _weighted_by(call: Call, weights: Tensor | None, reduction: str) -> tuple[Any, ...]:
    return call.offsets, call.indices, weights, reduction, call.padding


def _by_weights(call: Call, grad: Tensor, data: Tensor) -> Tensor | None:
    if "weights" not in call.needs:
        return None
    return bag_weights_grad(grad, call.offsets, call.indices, data, call.padding)


def segment_numbers(offsets: Tensor, rows: int) -> Tensor:
    """Of each row, from 1. Those before the first segment get 0, and those after it one more."""
    starts = offsets.new_ones(()).expand(offsets.shape)
    return put(offsets.new_zeros(rows + 1), 0, offsets, starts, "add", True, False, False).cumsum(
        0
    )[:-1]


class Bag(_Bilinear):
    schema = f"bag(Tensor data, {_ENTRIES}) -> Tensor"
    saves = ("data", "offsets", "indices", "weights")
    run = jobs.bag

    def fake(self, *arguments: Any) -> Any:
        data, offsets = arguments[:2]
        return data.new_empty(offsets.shape[0] - 1, *data.shape[1:])

    def stand_in(self, *arguments: Any) -> Any:
        data, offsets, indices, _, reduction, padding = arguments
        if reduction in ("sum", "mean"):
            return None
        if indices is not None:
            return bag_winners(data, offsets, indices, padding)[0]
        return scattered_segments(data, offsets, reduction, 0)

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        grads = {"weights": _by_weights(call, grad, call.data)}
        if "data" in call.needs:
            entries = _weighted_by(call, call.weights, call.reduction)
            grads["data"] = bag_grad(grad, *entries, call.shapes["data"][0])
        return grads


def scattered_segments(data: Tensor, offsets: Tensor, reduction: str, empty: float) -> Tensor:
    """A product, minimum or maximum of each segment, with ties sharing its gradient."""
    count, numbers = offsets.shape[0] - 1, segment_numbers(offsets, data.shape[0])
    # NaN equals no result, so it takes no share.
    start = data.new_full((), torch.nan).expand(count + 2, *data.shape[1:])
    out = put(start, 0, numbers, data, reduction, False, False, False)[1:-1]
    return out.masked_fill(along_rows(offsets.diff() == 0, data), empty)


def along_rows(values: Tensor, data: Tensor) -> Tensor:
    return values.reshape(values.shape[0], *[1] * (data.ndim - 1))


class BagGrad(_Bilinear):
    schema = f"bag_grad(Tensor grad, {_ENTRIES}, SymInt rows) -> Tensor"
    saves = ("grad", "offsets", "indices", "weights")
    run = jobs.bag_grad

    def fake(self, *arguments: Any) -> Any:
        return arguments[0].new_empty(arguments[-1], *arguments[0].shape[1:])

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        summed = bag(grad, *_weighted_by(call, call.weights, call.reduction))
        return {"grad": summed, "weights": _by_weights(call, call.grad, grad)}


class BagWeightsGrad(_Bilinear):
    schema = (
        "bag_weights_grad(Tensor grad, Tensor offsets, Tensor indices, Tensor data, int padding)"
        " -> Tensor"
    )
    saves = ("grad", "offsets", "indices", "data")
    run = jobs.bag_weights_grad

    def fake(self, *arguments: Any) -> Any:
        return arguments[0].new_empty(arguments[2].shape)

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        entries, rows = _weighted_by(call, grad, "sum"), call.shapes["data"][0]
        return {"grad": bag(call.data, *entries), "data": bag_grad(call.grad, *entries, rows)}


class BagWinners(Op):
    schema = (
        "bag_winners(Tensor data, Tensor offsets, Tensor indices, int padding) -> (Tensor, Tensor)"
    )
    saves = ("output",)
    run = jobs.bag_winners

    def fake(self, *arguments: Any) -> Any:
        data, offsets = arguments[:2]
        shape = offsets.shape[0] - 1, data.shape[1]
        return data.new_empty(shape), data.new_empty(shape, dtype=torch.int64)

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        sent = grad.masked_fill(call.output < 0, 0)
        return {"data": take_grad(sent, 0, call.output, call.shapes["data"], True, True)}

    def jvp(self, call: Call, tangents: Tensors) -> Tensor:
        return take(tangents["data"], 0, call.output, True, True).masked_fill(call.output < 0, 0)


class ClosedOffsets(Op):
    """Offsets with their end, from `kind` "lengths", "starts" or "offsets".

    It checks what PyTorch does, where that does not wait for a GPU.
    """

    schema = "closed_offsets(Tensor given, str kind, SymInt entries) -> Tensor"
    run = jobs.closed_offsets

    def fake(self, *arguments: Any) -> Any:
        given, kind, _ = arguments
        return given.new_empty(given.shape[0] + (kind != "offsets"))


bag, bag_grad, bag_weights_grad = register(Bag), register(BagGrad), register(BagWeightsGrad)
bag_winners, closed_offsets = register(BagWinners), register(ClosedOffsets)
