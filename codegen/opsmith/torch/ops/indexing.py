"""Gathers and scatters along `dim`. If an op `wraps`, a negative index counts from the end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from opsmith.torch.jobs import indexing as jobs
from opsmith.torch.ops.defining import Call, Op, Tensors, batch_first, register
from opsmith.torch.running import Planned

_HOW = "bool by_element, bool wraps"


def _batched_index(
    index: Tensor,
    batch_dim: int | None,
    size: int,
    dim: int,
    shape: Sequence[int],
    by_element: bool,
) -> tuple[Tensor, bool]:
    """An index for a batch of data of this shape, and whether it is by element."""
    if batch_dim is None and not by_element:
        return index, False
    index = batch_first(index, batch_dim, size)
    if by_element:
        return index, True
    count = index.shape[1:].numel()
    listed = index.reshape(size, *[1] * dim, count, *[1] * (len(shape) - dim - 1))
    return listed.expand(size, *shape[:dim], count, *shape[dim + 1 :]), True


def _unbatched(tensor: Tensor, dim: int | None) -> list[int]:
    return [extent for n, extent in enumerate(tensor.shape) if n != dim]


class Take(Op):
    schema = f"take(Tensor data, int dim, Tensor index, {_HOW}) -> Tensor"
    saves = ("index",)
    run = Planned(jobs.take)

    def fake(self, *arguments: Any) -> Any:
        data, dim, index, by_element, _ = arguments
        return data.new_empty(jobs.taken_shape(data.shape, dim, index, by_element))

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        how = call.by_element, call.wraps
        return {"data": take_grad(grad, call.dim, call.index, call.shapes["data"], *how)}

    def vmap(self, size: int, dims: Sequence[int | None], *arguments: Any) -> Any:
        data, dim, index, by_element, wraps = arguments
        shape, own = _unbatched(data, dims[0]), _unbatched(index, dims[2])
        index, how = _batched_index(index, dims[2], size, dim, shape, by_element)
        taken = take(batch_first(data, dims[0], size), dim + 1, index, how, wraps)
        return taken if by_element else taken.reshape(size, *shape[:dim], *own, *shape[dim + 1 :])


class TakeGrad(Op):
    schema = f"take_grad(Tensor grad, int dim, Tensor index, SymInt[] shape, {_HOW}) -> Tensor"
    saves = ("index",)
    run = Planned(jobs.take_grad)

    def fake(self, *arguments: Any) -> Any:
        return arguments[0].new_empty(arguments[3])

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        return {"grad": take(grad, call.dim, call.index, call.by_element, call.wraps)}

    def vmap(self, size: int, dims: Sequence[int | None], *arguments: Any) -> Any:
        grad, dim, index, shape, by_element, wraps = arguments
        index, how = _batched_index(index, dims[2], size, dim, shape, by_element)
        grad = batch_first(grad, dims[0], size)
        grad = grad.reshape(index.shape) if how else grad
        return take_grad(grad, dim + 1, index, [size, *shape], how, wraps)


class Embed(Op):
    """Rows of a table, of which row `padding` gets no gradient."""

    schema = "embed(Tensor table, Tensor index, int padding) -> Tensor"
    saves = ("index",)
    run = Planned(lambda table, index, padding: jobs.take(table, 0, index, False, False))

    def fake(self, *arguments: Any) -> Any:
        table, index, _ = arguments
        return table.new_empty(*index.shape, table.shape[1])

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        summed = take_grad(grad, 0, call.index, call.shapes["table"], False, False)
        summed[call.padding].zero_()
        return {"table": summed}

    def vmap(self, size: int, dims: Sequence[int | None], *arguments: Any) -> Any:
        if dims[0] is not None:
            return super().vmap(size, dims, *arguments)
        table, index, padding = arguments
        return embed(table, batch_first(index, dims[1], size), padding)


class _Scatter:
    """One call's index, for the derivatives to move other tensors by."""

    def __init__(self, call: Call) -> None:
        self.call, self.how = call, (call.by_element, call.wraps)

    def take(self, data: Tensor) -> Tensor:
        return take(data, self.call.dim, self.call.index, *self.how)

    def put(self, data: Tensor, updates: Tensor, reduction: str, include_self: bool) -> Tensor:
        call = self.call
        return put(data, call.dim, call.index, updates, reduction, include_self, *self.how)

    def filled(self, like: Tensor, name: str, value: float) -> Tensor:
        return like.new_full((), value).expand(self.call.shapes[name])

    def cleared(self, data: Tensor) -> Tensor:
        """With 0 wherever the data took no part."""
        if self.call.include_self and self.call.reduction != "none":
            return data
        return self.put(data, self.filled(data, "updates", 0), "none", True)


