"""Reading and writing a declared array: in line where a value is one element, else by a function.

`at` has any outer subscripts and then the offset, each as it would be printed in a sum.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from opsmith.emit import templates
from opsmith.emit.c.types import Array, CType, short_name
from opsmith.emit.layout import wrap
from opsmith.emit.wgsl.bindings import Declared, Define
from opsmith.emit.wgsl.memory import Access, Memory
from opsmith.emit.wgsl.types import WORD, stored_bytes, value_name
from opsmith.emit.wgsl.views import View, from_words, joined, lanes_in, recast, to_words
from opsmith.plan.code import Pack, Type


@dataclass(frozen=True)
class Accesses:
    declared: Mapping[Memory, Declared]
    define: Define
    spell: Callable[[CType], str]

    def is_place(self, access: Access, kind: CType) -> bool:
        """Whether `load` gives something that can be assigned to."""
        view = self.declared[access.memory].view
        return not view or (self._is_direct(access, kind) and view.element == self.spell(kind))

    def load(self, access: Access, kind: CType, at: Sequence[str]) -> str:
        if not (view := self.declared[access.memory].view):
            return self._place(access, at)
        if access.memory.is_narrowed:
            sign = "signed" if self.spell(kind) == "i32" else "unsigned"
            return f"{sign}_index({self._place(access, at)})"
        if self._is_direct(access, kind):
            return recast(view.read(self._place(access, at)), view.value, self.spell(kind))
        assert isinstance(kind, Type | Pack)
        name = self._function("read", access, kind, body=_indented(self._reading(access, kind)))
        return f"{name}({at[0] if at else 0})"

    def store(self, access: Access, kind: CType, at: Sequence[str], value: str) -> str:
        if not (view := self.declared[access.memory].view):
            return f"{self._place(access, at)} = {value}"
        if self._is_direct(access, kind):
            return view.write(self._place(access, at), recast(value, self.spell(kind), view.value))
        assert isinstance(kind, Type | Pack)
        if (size := stored_bytes(kind)) >= WORD:
            name = self._function(
                "write", access, kind, body=_indented(self._writing(access, kind))
            )
        else:
            (bits,) = to_words(kind, "value", view.scalar)
            name = self._function(
                "write_part",
                access,
                kind,
                cell=self._place(access, ["at"]),
                shift=self._shift(access),
                mask=f"{256**size - 1:#x}u",
                bits=f"({bits})" if " | " in bits else bits,
                is_raced=access.memory.is_raced,
            )
        return f"{name}({at[0] if at else 0}, {value})"

    def atomic(
        self, how: str, access: Access, kind: CType, at: Sequence[str], values: Sequence[str]
    ) -> str:
        view, spelt = self._view(access), self.spell(kind)
        assert view.scalar == spelt or how not in ("min", "max"), "a cell has one sign"
        values = [recast(value, spelt, view.scalar) for value in values]
        if how == "swap":
            is_single = access.memory.is_shared and not isinstance(
                access.memory.variable.type, Array
            )
            cell = self._place(access, [] if is_single else ["at"])
            name = self._function(
                "swap", access, access.memory.element, cell=cell, word=view.scalar
            )
            text = f"{name}({', '.join([*(at or ['0']), *values])})"
        else:
            name = "Load" if how == "read" else how.title()
            text = f"atomic{name}({', '.join([f'&{self._place(access, at)}', *values])})"
        return recast(text, view.scalar, spelt)

    def _view(self, access: Access) -> View:
        view = self.declared[access.memory].view
        assert view
        return view

    def _is_direct(self, access: Access, kind: CType) -> bool:
        assert isinstance(kind, Type | Pack)
        memory = access.memory
        return self._view(access).holds(kind) and not (memory.in_place_of or memory.is_narrowed)

    def _offset(self, access: Access, offset: str) -> str:
        """From the binding's start."""
        start = self.declared[access.memory].start
        return offset if not start else start if offset == "0" else f"{start} + {offset}"

    def _number(self, access: Access, offset: str) -> str:
        """Of the view's element at an offset."""
        offset, size = self._offset(access, offset), self._view(access).bytes
        if (unit := access.unit * (2 if access.memory.is_narrowed else 1)) == size:
            return offset
        if unit > size:
            return f"{_bracketed(offset)} * {unit // size}"
        return f"{_bracketed(offset)} >> {(size // unit).bit_length() - 1}"

    def _place(self, access: Access, at: Sequence[str]) -> str:
        own = self.declared[access.memory]
        at = [*at[:-1], self._number(access, at[-1])] if own.view and at else at
        return own.name + "".join(f"[{subscript}]" for subscript in at)

    def _shift(self, access: Access) -> str:
        """Of a narrow value within its word."""
        offset = _bracketed(self._offset(access, "at"))
        return f"u32({offset} & {WORD // access.unit - 1}) * {8 * access.unit}"

    def _function(self, form: str, access: Access, kind: CType, **context: object) -> str:
        """Its name."""
        memory, path = access.memory, f"backends/webgpu_accessors.mako:{form}"
        wanted = f"{form.removesuffix('_part')}_{memory.name}"
        wanted += f"_{short_name(kind)}" * (kind != memory.element)
        context |= {"kind": self.spell(kind)}
        return self.define(wanted, lambda name: templates.render(path, context | {"name": name}))

    def _elements(self, access: Access, count: int) -> list[str]:
        """Of the view, from one that is named `first`."""
        name = self.declared[access.memory].name
        return [f"{name}[first + {n}]" if n else f"{name}[first]" for n in range(count)]

    def _reading(self, access: Access, kind: Type | Pack) -> Iterator[str]:
        view = self._view(access)
        if output := access.memory.in_place_of:
            yield "if launch.in_place != 0 {"
            yield f"    return {self.load(replace(access, memory=output), kind, ['at'])};"
            yield "}"
        only, count = view.read(self._place(access, ["at"])), stored_bytes(kind) // view.bytes
        if view.holds(kind):
            yield f"return {recast(only, view.value, value_name(kind))};"
            return
        if count == 0:
            yield f"let bits = {only} >> ({self._shift(access)});"
            words = ["bits"]
        else:
            yield f"let first = {self._number(access, 'at')};"
            words = [*map(view.read, self._elements(access, count))]
        if view.lanes > 1:
            yield from (f"let part{n} = {part};" for n, part in enumerate(words))
            words = [word for n in range(count) for word in lanes_in(f"part{n}", view.lanes)]
        yield f"return {from_words(kind, words, view.scalar)};"

    def _writing(self, access: Access, kind: Type | Pack) -> Iterator[str]:
        view = self._view(access)
        words, places = list(to_words(kind, "value", view.scalar)), [self._place(access, ["at"])]
        if len(words) > view.lanes:
            yield f"let first = {self._number(access, 'at')};"
            places = self._elements(access, len(words) // view.lanes)
        for n, place in enumerate(places):
            yield view.write(place, joined(view.value, words[n * view.lanes :][: view.lanes])) + ";"


def _bracketed(text: str) -> str:
    return f"({text})" if " " in text else text


def _indented(lines: Iterator[str]) -> str:
    return "\n".join(row for line in lines for row in wrap(line, 4))
