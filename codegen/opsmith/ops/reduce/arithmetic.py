"""The types in which a reduction and its expressions compute, so that no input loses its sign."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from opsmith.dtypes import DTYPES, DType
from opsmith.ops.formulas.integers import IntegerExpression
from opsmith.ops.formulas.parsing import Expression
from opsmith.ops.formulas.reader import read_formula, working_type
from opsmith.ops.reduce.reductions import Reduction
from opsmith.plan.formula import Formula


@dataclass(frozen=True)
class Arithmetic:
    dtype: DType  # of what is combined
    formulas: Mapping[str, Formula]  # by key


def arithmetic_of(
    dtype: DType, out_dtype: DType, reduction: Reduction | None, given: Mapping[str, Expression]
) -> Arithmetic:
    working = working_type(dtype, out_dtype)
    if working.is_float:
        floats = {key: read_formula(key, x.text, x.names, working) for key, x in given.items()}
        return Arithmetic(working, floats)
    judged, needs_sign = _judged(dtype, reduction, given)
    mapped = combined = working
    if _is_mixed(dtype, out_dtype):
        unsigned, signed = out_dtype.unsigned, DTYPES[f"int{min(16 * out_dtype.size, 64)}"]
        if not given and reduction and reduction.how == "add":  # it wraps as its result does
            signed = out_dtype.signed
        combined = signed if needs_sign else unsigned
        mapped = signed if "map" in judged and judged["map"].needs_sign else combined
    formulas = {key: x.formula(mapped if key == "map" else combined) for key, x in judged.items()}
    return Arithmetic(combined, formulas)


def _is_mixed(dtype: DType, out_dtype: DType) -> bool:
    """Whether the wider of two integer types loses values, and a signed one could keep them."""
    if (dtype.kind, out_dtype.kind) == ("int", "uint"):
        return out_dtype.size >= dtype.size
    return (dtype.kind, out_dtype.kind) == ("uint", "int") and out_dtype.size == dtype.size < 8


def _judged(
    dtype: DType, reduction: Reduction | None, given: Mapping[str, Expression]
) -> tuple[dict[str, IntegerExpression], bool]:
    """Each expression, and whether a sign matters after the map."""
    judged: dict[str, IntegerExpression] = {}

    def judge(key: str, is_signed: bool) -> bool:
        signed = {*given[key].parameters} - {"n"} if is_signed else set()
        judged[key] = IntegerExpression(given[key], signed)
        return judged[key].may_be_negative

    may_be_negative = dtype.kind == "int"
    if "map" in given:
        may_be_negative = judge("map", may_be_negative)
    needs_sign = may_be_negative and reduction is not None and reduction.looks_at_signs
    if reduction is None:
        may_be_negative = may_be_negative or judge("combine", False)  # it takes its own results
        judge("combine", may_be_negative)
        judge("identity", False)
    if "finish" in given:
        judge("finish", may_be_negative and (reduction is None or reduction.term == "itself"))
    return judged, needs_sign or any(x.needs_sign for key, x in judged.items() if key != "map")
