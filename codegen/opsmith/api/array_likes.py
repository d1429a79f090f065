"""What `opsmith.run` makes of lists, and of whatever else is not yet an array."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np

from opsmith.dtypes import DTYPES, FLOAT_NAMES
from opsmith.support import support

_PROTOCOLS = ("__dlpack_device__", "queue", "operand", "__cuda_array_interface__")
UNTYPED = (list, tuple, range, int, float)
_NUMBERS = {name for name, dtype in DTYPES.items() if dtype.is_float or dtype.is_integer}


def as_array(given: Any, slot: int) -> Any:
    """An array that a kernel takes must reach it as it is, since NumPy's view may say less."""
    if isinstance(given, np.ndarray | np.generic) or any(hasattr(given, x) for x in _PROTOCOLS):
        has_layout = hasattr(given, "shape") and hasattr(given, "dtype")
        return given if has_layout else support("dlpack").as_numpy(given, "run")
    _refuse_masks(given)
    array = np.asarray(given)
    if array.dtype.hasobject:
        raise TypeError(f"run takes arrays, and what NumPy makes numbers of, not {type(given)}")
    may_be_indices = slot > 0 and array.size == 0 and type(given) in UNTYPED
    return array.astype(np.int64) if may_be_indices else array


def _refuse_masks(given: Any) -> None:
    """`np.asarray` would drop them."""
    if isinstance(given, np.ndarray):
        support("owners").refuse_masked(given, "run: a listed array")
    elif isinstance(given, Sequence) and not isinstance(given, str | memoryview):
        are_numbers = all(issubclass(kind, Number) for kind in {*map(type, given)})
        for item in () if are_numbers else given:
            _refuse_masks(item)


def with_types(given: Sequence[Any], arrays: Sequence[Any], signature: Any) -> tuple[Any, ...]:
    """Python's numbers have no type of their own, so they take the one that the kernel needs."""
    typed = list(arrays)
    for slot, tensor in enumerate(signature.inputs[: len(given)]):
        if type(given[slot]) in UNTYPED and tensor.dtype in _NUMBERS:
            wanted = support("arrays").numpy_dtype(tensor.dtype)
            if tensor.dtype in FLOAT_NAMES or arrays[slot].dtype.kind in "biu":
                typed[slot] = np.array(given[slot], wanted)  # which refuses to overflow
    return tuple(typed)
