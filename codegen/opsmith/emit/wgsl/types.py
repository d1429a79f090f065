"""How WGSL holds the tree's types: every number in 32 bits, or in two words."""

from __future__ import annotations

from opsmith.dtypes import FLOAT32, FLOAT64
from opsmith.emit.c.types import SIZE, TEST, Array, CType, number
from opsmith.errors import UnsupportedError
from opsmith.plan.code import Pack, Record, Type

WORD = 4  # bytes
LONG = "vec2u"  # 64 bits, the low word first


def scalar_name(kind: CType) -> str:
    """A narrow integer is widened, and a half is its bits."""
    dtype = number(kind).dtype
    if dtype == FLOAT64:
        raise UnsupportedError("its arithmetic is in float64, which WGSL lacks")
    if kind in (TEST, SIZE):
        return "bool" if kind == TEST else "i32"
    if dtype.size == 8:
        return LONG
    return "f32" if dtype == FLOAT32 else "i32" if dtype.kind == "int" else "u32"


def vector_name(scalar: str, lanes: int) -> str:
    if lanes == 1:
        return scalar
    is_vector = lanes <= 4 and scalar != LONG
    return f"vec{lanes}{scalar[0]}" if is_vector else f"array<{scalar}, {lanes}>"


def lanes_held(kind: Type | Pack) -> tuple[Type, int]:
    """The type of each lane, and how many there are."""
    if isinstance(kind, Type):
        return kind, 1
    if kind.is_opaque and kind.dtype.size == 8:
        return Type(FLOAT32.unsigned), 2 * kind.size
    return Type(kind.held.dtype), kind.held.size


def value_name(kind: Type | Pack) -> str:
    lane, lanes = lanes_held(kind)
    return vector_name(scalar_name(lane), lanes)


def is_long(kind: CType) -> bool:
    return isinstance(kind, Type) and kind != SIZE and kind.dtype.size == 8


def stored_bytes(kind: CType) -> int:
    """In a tensor."""
    if isinstance(kind, Pack):
        return kind.bytes
    return number(kind).dtype.size if isinstance(kind, Type) else held_bytes(kind)


def held_bytes(kind: CType) -> int:
    """In a variable."""
    if isinstance(kind, Array):
        return kind.size * held_bytes(kind.of)
    if isinstance(kind, Record):
        sizes = [max(dtype.size, WORD) for _, dtype in kind.fields]
        return len(sizes) * max(sizes)
    assert isinstance(kind, Type | Pack)
    lane, lanes = lanes_held(kind)
    return max(lane.dtype.size, WORD) * lanes
