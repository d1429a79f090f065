"""Gather and scatter by tuples, as of slices: the indexed dims, and any batch, are one axis."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from opsmith.errors import BadKeyError
from opsmith.ops.indexing.any_rank import RunTimeRanks, data_rank_limit
from opsmith.ops.indexing.keys import GatherKeys, GradientKeys, TupleKeys
from opsmith.ops.indexing.problem import Problem, Tuples, batches_agree
from opsmith.plan.any_rank import count_of, dims_before, drop_dims, extent_at, keep_dims, rank_of
from opsmith.plan.dims import Dim, Span, check_groups, coalesce
from opsmith.plan.expr import (
    Apply,
    Expr,
    Named,
    Value,
    all_of,
    equal,
    named,
    product,
    shape_of,
)
from opsmith.plan.model import Requirement, Shape, Signature, Tensor, size_of
from opsmith.spec.fields import MAX_RANK


@dataclass(frozen=True)
class FixedTuples:
    keys: TupleKeys
    parameters = ()

    @property
    def data(self) -> tuple[Value, ...]:
        return tuple(map(size_of, self.keys.extents))

    @property
    def indices(self) -> tuple[Value, ...]:
        return tuple(map(size_of, self.keys.indices_shape or ()))

    @property
    def _end(self) -> int:
        """Of the dims that are indexed."""
        return self.keys.batch_dims + int((self.keys.indices_shape or ())[-1])

    @property
    def picked(self) -> tuple[Value, ...]:
        picked = (*self.indices[:-1], *self.data[self._end :])
        if len(picked) > MAX_RANK:
            message = f"the slices would have rank {len(picked)}, over the limit of rank {MAX_RANK}"
            raise BadKeyError("indices_shape", f"{message}: flatten the indices")
        return picked

    @property
    def lengths(self) -> Expr:
        return shape_of(self.data[self.keys.batch_dims : self._end])

    @property
    def requirements(self) -> Iterator[Requirement]:
        yield batches_agree(self.keys.batch_dims, self.data, self.indices)

    def problems(self, signature: Signature) -> Iterator[Problem]:
        keys, end = self.keys, self._end
        tensors = {"updates" if t.name == "grad" else t.name: t for t in signature.tensors}
        names = ("data",) if isinstance(keys, GatherKeys) else ("data", "out")
        indexed = {name: tensor for name, tensor in tensors.items() if name in names}
        roles = [
            "an indexed dim" if dim < end else "a dim of the slices"
            for dim in range(len(self.data))
        ]
        check_groups(keys.coalesce, roles)
        dims, fused = list(self._picked_dims(tensors, indexed)), keys.coalesce is True
        positions, after = (
            coalesce([dim for dim in dims if (dim.source < end) == side], keys.coalesce, False)[0]
            for side in (True, False)
        )
        whole = [
            Dim(extent, {name: tensor.strides[dim] for name, tensor in indexed.items()}, dim)
            for dim, extent in enumerate(self.data)
        ]
        # A gather's row may be an offset, which follows any strides.
        by_offset = isinstance(keys, GatherKeys) and tensors["data"].view is not None
        steps = {name: 1 if by_offset else self._row_stride(x) for name, x in indexed.items()}
        yield Problem(
            form="",
            general=False,
            guard=True,
            outer=Span.of("outer", after[:-1], fused),
            positions=Span.of("positions", positions, fused),
            inner=Span.of("inner", after[-1:], fused),
            length=named("length", product(self.data[:end])),
            axis_stride={name: named(f"{name}_axis_stride", x) for name, x in steps.items()},
            by_element=False,
            index_dtype=keys.index_dtype,
            covered=True,
            whole=Span.of("whole", coalesce(whole, True, hopeful=False)[0]),
            tuples=self._tuples(tensors["indices"], tensors["data"].view if by_offset else None),
        )

    def _picked_dims(
        self, tensors: Mapping[str, Tensor], indexed: Mapping[str, Tensor]
    ) -> Iterator[Dim]:
        count = len(self.indices) - 1
        for dim, extent in enumerate(self.picked):
            source = dim - count + self._end if dim >= count else 0
            strides = {name: x.strides[source] * (dim >= count) for name, x in indexed.items()}
            strides["indices"] = tensors["indices"].strides[dim] if dim < count else 0
            moved = "updates" if "updates" in tensors else "out"
            yield Dim(extent, {**strides, moved: tensors[moved].strides[dim]}, source)

    def _row_stride(self, tensor: Tensor) -> Value:
        pairs = zip(self.data[: self._end], tensor.strides, strict=False)
        dims = [Dim(extent, {"data": stride}, dim) for dim, (extent, stride) in enumerate(pairs)]
        merged, _ = coalesce(dims, True, hopeful=False)
        if len(merged) > 1:
            fix = "each stride must be the next one times its extent"
            raise BadKeyError(
                "views", f"in a scatter's {tensor.name} the indexed dims must merge: {fix}"
            )
        return merged[0].strides["data"] if merged else 0

    def _tuples(self, indices: Tensor, view: tuple[Value, ...] | None) -> Tuples:
        batch, end = self.keys.batch_dims, self._end
        lengths = tuple(named(f"length{n}", size) for n, size in enumerate(self.data[batch:end]))
        if view is None:
            steps, batches = None, [(product(self.indices[batch:]), product(lengths))][:batch]
        else:
            steps = tuple(named(f"coordinate{n}_stride", x) for n, x in enumerate(view[batch:end]))
            batches = list(zip(indices.strides[:batch], view, strict=False))
        each = tuple(
            (named(f"batch{n}_indices", count), named(f"batch{n}_step", step))
            for n, (count, step) in enumerate(batches)
        )
        apart = named("apart", indices.strides[-1])
        return Tuples(lengths, end - batch, apart, steps, each, product(self.data[:batch]))


@dataclass(frozen=True)
class AnyRankTuples(RunTimeRanks):
    keys: TupleKeys

    @property
    def _size(self) -> Value:
        """Of a tuple."""
        if isinstance(self.indices, tuple):
            return self.indices[-1]
        return named("tuple_size", extent_at(self.indices, rank_of(self.indices) - 1))

    @property
    def _indexed(self) -> Value:
        """Those dims, with the batch's."""
        return named("indexed", dims_before(self._size + self.keys.batch_dims))

    @property
    def _positions(self) -> Value:
        return named("tuples", keep_dims(self._indices, dims_before(rank_of(self._indices) - 1)))

    @property
    def picked(self) -> Shape:
        slices = drop_dims(self.data, self._indexed)
        return Named("picked", Apply("joined", (self._positions, slices)))

    @property
    def lengths(self) -> Expr:
        indexed = keep_dims(self.data, self._indexed)
        return Apply("drop_dims", (indexed, dims_before(self.keys.batch_dims)))

    @property
    def requirements(self) -> Iterator[Requirement]:
        batch, data, indices = self.keys.batch_dims, self.data, self._indices
        yield data_rank_limit(self.keys, data, self.max_rank)
        fits = all_of(
            rank_of(indices) > batch, self._size >= 1, self._size <= rank_of(data) - batch
        )
        message = (
            "data has shape {} and indices has shape {}, but the last extent of indices must be "
            "from 1 to the data's rank" + f", and come after {batch} batch dims" * bool(batch)
        )
        yield Requirement(fits, "max_rank", message, (data, indices))
        if batch:
            yield batches_agree(batch, data, indices)
        rank = rank_of(indices) - 1 + rank_of(data) - batch - self._size
        message = f"the slices would have rank {{}}, over the limit of rank {MAX_RANK}"
        yield Requirement(rank <= MAX_RANK, "max_rank", message, (rank,), "rank")

    def problems(self, signature: Signature) -> Iterator[Problem]:
        """Single elements, and then slices."""
        batch, size = self.keys.batch_dims, self._size
        most = size if isinstance(size, int) else self.max_rank - batch
        lengths = tuple(named(f"length{n}", extent_at(self.data, batch + n)) for n in range(most))
        count = named("batch_indices", count_of(drop_dims(self._indices, dims_before(batch))))
        batches = ((count, named("batch_step", count_of(self.lengths))),)
        batch_shape = keep_dims(self.data, dims_before(batch))
        how_many = named("batches", count_of(batch_shape)) if batch else 1
        tuples = Tuples(lengths, size, 1, None, batches[:batch], how_many)
        inner = count_of(drop_dims(self.data, self._indexed))
        yield self._problem("last", equal(inner, 1), 1, tuples)
        yield self._problem("", True, inner, tuples)

    def _problem(self, form: str, guard: Value, inner: Value, tuples: Tuples) -> Problem:
        keys, gathers = self.keys, isinstance(self.keys, GatherKeys)
        names = ["data"] * (not isinstance(keys, GradientKeys)) + ["out"] * (not gathers)
        moved = {"data": 0, "out": inner * gathers, "updates": inner, "indices": self._size}
        columns = Dim(inner, {"data": 1, "out": 1, "updates": 1, "indices": 0})
        return Problem(
            form=form,
            general=False,
            guard=guard,
            outer=Span.of("outer", []),
            positions=Span.of("positions", [Dim(count_of(self._positions), moved)]),
            inner=Span.of("inner", [columns] * (inner != 1)),
            length=named("length", count_of(keep_dims(self.data, self._indexed))),
            axis_stride=dict.fromkeys(names, named("axis_stride", inner)),
            by_element=False,
            index_dtype=keys.index_dtype,
            covered=True,
            whole=Span.of("whole", [Dim(count_of(self.data), {"data": 1, "out": 1})]),
            tuples=tuples,
        )
