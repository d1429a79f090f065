"""A segment softmax as a segment reduction, whose results then scale each row.

Going forward, that is a log_sum_exp, kept as its peak and its total: their sum would lose the
digits of large inputs. The gradient's is the sum of `grad * result`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from pydantic import model_validator

from opsmith.errors import BadKeyError
from opsmith.ops.family import with_views
from opsmith.ops.segments import problem as segments
from opsmith.ops.segments.keys import OffsetKeys, ReduceKeys
from opsmith.plan.model import Scratch, Signature, Tensor, size_of
from opsmith.spec.keys import Seen, check_arithmetic


class SoftmaxKeys(OffsetKeys):
    EXTENT_KEYS: ClassVar[tuple[str, ...]] = ("shape", "segments")

    @model_validator(mode="after")
    def _takes_floats(self) -> Self:
        check_arithmetic(self.dtype, self.op, floats_only=True)
        if self.ignore_index is not None:
            raise BadKeyError("ignore_index", "there are no indices: remove it")
        return self

    @classmethod
    def shown_by(cls, op: str, arrays: Sequence[Seen], given: Mapping[str, Any]) -> dict[str, Any]:
        return super().shown_by(op, arrays, given) | {"index_dtype": arrays[-1].dtype}


@dataclass(frozen=True)
class Softmax(segments.Segments):
    is_gradient: bool = False

    @classmethod
    def from_keys(cls, keys: SoftmaxKeys) -> Softmax:
        is_gradient = keys.op == "segment_softmax_grad"
        own: dict[str, Any] = {
            "op": "segment_reduce",
            "reduction": "sum" if is_gradient else "log_sum_exp",
        }
        return cls(ReduceKeys.model_construct(**dict(keys) | own), is_gradient=is_gradient)

    @cached_property
    def inputs(self) -> tuple[Tensor, ...]:
        keys, names = self.keys, ("grad", "result") if self.is_gradient else ("data",)
        offsets = Tensor("offsets", keys.index_dtype, (size_of(keys.segments) + 1,))
        return with_views(
            [*(Tensor(x, keys.dtype, self.shape) for x in names), offsets], keys.views
        )

    @property
    def packed(self) -> tuple[str, ...]:
        return tuple(tensor.name for tensor in self.inputs[:-1])

    @property
    def out(self) -> Tensor:
        return Tensor("out", self.keys.dtype, self.shape)

    @property
    def statistics(self) -> tuple[Scratch, ...]:
        """Of each column of each segment."""
        names = ("dots",) if self.is_gradient else ("peaks", "scales")
        count, dtype = self.segments * self.width, self.combiner.accumulator
        return tuple(Scratch(name, dtype, count) for name in names)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """Of the reduction."""
        return tuple(Tensor(item.name, item.dtype, (item.count,)) for item in self.statistics)


def signature(keys: SoftmaxKeys) -> Signature:
    p = Softmax.from_keys(keys)
    return replace(segments.signature_of(p), outputs=(p.out,))


def summary(keys: SoftmaxKeys) -> str:
    text = "softmax over segments of rows" + f", up to rank {keys.max_rank}" * bool(keys.max_rank)
    return f"gradient of {text}" if keys.op.endswith("grad") else text
