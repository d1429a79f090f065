"""Reductions in PyTorch and ONNX. None where a peer has no such op."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsmith.ops.oracle import Array, Sizes
from opsmith.ops.peers import OnnxNode, TorchOp
from opsmith.ops.reduce.keys import ReduceKeys
from opsmith.ops.reduce.oracle import axes_of


def pytorch(keys: ReduceKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> TorchOp | None:
    import torch

    from opsmith.ops.formulas.in_torch import formula_of

    axes, recipe = axes_of(keys, inputs[0].ndim, sizes), keys.recipe
    reduced = _named(keys, keys.reduction, axes) if keys.reduction else None
    if recipe.is_plain or reduced is None:
        return reduced
    count = math.prod(inputs[0].shape[dim] for dim in axes)
    out_dtype = getattr(torch, recipe.out_dtype.name)
    is_retyped = keys.out_dtype is not None and not recipe.combiner.tracks_position
    working = getattr(
        torch, ((recipe.map or recipe.combiner).dtype if is_retyped else keys.dtype).name
    )

    def composed(*given: Any) -> Any:
        widened = [x.to(working) for x in given]
        result = reduced.function(formula_of(recipe.map, *widened) if recipe.map else widened[0])
        return (formula_of(recipe.finish, result, count) if recipe.finish else result).to(out_dtype)

    return TorchOp(composed)


def _named(keys: ReduceKeys, name: str, axes: tuple[int, ...]) -> TorchOp | None:
    import torch

    one_axis = name in ("prod", "argmin", "argmax")
    if not axes or (one_axis and len(axes) > 1) or keys.select_last_index:
        return None
    options: dict[str, Any] = {"dim": axes[0] if one_axis else axes, "keepdim": keys.keepdims}
    composed: dict[str, Callable[..., Any]] = {
        "sum_square": lambda x: x.square().sum(**options),
        "log_sum": lambda x: x.sum(**options).log(),
    }
    if name in composed:
        return TorchOp(composed[name])
    function = getattr(
        torch, {"min": "amin", "max": "amax", "log_sum_exp": "logsumexp"}.get(name, name), None
    )
    if name in ("l1", "l2"):
        function, options["ord"] = torch.linalg.vector_norm, int(name[1])
    if name in ("var", "std"):
        options["correction"] = keys.correction
    assert function is not None
    return TorchOp(lambda x: function(x, **options), lambda to, x: function(x, **options, out=to))


def onnx(keys: ReduceKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> OnnxNode | None:
    axes, name = axes_of(keys, inputs[0].ndim, sizes), keys.reduction
    if name is None or not keys.recipe.is_plain:
        return None
    attributes = {"keepdims": int(keys.keepdims)}
    if name.startswith("arg") and len(axes) == 1:
        attributes |= {"axis": axes[0], "select_last_index": int(keys.select_last_index)}
        return OnnxNode(f"Arg{name[3:].title()}", (0,), attributes)
    if name in ("var", "std", "argmin", "argmax"):
        return None
    op = f"Reduce{name.title().replace('_', '')}"
    constants = {"axes": np.array(axes, np.int64)}
    return OnnxNode(op, (0, "axes"), {**attributes, "noop_with_empty_axes": 1}, constants)
