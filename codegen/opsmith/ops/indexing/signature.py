"""The tensors of gather and scatter, and the rules that tie their shapes together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opsmith.ops.family import with_views
from opsmith.ops.indexing.any_rank import AnyRank
from opsmith.ops.indexing.fixed_rank import FixedRank
from opsmith.ops.indexing.keys import AxisKeys, GatherKeys, IndexingKeys, ScatterKeys, TupleKeys
from opsmith.ops.indexing.problem import Problem
from opsmith.ops.indexing.tuples import AnyRankTuples, FixedTuples
from opsmith.plan.model import IndexLimit, Signature, Tensor


def _shapes(keys: IndexingKeys) -> FixedRank | AnyRank | FixedTuples | AnyRankTuples:
    if isinstance(keys, TupleKeys):
        return FixedTuples(keys) if keys.max_rank is None else AnyRankTuples(keys, keys.max_rank)
    assert isinstance(keys, AxisKeys)
    return FixedRank(keys) if keys.max_rank is None else AnyRank(keys, keys.max_rank)


def signature(keys: IndexingKeys) -> Signature:
    shapes = _shapes(keys)
    data = Tensor("data", keys.indexed_dtype, shapes.data)
    data = keys.rows.stored(data) if keys.rows else data
    picked = Tensor("updates", keys.picked_dtype, shapes.picked)
    indices = Tensor("indices", keys.index_dtype, shapes.indices)
    inputs: tuple[Tensor, ...]
    if isinstance(keys, GatherKeys):
        inputs = data, indices
    elif isinstance(keys, ScatterKeys):
        inputs = data, indices, picked
    else:
        inputs = replace(picked, name="grad"), indices
    out = replace(picked if isinstance(keys, GatherKeys) else data, name="out")
    *given, out = with_views((*inputs, out), keys.views)
    plain = Signature(
        tuple(given),
        (out,),
        parameters=tuple(shapes.parameters),
        requirements=tuple(shapes.requirements),
        replaces_input=isinstance(keys, ScatterKeys),
        index_limits=(IndexLimit("indices", shapes.lengths, ignored=keys.ignore_index),),
    )
    return keys.rows.checked(plain) if keys.rows else plain


def problems(keys: IndexingKeys, signature: Signature) -> Iterator[Problem]:
    converts = isinstance(keys, GatherKeys) and keys.picked_dtype != keys.dtype
    out_dtype = keys.picked_dtype if converts or keys.rows else None
    for p in _shapes(keys).problems(signature):
        yield replace(p, ignored=keys.ignore_index, quantised=keys.rows, out_dtype=out_dtype)
