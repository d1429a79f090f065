"""Gathers, scatters and the gradient of an embedding."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opsmith.torch.accepting import (
    FLOATS,
    MOVABLE,
    NUMBERS,
    are_plain,
    axis_of,
    elements_fit,
    is_readable,
    slices_fit,
)
from opsmith.torch.indexing import REDUCTIONS
from opsmith.torch.jobs import indexing as jobs
from opsmith.torch.overrides.rules import gather_pays
from opsmith.torch.running import BadIndexError, Run, aten_op

Offer = Callable[..., Run | None]


def _gather(data: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Run | None:
    axis = axis_of(data, dim, index) if are_plain(MOVABLE, data, index) else None
    if axis is None or not elements_fit(data, axis, index) or not gather_pays(data, axis, index):
        return None
    return jobs.take(data, axis, index, True, False)


def _index_select(data: Tensor, dim: int, index: Tensor) -> Run | None:
    axis = axis_of(data, dim, index) if are_plain(MOVABLE, data, index) else None
    if axis is None or index.ndim != 1:
        return None
    return jobs.take(data, axis, index, False, False)


def _overlap(a: Tensor, b: Tensor) -> bool:
    """By address, since two storages may be views of one NumPy array."""
    first, second = a.untyped_storage(), b.untyped_storage()
    return bool(-second.nbytes() < second.data_ptr() - first.data_ptr() < first.nbytes())


def _put(
    in_place: bool,
    by_element: bool,
    data: Tensor,
    dim: int,
    index: Tensor,
    updates: Tensor,
    reduction: str | None,
    include_self: bool = True,
) -> Run | None:
    dtypes = MOVABLE if reduction == "none" else NUMBERS
    axis = axis_of(data, dim, index) if are_plain(dtypes, data, index, updates) else None
    if axis is None or reduction is None or (in_place and not data.is_contiguous()):
        return None
    if not (elements_fit if by_element else slices_fit)(data, axis, index, updates):
        return None
    if by_element and updates.shape != index.shape:
        return None
    return jobs.put(
        data, axis, index, updates, reduction, include_self, by_element, False, in_place
    )


def _in_place(name: str, offer: Offer, *arguments: Any, **options: Any) -> Run | None:
    """`name` is that of the op's form that makes a new tensor."""
    if (job := offer(True, *arguments, **options)) is None:
        return None
    dim, rest = arguments[1], [x for x in arguments[3:] if not isinstance(x, Tensor)]
    return _writing_once(
        job, lambda data, *given: aten_op(name)(data, dim, *given, *rest, **options)
    )


def _writing_once(job: Run, find_error: Run) -> Run:
    """After a bad index the good updates are written, so PyTorch must not write them again."""

    def run(data: Tensor, *given: Tensor) -> Any:
        if any(_overlap(data, tensor) for tensor in given):
            return None
        try:
            return job(data, *given)
        except BadIndexError as error:
            message = str(error)
        torch.autograd.graph.increment_version(data)
        find_error(data, *given)
        raise IndexError(message)

    return run


def _only_index(data: Tensor, indices: list[Tensor | None]) -> tuple[int, Tensor] | None:
    """The dim and the index, if there is one alone. Results then have the usual strides."""
    *others, index = indices
    if index is None or any(other is not None for other in others) or len(indices) > data.ndim:
        return None
    is_usual = are_plain(MOVABLE, data, index) and data.is_contiguous() and index.is_contiguous()
    return (len(others), index) if is_usual and axis_of(data, 0, index) is not None else None


def _index(data: Tensor, indices: list[Tensor | None]) -> Run | None:
    found = _only_index(data, indices)
    return found and jobs.take(data, *found, False, True)


def _index_put(
    data: Tensor, indices: list[Tensor | None], values: Tensor, accumulates: bool = False, *_: bool
) -> Run | None:
    found = _only_index(data, indices)
    if found is None or (values.dtype, values.device) != (data.dtype, data.device):
        return None
    if not is_readable(values) or (accumulates and data.dtype not in NUMBERS):
        return None
    dim, index = found
    shape = jobs.taken_shape(data.shape, dim, index, False)
    try:
        updates = values.expand(shape)
    except RuntimeError:
        return None
    job = jobs.put(
        data, dim, index, updates, "add" if accumulates else "none", True, False, True, True
    )
    return _writing_once(
        lambda data, index, values: job(data, index, values.expand(shape)),
        lambda data, index, _: aten_op("index.Tensor")(data, [*[None] * dim, index]),
    )


def _scatter(in_place: bool, data: Tensor, dim: int, index: Tensor, src: Tensor) -> Run | None:
    return _put(in_place, True, data, dim, index, src, "none")


def _scatter_value(in_place: bool, data: Tensor, dim: int, index: Tensor, value: Any) -> Run | None:
    try:
        filler = data.new_full((), value).expand(index.shape)
    except RuntimeError:  # it is out of the type's range
        return None
    job = _put(in_place, True, data, dim, index, filler, "none")
    return job and (lambda data, index: job(data, index, filler))


def _scatter_add(in_place: bool, data: Tensor, dim: int, index: Tensor, src: Tensor) -> Run | None:
    return _put(in_place, True, data, dim, index, src, "add")


def _scatter_reduce(in_place: bool, *given: Any, include_self: bool = True) -> Run | None:
    data, dim, index, src, reduce = given
    return _put(in_place, True, data, dim, index, src, REDUCTIONS.get(reduce), include_self)


def _index_add(in_place: bool, *given: Any, alpha: Any = 1) -> Run | None:
    data, dim, index, source = given
    return _put(in_place, False, data, dim, index, source, "add") if alpha == 1 else None


def _index_reduce(in_place: bool, *given: Any, include_self: bool = True) -> Run | None:
    data, dim, index, source, reduce = given
    reduction = None if reduce == "sum" else REDUCTIONS.get(reduce)
    return _put(in_place, False, data, dim, index, source, reduction, include_self)


def _embedding_backward(
    grad: Tensor, index: Tensor, rows: int, padding: int, scales: bool
) -> Run | None:
    if scales or not are_plain(FLOATS, grad, index) or grad.shape[:-1] != index.shape:
        return None
    if index.dtype != torch.int64:
        return None
    job = jobs.take_grad(grad, 0, index, (rows, grad.shape[-1]), False, False)

    def but_for_the_padding(grad: Tensor, index: Tensor) -> Tensor:
        summed = job(grad, index)
        summed[padding].zero_()
        return summed

    return but_for_the_padding if 0 <= padding < rows else job


_SCATTERS: dict[str, Offer] = {
    "scatter{}.src": _scatter,
    "scatter{}.value": _scatter_value,
    "scatter_add{}": _scatter_add,
    "scatter_reduce{}.two": _scatter_reduce,
    "index_add{}": _index_add,
    "index_reduce{}": _index_reduce,
}
OFFERS: dict[str, Offer] = {
    "gather": _gather,
    "index_select": _index_select,
    "index.Tensor": _index,
    "_index_put_impl_": _index_put,
    "embedding_dense_backward": _embedding_backward,
    **{name.format(""): partial(offer, False) for name, offer in _SCATTERS.items()},
    **{
        name.format("_"): partial(_in_place, name.format(""), offer)
        for name, offer in _SCATTERS.items()
    },
}
