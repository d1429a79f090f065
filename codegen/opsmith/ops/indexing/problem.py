"""Every gather and scatter as outer x positions x inner, over merged dims."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from opsmith.dtypes import DType
from opsmith.ops.indexing.keys import GatherKeys, IndexingKeys
from opsmith.ops.launching import PACK_BYTES, widest_pack
from opsmith.ops.quantised.keys import Quantised
from opsmith.plan.any_rank import dims_before, keep_dims
from opsmith.plan.code import divide
from opsmith.plan.dims import Dim, Span
from opsmith.plan.expr import (
    Value,
    all_of,
    apply,
    divides,
    equal,
    factors,
    maximum,
    named,
    product,
    shape_of,
    total,
)
from opsmith.plan.model import (
    BAD_INDEX,
    Buffer,
    Launch,
    Repeat,
    Requirement,
    Scratch,
    Signature,
    Variant,
    empty_variant,
)
from opsmith.plan.walk import Walk, walk


class Place(NamedTuple):
    """An element's offsets, in row 0 of a tensor that is indexed, and its coordinates."""

    data: Value
    out: Value
    indices: Value
    updates: Value
    outer: Value
    position: Value
    column: Value


@dataclass(frozen=True)
class Tuples:
    """How several coordinates name one row."""

    lengths: tuple[Value, ...]  # that each is checked against; under `max_rank`, some are spare
    size: Value  # how many are in use
    apart: Value  # in the indices, from one coordinate to the next
    steps: tuple[Value, ...] | None = None  # of each, where the rows are not simply counted
    batch: tuple[tuple[Value, Value], ...] = ()  # for each batch dim: its indices, and its step
    batches: Value = 1  # that those dims make

    @property
    def sizes(self) -> dict[str, Value]:
        """What a kernel locates a tuple by. Its size is among them if only a call knows it."""
        sizes = {"apart": self.apart} | ({} if isinstance(self.size, int) else {"size": self.size})
        sizes |= {f"length{n}": length for n, length in enumerate(self.lengths)}
        return sizes | {f"step{n}": step for n, step in enumerate(self.steps or ())}

    def first_row(self, offset: Value) -> Value:
        """Of the batch that has the tuple at this offset in the indices."""
        rows: Value = 0
        for count, step in self.batch:
            rows, offset = rows + divide(offset, count) * step, offset % count
        return rows


