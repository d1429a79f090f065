"""Times PyTorch's ops with and without Opsmith over a range of sizes, with every rule switched off.

Each cell is PyTorch's time over ours, and the microseconds saved.
codegen/opsmith/torch/overrides/rules.py follows from them.
Usage: python scripts/torch_rules.py [REGEX]
"""

import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
import torch.nn.functional as functional
from torch import Tensor

import opsmith.torch
from opsmith.torch.overrides.rules import take_everything

Call = Callable[[], Any]
Calls = Iterator[tuple[str, Call]]
POWERS = (14, 16, 18, 20, 22)  # of two, in elements


def with_gradient(name: str, function: Callable[[Tensor], Tensor], x: Tensor) -> Calls:
    out = function(x.requires_grad_())
    grad = torch.randn_like(out)
    yield name, lambda: function(x)
    yield f"{name}, backward", lambda: torch.autograd.grad(out, x, grad, retain_graph=True)


def indexing(size: int) -> Calls:
    for width in (1, 4, 64):
        count = size // width
        rows, updates = max(count // 8, 1), torch.randn(count, width).squeeze(1)
        data, index = updates[:rows].clone(), torch.randint(rows, (count,))
        expanded = index.view(-1, *[1] * (width > 1)).expand_as(updates)
        yield f"index_select of {width}", partial(data.index_select, 0, index)
        yield f"index of {width}", partial(data.__getitem__, index)
        for adds in (False, True):
            call = partial(data.index_put_, (index,), updates, adds)
            yield f"index_put_{' adding' * adds} of {width}", call
        yield f"scatter of a constant, {width}", partial(data.scatter, 0, expanded, 0)
        yield f"gather of {width}", partial(data.gather, 0, expanded)
        yield f"index_add_ of {width}", partial(data.index_add_, 0, index, updates)
        yield f"scatter_add_ of {width}", partial(data.scatter_add_, 0, expanded, updates)
        for reduce in ("amax", "mean"):
            call = partial(data.scatter_reduce_, 0, expanded, updates, reduce, include_self=False)
            yield f"scatter {reduce} of {width}", call
    data = torch.randn(size // 64, 64)
    for dim in (0, 1):
        index = torch.randint(data.shape[dim], data.shape)
        yield f"gather along {dim}", partial(data.gather, dim, index)
        yield f"scatter along {dim}", partial(data.scatter, dim, index, data)
        yield f"scatter_add along {dim}", partial(data.scatter_add, dim, index, data)
    yield "index_select along 1", partial(data.index_select, 1, torch.randint(64, (64,)))


def bags(size: int) -> Calls:
    count = size // 64
    table, words = torch.randn(count // 2, 64), torch.randint(count // 2, (count,))
    starts = torch.arange(0, count, 16)
    yield from with_gradient("embedding", partial(functional.embedding, words), table)
    for mode in ("sum", "mean", "max"):
        function = partial(functional.embedding_bag, words, offsets=starts, mode=mode)
        yield from with_gradient(f"bag {mode}", function, table)
    weigh = partial(functional.embedding_bag, words, table.detach(), starts, None, 2, False, "sum")
    yield from with_gradient("bag weights", partial(weigh, False), torch.randn(count))
    for mode in ("sum", "max"):
        function = partial(
            torch.segment_reduce, reduce=mode, offsets=torch.arange(0, count + 1, 16)
        )
        yield from with_gradient(f"segment {mode}", function, torch.randn(count, 64))


def windows(size: int) -> Calls:
    pools: dict[str, Callable[[Tensor], Tensor]] = {
        "max 2/2": partial(functional.max_pool2d, kernel_size=2),
        "max 3/2": partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1),
        "avg 2/2": partial(functional.avg_pool2d, kernel_size=2),
        "avg 3/1": partial(functional.avg_pool2d, kernel_size=3, stride=1, padding=1),
        "adaptive avg 3": partial(functional.adaptive_avg_pool2d, output_size=3),
        "adaptive max 3": partial(functional.adaptive_max_pool2d, output_size=3),
        "global max": partial(functional.adaptive_max_pool2d, output_size=1),
    }
    for side, channels in ((4, 64), (8, 16), (32, 1), (32, 4), (32, 64)):
        x = torch.randn(max(size // (side * side * channels), 1), channels, side, side)
        layouts = {"": x, " last": x.to(memory_format=torch.channels_last)}
        for layout in [""] * (channels in (1, 16) or side == 4) + [" last"] * (channels > 1):
            for name, pool in pools.items():
                label = f"{name}, {side}x{side}x{channels}{layout}"
                yield from with_gradient(label, pool, layouts[layout].detach())
    for side in (8, 32):
        x = torch.randn(1, size // side**2, side, side)
        for taps, stride in ((3, 1), (4, 4)):
            unfold = partial(functional.unfold, kernel_size=taps, stride=stride)
            yield from with_gradient(f"unfold {taps}/{stride}, {side}x{side}", unfold, x)


def sampling(size: int) -> Calls:
    for side, channels in ((8, 64), (32, 3), (64, 16)):
        x = torch.randn(max(size // (side * side * channels * 4), 1), channels, side, side)
        grid = torch.rand(len(x), side * 2, side * 2, 2) * 2 - 1
        functions: dict[str, Callable[[Tensor], Tensor]] = {
            mode: partial(functional.interpolate, scale_factor=2, mode=mode)
            for mode in ("nearest", "bilinear", "bicubic")
        }
        functions["grid"] = partial(functional.grid_sample, grid=grid, align_corners=False)
        for layout, image in {"": x, " last": x.to(memory_format=torch.channels_last)}.items():
            for name, function in functions.items():
                label = f"sampling {name}, {side}x{side}x{channels}{layout}"
                yield from with_gradient(label, function, image.detach())


def speed_up(call: Call) -> str:
    times: tuple[list[float], list[float]] = [], []
    contexts: list[Callable[[], Any]] = [nullcontext, opsmith.torch.enabled]
    for _ in range(3):
        for own, context in zip(times, contexts, strict=True):
            with context():
                call(), call()
                stop = time.perf_counter() + 0.003
                while (start := time.perf_counter()) < stop:
                    call()
                    own.append(time.perf_counter() - start)
    theirs, ours = map(statistics.median, times)
    return f"{theirs / ours:6.2f} {(theirs - ours) * 1e6:+7.0f}"


def main(pattern: str = "") -> None:
    take_everything(True)
    rows: dict[str, list[str]] = {}
    for power in POWERS:
        for family in (indexing, bags, windows, sampling):
            for name, call in family(2**power):
                if re.search(pattern, name):
                    rows.setdefault(name, []).append(speed_up(call))
    print(f"{'elements':44}", *(f"{f'2^{power}':>14}" for power in POWERS))
    for name, cells in rows.items():
        print(f"{name:44}", *cells)


if __name__ == "__main__":
    main(*sys.argv[1:])
