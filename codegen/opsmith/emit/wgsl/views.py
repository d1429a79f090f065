"""How a kernel declares an array, and the words of it that hold a value.

WGSL gives an array one type, so it is declared for the narrowest access that the kernel makes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opsmith.emit.wgsl.memory import Memory
from opsmith.emit.wgsl.types import (
    LONG,
    WORD,
    lanes_held,
    scalar_name,
    stored_bytes,
    value_name,
    vector_name,
)
from opsmith.plan.code import Pack, Type


@dataclass(frozen=True)
class View:
    """An array of words, or of vectors of them."""

    scalar: str
    lanes: int
    is_atomic: bool

    @classmethod
    def of(cls, memory: Memory) -> View:
        assert isinstance(memory.element, Type | Pack)
        if memory.is_narrowed:
            return cls("u32", 2, False)
        lane, _ = lanes_held(memory.element)
        scalar = scalar_name(lane) if lane.dtype.size == WORD else "u32"
        if memory.is_atomic:
            return cls("i32" if scalar == "i32" else "u32", 1, True)
        return cls(scalar, min(max(min(memory.widths) // WORD, 1), 4), False)

    @property
    def bytes(self) -> int:
        return WORD * self.lanes

    @property
    def value(self) -> str:
        return vector_name(self.scalar, self.lanes)

    @property
    def element(self) -> str:
        return f"atomic<{self.scalar}>" if self.is_atomic else self.value

    def holds(self, kind: Type | Pack) -> bool:
        """Whether an element has the bits that a variable of this kind has."""
        lane, lanes = lanes_held(kind)
        is_whole = lane.dtype.size == WORD or (lane.dtype.size == 8 and lanes == 1)
        return is_whole and stored_bytes(kind) == self.bytes

    def read(self, place: str) -> str:
        return f"atomicLoad(&{place})" if self.is_atomic else place

    def write(self, place: str, value: str) -> str:
        return f"atomicStore(&{place}, {value})" if self.is_atomic else f"{place} = {value}"


def recast(text: str, own: str, wanted: str) -> str:
    return text if own == wanted else f"bitcast<{wanted}>({text})"


def joined(kind: str, parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{kind}({', '.join(parts)})"


def lanes_in(name: str, lanes: int) -> list[str]:
    if lanes == 1:
        return [name]
    return (
        [f"{name}.{x}" for x in "xyzw"[:lanes]]
        if lanes <= 4
        else [f"{name}[{n}]" for n in range(lanes)]
    )


def from_words(kind: Type | Pack, words: Sequence[str], scalar: str) -> str:
    """A value, from the words that hold it. One of under a word is in the low bits of the first."""
    lane, lanes = lanes_held(kind)
    name, size = scalar_name(lane), lane.dtype.size
    if size == 8:
        parts = [joined(LONG, words[n : n + 2]) for n in range(0, len(words), 2)]
    elif size == WORD:
        parts = [recast(word, scalar, name) for word in words]
    else:
        places = (divmod(n * size, WORD) for n in range(lanes))
        parts = [
            f"extractBits({recast(words[word], scalar, name)}, {8 * byte}, {8 * size})"
            for word, byte in places
        ]
    return joined(value_name(kind), parts)


def to_words(kind: Type | Pack, value: str, scalar: str) -> Iterator[str]:
    """The other way."""
    lane, lanes = lanes_held(kind)
    name, size = scalar_name(lane), lane.dtype.size
    if size == 8:
        longs = [value] if lanes == 1 else [f"{value}[{n}]" for n in range(lanes)]
        yield from (word for each in longs for word in lanes_in(each, 2))
        return
    parts = lanes_in(value, lanes)
    if size == WORD:
        yield from (recast(part, name, scalar) for part in parts)
        return
    parts = [f"(u32({part}) & {256**size - 1:#x})" if name == "i32" else part for part in parts]
    for first in range(0, lanes, WORD // size):
        low, *rest = parts[first : first + WORD // size]
        yield " | ".join([low, *(f"({x} << {8 * size * n})" for n, x in enumerate(rest, 1))])
