"""Spelling a plan in host C, where all size arithmetic is checked for overflow."""

from __future__ import annotations

import hashlib
import re
import textwrap
from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from opsmith.emit.host import Scope
from opsmith.plan.expr import Apply, Local, Named, Symbol, Value, is_shape
from opsmith.plan.model import Requirement, Signature
from opsmith.plan.printing import AND, ATOM, COMPARISONS, OR, CPrinter

DEFAULT_PREFIX = "opsmith"
_CAN_OVERFLOW = {"count_of", "dense_strides", "run_ends", "merge_runs"}
_MACROS = {
    "add": "SUM",
    "sub": "MINUS",
    "mul": "PRODUCT",
    "div": "DIV",
    "mod": "MOD",
    "ceil_div": "CEIL_DIV",
    "min": "LEAST",
    "max": "MOST",
}
USES_FLAG = re.compile(r"\(overflowed,|\b(SUM|MINUS|PRODUCT)\(")


class HostPrinter(CPrinter):
    infix: ClassVar[dict[str, tuple[str, int]]] = {
        **COMPARISONS,
        "and": ("&&", AND),
        "or": ("||", OR),
    }

    def __init__(self, prefix: str, names: dict[Named, str]) -> None:
        self._prefix, self._names = prefix, names

    def name(self, value: Symbol | Named | Local) -> str:
        return self._names[value] if isinstance(value, Named) else value.name

    def call(self, name: str, operands: tuple[Value, ...]) -> tuple[str, int]:
        while name == "add" and isinstance(first := operands[0], Apply) and first.operator == "add":
            operands = (*first.operands, *operands[1:])
        parts = list(map(self, operands))
        if name == "shape_of":
            return f"{self._prefix.upper()}_SHAPE({len(parts)}, {', '.join(parts) or 0})", ATOM
        flag = ["overflowed"] * (name in _CAN_OVERFLOW)
        return f"{_MACROS.get(name, f'{self._prefix}_{name}')}({', '.join(flag + parts)})", ATOM


def c_scope(prefix: str) -> Scope:
    return Scope(partial(HostPrinter, prefix), {})


def declaration(prefix: str, name: str, value: Value) -> str:
    return f"const {f'{prefix}_shape' if is_shape(value) else 'int64_t'} {name}"


def message_arguments(requirement: Requirement, scope: Scope, prefix: str) -> tuple[list[str], str]:
    """Statements that turn any shapes into text, and then a format with its arguments."""
    statements, arguments, formats = [], [], []
    for number, value in enumerate(requirement.shown):
        if is_shape(value):
            statements.append(
                f"const {prefix}_text text{number} = {prefix}_shape_text({scope(value)});"
            )
        formats.append("%s" if is_shape(value) else '%" PRId64 "')
        cast = "(int64_t)" if isinstance(value, int) else ""
        arguments.append(f"text{number}.text" if is_shape(value) else cast + scope(value))
    rows = textwrap.wrap(requirement.message.replace("%", "%%"), 64, drop_whitespace=False)
    literal = " ".join(f'"{row}"' for row in rows).format(*formats).replace(' ""', "")
    return statements, ", ".join([literal, *arguments])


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
