"""Shapes whose rank arrives at run time, and merging their dims at the call.

The functions named here are in the stubs' `sizes` support files, once in Python and once in C.
A set of dims is a bit mask.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from opsmith.plan.dims import Dim
from opsmith.plan.expr import Value, apply, named, select
from opsmith.plan.model import Requirement


def rank_of(shape: Value) -> Value:
    return apply("rank_of", shape)


def count_of(shape: Value) -> Value:
    return apply("count_of", shape)


def extent_at(shape: Value, dim: Value) -> Value:
    return apply("extent_at", shape, dim)


def keep_dims(shape: Value, dims: Value) -> Value:
    return apply("keep_dims", shape, dims)


def drop_dims(shape: Value, dims: Value) -> Value:
    return apply("drop_dims", shape, dims)


def only_dim(dim: Value) -> Value:
    return apply("power_of_two", dim)


def dims_before(dim: Value) -> Value:
    return only_dim(dim) - 1


def wrapped(axis: Value, rank: Value) -> Value:
    return select(axis < 0, axis + rank, axis)


def rank_limit(name: str, shape: Value, max_rank: int) -> Requirement:
    message = f"{name} has rank {{}}, but max_rank is {max_rank}"
    return Requirement(rank_of(shape) <= max_rank, "max_rank", message, (rank_of(shape),), "rank")


@dataclass(frozen=True)
class Merged:
    """Some dims of a call, merged wherever they are contiguous in every tensor."""

    extents: Value
    strides: Mapping[str, Value]

    @classmethod
    def of(cls, name: str, extents: Value, strides: Mapping[str, Value], coalesce: bool) -> Merged:
        if coalesce:
            each = (apply("run_ends", extents, steps) for steps in strides.values())
            ends = named(f"{name}_ends", reduce(lambda a, b: apply("bit_or", a, b), each))
            extents = apply("merge_runs", extents, ends)
            strides = {tensor: keep_dims(steps, ends) for tensor, steps in strides.items()}
        return cls(
            named(f"{name}_extents", extents),
            {tensor: named(f"{tensor}_{name}_strides", steps) for tensor, steps in strides.items()},
        )

    @property
    def rank(self) -> Value:
        return rank_of(self.extents)

    def padded(self, count: int) -> list[Dim]:
        """The last `count` dims, with extents of 1 in front if there are fewer."""
        return [
            Dim(
                extent_at(self.extents, self.rank - back),
                {name: extent_at(steps, self.rank - back) for name, steps in self.strides.items()},
            )
            for back in range(count, 0, -1)
        ]
