"""Coalescing: walking several tensors together over as few dims as their strides allow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from opsmith.errors import BadKeyError
from opsmith.plan.expr import Value, all_of, always, equal, factors, named, never, product, same
from opsmith.plan.printing import SpecPrinter

Coalesce: TypeAlias = bool | Sequence[Sequence[int]]


@dataclass(frozen=True)
class Dim:
    extent: Value
    strides: Mapping[str, Value]  # by tensor
    source: int = -1  # the main tensor's dim that this one starts at


@dataclass(frozen=True)
class Span:
    """Dims that a kernel counts through as one row-major number."""

    name: str
    dims: tuple[Dim, ...]
    size: Value
    fused: bool = True  # whether a tensor's offset may skip dims that are contiguous in it

    @classmethod
    def of(cls, name: str, dims: Sequence[Dim], fused: bool = True) -> Span:
        """Names the extents and strides, as a kernel's parameters will show them."""
        size = named(name, product(dim.extent for dim in dims))
        labels = [name] if len(dims) == 1 else [f"{name}{n}" for n in range(len(dims))]
        return cls(name, tuple(map(_labelled, dims, labels)), size, fused)

    def stride(self, tensor: str) -> Value:
        """The stride of a span of at most one dim."""
        assert len(self.dims) <= 1
        return self.dims[0].strides[tensor] if self.dims else 0

    def describe(self) -> str:
        extents = (getattr(dim.extent, "value", dim.extent) for dim in self.dims)
        return f"{self.name} [{', '.join(map(SpecPrinter(), extents)) or 1}]"


def _labelled(dim: Dim, label: str) -> Dim:
    extent = named(label, dim.extent)
    strides: dict[str, Value] = {}
    for tensor, stride in dim.strides.items():
        twin = next((known for known in strides.values() if same(known, stride)), None)
        strides[tensor] = named(f"{tensor}_{label}_stride", stride) if twin is None else twin
    return replace(dim, extent=extent, strides=strides)


def _sufficient_for_equal(a: Value, b: Value) -> Value:
    (left, left_constant), (right, right_constant) = factors(a), factors(b)
    if 0 in (left_constant, right_constant):
        return left_constant == right_constant
    if left_constant == right_constant:
        left_constant = right_constant = 1
    return equal(
        product([*(left - right).elements(), left_constant]),
        product([*(right - left).elements(), right_constant]),
    )


def merge_condition(outer: Dim, inner: Dim) -> Value:
    """When stepping `outer` is the same, in every tensor, as stepping past the end of `inner`."""
    return all_of(
        *(
            _sufficient_for_equal(outer.strides[tensor], stride * inner.extent)
            for tensor, stride in inner.strides.items()
        )
    )


def check_groups(groups: Coalesce, classes: Sequence[str]) -> None:
    """Refuses explicit groups that do not list each dim in order, or that mix dims' roles."""
    if isinstance(groups, bool):
        return
    if [dim for group in groups for dim in group] != list(range(len(classes))) or not all(groups):
        example = [[dim] for dim in range(len(classes))]
        raise BadKeyError("coalesce", f"list every dim once and in order, as in {example}")
    for group in groups:
        roles = list(dict.fromkeys(classes[dim] for dim in group))
        if len(roles) > 1:
            raise BadKeyError(
                "coalesce", f"{list(group)} cannot merge {roles[0]} with {roles[1]}: split it"
            )


def coalesce(dims: Sequence[Dim], groups: Coalesce, hopeful: bool) -> tuple[list[Dim], Value]:
    """Merges neighbours, and returns the run-time condition under which that is right.

    Unless `hopeful`, only merges that hold for every run-time value are made.
    """
    if groups is False:
        return list(dims), True
    group_of = {} if groups is True else {dim: n for n, group in enumerate(groups) for dim in group}
    merged: list[Dim] = []
    conditions: list[Value] = []
    for dim in dims:
        if dim.extent == 1:
            continue
        if merged and group_of.get(merged[-1].source) == group_of.get(dim.source):
            last = merged[-1]
            condition = merge_condition(last, dim)
            if never(condition) and groups is not True and last.source != dim.source:
                raise BadKeyError(
                    "coalesce",
                    f"dims {last.source} and {dim.source} cannot merge, since they are not "
                    "contiguous in every tensor: split the group, or use coalesce = true",
                )
            if always(condition) or (hopeful and not never(condition)):
                merged[-1] = Dim(last.extent * dim.extent, dim.strides, last.source)
                conditions.append(condition)
                continue
        merged.append(dim)
    return merged, all_of(*conditions)
