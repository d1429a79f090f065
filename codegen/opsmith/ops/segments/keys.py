"""The keys of segment reductions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import PlainValidator, model_validator

from opsmith.dtypes import DTYPES, FLOAT_NAMES, DType
from opsmith.errors import BadKeyError
from opsmith.ops.formulas.reader import Text, read_formula, variables, working_type
from opsmith.ops.index_keys import IndexKeys
from opsmith.ops.quantised.keys import Quantised, QuantisedKeys, shown_if_quantised
from opsmith.plan.formula import Formula
from opsmith.spec import fields, forms
from opsmith.spec.fields import ElementType, Flag
from opsmith.spec.keys import Seen, check_arithmetic, check_conversion

_REDUCTIONS = ("sum", "mean", "min", "max", "log_sum_exp")
_Extent = Annotated[int | str, PlainValidator(fields.parse_size)]


class OffsetKeys(IndexKeys):
    """For data whose rows are cut into segments."""

    segments: _Extent = forms.key(
        "segments", "one less than the offsets; may be a name", forms.SIZE
    )

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        if not (self.extents or self.max_rank):
            raise BadKeyError("shape", "a scalar has no rows: give the data a rank of 1 or more")
        return self


class SegmentKeys(OffsetKeys):
    EXTENT_KEYS: ClassVar[tuple[str, ...]] = ("shape", "segments", "entries")

    reduction: Annotated[str, fields.one_of(*_REDUCTIONS, add="sum")] = forms.key(
        ...,
        "what to compute; a list makes a kernel for each",
        forms.one_or_list(forms.word(*_REDUCTIONS)),
    )
    indexed: Flag = forms.key(False, "each entry names its row in `indices`", forms.FLAG)
    weighted: Flag = forms.key(False, "each entry is multiplied by one of `weights`", forms.FLAG)
    entries: _Extent | None = forms.key(None, "how many there are; may be a name", forms.SIZE)

    @model_validator(mode="after")
    def _suits_its_reduction(self) -> Self:
        floats_only = self.is_soft or self.op != "segment_reduce"
        user = f"reduction {self.reduction!r}" if self.op == "segment_reduce" else self.op
        check_arithmetic(self.dtype, user, floats_only, self.selects and not self.weighted)
        if self.ignore_index is not None and not self.indexed:
            raise BadKeyError("ignore_index", "there are no indices: add indexed, or remove it")
        return self

    @property
    def rows(self) -> Quantised | None:
        return None

    @property
    def result_dtype(self) -> DType:
        return self.dtype

    @property
    def widest_dtype(self) -> DType:
        return max(self.dtype, self.result_dtype, key=lambda dtype: dtype.size)

    @property
    def selects(self) -> bool:
        return self.reduction in ("min", "max")

    @property
    def is_soft(self) -> bool:
        """Whether each entry's share of a gradient depends on its value."""
        return self.reduction == "log_sum_exp"

    @property
    def formulas(self) -> dict[str, Formula]:
        """By their keys."""
        return {}


class ReduceKeys(QuantisedKeys, SegmentKeys):
    arg: Flag = forms.key(False, "min and max also return the winning entry", forms.FLAG)
    map: Text | None = forms.key(None, "an expression of x, before its weight", forms.EXPRESSION)
    finish: Text | None = forms.key(
        None, "an expression of a segment's result r and its length n", forms.EXPRESSION
    )

    out_dtype: ElementType | None = forms.key(
        None, "of the output, if another float", forms.word(*FLOAT_NAMES)
    )

    @property
    def result_dtype(self) -> DType:
        return self.out_dtype or self.dtype

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_conversion("out_dtype", self.dtype, self.out_dtype)
        if self.arg and not self.selects:
            raise BadKeyError("arg", "only min and max take it: remove it")
        if self.map is not None or self.finish is not None:
            check_arithmetic(self.dtype, "a segment's map or finish", floats_only=True)
        for key in self.formulas:
            if self.arg:
                raise BadKeyError(key, "it conflicts with arg: keep only one of them")
        return self

    @property
    def formulas(self) -> dict[str, Formula]:
        given = {"map": (self.map, variables("x")), "finish": (self.finish, variables("r", "n"))}
        return {
            key: read_formula(key, text, names, working_type(self.dtype, self.result_dtype))
            for key, (text, names) in given.items()
            if text is not None
        }

    @classmethod
    def shown_by(cls, op: str, arrays: Sequence[Seen], given: Mapping[str, Any]) -> dict[str, Any]:
        """A third array is the indices if it has whole numbers, and else the weights."""
        offsets, rest = arrays[min(1, len(arrays) - 1)], arrays[2:]
        # Whole numbers of the data's own type can only be told from weights by the offsets'.
        integers = {name for name, dtype in DTYPES.items() if dtype.is_integer}
        kinds = integers - {arrays[0].dtype} | {offsets.dtype}
        may_index = len(rest) == 1 and rest[0].dtype in kinds and not given.get("weighted")
        indexed = bool(given.get("indexed", len(rest) > 1 or may_index))
        own: dict[str, Any] = {
            "indexed": indexed,
            "weighted": len(rest) > indexed,
            "index_dtype": offsets.dtype,
        }
        own |= shown_if_quantised(given, rest[-1].dtype if own["weighted"] else "float32")
        return super().shown_by(op, arrays, given) | own


class GradientKeys(SegmentKeys):
    @classmethod
    def shown_by(cls, op: str, arrays: Sequence[Seen], given: Mapping[str, Any]) -> dict[str, Any]:
        offsets = arrays[min(1, len(arrays) - 1)]
        return super().shown_by(op, arrays, given) | {"index_dtype": offsets.dtype}


def summary(keys: SegmentKeys) -> str:
    rows = "weighted " * keys.weighted + "indexed " * keys.indexed
    rows += f"{keys.rows.format.name} rows" if keys.rows else "rows"
    text = f"{keys.reduction} over segments of {rows}"
    text += "".join(f", with a {key}" for key in keys.formulas)
    text += ", with its winners" * getattr(keys, "arg", False)
    text += f", ignoring {keys.ignore_index}" * (keys.ignore_index is not None)
    text += f", up to rank {keys.max_rank}" * bool(keys.max_rank)
    by = {"segment_reduce_grad": "data", "segment_weights_grad": "weights"}.get(keys.op)
    return f"gradient, by the {by}, of {text}" if by else text
