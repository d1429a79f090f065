"""PyTorch's functions, with its arguments and defaults, on Opsmith's kernels.

They have autograd, and `torch.compile` traces them. The window ops take 1 to 3 spatial dims: as
many as a sequence argument has, or else all those after the batch and the channels.
"""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ImportError('opsmith.torch needs PyTorch: run `pip install ".[torch]"` in the checkout')

from opsmith.torch.indexing import gather, index_add, scatter_add
from opsmith.torch.running import check_indices
from opsmith.torch.windows import (
    adaptive_avg_pool,
    adaptive_max_pool,
    avg_pool,
    fold,
    max_pool,
    unfold,
)

__all__ = [
    "adaptive_avg_pool",
    "adaptive_max_pool",
    "avg_pool",
    "check_indices",
    "fold",
    "gather",
    "index_add",
    "max_pool",
    "scatter_add",
    "unfold",
]
