"""The tensors of gather and scatter, and the rules that tie their shapes together."""

from __future__ import annotations

from collections.abc import Iterator

from opsmith.errors import BadKeyError
from opsmith.ops.family import with_views
from opsmith.ops.indexing.any_rank import AnyRank
from opsmith.ops.indexing.keys import GatherKeys, IndexingKeys, ScatterKeys
from opsmith.ops.indexing.problem import Problem, fixed_rank_problems
from opsmith.plan.expr import shape_of
from opsmith.plan.model import IndexLimit, Parameter, Requirement, Shape, Signature, Tensor, size_of
from opsmith.spec.fields import MAX_RANK


def signature(keys: IndexingKeys) -> Signature:
    data_shape: Shape
    indices_shape: Shape
    picked_shape: Shape
    parameters: tuple[Parameter, ...] = ()
    if keys.max_rank is None:
        data_shape, indices_shape, picked_shape, requirements = _shapes(keys)
        length = size_of(keys.extents[keys.axis_in(len(keys.extents))])
    else:
        call = AnyRank(keys, keys.max_rank)
        data_shape, indices_shape, picked_shape = call.data, call.indices, call.picked
        parameters, requirements = tuple(call.parameters), tuple(call.requirements)
        length = call.length
    data = Tensor("data", keys.dtype, data_shape)
    indices = Tensor("indices", keys.index_dtype, indices_shape)
    inputs: tuple[Tensor, ...]
    if isinstance(keys, GatherKeys):
        inputs, out_shape = (data, indices), picked_shape
    elif isinstance(keys, ScatterKeys):
        inputs, out_shape = (data, indices, Tensor("updates", keys.dtype, picked_shape)), data_shape
    else:
        inputs, out_shape = (Tensor("grad", keys.dtype, picked_shape), indices), data_shape
    return Signature(
        with_views(inputs, keys.views),
        (Tensor("out", keys.dtype, out_shape),),
        parameters=parameters,
        requirements=requirements,
        replaces_input=isinstance(keys, ScatterKeys),
        index_limits=(IndexLimit("indices", shape_of([length])),),
    )


def _shapes(keys: IndexingKeys) -> tuple[Shape, Shape, Shape, tuple[Requirement, ...]]:
    """The shapes of the data, the indices and what they pick."""
    data = tuple(map(size_of, keys.extents))
    axis = keys.axis_in(len(data))
    default = tuple(f"i{dim}" for dim in range(len(data) if keys.by_element else 1))
    indices = tuple(map(size_of, default if keys.indices_shape is None else keys.indices_shape))
    if not keys.by_element:
        picked = (*data[:axis], *indices, *data[axis + 1 :])
        if len(picked) > MAX_RANK:
            message = f"the slices would have rank {len(picked)}, over the limit of rank {MAX_RANK}"
            raise BadKeyError("indices_shape", f"{message}: flatten the indices")
        return data, indices, picked, ()
    if len(indices) != len(data):
        message = f"{keys.op} takes indices of the data's rank"
        raise BadKeyError("indices_shape", f"{message}: give {len(data)} extents")
    requirements = tuple(
        Requirement(
            indices[dim] <= data[dim],
            "indices_shape",
            f"off the axis, indices must not be larger than the data, but dim {dim} is {{}} > {{}}",
            (indices[dim], data[dim]),
        )
        for dim in range(len(data))
        if dim != axis
    )
    return data, indices, indices, requirements


def problems(keys: IndexingKeys, signature: Signature) -> Iterator[Problem]:
    if keys.max_rank is None:
        return fixed_rank_problems(keys, signature)
    return AnyRank(keys, keys.max_rank).problems()
