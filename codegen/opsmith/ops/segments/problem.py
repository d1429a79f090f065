"""Every segment op as runs of entries, each a row of `width` columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from opsmith.dtypes import INDEX, INT64, DType, arithmetic_type
from opsmith.ops.combining import Combiner, Position
from opsmith.ops.family import with_views
from opsmith.ops.quantised.keys import Quantised
from opsmith.ops.reduce.reductions import REDUCTIONS
from opsmith.ops.segments.keys import SegmentKeys
from opsmith.plan import any_rank
from opsmith.plan.dims import Dim, Span, check_groups, coalesce
from opsmith.plan.expr import Apply, Named, Symbol, Value, all_of, apply, equal, named, shape_of
from opsmith.plan.formula import Formula
from opsmith.plan.model import (
    Buffer,
    Derivation,
    IndexLimit,
    Parameter,
    Requirement,
    Scratch,
    Shape,
    Signature,
    Tensor,
    run_time,
    size_of,
)
from opsmith.plan.walk import Offsets, walk

_WITH_ROWS = ("data", "grad", "arg", "result")


@dataclass(frozen=True)
class Segments:
    """In the data's gradient, the runs are its rows, and each sums the entries that read it."""

    keys: SegmentKeys
    quantised: Quantised | None = None

    @classmethod
    def of(cls, keys: SegmentKeys) -> Segments:
        return cls(keys, keys.rows)

    @property
    def ignored(self) -> int | None:
        return self.keys.ignore_index

    @property
    def is_forward(self) -> bool:
        return self.keys.op == "segment_reduce"

    @property
    def is_by_data(self) -> bool:
        return self.keys.op == "segment_reduce_grad"

    @property
    def combiner(self) -> Combiner:
        dtype, reduction = self.keys.widest_dtype, REDUCTIONS[self.keys.reduction]
        if not self.is_forward:
            return Combiner(dtype, "add")
        has_arg = getattr(self.keys, "arg", False)
        return Position(dtype, reduction.how) if has_arg else reduction.of(dtype)

    @property
    def map(self) -> Formula | None:
        formula = self.keys.formulas.get("map")
        return formula and replace(formula, is_used_twice=self.combiner.uses_inputs_twice)

    @property
    def product_dtype(self) -> DType:
        """Of a weight and a value. Integers wrap, so they are multiplied unsigned."""
        return arithmetic_type(self.combiner.accumulator)

    # Extents

    @property
    def shape(self) -> Shape:
        if self.keys.max_rank is None:
            return tuple(map(size_of, self.keys.extents))
        return run_time("out_shape" if self.is_by_data else "data_shape")

    @property
    def _rows(self) -> Value:
        shape = self.shape
        return shape[0] if isinstance(shape, tuple) else any_rank.extent_at(shape, 0)

    @property
    def _entries(self) -> Value:
        given = self.keys.entries
        return size_of("entries" if given is None else given) if self.keys.indexed else self._rows

    @property
    def rows(self) -> Value:
        return named("rows", self._rows)

    @property
    def entries(self) -> Value:
        return named("entries", self._entries)

    @property
    def segments(self) -> Value:
        return named("segments", size_of(self.keys.segments))

    @property
    def runs(self) -> Value:
        return self.rows if self.is_by_data else self.segments

    @cached_property
    def columns(self) -> Span:
        """With their strides in each input that has rows."""
        wide = [tensor for tensor in self.inputs if tensor.name in _WITH_ROWS]
        if not isinstance(self.shape, tuple):
            width = any_rank.count_of(any_rank.drop_dims(self.shape, 1))
            return Span.of("columns", [Dim(width, {tensor.name: 1 for tensor in wide})])
        groups = self.keys.coalesce
        check_groups(groups, ["the rows", *["a dim of a row"] * (len(self.shape) - 1)])
        dims = [
            Dim(extent, {tensor.name: tensor.strides[dim] for tensor in wide}, dim)
            for dim, extent in list(enumerate(self.shape))[1:]
        ]
        # A kernel finds the bytes of a quantised row's columns itself.
        row = [replace(dims.pop(), strides={"data": 0})] if self.quantised else []
        return Span.of("columns", coalesce(dims, groups, hopeful=False)[0] + row, groups is True)

    @property
    def width(self) -> Value:
        return self.columns.size

    # Tensors

    def _with_rows(self, count: Value) -> Shape:
        if isinstance(self.shape, tuple):
            return (count, *self.shape[1:])
        return Named(
            "pooled", Apply("joined", (shape_of([count]), any_rank.drop_dims(self.shape, 1)))
        )

    @cached_property
    def inputs(self) -> tuple[Tensor, ...]:
        keys, segments = self.keys, size_of(self.keys.segments)
        data, pooled = Tensor("data", keys.dtype, self.shape), self._with_rows(segments)
        data = self.quantised.stored(data) if self.quantised else data
        offsets = Tensor("offsets", keys.index_dtype, (segments + 1,))
        indices = [Tensor("indices", keys.index_dtype, (self._entries,))] * keys.indexed
        weights = [Tensor("weights", keys.dtype, (self._entries,))] * keys.weighted
        if self.is_forward:
            return with_views([data, offsets, *indices, *weights], keys.views)
        given = [Tensor("grad", keys.dtype, pooled), offsets, *indices]
        given += weights * (self.is_by_data or keys.is_soft)
        given += [data] * (keys.is_soft or not self.is_by_data)
        given += [Tensor("arg", INT64, pooled)] * keys.selects
        given += [Tensor("result", keys.dtype, pooled)] * keys.is_soft
        return with_views(given, keys.views)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        if not self.is_forward:
            shape = self.shape if self.is_by_data else (self._entries,)
            return (Tensor("out", self.keys.dtype, shape),)
        pooled = self._with_rows(size_of(self.keys.segments))
        arg = [Tensor("arg", INT64, pooled)] * self.combiner.tracks_position
        return Tensor("out", self.keys.result_dtype, pooled), *arg

    @property
    def packed(self) -> tuple[str, ...]:
        """The inputs that a GPU's thread reads in packs."""
        return (self.inputs[0].name,)

    def has(self, name: str) -> bool:
        return any(tensor.name == name for tensor in self.inputs)

    def _input(self, name: str) -> Tensor:
        return next(tensor for tensor in self.inputs if tensor.name == name)

    def array(self, name: str) -> Buffer:
        return Buffer(name, self._input(name).dtype)

    def step(self, name: str) -> Value:
        """From one of an input's rows, or elements, to the next."""
        view = self._input(name).view
        if view is not None or (self.quantised and name == "data"):
            return named(f"{name}_stride", self._input(name).strides[0])
        return self.width if name in _WITH_ROWS else 1

    def offsets(self, row: Value, column: Value) -> Offsets:
        """Of an element, in each input that has rows."""
        at, names = walk(column, self.columns), filter(self.has, _WITH_ROWS)
        return Offsets({name: row * self.step(name) + at.offset(name) for name in names})

    def output_at(self, run: Value, column: Value) -> Value:
        return run * self.width + column

    @property
    def has_dense_rows(self) -> bool:
        """Whether a vector may start at any multiple of its lanes, or end where a row does."""
        dims = self.columns.dims
        if self.quantised:
            return len(dims) == 1 or self.quantised.format.values > 0
        return len(dims) == 1 and all(stride == 1 for stride in dims[0].strides.values())

    def in_row(self, column: Value) -> Value:
        """A column's place along the last dim."""
        *lines, last = self.columns.dims
        return column % last.extent if lines else column

    @property
    def counts_entries(self) -> bool:
        """Whether results depend on how many entries a segment has that are not ignored."""
        keys = self.keys
        minds = keys.reduction == "mean" or (self.is_forward and (keys.selects or keys.formulas))
        return self.ignored is not None and bool(minds)

    @property
    def lengths(self) -> Scratch:
        return Scratch("lengths", INDEX, self.segments)

    # What a gradient first works out

    @property
    def owners(self) -> Scratch:
        """The segment of each entry, or -1."""
        return Scratch("owners", INDEX, self.entries)

    @property
    def starts(self) -> Scratch:
        """Of each row's entries, once they are sorted by row."""
        return Scratch("starts", INDEX, self.rows + 1)

    @property
    def is_sorted(self) -> bool:
        return self.is_by_data and self.keys.indexed

    @property
    def has_offsets(self) -> bool:
        """Whether a run can have more than one entry."""
        return self.is_forward or self.is_sorted

    def describe(self) -> str:
        return f"{'rows' if self.is_by_data else 'segments'} x {self.columns.describe()}"


