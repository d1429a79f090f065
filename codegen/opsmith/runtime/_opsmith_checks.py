# SPDX-License-Identifier: MIT
"""Refusing a call whose arrays or values do not suit the kernel."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ._opsmith_arrays import Operand, is_dense, numpy_dtype, overlaps_itself
from ._opsmith_plan import Call, Signature, Tensor


class UnsupportedError(RuntimeError):
    """The device lacks something that the kernel needs."""


def checked_dtypes(signature: Signature, operands: list[Operand]) -> list[np.dtype[Any]]:
    """Every tensor's type. Those of a size class all follow the first of them."""
    chosen: dict[str, np.dtype[Any]] = {}
    dtypes = []
    for slot, tensor in enumerate(signature.tensors):
        given = operands[slot].dtype if slot < len(operands) else None
        if _is_size_class(tensor) and tensor.dtype not in chosen:
            assert given is not None
            if given.itemsize != tensor.size or given.hasobject:
                needs = f"elements of {tensor.size} bytes, not {given}"
                raise TypeError(f"{signature.name}: {tensor.name} must have {needs}")
            chosen[tensor.dtype] = given
        wanted = chosen[tensor.dtype] if _is_size_class(tensor) else numpy_dtype(tensor.dtype)
        if given is not None and given != wanted:
            raise TypeError(f"{signature.name}: {tensor.name} must be {wanted}, not {given}")
        dtypes.append(wanted)
    return dtypes


def completed(
    signature: Signature, values: dict[str, Any], operands: list[Operand]
) -> dict[str, Any]:
    """The keywords, checked against the extents that the arrays show and filled from them."""
    shown = {
        name: operands[slot].shape if dim is None else operands[slot].shape[dim]
        for name, (slot, dim) in signature.extents.items()
        if slot < len(operands) and (dim is None or dim < len(operands[slot].shape))
    }
    for name, value in values.items():
        if name not in signature.values and name not in signature.extents:
            takes = ", ".join(signature.values) or "none"
            raise TypeError(f"{signature.name}: {name} is no run-time value; it takes {takes}")
        if shown.get(name, value) != value:
            raise ValueError(
                f"{signature.name}: {name} is {value}, but an array shows {shown[name]}"
            )
    for name, (slot, dim) in signature.strides.items():
        if slot < len(operands) and dim < len(operands[slot].shape):
            shown.setdefault(name, operands[slot].strides_under(signature.tensors[slot].view)[dim])
    values = {**shown, **values}
    if missing := [f"{name}=" for name in signature.values if name not in values]:
        fix = ", ".join(missing) + ", or out=" * bool(signature.strides)
        raise TypeError(f"{signature.name}: no input shows these, so pass {fix}")
    return values


def refuse_overlap(
    signature: Signature, operands: list[Operand], spans: list[int], in_place: bool
) -> None:
    for slot in range(len(signature.inputs), len(operands)):
        target = operands[slot]
        if target.read_only:
            raise ValueError(f"{signature.name}: {signature.tensors[slot].name} is read-only")
        for earlier in range(in_place, slot):
            if _overlap(target, spans[slot], operands[earlier], spans[earlier]):
                names = " overlaps ".join(signature.tensors[n].name for n in (slot, earlier))
                raise ValueError(f"{signature.name}: {names}: give it memory of its own")


def check_workspace(
    signature: Signature, workspace: Operand, size: int, operands: list[Operand], spans: list[int]
) -> None:
    name, span = f"{signature.name}: the workspace", workspace.bytes_spanned
    if workspace.read_only:
        raise ValueError(f"{name} is read-only")
    if workspace.dtype.hasobject:
        raise TypeError(f"{name} must hold plain numbers, not {workspace.dtype}")
    if not is_dense(workspace):
        raise ValueError(f"{name} must be contiguous")
    for slot, operand in enumerate(operands):
        if _overlap(workspace, span, operand, spans[slot]):
            other = signature.tensors[slot].name
            raise ValueError(f"{name} overlaps {other}: give it memory of its own")
    if span < size:
        raise ValueError(f"{name} must have {size} contiguous bytes, not {span}")


def _overlap(a: Operand, a_bytes: int, b: Operand, b_bytes: int) -> bool:
    if isinstance(a.array, np.ndarray) and isinstance(b.array, np.ndarray):
        return bool(np.shares_memory(a.array, b.array))
    if a.memory is None or b.memory is None or a.memory != b.memory:
        return False
    return max(a.offset, b.offset) < min(a.offset + a_bytes, b.offset + b_bytes)


def check_layouts(call: Call, operands: list[Operand]) -> None:
    """The outputs' shapes and strides, and the strides of device arrays."""
    signature = call.signature
    tensors, count = signature.tensors, len(signature.inputs)
    for slot, operand in enumerate(operands):
        name = f"{signature.name}: {tensors[slot].name}"
        if slot >= count and operand.shape != call.output_shapes[slot - count]:
            shape = list(call.output_shapes[slot - count])
            raise ValueError(f"{name} must have shape {shape}, not {list(operand.shape)}")
        if slot >= count and overlaps_itself(operand):
            raise ValueError(f"{name} overlaps itself: give each element memory of its own")
        wanted = call.strides_of(slot)
        if operand.memory is not None and not operand.has_strides(wanted):
            found = [step // operand.dtype.itemsize for step in operand.strides]
            raise ValueError(
                f"{name} must have strides {list(wanted)}, in elements, not {found}: "
                "pass a dense copy, or declare its strides with `views`"
            )


def bad_index_message(call: Call, read: Callable[[int], np.ndarray[Any, Any]]) -> str:
    """A kernel only says that there was one, so the inputs are searched. `read` takes a slot."""
    name = call.signature.name
    for slot, lengths, are_offsets, ignored in call.index_limits:
        values, tensor = read(slot), call.signature.inputs[slot].name
        bounds = np.array(lengths, np.int64)
        if are_offsets:
            bad = (values < 0) | (values > bounds[0])
            bad[1:] |= values[1:] < values[:-1]
        elif len(lengths) == 1:
            bad = (values < -lengths[0]) | (values >= lengths[0])
        else:
            bad = (values < -bounds) | (values >= bounds)
        if ignored is not None:  # one such coordinate hides its whole tuple
            skipped = values == ignored
            bad &= ~(skipped if len(lengths) == 1 else skipped.any(axis=-1, keepdims=True))
        if not bad.any():
            continue
        place = [int(n) for n in np.unravel_index(bad.argmax(), bad.shape)]
        found = f"{name}: {tensor}{place or ''} is {values[tuple(place)]}"
        if are_offsets:
            return f"{found}, but offsets must not decrease, and must lie from 0 to {lengths[0]}"
        length = lengths[place[-1] if len(lengths) > 1 else 0]
        return f"{found}: an index is out of range for its axis, whose length is {length}"
    return f"{name}: an index is out of range for its axis"


def _is_size_class(tensor: Tensor) -> bool:
    return tensor.dtype == f"b{tensor.size}"


def whole_numbers(values: Mapping[str, Any]) -> dict[str, Any]:
    whole: dict[str, Any] = {}
    for name, value in values.items():
        if type(value) is int:
            whole[name] = value
            continue
        try:
            is_list = isinstance(value, (tuple, list, range)) or np.ndim(value) > 0
            whole[name] = tuple(map(operator.index, value)) if is_list else operator.index(value)
        except TypeError:
            raise TypeError(
                f"{name} must be a whole number or a list of them, not {value!r}"
            ) from None
    return whole
