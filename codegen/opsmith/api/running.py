"""`opsmith.run`: an op on some arrays, with no spec."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.api.compiling import compile
from opsmith.api.plain_data import by_value, plain
from opsmith.errors import SpecError, UsageError
from opsmith.support import support

_MOST_KEPT = 1024
# By the op, the keys and each array's shape and type: a kernel, and its run-time values.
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
    """Runs an op where its arrays are: natively for host memory, and else on CUDA or OpenCL.

    `keys` are those of a spec, but the arrays show their own ranks and dtypes, and a new extent
    compiles nothing. A gradient or `col2im` takes the `shape` of its result.
    """
    if not arrays:
        raise UsageError(f'run takes the op and then its arrays, as in run("{op}", x, ...)')
    try:
        layouts = [(type(item), item.shape, item.dtype, _place(item)) for item in arrays]
    except AttributeError:
        arrays = tuple(map(_with_layout, arrays))
        layouts = [(type(item), item.shape, item.dtype, _place(item)) for item in arrays]
    try:
        key = (op, by_value(keys), *layouts)
    except RecursionError:
        raise SpecError("run: a key holds itself, or is nested too deeply") from None
    if (found := _kept.get(key)) is None:
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        found = _kept[key] = _kernel_for(op, arrays, keys)
    kernel, values = found
    limit = {} if threads is None else {"threads": threads}
    return kernel(
        *arrays, out=out, check=check, stream=stream, workspace=workspace, **values, **limit
    )


def _with_layout(array: Any) -> Any:
    """Any other array must reach the kernel as it is, since NumPy's view of it may say less."""
    if hasattr(array, "shape") and hasattr(array, "dtype"):
        return array
    return support("dlpack").as_numpy(array, "run")


def _place(array: Any) -> Any:
    if type(array) is np.ndarray:
        return None
    return getattr(array, "queue", None) or str(getattr(array, "device", None))


def _kernel_for(
    op: str, arrays: Sequence[Any], given: dict[str, Any]
) -> tuple[Any, dict[str, int]]:
    from opsmith.ops import MODELS
    from opsmith.spec import words
    from opsmith.spec.keys import Seen

    seen = [Seen(tuple(map(int, item.shape)), _dtype_name(item.dtype)) for item in arrays]
    keys = {name.lower(): plain(value) for name, value in given.items()}
    try:
        op = words.choose(op, MODELS)
        shown = MODELS[op].shown_by(op, seen, keys)
    except ValueError as error:
        raise SpecError(f"run: {error}") from None
    values = {}
    if "shape" in keys:
        try:
            values = {f"d{n}": operator.index(size) for n, size in enumerate(keys.pop("shape"))}
        except TypeError:
            raise SpecError(f"run: shape must list whole numbers, not {given!r}") from None
        shown["rank"] = len(values)
    elif op == "col2im" or (op.endswith("_grad") and op != "segment_weights_grad"):
        raise SpecError(f"run: no array shows the shape of {op}'s result: pass shape=[...]")
    if "max_rank" in keys:
        del shown["rank"]
    return compile({"op": op, **shown, **keys}, **_where(arrays)), values


def _dtype_name(dtype: Any) -> str:
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


def _where(arrays: Sequence[Any]) -> dict[str, Any]:
    """The arguments of `compile` for the first array that is on a device."""
    dlpack = support("dlpack")
    for array in arrays:
        if hasattr(array, "queue"):
            return {"queue": array.queue}
        if dlpack.is_on_host(array):
            continue
        if hasattr(array, "__dlpack_device__"):
            return {"backend": "cuda", "device": dlpack.device_of(array)}
        if hasattr(array, "__cuda_array_interface__"):
            return {"backend": "cuda"}
        raise TypeError(f"run takes NumPy, DLPack, CUDA and PyOpenCL arrays, not {type(array)}")
    return {"backend": "native"}