def _requirements(p: Segments) -> Iterator[Requirement]:
    keys, shape = p.keys, p.shape
    yield Requirement(
        size_of(keys.segments) >= 0, "segments", "offsets is empty, but needs a start"
    )
    if not isinstance(shape, tuple):
        rank, most = any_rank.rank_of(shape), keys.max_rank or 0
        sound = all_of(rank >= 1, rank <= most, apply("least_extent", shape) >= 0)
        message = f"the data has shape {{}}, but must have from 1 to {most} extents"
        yield Requirement(sound, "max_rank", message, (shape,), "rank")
    if keys.entries is not None and not keys.indexed and keys.entries != "entries":
        message = "with no indices each row is an entry, but there are {} rows and {} entries"
        shown = p.rows, size_of(keys.entries)
        if isinstance(keys.entries, int) or keys.entries in keys.extents:
            yield Requirement(equal(*shown), "entries", message, shown)


def signature(keys: SegmentKeys) -> Signature:
    return signature_of(Segments.of(keys))


def signature_of(p: Segments) -> Signature:
    keys, segments = p.keys, size_of(p.keys.segments)
    offsets = [tensor.name for tensor in p.inputs].index("offsets")
    shown = Signature(p.inputs, ()).shown
    is_hidden = isinstance(segments, Symbol) and segments not in shown
    limits = [IndexLimit("offsets", shape_of([p.entries]), are_offsets=True)]
    limits += [IndexLimit("indices", shape_of([p.rows]), ignored=p.ignored)] * keys.indexed
    parameters = []
    if isinstance(p.shape, Symbol) and p.shape not in shown:
        parameters.append(Parameter(p.shape, "the shape of out", None, "shape", keys.max_rank or 0))
    plain = Signature(
        p.inputs,
        p.outputs,
        tuple(parameters),
        tuple(_requirements(p)),
        index_limits=tuple(limits),
        derivations=(Derivation(run_time(str(keys.segments)), offsets, 0, less=1),) * is_hidden,
    )
    return p.quantised.checked(plain) if p.quantised else plain
