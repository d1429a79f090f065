"""Giving a value another type: widening and rounding halves, filling and converting vectors."""

from __future__ import annotations

import math
import struct

from opsmith.dtypes import FLOAT32, FLOAT64, DType
from opsmith.emit.c.folding import truth
from opsmith.emit.c.scope import Scope
from opsmith.emit.c.tree import Term
from opsmith.emit.c.types import (
    TEST,
    Array,
    CType,
    MisuseError,
    Pointer,
    are_spelt_alike,
    described,
    is_offset,
    number,
)
from opsmith.plan.code import Pack, Type


class Hex(int):
    """A literal that is printed in hexadecimal."""


def literal(value: float, dtype: DType) -> Term | None:
    """As C would convert it, if that is known."""
    if dtype.is_half:
        return _half_literal(value, dtype)
    if dtype == TEST.dtype:
        return truth(value)
    if dtype.is_float:
        return Term("literal", Type(dtype), (), float(value))
    if not math.isfinite(value):
        return None
    if dtype.size and not dtype.least <= value <= dtype.greatest:
        value = (int(value) - int(dtype.least)) % 256**dtype.size + int(dtype.least)
    return Term("literal", Type(dtype), (), value if type(value) is Hex else int(value))


def _half_literal(value: float, dtype: DType) -> Term | None:
    """Its bits, for the values that folds start from."""
    if abs(value) not in (0, 1, math.inf):
        return None
    data = struct.pack(">e" if dtype.name == "float16" else ">f", value)
    bits = int.from_bytes(data[:2])
    return Term("literal", Type(dtype), (), bits and Hex(bits))


def splat(scalar: Term, lanes: int) -> Term:
    if lanes == 1:
        return scalar
    return Term("builtin", Type(number(scalar.type).dtype, lanes), (scalar,), "splat")


def widened(scope: Scope, term: Term) -> Term:
    """Ready for arithmetic."""
    kind = number(term.type)
    if not kind.dtype.is_half:
        return term
    return scope.call(f"from_{kind.dtype}", term._replace(type=kind.of(kind.dtype.size_class)))


def converted(scope: Scope, term: Term, target: CType) -> Term:
    """With exactly that type. A vector stays one, whatever the target's lanes."""
    if term.type == target:
        return term
    if isinstance(target, Pack) and term.op == "literal" and term.value == 0:
        return scope.call("zero_pack", Term("type", target))
    if isinstance(target, Pack) and isinstance(term.type, Pack) and target.held == term.type.held:
        return term
    if not (isinstance(term.type, Type) and isinstance(target, Type)):
        raise MisuseError(f"{described(term.type)} cannot become {described(target)}")
    if term.type.lanes == 1:
        return splat(_as(scope, term, target.dtype), target.lanes)
    if target.lanes not in (1, term.type.lanes):
        raise MisuseError(f"{described(term.type)} cannot become {described(target)}")
    return _as(scope, term, target.dtype)


def _as(scope: Scope, term: Term, dtype: DType) -> Term:
    kind = number(term.type)
    source, target = kind.dtype, kind.of(dtype)
    if source == dtype:
        return term
    if term.op == "literal" and not source.is_half and (known := literal(term.value, dtype)):
        return known
    is_moved = "bits" in (source.kind, dtype.kind) or not (source.is_half or dtype.is_half)
    if is_moved and are_spelt_alike(source, dtype):
        return term._replace(type=target)
    if source.is_half:
        return _as(scope, widened(scope, term), dtype)
    if dtype.is_half:
        term = scope.call("with_sticky_bit", term) if source == FLOAT64 else term
        return scope.call(f"to_{dtype}", _as(scope, term, FLOAT32))._replace(type=target)
    if term.op == "builtin" and term.value == "splat":
        return splat(_as(scope, term.operands[0], dtype), kind.lanes)
    return Term("cast", target, (term,))


def assigned(scope: Scope, term: Term, target: CType) -> Term:
    """As `converted`, with no cast where C needs none and no reader would ask for one."""
    source = term.type
    if isinstance(target, Pointer):
        if not isinstance(source, Pointer | Array):
            raise MisuseError(f"{described(source)} cannot become a pointer")
        return term
    if isinstance(source, Type) and isinstance(target, Type):
        if source.lanes > target.lanes:
            raise MisuseError(f"{described(source)} cannot become {described(target)}")
        are_whole = not (source.dtype.is_float or target.dtype.is_float) and target.lanes == 1
        if term.op == "literal":
            is_silent = target != TEST and (is_offset(target) or term.value in range(128))
        else:
            is_silent = target == TEST or target.dtype.size not in (1, 2)
        if are_whole and is_silent:
            return term
    return converted(scope, term, target)
