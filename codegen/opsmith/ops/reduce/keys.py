"""The keys of reduce."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import PlainValidator, model_validator

from opsmith.dtypes import DTYPES, INT64, DType
from opsmith.errors import BadKeyError
from opsmith.ops.combining import Combiner, Moments, Own, Position
from opsmith.ops.family import wrap_axis
from opsmith.ops.formulas.parsing import Expression
from opsmith.ops.formulas.reader import Text, read_formula, variables, working_type
from opsmith.ops.reduce.arithmetic import Arithmetic, arithmetic_of
from opsmith.ops.reduce.recipe import Recipe, input_names
from opsmith.ops.reduce.reductions import REDUCTIONS
from opsmith.plan.formula import Node, Number, Variable
from opsmith.spec import fields, forms, words
from opsmith.spec.fields import ElementType, Flag
from opsmith.spec.keys import StridedKeys, check_arithmetic

MAX_OPERANDS = 8

_REDUCTION = fields.one_of(
    *REDUCTIONS, add="sum", mul="prod", **{f"reduce_{name}": name for name in REDUCTIONS}
)


def _parse_axes(value: object) -> tuple[int, ...] | str:
    if isinstance(value, str):
        return str(fields.parse_size(value))
    return fields.parse_list(value, fields.parse_integer)


def _parse_operands(value: object) -> tuple[str, ...]:
    names = value if isinstance(value, list | tuple) else [value]
    if len(names) > MAX_OPERANDS:
        raise ValueError(f"{len(names)} are over the limit of {MAX_OPERANDS} operands")
    taken = {"x", "inf"}
    for name in names:
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)):
            raise ValueError(f"{words.quote(name)} is no name: use letters, digits and _")
        if name.lower() in taken or keyword.iskeyword(name):
            raise ValueError(f"{words.quote(name)} is taken: choose another name")
        taken.add(name.lower())
    return tuple(map(str, names))


class ReduceKeys(StridedKeys):
    reduction: Annotated[str, _REDUCTION] | None = forms.key(
        None,
        "what to compute, unless `combine` says; a list makes a kernel for each",
        forms.one_or_list(forms.word(*REDUCTIONS)),
    )
    axes: Annotated[tuple[int, ...] | str, PlainValidator(_parse_axes)] | None = forms.key(
        None, "the reduced dims, by default all; with max_rank, may be a name", forms.SIZES
    )
    keepdims: Flag = forms.key(True, "keep each reduced dim as 1", forms.FLAG)
    select_last_index: Flag = forms.key(False, "arg* picks the last of equal winners", forms.FLAG)
    correction: Annotated[int, fields.integer(0)] = forms.key(
        0, "var divides by n minus this", forms.WHOLE
    )
    map: Text | None = forms.key(None, "an expression of x and the operands", forms.EXPRESSION)
    operands: Annotated[tuple[str, ...], PlainValidator(_parse_operands)] = forms.key(
        (), "names for more inputs, of x's shape and dtype", forms.one_or_list({"type": "string"})
    )
    combine: Text | None = forms.key(
        None, "in place of reduction: an expression of a and b", forms.EXPRESSION
    )
    identity: Text | None = forms.key(None, "what `combine` leaves unchanged", forms.EXPRESSION)
    finish: Text | None = forms.key(
        None, "an expression of the result r and the count n", forms.EXPRESSION
    )
    out_dtype: ElementType | None = forms.key(None, "of the output", forms.word(*DTYPES))

    @model_validator(mode="after")
    def _says_how_to_combine(self) -> Self:
        if self.reduction is None and self.combine is None:
            raise BadKeyError("reduction", "it is missing: add it, or combine and identity")
        if self.reduction is not None and self.combine is not None:
            raise BadKeyError("combine", "it conflicts with reduction: keep only one of them")
        if self.combine is not None and self.identity is None:
            raise BadKeyError("identity", "it is missing: give the value that combine ignores")
        if self.combine is None and self.identity is not None:
            raise BadKeyError("identity", "only combine takes it: remove it")
        if self.operands and self.map is None:
            raise BadKeyError("operands", "only map reads them: add one, or remove them")
        return self

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.out_dtype is not None and self.out_dtype.kind == "bits":
            raise BadKeyError("out_dtype", "a size class holds no number: name a type")
        user = f"reduction {self.reduction!r}" if self.reduction else "combine"
        floats_only = self.reduction is not None and REDUCTIONS[self.reduction].floats_only
        orders = self.reduction in ("min", "max", None)
        is_retyped = self.out_dtype not in (None, self.dtype) and self.dtype.kind != "bits"
        check_arithmetic(self._working if is_retyped else self.dtype, user, floats_only, orders)
        combiner = self.recipe.combiner
        if self.select_last_index and not isinstance(combiner, Position):
            raise BadKeyError("select_last_index", "only argmin and argmax take it: remove it")
        if self.correction and not isinstance(combiner, Moments):
            raise BadKeyError("correction", "only var and std take it: remove it")
        self.check_run_time_axes("axes", self.axes)
        if isinstance(self.axes, tuple):
            rank = len(self.extents) if self.max_rank is None else self.max_rank
            wrapped = [wrap_axis("axes", axis, rank) for axis in self.axes]
            if len(set(wrapped if self.max_rank is None else self.axes)) < len(self.axes):
                raise BadKeyError("axes", f"{list(self.axes)} has a repeated axis: give each once")
        return self

    @classmethod
    def from_numpy(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "axis" not in given:
            return given
        if "axes" in given:
            raise ValueError("axis conflicts with axes: keep only one of them")
        others = {key: value for key, value in given.items() if key != "axis"}
        return {"keepdims": False, "axes": given["axis"], **others}

    def view_names(self, inputs: Sequence[str]) -> list[str]:
        return ["x", *(name.lower() for name in self.operands), "out"]

    @property
    def _working(self) -> DType:
        return working_type(self.dtype, self.out_dtype or self.dtype)

    @property
    def recipe(self) -> Recipe:
        reduction = None if self.reduction is None else REDUCTIONS[self.reduction]
        finds_place = reduction is not None and reduction.kind is Position
        given = self._expressions
        last = given.pop("finish", None) if finds_place else None
        arithmetic = arithmetic_of(self.dtype, self.out_dtype or self.dtype, reduction, given)
        mapped, finish = arithmetic.formulas.get("map"), arithmetic.formulas.get("finish")
        out_dtype = self.out_dtype or (INT64 if finds_place else self.dtype)
        if last:
            finish = read_formula(last.key, last.text, last.names, working_type(INT64, out_dtype))
        combiner = self._combiner(arithmetic)
        mapped = mapped and replace(mapped, is_used_twice=combiner.uses_inputs_twice)
        return Recipe(combiner, self.dtype, out_dtype, len(self.operands), mapped, finish)

    @property
    def _expressions(self) -> dict[str, Expression]:
        ours = map(Variable, input_names(len(self.operands)))
        every: dict[str, tuple[str | None, Mapping[str, Node]]] = {
            "map": (self.map, dict(zip(("x", *self.operands), ours, strict=True))),
            "combine": (self.combine, variables("a", "b")),
            "identity": (self.identity, {}),
            "finish": (self.finish, variables("r", "n")),
        }
        return {
            key: Expression(key, text, names, self._working)
            for key, (text, names) in every.items()
            if text is not None
        }

    def _combiner(self, arithmetic: Arithmetic) -> Combiner:
        if self.reduction is None:
            formula, identity = arithmetic.formulas["combine"], arithmetic.formulas["identity"].tree
            assert isinstance(identity, Number)
            return Own(arithmetic.dtype, "own", formula=formula, identity=identity.value)
        reduction = REDUCTIONS[self.reduction]
        is_retyped = self.out_dtype not in (None, self.dtype) and reduction.kind is not Position
        dtype = arithmetic.dtype if is_retyped or arithmetic.formulas else self.dtype
        return reduction.of(dtype, self.select_last_index and reduction.kind is Position)


def summary(keys: ReduceKeys) -> str:
    if keys.axes is None or isinstance(keys.axes, str):
        axes = "all axes" if keys.axes is None else "run-time axes"
    else:
        axes = f"axes {list(keys.axes)}"
    text = f"{keys.reduction or 'combine'}{' of a map' * (keys.map is not None)} over {axes}"
    text += f", up to rank {keys.max_rank}" * bool(keys.max_rank)
    return text + ", then a finish" * (keys.finish is not None)
