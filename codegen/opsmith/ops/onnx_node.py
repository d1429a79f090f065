"""A node of an ONNX model, as a family's `from_onnx` module sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


class SkipError(Exception):
    """The node cannot be served; the message says why."""


@dataclass(frozen=True)
class Input:
    shape: Sequence[int | str] | None  # names are already safe identifiers
    dtype: str | None
    constant: Any = None  # a NumPy array, where the model fixes the value


@dataclass(frozen=True)
class Node:
    op: str
    attributes: Mapping[str, Any]
    inputs: Sequence[Input | None]  # None where an optional one is left out
    output_count: int

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def tensor(self, position: int) -> tuple[list[int | str], str]:
        found = self.inputs[position] if self.has(position) else None
        if found is None or found.shape is None or found.dtype is None:
            raise SkipError(f"the rank or type of input {position} could not be inferred")
        return list(found.shape), found.dtype

    def constant(self, position: int, what: str) -> list[int]:
        found = self.inputs[position] if self.has(position) else None
        if found is None or found.constant is None:
            raise SkipError(f"its {what} is computed at run time")
        return [int(value) for value in found.constant.reshape(-1)]

    def main(self) -> dict[str, Any]:
        """The keys that the first input gives."""
        return dict(zip(("shape", "dtype"), self.tensor(0), strict=True))
