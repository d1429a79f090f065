"""Moving a kernel's large arrays off the stack, into parameters that its launcher fills in."""

from __future__ import annotations

from collections.abc import Iterator

from opsmith.emit.c.tree import Declare, Do, Function, Statement, Term, Variable, parts_of
from opsmith.emit.c.types import VOID, Array, CType
from opsmith.plan.code import Pack, Record, Type

_WIDEST = 8  # bytes of an offset or a pointer


def move_large_arrays(kernel: Function, most_bytes: int) -> None:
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
