"""A node of an ONNX model, as a family's `from_onnx` module sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from opsmith.dtypes import DTYPES

ANY_RANK = 8  # the most, where a model does not say


class SkipError(Exception):
    """The node cannot be served; the message says why."""


def _size_class(dtype: str) -> str | None:
    return "b1" if dtype.startswith("float8") else "b8" if dtype == "complex64" else None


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

    @staticmethod
    def unknown_extent(position: int, dim: int) -> str:
        return f"{'di'[min(position, 1)]}{dim}"

    def _input(self, position: int) -> Input:
        found = self.inputs[position] if position < len(self.inputs) else None
        if found is None:
            raise SkipError(f"it lacks input {position}")
        return found

    def dtype(self, position: int = 0) -> str:
        if (dtype := self._input(position).dtype) is None:
            raise SkipError(f"the type of input {position} could not be inferred")
        if dtype in DTYPES:
            return dtype
        if _size_class(dtype):
            raise SkipError(f"input {position} is {dtype}, which Opsmith can only move")
        raise SkipError(f"input {position} is {dtype}, whose elements are not 1, 2, 4 or 8 bytes")

    def as_bits(self) -> Node:
        """For an op that only moves its first input: with a size class for a type that we lack."""
        data = self._input(0)
        bits = replace(data, dtype=_size_class(data.dtype or "") or data.dtype)
        return replace(self, inputs=[bits, *self.inputs[1:]])

    def rank(self, position: int = 0) -> int | None:
        shape = self._input(position).shape
        return None if shape is None else len(shape)

    def shape(self, position: int = 0, rank: int | None = None) -> list[int | str]:
        """If it is unknown, run-time extents of this rank."""
        if (shape := self._input(position).shape) is not None:
            return list(shape)
        if rank is None:
            raise SkipError(f"the rank of input {position} could not be inferred")
        return [self.unknown_extent(position, dim) for dim in range(rank)]

    def numbers(self, position: int) -> list[int] | None:
        """The values of an input that the model fixes."""
        found = self._input(position)
        if found.constant is None or found.constant.dtype.kind not in "iu":
            return [] if found.shape is not None and 0 in found.shape else None
        return [int(value) for value in found.constant.reshape(-1)]

    def floats(self, position: int) -> list[float] | None:
        constant = self._input(position).constant
        return None if constant is None else [float(value) for value in constant.reshape(-1)]

    def listed(self, attribute: str) -> list[int]:
        value = self.attributes.get(attribute, [])
        return value if isinstance(value, list) else [value]

    @property
    def spatial_count(self) -> int | None:
        """As the attributes of a window show it."""
        counts = [len(self.listed(key)) for key in ("kernel_shape", "strides", "dilations")]
        return max(*counts, len(self.listed("pads")) // 2) or None

    def tensor(self, position: int) -> tuple[list[int | str], str]:
        return self.shape(position), self.dtype(position)

    def constant(self, position: int, what: str) -> list[int]:
        if (numbers := self.numbers(position)) is None:
            raise SkipError(f"its {what} is computed at run time")
        return numbers

    def main(self, rank: int | None = None) -> dict[str, Any]:
        """The keys that the first input gives."""
        return {"shape": self.shape(0, rank), "dtype": self.dtype()}

    def any_rank(self, *positions: int) -> dict[str, Any]:
        """In place of `main`: keys for whatever ranks these inputs may have."""
        ranks = [ANY_RANK if rank is None else rank for rank in map(self.rank, positions)]
        return {"max_rank": max(1, *ranks), "dtype": self.dtype()}
