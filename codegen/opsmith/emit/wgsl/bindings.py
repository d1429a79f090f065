"""Declaring a module's arrays.

Every host binds the same things:

- binding 0, the `Launch`: three facts, and then where each array starts, at its binding's number;
- binding 1, the entry point's sizes;
- from 3 on, the tensors, the flag and the scratch arrays. Only an input is read-only;
- at binding 2, all of a kernel's scratch, in place of those, if it would take too many bindings.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opsmith.emit.c.types import Array, CType
from opsmith.emit.wgsl.memory import Memory
from opsmith.emit.wgsl.names import allowed
from opsmith.emit.wgsl.types import WORD, held_bytes, stored_bytes
from opsmith.emit.wgsl.views import View
from opsmith.errors import UnsupportedError
from opsmith.plan.model import BAD_INDEX, Signature

MOST_BUFFERS, SHARED_BYTES = 8, 16384  # that WebGPU promises
_POOL, _FIRST = 2, 3

# Gives some text a name: from the one that is wanted, and what writes it for a name.
Define = Callable[[str, Callable[[str], str]], str]


@dataclass(frozen=True)
class Declared:
    name: str
    view: View | None  # none for a group's array of its own elements
    start: str = ""  # the member of `launch` that says where it starts, if that may not be at 0


class Bindings:
    def __init__(self, signature: Signature, define: Define, spell: Callable[[CType], str]) -> None:
        self._define, self._spell = define, spell
        self._inputs = {tensor.name for tensor in signature.inputs}
        self._given = [x.name for x in signature.tensors] + [
            BAD_INDEX.name
        ] * signature.checks_indices
        self._numbers = {name: number for number, name in enumerate(self._given, _FIRST)}
        self._last_start = _FIRST + len(self._given) - 1
        self.declared: dict[Memory, Declared] = {}
        self.buffers: dict[str, int] = {}  # each declaration's binding
        self.shared: dict[str, None] = {}

    @property
    def starts(self) -> list[str]:
        """The members of `Launch` that follow its facts."""
        return [f"{name}_start" for name, n in self._numbers.items() if n <= self._last_start]

    def bind(self, buffers: Sequence[Memory]) -> tuple[tuple[int, ...], bool]:
        """Each buffer's number, or 0 if it is not used; and whether the scratch is pooled."""
        used = [memory for memory in buffers if memory.widths]
        for memory in used:
            self._numbers.setdefault(memory.name, _FIRST + len(self._numbers))
        pooled = [x for x in used if x.name not in self._given] * (len(used) > MOST_BUFFERS)
        if (count := len(used) - len(pooled) + bool(pooled)) > MOST_BUFFERS:
            raise UnsupportedError(f"it needs {count} buffers, and WebGPU promises {MOST_BUFFERS}")
        pool = View("u32", 1, any(memory.is_atomic for memory in pooled))
        for memory in used:
            number, start = self._numbers[memory.name], f"launch.{memory.name}_start"
            if memory in pooled:
                self._last_start = max(self._last_start, number)
                self.declared[memory] = Declared(
                    self._buffer("workspace", _POOL, pool), pool, start
                )
            else:
                name = self._buffer(allowed(memory.name), number, view := View.of(memory), memory)
                self.declared[memory] = Declared(name, view, start * (memory.name in self._given))
        return tuple(self._numbers[x.name] if x.widths else 0 for x in buffers), bool(pooled)

    def _buffer(self, name: str, number: int, view: View, memory: Memory | None = None) -> str:
        access = "read" if memory and memory.name in self._inputs else "read_write"
        if view.is_atomic:
            name += "_atomic"
        elif (
            memory
            and not memory.is_narrowed
            and view.bytes > max(stored_bytes(memory.element), WORD)
        ):
            name += "_packs"
        head = f"@group(0) @binding({number}) var<storage, {access}>"
        name = self._define(name, lambda name: f"{head} {name}: array<{view.element}>;")
        self.buffers[name] = number
        return name

    def share(self, arrays: Sequence[Memory]) -> None:
        total = sum(-(-self._share(memory) // 16) * 16 for memory in arrays if memory.widths)
        if total > SHARED_BYTES:
            raise UnsupportedError(
                f"a group would share {total:,} bytes, and WebGPU promises {SHARED_BYTES:,}: "
                "lower its knobs"
            )

    def _share(self, memory: Memory) -> int:
        """Returns its bytes."""
        extents, kind = list[int](), memory.variable.type
        while isinstance(kind, Array):
            extents, kind = [*extents, kind.size], kind.of
        view = View.of(memory) if memory.is_atomic or memory.is_reinterpreted else None
        text, size = (view.element, view.bytes) if view else (self._spell(kind), held_bytes(kind))
        if view and (extents or stored_bytes(kind) != size):
            extents[-1:] = [-(-(extents or [1])[-1] * stored_bytes(kind) // size)]
        for extent in reversed(extents):
            text, size = f"array<{text}, {extent}>", size * extent
        about = f"  {memory.about}" * bool(memory.about)
        name = self._define(
            allowed(memory.name), lambda name: f"var<workgroup> {name}: {text};{about}"
        )
        self.declared[memory], self.shared[name] = Declared(name, view), None
        return size
