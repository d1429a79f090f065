"""The types of the neutral C, beyond the numbers, packs and records that plans name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from opsmith.dtypes import DTYPES, FLOAT32, FLOAT64, INDEX, INT32, INT64, DType
from opsmith.plan.code import Pack, Record, Type


class MisuseError(Exception):
    """A fault in a template, whose place the statement that holds it adds."""


@dataclass(frozen=True)
class Pointer:
    to: CType
    space: str  # "global", "local" or "private"
    is_const: bool = False


@dataclass(frozen=True)
class Array:
    of: CType
    size: int


CType: TypeAlias = Type | Pack | Record | Pointer | Array

UNSIGNED_INDEX = DType("uindex", "uint", 0)
VOID = Type(DType("void", "bits", 0))
TEST = Type(DType("test", "bool", 1))  # C's bool; a tensor's is a byte
SIZE = Type(DType("size", "uint", 8))
INT, LONG, FLOAT = Type(INT32), Type(INT64), Type(FLOAT32)

NAMED = {
    "void": VOID,
    "bool": TEST,
    "char": Type(DTYPES["int8"]),
    "int": INT,
    "float": FLOAT,
    "double": Type(FLOAT64),
    "size_t": SIZE,
    "index_t": Type(INDEX),
    "bits16_t": Type(DTYPES["b2"]),
    **{f"{name}_t": Type(dtype) for name, dtype in DTYPES.items() if dtype.is_integer},
}


def number(kind: CType) -> Type:
    if not isinstance(kind, Type) or kind == VOID:
        raise MisuseError(f"a number is needed here, not {described(kind)}")
    return kind


def described(kind: CType) -> str:
    return short_name(kind) if isinstance(kind, Type) else f"a {type(kind).__name__.lower()}"


def is_offset(kind: CType) -> bool:
    """Whether it is a signed scalar of 32 bits or more, whose arithmetic never wraps."""
    return type(kind) is Type and kind.lanes == 1 and kind.dtype.name in ("int32", "int64", "index")


def lanes_of(kind: CType) -> int:
    return kind.lanes if isinstance(kind, Type | Record) else 1


def like(model: CType, kind: CType) -> CType:
    """`kind`, with as many elements as `model`."""
    if isinstance(kind, Record):
        return Record(kind.name, kind.fields, lanes_of(model))
    if isinstance(model, Pack):
        return Pack(lane_of(kind).dtype, model.size, model.is_opaque)
    return Type(lane_of(kind).dtype, lanes_of(model))


def lane_of(kind: CType) -> Type:
    return Type(kind.dtype) if isinstance(kind, Pack) else number(kind).scalar


def unsigned_of(kind: CType) -> Type:
    kind = number(kind)
    return kind.of(kind.dtype.unsigned if kind.dtype.size else UNSIGNED_INDEX)


def mask_of(kind: CType) -> Type:
    """What comparing two of them gives."""
    kind = number(kind)
    return TEST if kind.lanes == 1 else kind.of(kind.dtype.signed if kind.dtype.size else INDEX)


def squeezed(kind: CType) -> CType:
    """As it is declared: without its extents of one."""
    if not isinstance(kind, Array):
        return kind
    return squeezed(kind.of) if kind.size == 1 else Array(squeezed(kind.of), kind.size)


def are_spelt_alike(a: DType, b: DType) -> bool:
    """Halves, size classes and a tensor's bools are all held as unsigned integers."""
    held = [x.unsigned if x.is_half or (x.name[0] == "b" and x.size) else x for x in (a, b)]
    return held[0] == held[1]


def wider(a: DType, b: DType) -> DType:
    """The one that C converts the other to."""
    return max(a, b, key=lambda x: (x.is_float, x.size or 6, x.kind not in ("int", "index")))


def short_name(kind: CType) -> str:
    """Its part in the name of a function or of a struct."""
    match kind:
        case Type(dtype, count) | Pack(dtype, count):
            letters = {"float": "f", "int": "i", "uint": "u"}.get(dtype.kind)
            is_plain = letters and dtype.name in DTYPES
            name = f"{letters}{8 * dtype.size}" if is_plain else dtype.name
            return "b" * (dtype.name == "bfloat16") + name + f"x{count}" * (count > 1)
        case Record(_, fields, lanes):
            return short_name(Type(fields[0][1], lanes))
    return short_name(kind.to if isinstance(kind, Pointer) else kind.of)
