"""Trains unchanged models with and without `opsmith.torch.enabled()`, a step of each in turn.

Usage: python scripts/torch_training.py [REGEX [SECONDS]]
"""

import copy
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
}


class Training:
    def __init__(self, case: Case, uses_opsmith: bool) -> None:
        self.model, self.inputs = copy.deepcopy(case[0]), case[1]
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


def compare(case: Case, seconds: float) -> tuple[float, float]:
    """The median step of PyTorch alone, and with Opsmith."""
    both = Training(case, False), Training(case, True)
    while len(both[0].times) < _WARM_STEPS + _LEAST_STEPS or sum(both[0].times) < seconds:
        for training in both if len(both[0].times) % 2 else reversed(both):
            training.step()
    first_losses = (training.losses[: _WARM_STEPS + _LEAST_STEPS] for training in both)
    torch.testing.assert_close(*first_losses, rtol=1e-4, atol=0)
    theirs, ours = (statistics.median(training.times[_WARM_STEPS:]) for training in both)
    return theirs, ours


def main(pattern: str = "", seconds: str = "2") -> None:
    print("| model | PyTorch, ms | enabled, ms | speed-up |\n|---|--:|--:|--:|")
    ratios = []
    for name in filter(re.compile(pattern).search, CASES):
        torch.manual_seed(0)
        theirs, ours = compare(CASES[name](), float(seconds))
        ratios.append(theirs / ours)
        print(f"| {name} | {theirs * 1e3:.3g} | {ours * 1e3:.3g} | {ratios[-1]:.2f} |", flush=True)
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