class Put(Op):
    """With `reduction` "none", "add" or "mean"."""

    schema = (
        "put(Tensor data, int dim, Tensor index, Tensor updates, str reduction, "
        f"bool include_self, {_HOW}) -> Tensor"
    )
    saves: ClassVar[tuple[str, ...]] = ("index",)
    run = Planned(jobs.put)

    def fake(self, *arguments: Any) -> Any:
        return arguments[0].new_empty(arguments[0].shape)

    def stand_in(self, *arguments: Any) -> Any:
        return put_nonlinear(*arguments) if arguments[4] in ("mul", "min", "max") else None

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        scatter = _Scatter(call)
        if call.reduction == "mean":  # counted in float32, since a half would stop at 256 or so
            like = grad.new_empty((), dtype=torch.promote_types(grad.dtype, torch.float32))
            ones = scatter.filled(like, "data", 1), scatter.filled(like, "updates", 1)
            grad = (grad / scatter.put(*ones, "add", call.include_self)).to(grad.dtype)
        makers = {"data": scatter.cleared, "updates": scatter.take}
        return {name: makers[name](grad) for name in call.needs}

    def jvp(self, call: Call, tangents: Tensors) -> Tensor:
        scatter, like = _Scatter(call), next(iter(tangents.values()))
        data, updates = (tangents.get(x, scatter.filled(like, x, 0)) for x in ("data", "updates"))
        return scatter.put(data, updates, call.reduction, call.include_self)

    def vmap(self, size: int, dims: Sequence[int | None], *arguments: Any) -> Any:
        data, dim, index, updates, reduction, include_self, by_element, wraps = arguments
        index, how = _batched_index(
            index, dims[2], size, dim, _unbatched(data, dims[0]), by_element
        )
        data, updates = batch_first(data, dims[0], size), batch_first(updates, dims[3], size)
        return self.op(data, dim + 1, index, updates, reduction, include_self, how, wraps)


class PutNonlinear(Put):
    """With "mul", "min" or "max", whose derivatives read the values."""

    schema = Put.schema.replace("put", "put_nonlinear", 1)
    saves = ("index", "data", "updates", "output")

    def stand_in(self, *arguments: Any) -> Any:
        return None

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        scatter = _Scatter(call)
        # PyTorch lets data that equals the result take a share even where it took no part.
        of_data, of_updates = _slopes(scatter, ties_with_data=True)
        grads = {"data": scatter.cleared(grad * of_data)} if "data" in call.needs else {}
        return grads | {"updates": scatter.take(grad) * of_updates}

    def jvp(self, call: Call, tangents: Tensors) -> Tensor:
        scatter = _Scatter(call)
        slopes = zip(("data", "updates"), _slopes(scatter, call.include_self), strict=True)
        data, updates = (
            tangents[name] * slope if name in tangents else torch.zeros_like(slope)
            for name, slope in slopes
        )
        return scatter.put(data, updates, "add", call.include_self)


def _slopes(scatter: _Scatter, ties_with_data: bool) -> tuple[Tensor, Tensor]:
    """How the result moves with each element of the data, and with each update."""
    call = scatter.call
    if call.reduction == "mul":
        return _other_factors(scatter)
    wide = torch.promote_types(call.data.dtype, torch.float32)
    data_wins = (call.data == call.output).to(wide)
    update_wins = (call.updates == scatter.take(call.output.detach())).to(wide)
    winners = scatter.put(data_wins, update_wins, "add", ties_with_data)
    shares = data_wins / winners, update_wins / scatter.take(winners)
    return shares[0].to(call.data.dtype), shares[1].to(call.data.dtype)


def _other_factors(scatter: _Scatter) -> tuple[Tensor, Tensor]:
    """Zeros are set apart, since nothing can be divided by them."""
    call = scatter.call

    def parts(x: Tensor) -> list[Tensor]:
        is_zero = x == 0
        return [x.masked_fill(is_zero, 1), is_zero.to(x.dtype), x.masked_fill(~is_zero, 0)]

    def others(totals: Sequence[Tensor], own: Sequence[Tensor]) -> Tensor:
        # A lone other zero is kept as a factor, so that second derivatives see it.
        zeros, lone_zero = totals[1] - own[1], totals[2] - own[2]
        return totals[0] / own[0] * torch.where(zeros == 1, lone_zero, (zeros == 0).to(zeros.dtype))

    data, updates = parts(call.data), parts(call.updates)
    triples = zip(data, updates, ("mul", "add", "add"), strict=True)
    totals = [scatter.put(*triple, call.include_self) for triple in triples]
    return others(totals, data), others([scatter.take(total) for total in totals], updates)


take, take_grad, embed = register(Take), register(TakeGrad), register(Embed)
put, put_nonlinear = register(Put), register(PutNonlinear)
