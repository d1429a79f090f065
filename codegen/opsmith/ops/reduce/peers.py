"""Reductions in PyTorch and ONNX. None where a peer has no such op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsmith.ops.oracle import Array, Sizes
from opsmith.ops.peers import OnnxNode, TorchOp
from opsmith.ops.reduce.keys import ReduceKeys
from opsmith.ops.reduce.oracle import axes_of


def pytorch(keys: ReduceKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> TorchOp | None:
    import torch

    axes, name = axes_of(keys, inputs[0].ndim, sizes), keys.reduction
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
    attributes = {"keepdims": int(keys.keepdims)}
    if name.startswith("arg") and len(axes) == 1:
        attributes |= {"axis": axes[0], "select_last_index": int(keys.select_last_index)}
        return OnnxNode(f"Arg{name[3:].title()}", (0,), attributes)
    if name in ("var", "std", "argmin", "argmax"):
        return None
    op = f"Reduce{name.title().replace('_', '')}"
    constants = {"axes": np.array(axes, np.int64)}
    return OnnxNode(op, (0, "axes"), {**attributes, "noop_with_empty_axes": 1}, constants)
