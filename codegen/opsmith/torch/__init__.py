"""PyTorch's functions on Opsmith's kernels, and `enabled()`, which serves an unchanged model."""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ImportError('opsmith.torch needs PyTorch: run `pip install ".[torch]"` in the checkout')

import opsmith.torch.ops.aliases  # noqa: F401 (it registers them)
from opsmith.torch.bags import embedding_bag, segment_reduce
from opsmith.torch.enabling import Usage, disable, enable, enabled
from opsmith.torch.indexing import (
    embedding,
    gather,
    index_add,
    index_reduce,
    index_select,
    scatter,
    scatter_add,
    scatter_reduce,
)
from opsmith.torch.pools import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    max_unpool1d,
    max_unpool2d,
    max_unpool3d,
)
from opsmith.torch.running import check_indices
from opsmith.torch.sampling import grid_sample, interpolate, segment_softmax
from opsmith.torch.windows import (
    adaptive_avg_pool,
    adaptive_max_pool,
    avg_pool,
    fold,
    max_pool,
    unfold,
)

__all__ = [
    "Usage",
    "adaptive_avg_pool",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "check_indices",
    "disable",
    "embedding",
    "embedding_bag",
    "enable",
    "enabled",
    "fold",
    "gather",
    "grid_sample",
    "index_add",
    "index_reduce",
    "index_select",
    "interpolate",
    "max_pool",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "scatter",
    "scatter_add",
    "scatter_reduce",
    "segment_reduce",
    "segment_softmax",
    "unfold",
]
