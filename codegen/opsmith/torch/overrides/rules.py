"""From what size Opsmith is faster than PyTorch on a CPU. scripts/torch_rules.py times both sides.

In a real step the caches are cold, and a visit to Python costs some tens of microseconds. Each
limit is where the kernel saves that much. Those of the gathers and scatters are twice as high,
because a graph's batches bring new shapes at every step, and each has to be planned.

No rule may read anything but the call, such as a cache or the number of threads.
"""

import math
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from torch import Tensor

from opsmith.torch.jobs.indexing import is_one_list
from opsmith.torch.jobs.sampling import Resizing
from opsmith.torch.jobs.windows import axes_of, window_counts


class Rule(NamedTuple):
    """A call's size is that of the argument at `counted`, times a slice of any at `sliced`.

    If it counts a list of indices, the last one is counted, and its place is the slice's dim.
    """

    least: int
    counted: int = 0
    sliced: int = -1
    dim: int = -1  # where the slice's dim is, if it is not 0
    mode_at: int = -1  # where an argument is that must equal `mode`
    mode: int = 0
    extents_at: int = -1  # where a resize's extents are: its size is then that of its larger side


# PyTorch takes tensors this large on fresh small pages, and Opsmith on huge ones.
HUGE = 3 * 2**22
_takes_everything = False


# By the op's name. The first that matches holds.
RULES = {
    "gather": Rule(2**19, counted=2),
    "index_select": Rule(HUGE, counted=2, sliced=0, dim=1),
    "index.Tensor": Rule(2**17, counted=1, sliced=0),
    "_index_put_impl_": Rule(2**17, counted=1, sliced=0),
    "scatter*": Rule(2**19, counted=2),
    "index_*": Rule(2**19, counted=3),
    "embedding_dense_backward": Rule(2**17),
    "_embedding_bag_per_sample_weights_backward": Rule(2**22, counted=2, sliced=0),
    "_embedding_bag_backward": Rule(2**17, counted=1, sliced=0),
    "_embedding_bag*": Rule(2**18, counted=1, sliced=0, mode_at=4, mode=2),  # maxima only
    "segment_reduce": Rule(2**17),
    "_segment_reduce_backward": Rule(2**18, counted=2),
    "*max_pool*_backward": Rule(2**22, counted=1),
    "*avg_pool*_backward": Rule(2**17, counted=1),
    "*pool*": Rule(2**17),
    "im2col": Rule(2**17),
    "col2im": Rule(2**17),
    "*nearest*_backward": Rule(2**19),
    "*upsample*_backward": Rule(2**16),
    "*upsample*": Rule(2**17, extents_at=1),
    "*grid_sampler*_backward": Rule(2**16),
    "grid_sampler*": Rule(2**15, counted=1),
}


def rule_for(name: str) -> Rule:
    rule = next(rule for pattern, rule in RULES.items() if fnmatchcase(name, pattern))
    return rule._replace(least=0) if _takes_everything else rule


def take_everything(wanted: bool) -> None:
    """For tests and timings: from the next `enable`, no call is too small or of a slow kind."""
    global _takes_everything
    _takes_everything = wanted


def takes_everything() -> bool:
    return _takes_everything


def gather_pays(data: Tensor, axis: int, index: Tensor) -> bool:
    """PyTorch is as fast along a row, and where it can copy wide rows whole."""
    is_along_rows = axis == data.ndim - 1 > 0
    copies_rows = is_one_list(index, axis, data.shape) and data.shape[axis + 1 :].numel() >= 16
    return _takes_everything or index.numel() >= HUGE or not (is_along_rows or copies_rows)


def pool_pays(op: str, x: Tensor, window: Sequence[int], mode: str, channels_last: bool) -> bool:
    """PyTorch's channels-last pools have vectors too, and tiny planes leave ours half empty."""
    if _takes_everything or x.is_cuda:
        return True
    sizes = x.shape[-axes_of(window, mode) :]
    channels, is_tiny = x.shape[-len(sizes) - 1], sizes.numel() < 64
    if op == "avg_pool_grad":
        is_uneven = mode == "adaptive" and any(map(int.__mod__, sizes, window))
        return not is_uneven and (channels >= 16 if channels_last else not is_tiny)
    if channels_last:
        return mode != "adaptive" and channels <= 16
    return op == "avg_pool" or not (is_tiny or math.prod(window_counts(sizes, window, mode)) == 1)


def resize_pays(x: Tensor, how: Resizing, channels_last: bool, is_gradient: bool) -> bool:
    """PyTorch has vectors too for the simpler modes, where many channels lie together.

    Each set of scales compiles a kernel, so those that may be drawn at random are left.
    """
    if _takes_everything or x.is_cuda:
        return True
    is_simple = how.mode != "bicubic" and not how.antialias
    if channels_last and is_simple and x.shape[1] >= 16:
        size = x.shape[:2].numel() * max(math.prod(how.original), math.prod(how.resized))
        return size >= (2**21 if is_gradient else HUGE) and not how.own_scales
    return all((scale * 8).is_integer() for scale in how.own_scales)


def grid_pays(x: Tensor, grid: Tensor) -> bool:
    """Not if the image would first be copied, unless it has many channels and points."""
    is_dense = grid.shape[1:-1].numel() * 2 >= x.shape[2:].numel() and x.shape[1] >= 16
    return _takes_everything or x.is_cuda or x.is_contiguous() or is_dense
