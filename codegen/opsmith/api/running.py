"""`opsmith.run`: an op on some arrays, with no spec."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opsmith.api.array_likes import UNTYPED, as_array, with_types
from opsmith.api.compiling import compile
from opsmith.api.layouts import (
    ChannelsLast,
    given_strides,
    in_memory_order,
    is_channels_last,
    with_views,
)
from opsmith.api.plain_data import by_value, plain
from opsmith.errors import SpecError, UsageError
from opsmith.support import support

_MOST_KEPT = 1024
_SHOW_THEIR_SHAPES = ("segment_weights_grad", "segment_softmax_grad", "grid_sample_grad")
# By the op, the keys and each array's layout: a kernel, and its run-time values.
_kept: dict[tuple[Any, ...], tuple[Any, dict[str, int]]] = {}


def run(
    op: str,
    /,
    *arrays: Any,
    out: Any = None,
    check: Any = True,
    stream: Any = None,
    workspace: Any = None,
    threads: int | None = None,
    **keys: Any,
) -> Any:
    """Runs an op where its arrays are: natively for host memory, and else on their device.

    `keys` are those of a spec, but the arrays show their own ranks and dtypes, and a new extent
    compiles nothing. A gradient or `col2im` takes the `shape` of its result. A reduction also
    takes NumPy's `axis`, and then drops the reduced dims unless `keepdims` is given.
    """
    if not arrays:
        raise UsageError(f'run takes the op and then its arrays, as in run("{op}", x, ...)')
    given = arrays
    layouts: list[Any] = [(x.shape, x.dtype, x.strides) for x in arrays if type(x) is np.ndarray]
    if len(layouts) < len(arrays):
        arrays = tuple(as_array(array, slot) for slot, array in enumerate(given))
        layouts = [(type(x), x.shape, x.dtype, given_strides(x), _place(x)) for x in arrays]
    try:
        key = (op, by_value(keys), out is None or given_strides(out), *layouts)
    except RecursionError:
        raise SpecError("run: a key holds itself, or is nested too deeply") from None
    if (found := _kept.get(key)) is None:
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        found = _kept[key] = _kernel_for(op, arrays, out, keys)
    kernel, values = found
    if arrays is not given and any(type(x) in UNTYPED for x in given):
        arrays = with_types(given, arrays, kernel.signature)
    limit = {} if threads is None else {"threads": threads}
    return kernel(
        *arrays, out=out, check=check, stream=stream, workspace=workspace, **values, **limit
    )


def _is_on_webgpu(array: Any) -> bool:
    """Asking its class would import wgpu."""
    return hasattr(array, "operand")


def _place(array: Any) -> Any:
    if type(array) is np.ndarray:
        return None
    if _is_on_webgpu(array):
        return array.device
    return getattr(array, "queue", None) or str(getattr(array, "device", None))


def _kernel_for(
    op: str, arrays: Sequence[Any], out: Any, given: dict[str, Any], may_turn: bool = True
) -> tuple[Any, dict[str, int]]:
    from opsmith.ops import MODELS
    from opsmith.spec import words
    from opsmith.spec.keys import Seen

    try:
        op = words.choose(op, MODELS)
        keys = MODELS[op].from_numpy({name.lower(): plain(x) for name, x in given.items()})
        may_turn &= "layout" in MODELS[op].model_fields and not keys.keys() & {"layout", "coalesce"}
        if is_turned := may_turn and is_channels_last(arrays[0]):
            arrays, keys["layout"] = in_memory_order(op, arrays), "nhwc"
        seen = [Seen(tuple(map(int, item.shape)), _dtype_name(item.dtype)) for item in arrays]
        shown = MODELS[op].shown_by(op, seen, keys)
    except ValueError as error:
        raise SpecError(f"run: {error}") from None
    values = {}
    if "shape" in keys:
        try:
            shape = [operator.index(size) for size in keys.pop("shape")]
        except TypeError:
            raise SpecError(f"run: shape must list whole numbers, not {given!r}") from None
        shape = [*shape[:1], *shape[2:], *shape[1:2]] if is_turned else shape
        values, shown["rank"] = {f"d{n}": size for n, size in enumerate(shape)}, len(shape)
    elif op == "col2im" or (op.endswith("_grad") and op not in _SHOW_THEIR_SHAPES):
        raise SpecError(f"run: no array shows the shape of {op}'s result: pass shape=[...]")
    if "max_rank" in keys:
        del shown["rank"]
    keys = {"op": op, **shown, **keys}
    if "views" in MODELS[op].model_fields:
        keys = with_views(keys, arrays, out)
    kernel = compile(keys, **_where(arrays))
    if not is_turned:
        return kernel, values
    unturned = partial(_kernel_for, op, given=plain(given), may_turn=False)
    return ChannelsLast(op, kernel, values, unturned), {}


def _dtype_name(dtype: Any) -> str:
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


def _where(arrays: Sequence[Any]) -> dict[str, Any]:
    """The arguments of `compile` for the first array that is on a device."""
    dlpack = support("dlpack")
    for array in arrays:
        if hasattr(array, "queue"):
            return {"queue": array.queue}
        if _is_on_webgpu(array):
            return {"backend": "webgpu", "device": array.device}
        if dlpack.is_on_host(array):
            continue
        if hasattr(array, "__dlpack_device__"):
            return {"backend": "cuda", "device": dlpack.device_of(array)}
        if hasattr(array, "__cuda_array_interface__"):
            return {"backend": "cuda"}
        raise TypeError(
            f"run takes NumPy, DLPack, CUDA, PyOpenCL and WebGPU arrays, not {type(array)}"
        )
    return {"backend": "native"}
