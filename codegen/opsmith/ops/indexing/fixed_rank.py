"""Gather and scatter along an axis of tensors whose rank is known."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from opsmith.errors import BadKeyError
from opsmith.ops.indexing.keys import AxisKeys, GatherKeys, IndexingKeys
from opsmith.ops.indexing.problem import Problem, batches_agree
from opsmith.plan.dims import Dim, Span, check_groups, coalesce
from opsmith.plan.expr import Expr, Symbol, Value, all_of, always, equal, named, shape_of
from opsmith.plan.model import Requirement, Signature, Tensor, size_of
from opsmith.spec.fields import MAX_RANK


@dataclass(frozen=True)
class FixedRank:
    """Indexing along an axis."""

    keys: AxisKeys
    parameters = ()

    @property
    def data(self) -> tuple[Value, ...]:
        return tuple(map(size_of, self.keys.extents))

    @property
    def _axis(self) -> int:
        return self.keys.axis_in(len(self.data))

    @property
    def indices(self) -> tuple[Value, ...]:
        keys, rank = self.keys, len(self.data)
        own = range(keys.batch, rank if keys.by_element else keys.batch + 1)
        default = (*keys.extents[: keys.batch], *(f"i{dim}" for dim in own))
        indices = tuple(map(size_of, default if keys.indices_shape is None else keys.indices_shape))
        if keys.by_element and len(indices) != rank:
            message = f"{keys.op} takes indices of the data's rank"
            raise BadKeyError("indices_shape", f"{message}: give {rank} extents")
        return indices

    @property
    def picked(self) -> tuple[Value, ...]:
        if self.keys.by_element:
            return self.indices
        positions = self.indices[self.keys.batch :]
        picked = (*self.data[: self._axis], *positions, *self.data[self._axis + 1 :])
        if len(picked) > MAX_RANK:
            message = f"the slices would have rank {len(picked)}, over the limit of rank {MAX_RANK}"
            raise BadKeyError("indices_shape", f"{message}: flatten the indices")
        return picked

    @property
    def lengths(self) -> Expr:
        return shape_of([self.data[self._axis]])

    @property
    def requirements(self) -> Iterator[Requirement]:
        message = "off the axis, indices must not be larger than the data, but dim %d is {} > {}"
        for dim, shown in enumerate(zip(self.indices, self.data, strict=False)):
            if self.keys.by_element and dim != self._axis:
                yield Requirement(shown[0] <= shown[1], "indices_shape", message % dim, shown)
        yield batches_agree(self.keys.batch, self.data, self.indices)

    def problems(self, signature: Signature) -> Iterator[Problem]:
        """The most hopeful first, about which dims merge and whether slices are dense."""
        keys, (dense, is_dense) = self.keys, _with_dense_slices(self.keys, signature)
        merged = _problem(keys, dense, hopeful=True)
        yield replace(merged, guard=all_of(is_dense, merged.guard))
        if not (always(merged.guard) or always(is_dense)):
            runs = _problem(keys, dense, hopeful=False)
            yield replace(runs, form="runs", guard=is_dense)
        if not (always(merged.guard) and always(is_dense)):
            general = _problem(keys, signature, hopeful=False)
            yield replace(general, may_be_strided=not always(is_dense))


def _with_dense_slices(keys: AxisKeys, signature: Signature) -> tuple[Signature, Value]:
    """With 1 for each last stride that arrives at the call, and when that is so."""
    rank, steps = len(keys.extents), []
    if keys.by_element or keys.axis_in(rank) == rank - 1:
        return signature, True

    def dense(tensor: Tensor) -> Tensor:
        if tensor.name == "indices" or not (tensor.view and isinstance(tensor.view[-1], Symbol)):
            return tensor
        steps.append(tensor.view[-1])
        return replace(tensor, view=(*tensor.view[:-1], 1))

    inputs, outputs = (tuple(map(dense, side)) for side in (signature.inputs, signature.outputs))
    is_dense = all_of(*(equal(step, 1) for step in steps))
    return replace(signature, inputs=inputs, outputs=outputs), is_dense


def _problem(keys: AxisKeys, signature: Signature, hopeful: bool) -> Problem:
    tensors = {"updates" if t.name == "grad" else t.name: t for t in signature.tensors}
    indexed = {
        name: tensor
        for name, tensor in tensors.items()
        if name == "data" or (name == "out" and not isinstance(keys, GatherKeys))
    }
    shape = next(iter(indexed.values())).dims
    axis = keys.axis_in(len(shape))
    roles = ["the axis" if dim == axis else "its neighbour" for dim in range(len(shape))]
    check_groups(keys.coalesce, roles)

    dims = list(_picked_dims(keys, tensors, indexed, axis))
    row = []
    if keys.rows:  # a kernel finds each column's bytes itself
        last = dims.pop()
        row = [replace(last, strides={**last.strides, **dict.fromkeys(indexed, 0)})]
    merged = [
        coalesce([dim for dim in dims if dim.source in sources], keys.coalesce, hopeful)
        for sources in (range(axis), [axis], range(axis + 1, len(shape)))
    ]
    before, positions, after = (group for group, _ in merged)
    after += row
    whole = [
        Dim(extent, {name: tensor.strides[dim] for name, tensor in indexed.items()}, dim)
        for dim, extent in enumerate(shape)
    ]
    picked = tensors["indices"].dims if keys.by_element else shape
    fused = keys.coalesce is True
    return Problem(
        form="" if hopeful else "general",
        general=not hopeful,
        guard=all_of(*(guard for _, guard in merged)),
        outer=Span.of("outer", before + after[:-1], fused),
        positions=Span.of("positions", positions, fused),
        inner=Span.of("inner", after[-1:], fused),
        length=named("length", shape[axis]),
        axis_stride={
            name: named(f"{name}_axis_stride", tensor.strides[axis])
            for name, tensor in indexed.items()
        },
        by_element=keys.by_element,
        index_dtype=keys.index_dtype,
        covered=all_of(*(equal(picked[n], shape[n]) for n in range(len(shape)) if n != axis)),
        whole=Span.of("whole", coalesce(whole, True, hopeful=False)[0]),
    )


def _picked_dims(
    keys: IndexingKeys, tensors: Mapping[str, Tensor], indexed: Mapping[str, Tensor], axis: int
) -> Iterator[Dim]:
    """The dims of what the indices pick, each with its stride in every tensor."""
    picked = tensors.get("updates", tensors["out"])
    axis_dims = 1 if keys.by_element else len(tensors["indices"].dims) - keys.batch
    for dim, extent in enumerate(picked.dims):
        on_axis = axis <= dim < axis + axis_dims
        source = axis if on_axis else dim if dim < axis else dim - axis_dims + 1
        strides: dict[str, Value] = {}
        for name, tensor in tensors.items():
            if name in indexed:
                strides[name] = 0 if on_axis else tensor.strides[source]
            elif name == "indices" and not keys.by_element:
                own = dim - axis + keys.batch if on_axis else dim
                strides[name] = tensor.strides[own] if on_axis or dim < keys.batch else 0
            else:
                strides[name] = tensor.strides[dim]
        yield Dim(extent, strides, source)
