"""The tensors of gather and scatter, and the rules that tie their shapes together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from opsmith.errors import BadKeyError
from opsmith.ops.family import with_views
from opsmith.ops.indexing.any_rank import AnyRank
from opsmith.ops.indexing.keys import AxisKeys, GatherKeys, IndexingKeys, ScatterKeys, TupleKeys
from opsmith.ops.indexing.problem import Problem, fixed_rank_problems
from opsmith.ops.indexing.tuples import AnyRankTuples, FixedTuples
from opsmith.plan.expr import Expr, Value, shape_of
from opsmith.plan.model import IndexLimit, Requirement, Signature, Tensor, size_of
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
        default = tuple(f"i{dim}" for dim in range(rank if keys.by_element else 1))
        indices = tuple(map(size_of, default if keys.indices_shape is None else keys.indices_shape))
        if keys.by_element and len(indices) != rank:
            message = f"{keys.op} takes indices of the data's rank"
            raise BadKeyError("indices_shape", f"{message}: give {rank} extents")
        return indices

    @property
    def picked(self) -> tuple[Value, ...]:
        if self.keys.by_element:
            return self.indices
        picked = (*self.data[: self._axis], *self.indices, *self.data[self._axis + 1 :])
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

    def problems(self, signature: Signature) -> Iterator[Problem]:
        return fixed_rank_problems(self.keys, signature)


def _shapes(keys: IndexingKeys) -> FixedRank | AnyRank | FixedTuples | AnyRankTuples:
    if isinstance(keys, TupleKeys):
        return FixedTuples(keys) if keys.max_rank is None else AnyRankTuples(keys, keys.max_rank)
    assert isinstance(keys, AxisKeys)
    return FixedRank(keys) if keys.max_rank is None else AnyRank(keys, keys.max_rank)


def signature(keys: IndexingKeys) -> Signature:
    shapes = _shapes(keys)
    data = Tensor("data", keys.dtype, shapes.data)
    indices = Tensor("indices", keys.index_dtype, shapes.indices)
    inputs: tuple[Tensor, ...]
    if isinstance(keys, GatherKeys):
        inputs = data, indices
    elif isinstance(keys, ScatterKeys):
        inputs = data, indices, Tensor("updates", keys.dtype, shapes.picked)
    else:
        inputs = Tensor("grad", keys.dtype, shapes.picked), indices
    out = Tensor("out", keys.dtype, shapes.picked if isinstance(keys, GatherKeys) else shapes.data)
    return Signature(
        with_views(inputs, keys.views),
        (out,),
        parameters=tuple(shapes.parameters),
        requirements=tuple(shapes.requirements),
        replaces_input=isinstance(keys, ScatterKeys),
        index_limits=(IndexLimit("indices", shapes.lengths),),
    )


def problems(keys: IndexingKeys, signature: Signature) -> Iterator[Problem]:
    return _shapes(keys).problems(signature)
