"""Gather and scatter under `max_rank`, where the stub merges and pads the dims at each call."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from opsmith.errors import BadKeyError
from opsmith.ops.indexing.keys import AxisKeys, GatherKeys, GradientKeys, IndexingKeys
from opsmith.ops.indexing.problem import Problem, batches_agree
from opsmith.plan.any_rank import (
    Merged,
    count_of,
    dims_before,
    drop_dims,
    extent_at,
    keep_dims,
    only_dim,
    rank_limit,
    rank_of,
    wrapped,
)
from opsmith.plan.dims import Dim, Span
from opsmith.plan.expr import (
    Apply,
    Expr,
    Named,
    Symbol,
    Value,
    all_of,
    apply,
    equal,
    named,
    select,
    shape_of,
)
from opsmith.plan.model import Parameter, Requirement, Shape, Signature, run_time, size_of
from opsmith.spec.fields import MAX_RANK


@dataclass(frozen=True)
class RunTimeRanks:
    """The shapes of an indexing op that has `max_rank`."""

    keys: IndexingKeys
    max_rank: int

    @property
    def data(self) -> Symbol:
        return run_time("out_shape" if isinstance(self.keys, GradientKeys) else "data_shape")

    @property
    def indices(self) -> Shape:
        given = self.keys.indices_shape
        return run_time("indices_shape") if given is None else tuple(map(size_of, given))

    @property
    def _indices(self) -> Value:
        return shape_of(self.indices) if isinstance(self.indices, tuple) else self.indices

    @property
    def parameters(self) -> Iterator[Parameter]:
        if isinstance(self.keys, GradientKeys):
            yield Parameter(self.data, "the shape of out", None, "shape", self.max_rank)


@dataclass(frozen=True)
class AnyRank(RunTimeRanks):
    keys: AxisKeys

    def __post_init__(self) -> None:
        if self.keys.indices_shape is not None and self.keys.by_element:
            raise BadKeyError("indices_shape", "with max_rank the indices have any rank: remove it")

    @property
    def _rank(self) -> Value:
        return named("rank", rank_of(self.data))

    @property
    def _axis(self) -> Value:
        return named("axis", wrapped(size_of(self.keys.axis), self._rank))

    @property
    def lengths(self) -> Expr:
        return shape_of([self.length])

    @property
    def length(self) -> Value:
        return named("length", extent_at(self.data, self._axis))

    def _around(self, shape: Value) -> tuple[Value, Value]:
        """The dims before the axis, and those after it."""
        before = named("before_axis", dims_before(self._axis))
        through = named("through_axis", dims_before(self._axis + 1))
        return keep_dims(shape, before), drop_dims(shape, through)

    def _off_axis(self, shape: Value) -> Value:
        return drop_dims(shape, only_dim(self._axis))

    @property
    def picked(self) -> Shape:
        if self.keys.by_element:
            return self.indices
        before, after = self._around(self.data)
        return Named("picked", Apply("joined", (apply("joined", before, self._positions), after)))

    def _past_batch(self, shape: Value) -> Value:
        return drop_dims(shape, dims_before(self.keys.batch)) if self.keys.batch else shape

    @property
    def _positions(self) -> Value:
        return self._past_batch(self._indices)

    @property
    def parameters(self) -> Iterator[Parameter]:
        if isinstance(self.keys.axis, str):
            yield Parameter(
                run_time(self.keys.axis), "the axis; a negative one counts from the end", None
            )
        yield from super().parameters

    @property
    def requirements(self) -> Iterator[Requirement]:
        axis, rank, indices = size_of(self.keys.axis), self._rank, self._indices
        yield data_rank_limit(self.keys, self.data, self.max_rank)
        message = "axis {} is out of range for rank {}"
        status: Literal["value", "rank"] = "value" if isinstance(axis, Symbol) else "rank"
        yield Requirement(
            all_of(axis < rank, axis >= 0 - rank), "axis", message, (axis, rank), status
        )
        if self.keys.by_element:
            message = "indices must have the data's rank, {}, not {}"
            shown = (rank, rank_of(indices))
            yield Requirement(equal(*shown), "max_rank", message, shown, "rank")
            fits = apply("fits_within", self._off_axis(indices), self._off_axis(self.data))
            message = "off the axis, indices {} must not be larger than the data {}"
            yield Requirement(fits, "max_rank", message, (indices, self.data))
        else:
            if batch := self.keys.batch:
                message = f"axis {{}} is among the {batch} batch dims, for rank {{}}"
                yield Requirement(self._axis >= batch, "axis", message, (axis, rank), status)
                yield batches_agree(batch, self.data, indices)
            picked_rank = rank + rank_of(indices) - (1 + batch)
            message = f"the slices would have rank {{}}, over the limit of rank {MAX_RANK}"
            yield Requirement(picked_rank <= MAX_RANK, "max_rank", message, (picked_rank,), "rank")

    def problems(self, signature: Signature) -> Iterator[Problem]:
        """The axis innermost, then outer x axis x inner, then whatever does not merge to that."""
        if self.keys.coalesce or not self.keys.by_element:
            yield self._merged(axis_is_last=True)
            if self.keys.axis != -1:
                yield self._merged(axis_is_last=False)
        if self.keys.by_element:
            yield self._general()

    def _dim(self, extent: Value, data: Value, picked: Value, indices: Value) -> Dim:
        out = picked if isinstance(self.keys, GatherKeys) else data
        return Dim(extent, {"data": data, "out": out, "updates": picked, "indices": indices})

    def _merged(self, axis_is_last: bool) -> Problem:
        by_element = self.keys.by_element
        before, after = self._around(self._indices if by_element else self.data)
        row = named("row_size", count_of(self._around(self.data)[1]))
        inner = 1 if axis_is_last else count_of(after)
        positions = (
            extent_at(self._indices, self._axis) if by_element else count_of(self._positions)
        )
        guard, step = (self.keys.axis == -1 or equal(row, 1), 1) if axis_is_last else (True, row)
        outer_step = extent_at(self.data, self._axis) * step
        if by_element:
            steps_before, steps_after = self._around(self._strides("data", self.data))
            outer = Merged.of("outer", before, {"data": steps_before}, coalesce=True)
            guard, outer_step = all_of(guard, outer.rank <= 1), outer.padded(1)[0].strides["data"]
            if not axis_is_last:
                run = Merged.of("inner", after, {"data": steps_after}, coalesce=True)
                guard = all_of(guard, run.rank <= 1, equal(run.padded(1)[0].strides["data"], 1))
        else:
            step = inner
            outer_step = extent_at(self.data, self._axis) * inner
        blocks, moved = count_of(self._past_batch(before)), positions * inner
        outer_dims = [self._dim(blocks, outer_step, moved, moved * by_element)]
        if self.keys.batch:
            batch = count_of(keep_dims(self.data, dims_before(self.keys.batch)))
            outer_dims.insert(0, self._dim(batch, blocks * outer_step, blocks * moved, positions))
        return self._problem(
            "last" if axis_is_last else "",
            guard,
            outer_dims,
            self._dim(positions, 0, inner, inner if by_element else 1),
            [] if axis_is_last else [self._dim(inner, 1, 1, int(by_element))],
            step,
        )

    def _general(self) -> Problem:
        shape, axis, last = self._indices, self._axis, self._rank - 1
        data, picked = self._strides("data", self.data), self._strides("indices", shape)
        apart = named("apart", apply("bit_or", only_dim(axis), only_dim(last)))
        strides = {"data": drop_dims(data, apart), "indices": drop_dims(picked, apart)}
        merged = Merged.of("rest", drop_dims(shape, apart), strides, self.keys.coalesce is True)
        outer = [
            self._dim(dim.extent, dim.strides["data"], *[dim.strides["indices"]] * 2)
            for dim in merged.padded(self.max_rank - 1)
        ]
        along = extent_at(picked, axis)
        inner = self._dim(select(equal(axis, last), 1, extent_at(shape, last)), 1, 1, 1)
        positions = self._dim(extent_at(shape, axis), 0, along, along)
        problem = self._problem("general", True, outer, positions, [inner], extent_at(data, axis))
        return replace(problem, general=True, in_order=self._in_order(data))

    def _in_order(self, data_strides: Value) -> Span:
        """Only the data's offset then needs coordinates."""
        dims: list[Dim] = []
        step: Value = 1
        for n in reversed(range(self.max_rank)):
            dim = self._rank - (self.max_rank - n)
            extent = named(f"extent{n}", extent_at(self._indices, dim))
            stride = select(equal(dim, self._axis), 0, extent_at(data_strides, dim))
            dims.insert(0, self._dim(extent, named(f"data_stride{n}", stride), step, step))
            step *= extent
        return Span("positions", tuple(dims), count_of(self._indices))

    def _strides(self, tensor: str, shape: Value) -> Value:
        return named(f"{tensor}_strides", apply("dense_strides", shape))

    def _problem(
        self,
        form: str,
        guard: Value,
        outer: list[Dim],
        positions: Dim,
        inner: list[Dim],
        step: Value,
    ) -> Problem:
        keys = self.keys
        indexed = ["data"] * (not isinstance(keys, GradientKeys))
        indexed += ["out"] * (not isinstance(keys, GatherKeys))
        covered = apply("same_shape", self._off_axis(self._indices), self._off_axis(self.data))
        return Problem(
            form=form,
            general=False,
            guard=guard,
            outer=Span.of("outer", outer),
            positions=Span.of("positions", [positions]),
            inner=Span.of("inner", inner),
            length=self.length,
            axis_stride=dict.fromkeys(indexed, named("axis_stride", step)),
            by_element=keys.by_element,
            index_dtype=keys.index_dtype,
            covered=covered if keys.by_element else True,
            whole=Span.of("whole", [Dim(count_of(self.data), {"data": 1, "out": 1})]),
        )


def data_rank_limit(keys: IndexingKeys, data: Value, max_rank: int) -> Requirement:
    """A gradient is given the data's shape as a value, which could be anything."""
    if not isinstance(keys, GradientKeys):
        return rank_limit("data", data, max_rank)
    sound = all_of(rank_of(data) <= max_rank, apply("least_extent", data) >= 0)
    message = f"out_shape must have at most {max_rank} extents, none of them negative"
    return Requirement(sound, "max_rank", message, (), "value")
