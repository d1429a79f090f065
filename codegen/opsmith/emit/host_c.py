"""Spelling a plan in host C, where all size arithmetic is checked for overflow."""

from __future__ import annotations

import hashlib
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import ClassVar

from opsmith.emit.host import CallPrinter, Scope, distinct
from opsmith.emit.layout import WIDTH, wrap
from opsmith.plan.expr import Apply, Value, is_shape
from opsmith.plan.model import Requirement, Signature
from opsmith.plan.printing import AND, ATOM, COMPARISONS, OR

DEFAULT_PREFIX = "opsmith"
# Every other operator's macro is its name in capitals.
_MACROS = {"add": "SUM", "sub": "MINUS", "mul": "PRODUCT", "min": "LEAST", "max": "MOST"}


class HostPrinter(CallPrinter):
    infix: ClassVar[dict[str, tuple[str, int]]] = {
        **COMPARISONS,
        "and": ("&&", AND),
        "or": ("||", OR),
    }

    def fact(self, name: str) -> str:
        return f"call->{name}"

    def call(self, name: str, operands: tuple[Value, ...]) -> tuple[str, int]:
        while name == "add" and isinstance(first := operands[0], Apply) and first.operator == "add":
            operands = (*first.operands, *operands[1:])
        if name in ("min", "max") and len(operands := distinct(self, operands)) == 1:
            return self._print(operands[0])
        listed = ", ".join(map(self, operands))
        if name == "shape_of":
            return f"SHAPE({len(operands)}, {listed or 0})", ATOM
        return f"{_MACROS.get(name, name.upper())}({listed})", ATOM


def c_scope() -> Scope:
    return Scope(HostPrinter, {})


def declaration(prefix: str, name: str, value: Value) -> str:
    return f"const {f'{prefix}_shape' if is_shape(value) else 'int64_t'} {name}"


def message_arguments(requirement: Requirement, scope: Scope) -> str:
    """A format and its arguments, which are worked out only for a call that is refused."""
    arguments, formats = [], []
    for value in map(scope.spelled_out, requirement.shown):
        formats.append("%s" if is_shape(value) else '%" PRId64 "')
        cast = "(int64_t)" if isinstance(value, int) else ""
        arguments.append(f"SHAPE_TEXT({scope(value)})" if is_shape(value) else cast + scope(value))
    rows = textwrap.wrap(requirement.message.replace("%", "%%"), 64, drop_whitespace=False)
    literal = " ".join(f'"{row}"' for row in rows).format(*formats).replace(' ""', "")
    return ", ".join([literal, *arguments])


def listing(head: str, items: Iterable[str], margin: int = 0) -> str:
    """`head { items };`, with as many to a line as fit after a margin."""
    listed = ", ".join(items)
    if len(line := f"{head} {{ {listed} }};") <= WIDTH - margin:
        return line
    rows = (f"    {row.lstrip()}" for row in wrap(f"{listed},", 4 + margin))
    return "\n".join([f"{head} {{", *rows, "};"])


def source_digest(text: str) -> str:
    return f"0x{hashlib.sha256(text.encode()).hexdigest()[:15]}"


def op_symbol(prefix: str, name: str, api: str) -> str:
    """A kernel's name to the linker. In source it is always NAME_api."""
    return f"{name}_{api}" if prefix == DEFAULT_PREFIX else f"{prefix}_{api}_op_{name}"


def value_names(signature: Signature) -> Iterator[str]:
    for item in signature.parameters:
        yield f"{item.name}_rank" if item.kind == "shape" else item.name
        yield from (f"{item.name}{dim}" for dim in range(item.max_rank))


def c_string(text: str) -> str:
    """Of any text. All but a plain name is written as numbers, which can hide nothing."""
    if re.fullmatch(r"[\w /:#=.-]{0,4000}", text, re.ASCII) and ".." not in text:
        return f'"{text}"'
    data = text.encode(errors="replace")
    if len(data) > 4000:  # C99 promises no longer string
        return "(const char[]){" + "".join(f"'\\{byte:o}', " for byte in data) + "0}"
    return '"' + "".join(f"\\{byte:03o}" for byte in data) + '"'
