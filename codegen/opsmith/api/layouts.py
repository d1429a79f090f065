"""How `opsmith.run` reads and writes arrays where they lie, in any order of their dims."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith.errors import SpecError
from opsmith.support import support

Strides = tuple[int, ...]


def given_strides(array: Any) -> Any:
    """In its library's own unit, or None. It is quick, for telling calls apart."""
    if hasattr(array, "strides"):
        return array.strides
    if hasattr(array, "stride"):
        is_strided = str(array.layout) == "torch.strided" and not array.is_nested
        return array.stride() if is_strided else None
    return getattr(array, "__cuda_array_interface__", {}).get("strides")


def _unusual_strides(array: Any) -> Strides | None:
    """In elements, if it is not dense and a kernel can follow them."""
    if not (strides := given_strides(array)) or 0 in (shape := tuple(array.shape)):
        return None
    if isinstance(array, np.ndarray) and not (array.flags.aligned and array.dtype.isnative):
        return None
    size = 1 if hasattr(array, "stride") else array.dtype.itemsize
    dims = zip(shape, strides, support("sizes").dense_strides(shape), strict=True)
    steps = [(step, dense * size) for extent, step, dense in dims if extent > 1]
    if all(step == dense for step, dense in steps) or any(x < 0 or x % size for x, _ in steps):
        return None
    return tuple(max(step, 0) // size for step in strides)


def with_views(keys: dict[str, Any], arrays: Sequence[Any], out: Any) -> dict[str, Any]:
    """The keys, with as many of the arrays' strides as the op takes. The rest are copied."""
    found = [_unusual_strides(array) for array in (*arrays, out)]
    if found[-1] and not support("sizes").is_nested(tuple(out.shape), found[-1]):
        found[-1] = None
    if found[0] and keys.get("quantised") and found[0][-1] != 1:
        found[0] = None
    if not any(found) or keys.keys() & {"views", "max_rank", "coalesce", "index_width"}:
        return keys
    from opsmith.api.compiling import only_kernel

    planned = only_kernel(keys)
    names = planned.keys.view_names([tensor.name for tensor in planned.plan.signature.inputs])
    views = {
        name: [step if step == 1 else f"step{slot}_{dim}" for dim, step in enumerate(strides)]
        for slot, (name, strides) in enumerate(zip(names, found, strict=False))
        if strides and len(names) == len(found) and name not in names[:slot]
    }
    for some in (views, {name: views[name] for name in views.keys() - {"out"}}):
        with suppress(SpecError):
            if some and only_kernel(keys | {"views": some}):
                return keys | {"views": some}
    return keys


def is_channels_last(array: Any) -> bool:
    strides, shape = _unusual_strides(array), tuple(array.shape)
    if not strides or len(shape) < 3 or not _can_turn(array):
        return False
    return _unusual_strides(_channels_last(array)) is None and strides[1] == 1


def _can_turn(array: Any) -> bool:
    return hasattr(array, "transpose") and given_strides(array) is not None


def _dense(array: Any) -> Any:
    return array.contiguous() if hasattr(array, "contiguous") else np.ascontiguousarray(array)


def _permuted(array: Any, order: Sequence[int]) -> Any:
    return array.permute(*order) if hasattr(array, "permute") else array.transpose(order)


def _channels_last(array: Any) -> Any:
    return _permuted(array, (0, *range(2, array.ndim), 1))


def _channels_second(array: Any) -> Any:
    return _permuted(array, (0, array.ndim - 1, *range(1, array.ndim - 1)))


def in_memory_order(op: str, arrays: Sequence[Any]) -> list[Any]:
    """A window op's images, with their channels last. Weights and grids keep their order."""
    other = 1 if op.startswith("conv") else len(arrays) - 1 if op.startswith("grid") else None
    return [
        _channels_last(array) if array.ndim == arrays[0].ndim and slot != other else array
        for slot, array in enumerate(arrays)
    ]


@dataclass(frozen=True)
class ChannelsLast:
    """Calls an `nhwc` kernel on arrays that are shaped as for `nchw`, as its results are too."""

    op: str
    kernel: Any
    values: dict[str, int]
    unturned: Callable[[Sequence[Any], Any], tuple[Any, dict[str, int]]]  # the same for `nchw`

    @property
    def signature(self) -> Any:
        return self.kernel.signature

    def __call__(self, *arrays: Any, out: Any, **options: Any) -> Any:
        outs = [] if out is None else out if isinstance(out, tuple | list) else [out]
        is_on_host = all(map(support("dlpack").is_on_host, arrays))
        # The other kernel copies what this one cannot take, and its errors have the caller's dims.
        with suppress(TypeError, ValueError, *[IndexError] * is_on_host):
            if all(_can_turn(array) and array.ndim == arrays[0].ndim for array in outs):
                return self._turned(arrays, outs, is_on_host, options)
        kernel, values = self.unturned(arrays, out)
        return kernel(*arrays, out=out, **values, **options)

    def _each_image(self, turn: Callable[[Any], Any], outs: Sequence[Any]) -> list[Any]:
        """The gradient by a grid is no image, and keeps its order."""
        images = 1 if self.op.startswith("grid") else len(outs)
        return [*map(turn, outs[:images]), *outs[images:]]

    def _turned(
        self, arrays: Sequence[Any], outs: Sequence[Any], densely: bool, options: dict[str, Any]
    ) -> Any:
        targets = self._each_image(_channels_last, outs) or None
        made = self.kernel(*in_memory_order(self.op, arrays), out=targets, **self.values, **options)
        if not outs:
            turned = self._each_image(_channels_second, made if isinstance(made, tuple) else [made])
            outs = [_dense(array) if densely else array for array in turned]
        return tuple(outs) if outs[1:] else outs[0]