@dataclass(frozen=True)
class Problem:
    """One element moves for each (outer, position, inner).

    `inner` is the last dim after the axis and `outer` is every other dim off it. The data's
    stride over `positions` is zero: a kernel adds `index * axis_stride` in its place.
    A gradient's `grad` goes by the name "updates" in the strides.
    """

    form: str
    general: bool  # dims may be unmerged, so only the plainest schedule is emitted
    guard: Value
    outer: Span
    positions: Span
    inner: Span
    length: Value  # of the indexed axis
    axis_stride: Mapping[str, Value]
    by_element: bool
    index_dtype: DType
    covered: Value  # the indices span all of the data off the axis
    whole: Span  # all of a scatter's data and output, for copying one to the other
    tuples: Tuples | None = None
    pack_size: int = 1  # of the neighbours that `inner` and `whole` count as one element
    in_order: Span | None = None  # the same elements as the indices hold them, if fewer sizes do
    may_be_strided: bool = False  # its slices, which an earlier form took to be dense
    ignored: int | None = None  # the index that picks nothing
    quantised: Quantised | None = None  # then `inner` is a row, and moves no offset in the data
    out_dtype: DType | None = None  # of a gather that does not simply move bits

    def in_packs(
        self, dtype: DType, tensors: Sequence[str], most: int = PACK_BYTES
    ) -> tuple[Problem, Value]:
        """With packs of these tensors for its elements, and when its slices are whole packs."""
        if self.by_element or any(self.inner.stride(name) != 1 for name in tensors):
            return self, False
        others = (*self.outer.dims, *self.positions.dims)
        steps = [dim.strides[name] for dim in others for name in tensors]
        steps += (step for name, step in self.axis_stride.items() if name in tensors)
        if copies := "out" in self.axis_stride and "out" in tensors:
            *lines, last = self.whole.dims or self.inner.dims
            steps += [last.extent, *(step for dim in lines for step in dim.strides.values())]
        size = self.inner.size
        pack, fits = widest_pack(
            dtype, size, *(x for x in steps if not divides(size, x)), most=most
        )
        inner = _in_packs("packs", self.inner, pack.size)
        whole = _in_packs("whole_packs", self.whole, pack.size) if copies else self.whole
        form = self.label("packs")
        return replace(self, form=form, inner=inner, whole=whole, pack_size=pack.size), fits

    def row_steps(self, tensor: str) -> list[Value]:
        """Between the slices of a tensor that is indexed."""
        return [self.axis_stride[tensor], *(dim.strides[tensor] for dim in self.outer.dims)]

    @property
    def count(self) -> Value:
        return named("count", self.outer.size * self.positions.size * self.inner.size)

    @property
    def columns(self) -> Value:
        """The elements of one slice."""
        return self.outer.size * self.inner.size

    @property
    def cells(self) -> Value:
        """How many destinations the updates could reach."""
        return named("cells", self.outer.size * self.length * self.inner.size)

    @property
    def is_batched(self) -> bool:
        """Whether slices have other indices at each place in `outer`."""
        return not self.by_element and any(dim.strides["indices"] != 0 for dim in self.outer.dims)

    @property
    def entries(self) -> Value:
        """How many indices are read, where each is read once."""
        if self.is_batched:
            return named("entries", self.outer.size * self.positions.size)
        return self.count if self.by_element else self.positions.size

    @property
    def most_hits(self) -> Value:
        """How many updates could land in one place."""
        return self.positions.size // maximum(self.tuples.batches if self.tuples else 1, 1)

    @property
    def slice_size(self) -> Value:
        """How many elements each of those picks."""
        return 1 if self.by_element else self.inner.size if self.is_batched else self.columns

    @property
    def destinations(self) -> Value:
        """How many different things they could name."""
        if self.is_batched:
            return named("destinations", self.outer.size * self.length)
        return self.cells if self.by_element else self.length

    @property
    def has_costly_offsets(self) -> bool:
        """Whether finding one element takes many of a GPU thread's registers."""
        return self.general or (self.tuples is not None and len(self.tuples.lengths) > 3)

    @property
    def is_sparse(self) -> Value:
        """Whether a table of every destination would cost far more than the updates do."""
        return self.length // 16 > self.positions.size

    @property
    def index_buffers(self) -> tuple[Buffer, Buffer]:
        return Buffer("indices", self.index_dtype), BAD_INDEX

    def gather_buffers(self, bits: DType) -> tuple[Buffer, ...]:
        out = Buffer("out", self.out_dtype or bits, written=True)
        return Buffer("data", bits), out, *self.index_buffers

    def place_of(self, at: Walk) -> Place:
        offsets = map(at.offset, ("data", "out", "indices", "updates"))
        return Place._make((*offsets, at["outer"], at["positions"], at[self.inner.name]))

    def element(self, flat: Value) -> Place:
        """One of those that the indices pick."""
        return self.place_of(walk(flat, self.outer, self.positions, self.inner))

    def position(self, flat: Value) -> Place:
        return self.place_of(walk(flat, self.positions))

    def entry(self, flat: Value) -> Place:
        if self.is_batched:
            return self.place_of(walk(flat, self.outer, self.positions))
        return self.element(flat) if self.by_element else self.position(flat)

    def in_slice(self, entry: Value, number: Value) -> Place:
        """One of the elements of an entry's slice."""
        spans = (self.inner,) if self.is_batched else (self.outer, self.inner)
        places = self.entry(entry), self.place_of(walk(number, *spans))
        return Place._make(map(total, zip(*places, strict=True)))

    def place(self, outer: Value, position: Value, column: Value) -> Place:
        walks = walk(outer, self.outer), walk(position, self.positions), walk(column, self.inner)
        return Place._make(map(total, zip(*map(self.place_of, walks), strict=True)))

    def cell(self, flat: Value) -> Place:
        """One of those that they could pick, in its own row."""
        return self.place_of(self.cell_at(flat))

    def cell_at(self, flat: Value) -> Walk:
        return walk(flat, self.outer, self._rows, self.inner)

    def destination(self, flat: Value) -> Place:
        """The start of a batch's slice, from its number among the `destinations`."""
        return self.place_of(walk(flat, self.outer, self._rows))

    @property
    def _rows(self) -> Span:
        dims = (Dim(self.length, self.axis_stride),) * (self.length != 1)
        return Span("length", dims, self.length)

    def copied(self, flat: Value) -> Place:
        """One of all that a scatter's output has."""
        return self.place_of(walk(flat, self.whole))

    def label(self, name: str) -> str:
        return f"{name}_{self.form}" if self.form else name

    def copy_name(self, has_data: bool) -> str:
        """Forms share that kernel where they can."""
        name = "copy" if has_data else "clear"
        return self.label(name) if self.pack_size > 1 or self.may_be_strided else name

    def describe(self) -> str:
        return " x ".join(span.describe() for span in (self.outer, self.positions, self.inner))

    def variant(
        self,
        name: str,
        serves: Value,
        why: str,
        *steps: Launch | Repeat,
        scratch: tuple[Scratch, ...] = (),
        preferred: Value = True,
    ) -> Variant:
        serves, dims = all_of(self.guard, serves), self.describe()
        return Variant(self.label(name), serves, why, steps, scratch, dims, preferred=preferred)


def _in_packs(name: str, span: Span, size: int) -> Span:
    if not span.dims:
        return span
    *lines, last = span.dims
    steps = {tensor: step * size for tensor, step in last.strides.items()}
    dims = *lines, Dim(named(name, last.extent // size), steps)
    return Span(name, dims, product(dim.extent for dim in dims), span.fused)


def batches_agree(
    batch: int, data: Value | tuple[Value, ...], indices: Value | tuple[Value, ...]
) -> Requirement:
    message = "data has shape {} and indices has shape {}, but the first %d extents must agree"
    if isinstance(data, tuple) and isinstance(indices, tuple):
        agree = all_of(*map(equal, data[:batch], indices[:batch]))
        shown = shape_of(data), shape_of(indices)
        return Requirement(agree, "indices_shape", message % batch, shown)
    assert not (isinstance(data, tuple) or isinstance(indices, tuple))
    agree = apply("same_shape", *(keep_dims(x, dims_before(batch)) for x in (data, indices)))
    return Requirement(agree, "max_rank", message % batch, (data, indices))


def picked_count(signature: Signature, keys: IndexingKeys) -> Value:
    names = ("out",) if isinstance(keys, GatherKeys) else ("updates", "grad")
    return next(tensor for tensor in signature.tensors if tensor.name in names).count


def without_updates(signature: Signature, keys: IndexingKeys, copy: Launch) -> Variant:
    """With baked indices, a scatter may lack updates only where it lacks an output too."""
    picked = picked_count(signature, keys)
    (extents, baked), (out_extents, _) = factors(picked), factors(signature.outputs[0].count)
    if baked and extents.keys() <= out_extents.keys():
        return empty_variant(equal(picked, 0))
    return Variant(
        "no_updates", equal(picked, 0), "the output is the data", (copy,), degenerate=True
    )
