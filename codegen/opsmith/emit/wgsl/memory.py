"""A buffer or a group's array, and all that one kernel does to it."""

from __future__ import annotations

from dataclasses import dataclass, field

from opsmith.emit.c.tree import Variable
from opsmith.emit.c.types import CType
from opsmith.emit.wgsl.types import WORD


@dataclass(eq=False)
class Memory:
    variable: Variable
    element: CType
    is_narrowed: bool = False  # it holds 64-bit indices, which the kernel sees as 32-bit ones
    in_place_of: Memory | None = None  # the output that may hold this input's values
    is_raced: bool = False
    about: str = ""
    widths: set[int] = field(default_factory=set)  # the bytes of each access
    is_reinterpreted: bool = False  # some access is not of one element
    has_atomics: bool = False
    has_narrow_stores: bool = False

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def is_shared(self) -> bool:
        return self.variable.space == "local"

    @property
    def is_in_words(self) -> bool:
        """Whether narrow elements lie several to a word. Else a group's array widens them."""
        return not self.is_shared or self.is_reinterpreted

    @property
    def is_atomic(self) -> bool:
        """Another thread may be writing the rest of a word."""
        return self.has_atomics or (self.has_narrow_stores and self.is_in_words)

    def note(self, width: int, is_element: bool, is_store: bool) -> None:
        self.widths.add(width)
        self.is_reinterpreted |= not is_element
        self.has_narrow_stores |= is_store and width < WORD
        if self.in_place_of:
            self.in_place_of.note(width, is_element, is_store)


@dataclass(frozen=True)
class Access:
    """The `value` of a "stored" term. Its operands are any outer subscripts, and an offset."""

    memory: Memory
    unit: int  # the bytes that the offset counts
