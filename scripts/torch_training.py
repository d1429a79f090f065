"""Trains unchanged models eagerly, compiled, and under `opsmith.torch.enabled()`, in turn.

Usage: python scripts/torch_training.py [REGEX [SECONDS]]
"""

import copy
import random
import re
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as functional
from torch import Tensor, nn
from torch_geometric import nn as geometric

import opsmith.torch
from opsmith.bench.timing import keep_freed_pages

Case = tuple[Any, tuple[Tensor, ...]]  # a model, and its inputs
CLASSES = 10
_WARM_STEPS, _LEAST_STEPS = 3, 10


def graph_network(layer: Callable[[int, int], Any], nodes: int, degree: int, width: int) -> Case:
    layers = [(layer(width, width), "x, edges -> x"), nn.ReLU()]
    layers += [(layer(width, width), "x, edges -> x"), nn.ReLU(), nn.Linear(width, CLASSES)]
    edges = torch.randint(nodes, (2, nodes * degree))
    return geometric.Sequential("x, edges", layers), (torch.randn(nodes, width), edges)


def sage(reduction: str) -> Callable[[int, int], Any]:
    return lambda inputs, outputs: geometric.SAGEConv(inputs, outputs, aggr=reduction)


def attention(inputs: int, outputs: int) -> Any:
    return geometric.GATConv(inputs, outputs // 4, heads=4)


def bags(mode: str, rows: int, batch: int) -> Case:
    table = nn.EmbeddingBag(rows, 64, mode=mode)
    layers = [(table, "words, starts -> x"), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, CLASSES)]
    lengths = torch.randint(1, 80, (batch,))
    words = (torch.rand(int(lengths.sum())) ** 3 * rows).long()  # some are far more common
    return geometric.Sequential("words, starts", layers), (words, lengths.cumsum(0) - lengths)


