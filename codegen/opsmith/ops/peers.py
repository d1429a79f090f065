"""How a family describes the same op in the libraries that it is timed beside."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class TorchOp:
    function: Callable[..., Any]  # of the input tensors; what torch.compile is given
    into: Callable[..., Any] | None = None  # the same with the output first, where PyTorch can
    others: Mapping[str, TorchOp] = field(default_factory=dict)  # ways to do the same, by name


@dataclass(frozen=True)
class OnnxNode:
    op: str
    inputs: tuple[int | str, ...]  # an input's position, or the name of a constant
    attributes: Mapping[str, Any] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
