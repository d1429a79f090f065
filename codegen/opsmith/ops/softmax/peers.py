"""Segment softmax in PyTorch, as graph libraries write it. ONNX has none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.ops.oracle import Array, Sizes
from opsmith.ops.peers import TorchOp
from opsmith.ops.softmax.problem import SoftmaxKeys


def pytorch(keys: SoftmaxKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> TorchOp | None:
    """Each row's segment is found ahead, as a model would."""
    import torch

    lengths = torch.tensor(np.diff(inputs[-1].astype(np.int64)))
    owners, pooled = torch.repeat_interleave(lengths), (len(lengths), *out.shape[1:])

    def by_scatter(rows: Any, how: str, offsets: Any) -> Any:
        if how == "sum":
            return rows.new_zeros(pooled).index_add_(0, owners, rows)
        index = owners.view(-1, *[1] * (rows.ndim - 1)).expand_as(rows)
        return rows.new_zeros(pooled).scatter_reduce_(0, index, rows, "amax", include_self=False)

    def by_segments(rows: Any, how: str, offsets: Any) -> Any:
        return torch.segment_reduce(rows, how, offsets=offsets, unsafe=True)

    def way(reduce: Any) -> TorchOp:
        def softmax(data: Any, offsets: Any) -> Any:
            shares = (data - reduce(data, "max", offsets).index_select(0, owners)).exp()
            return shares / reduce(shares, "sum", offsets).index_select(0, owners)

        def gradient(grad: Any, result: Any, offsets: Any) -> Any:
            return result * (grad - reduce(grad * result, "sum", offsets).index_select(0, owners))

        return TorchOp(gradient if keys.op.endswith("grad") else softmax)

    return TorchOp(way(by_scatter).function, others={"segment_reduce": way(by_segments)})


def onnx(keys: SoftmaxKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> None:
    return None