def pooling_network(batch: int, size: int, width: int, channels_last: bool = False) -> Case:
    model = nn.Sequential(
        *(nn.Conv2d(3, width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        *(nn.Conv2d(width, width, 1), nn.ReLU(), nn.AvgPool2d(3, 1, 1), nn.MaxPool2d(2)),
        *(nn.Conv2d(width, width, 1), nn.ReLU(), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1)),
        *(nn.Flatten(), nn.Linear(width, CLASSES)),
    )
    layout = torch.channels_last if channels_last else torch.contiguous_format
    images = torch.randn(batch, 3, size, size).to(memory_format=layout)
    return model.to(memory_format=layout), (images,)


def patch_network(batch: int, size: int, width: int) -> Case:
    model = nn.Sequential(
        *(nn.Conv2d(3, width, 1), nn.Unfold(3, padding=1), nn.ReLU()),
        *(nn.Fold(size, 3, padding=1), nn.Unfold(4, stride=2), nn.Conv1d(width * 16, CLASSES, 1)),
        *(nn.AdaptiveAvgPool1d(1), nn.Flatten()),
    )
    return model, (torch.randn(batch, 3, size, size),)


class UNet(nn.Module):  # type: ignore[misc]
    """Its decoder resizes bilinearly. Separable convolutions keep it light, as on a phone."""

    def __init__(self, width: int, levels: int = 3) -> None:
        super().__init__()

        def block(inputs: int) -> nn.Module:
            mixing = nn.Conv2d(inputs, width, 1)
            return nn.Sequential(
                mixing, nn.Conv2d(width, width, 3, padding=1, groups=width), nn.ReLU()
            )

        self.down = nn.ModuleList(block(width if n else 3) for n in range(levels + 1))
        self.up = nn.ModuleList(block(width * 2) for _ in range(levels))
        self.head = nn.Linear(width, CLASSES)

    def forward(self, x: Tensor) -> Any:
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for block in self.up:
            x = functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
            x = block(torch.cat([x, skips.pop()], 1))
        return self.head(x.mean((2, 3)))


class Warping(nn.Module):  # type: ignore[misc]
    """Estimates a coarse flow between two frames' features, and warps one to the other."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, width, 3, padding=1), nn.ReLU())
        self.flow = nn.Conv2d(width, 2, 4, stride=4)
        self.head = nn.Linear(width, CLASSES)

    def forward(self, first: Tensor, second: Tensor, places: Tensor) -> Any:
        first, second = self.features(first), self.features(second)
        flow = functional.interpolate(self.flow(first - second), scale_factor=4, mode="bilinear")
        grid = places + flow.movedim(1, -1) / 16
        warped = functional.grid_sample(second, grid, align_corners=True)
        return self.head((warped * first).mean((2, 3)))


def warping_network(batch: int, size: int, width: int) -> Case:
    places = functional.affine_grid(torch.eye(2, 3)[None], [1, 1, size, size], align_corners=True)
    return Warping(width), (*torch.randn(2, batch, 3, size, size), places)


CASES: dict[str, Callable[[], Case]] = {
    "GCN, 20,000 nodes": lambda: graph_network(geometric.GCNConv, 20_000, 15, 64),
    "SAGE mean, 20,000 nodes": lambda: graph_network(sage("mean"), 20_000, 15, 64),
    "SAGE max, 20,000 nodes": lambda: graph_network(sage("max"), 20_000, 15, 64),
    "GAT, 20,000 nodes": lambda: graph_network(attention, 20_000, 15, 64),
    "GCN, 500 nodes": lambda: graph_network(geometric.GCNConv, 500, 4, 32),
    "GAT, 500 nodes": lambda: graph_network(attention, 500, 4, 32),
    "GCN, 34 nodes": lambda: graph_network(geometric.GCNConv, 34, 4, 16),
    "Embedding bags, sum": lambda: bags("sum", 50_000, 2048),
    "Embedding bags, mean": lambda: bags("mean", 50_000, 2048),
    "CNN": lambda: pooling_network(32, 64, 32),
    "CNN, channels last": lambda: pooling_network(32, 64, 32, channels_last=True),
    "CNN, tiny": lambda: pooling_network(2, 16, 8),
    "Fold and unfold": lambda: patch_network(16, 48, 16),
    "U-Net": lambda: (UNet(32), (torch.randn(4, 3, 128, 128),)),
    "Warping": lambda: warping_network(4, 128, 32),
}


class Training:
    def __init__(self, case: Case, uses_opsmith: bool = False, compiles: bool = False) -> None:
        self.model, self.inputs = copy.deepcopy(case[0]), case[1]
        if compiles:
            torch.compiler.reset()
            self.model.compile()
        self.optimiser = torch.optim.SGD(self.model.parameters(), lr=0.01)
        self.context: Callable[[], Any] = opsmith.torch.enabled if uses_opsmith else nullcontext
        self.times: list[float] = []
        self.losses: list[float] = []

    def step(self) -> None:
        with self.context():
            start = time.perf_counter()
            scores = self.model(*self.inputs)
            loss = functional.cross_entropy(scores, torch.arange(len(scores)) % CLASSES)
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            self.times.append(time.perf_counter() - start)
        self.losses.append(loss.item())


def compare(case: Case, seconds: float) -> list[float]:
    """The median step of PyTorch alone, of `torch.compile` alone, and of PyTorch with Opsmith."""
    ways = Training(case), Training(case, compiles=True), Training(case, uses_opsmith=True)
    eager, _, ours = ways
    while len(eager.times) < _WARM_STEPS + _LEAST_STEPS or sum(eager.times) < seconds:
        for training in random.sample(ways, len(ways)):
            training.step()
    first_losses = (training.losses[: _WARM_STEPS + _LEAST_STEPS] for training in (eager, ours))
    torch.testing.assert_close(*first_losses, rtol=1e-4, atol=0)
    return [statistics.median(training.times[_WARM_STEPS:]) for training in ways]


def main(pattern: str = "", seconds: str = "2") -> None:
    keep_freed_pages()
    print("| model | PyTorch, ms | `torch.compile` | enabled |\n|---|--:|--:|--:|")
    rows = []
    for name in filter(re.compile(pattern).search, CASES):
        torch.manual_seed(0)
        eager, *others = compare(CASES[name](), float(seconds))
        rows.append([eager / time for time in others])
        print(f"| {name} | {eager * 1e3:.3g} | {rows[-1][0]:.2f} | {rows[-1][1]:.2f} |", flush=True)
    means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
    print(f"| geometric mean | | {means[0]:.2f} | {means[1]:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
