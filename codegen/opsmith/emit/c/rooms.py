"""Placing a kernel's arrays: large ones become parameters, which its launcher fills in."""

from __future__ import annotations

from collections.abc import Iterator

from opsmith.emit.c.tree import (
    Declare,
    Do,
    Function,
    Statement,
    Term,
    Variable,
    parts_of,
    statements_in,
)
from opsmith.emit.c.types import VOID, Array, CType
from opsmith.plan.code import Pack, Record, Type

_WIDEST = 8  # bytes of an offset or a pointer
_FEW_BYTES = 64  # which are likely to stay in registers


def place_arrays(kernel: Function, most_bytes: int) -> None:
    _move_large_arrays(kernel, most_bytes)
    for statement in statements_in(kernel.body):
        for variable in statement.declared:
            _keep_within_a_page(variable)


def _keep_within_a_page(variable: Variable) -> None:
    """A vector that is stored across two pages can make a whole kernel three times slower."""
    element = variable.type
    while isinstance(element, Array):
        element = element.of
    if isinstance(element, Type) and element.lanes == 1 and _bytes_of(variable.type) > _FEW_BYTES:
        variable.alignment = 1 << (_bytes_of(variable.type) - 1).bit_length()


def _move_large_arrays(kernel: Function, most_bytes: int) -> None:
    moved: list[Variable] = []

    def is_large(variable: Variable) -> bool:
        return isinstance(variable.type, Array) and _bytes_of(variable.type) > most_bytes

    def without_them(statement: Statement) -> Iterator[Statement]:
        for block in statement.blocks:
            block[:] = [kept for inner in block for kept in without_them(inner)]
        if not isinstance(statement, Declare) or not any(map(is_large, statement.variables)):
            yield statement
            return
        large = [*filter(is_large, statement.variables)]
        moved.extend(large)
        large[0].aside = statement.aside
        statement.variables = [x for x in statement.variables if x not in large]
        yield from [statement] * bool(statement.variables)
        yield from (_cleared(variable) for variable in large if variable.initial)

    kernel.body = [kept for statement in kernel.body for kept in without_them(statement)]
    kernel.parameters[:0] = moved


def _cleared(array: Variable) -> Statement:
    values = [term for term in parts_of([array.initial]) if not term.operands]
    assert all(term.value == 0 for term in values), f"{array.name} is too large to have values"
    array.initial = None
    return Do(Term("builtin", VOID, (array.term,), "fill_with_zeros"))


def _bytes_of(kind: CType) -> int:
    match kind:
        case Array(of, size):
            return size * _bytes_of(of)
        case Type(dtype, count) | Pack(dtype, count):
            return count * (dtype.size or _WIDEST)
        case Record(_, fields, lanes):
            return sum(_bytes_of(Type(dtype, lanes)) for _, dtype in fields)
    return _WIDEST
