"""Copying a kernel's tree without its pointers to memory, which WGSL lacks.

A pointer becomes an array, known when generating, and an offset. So a function is copied for each
array that it is given. The copy has two more kinds of term: "stored", a place in a `Memory`, and
"atomic", whose `value` is a builtin's name and whose first operand is such a place.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from opsmith.emit.c.folding import WRITES, baked, offset_arithmetic, whole
from opsmith.emit.c.tree import (
    Declare,
    Do,
    Function,
    If,
    Jump,
    Loop,
    Statement,
    Term,
    Variable,
    parts_of,
    statements_in,
)
from opsmith.emit.c.types import INT, Array, CType, MisuseError, Pointer, is_offset
from opsmith.emit.wgsl.memory import Access, Memory
from opsmith.emit.wgsl.types import stored_bytes

_ZERO = whole(0)


@dataclass(frozen=True)
class _Address:
    array: Memory | Term  # a term is a thread's own array; or, with no offset, its own value
    offset: Term | None = _ZERO
    unit: int = 1  # in a memory, the bytes that the offset counts
    outer: tuple[Term, ...] = ()  # the subscripts before it

    def moved(self, count: Term, to: CType, sign: str = "+") -> _Address:
        if self.offset is None:
            return self
        count = count if is_offset(count.type) else Term("cast", INT, (count,))
        if isinstance(self.array, Memory):
            count = offset_arithmetic("*", count, whole(max(stored_bytes(to) // self.unit, 1)))
        return replace(self, offset=offset_arithmetic(sign, self.offset, count))

    def cast(self, to: CType) -> _Address:
        if not isinstance(self.array, Memory) or (size := stored_bytes(to)) >= self.unit:
            return self
        offset = offset_arithmetic("*", self.offset or _ZERO, whole(self.unit // size))
        return replace(self, offset=offset, unit=size)


def without_pointers(
    kernel: Function, buffers: Mapping[Variable, Memory]
) -> tuple[Function, list[Memory]]:
    """Also gives the group's arrays."""
    addresses = {x: _Address(y, unit=stored_bytes(y.element)) for x, y in buffers.items()}
    copier = _Copier(addresses, {})
    sizes = [x for x in kernel.parameters if x.size is not None]
    return replace(kernel, parameters=sizes, body=copier.block(kernel.body)), copier.shared


class _Copier:
    """Of one function."""

    def __init__(self, addresses: dict[Variable, _Address], made: dict[Hashable, Function]) -> None:
        self._addresses, self._made = addresses, made
        self._copies: dict[Variable, Variable] = {}
        self._before: list[Statement] = []  # the statement in hand
        self._after: list[Statement] = []
        self.shared: list[Memory] = []

    # Statements

    def block(self, statements: Sequence[Statement]) -> list[Statement]:
        copied, follows_gap = list[Statement](), False
        for statement in statements:
            outer, self._before, self._after = (self._before, self._after), [], []
            own = list(self._statement(statement))
            made = [*self._before, *own, *self._after]
            self._before, self._after = outer
            follows_gap |= statement.follows_gap
            if made:
                made[0].follows_gap, made[0].about = follows_gap, statement.about
                own[-1].aside, follows_gap = statement.aside, False
            copied += made
        return copied

    def _statement(self, statement: Statement) -> Iterator[Statement]:
        match statement:
            case Declare(variables):
                yield from (Declare([y]) for x in variables if (y := self._declared(x, statement)))
            case Do(Term("+=" | "-=" as sign, Pointer(to), (pointer, count))):
                yield self._advanced(pointer.value, self._address(pointer), sign[0], count, to)
            case Do(term):
                yield Do(self._term(term))
            case Jump(word, result):
                yield Jump(word, result and self._term(result))
            case If(test, yes, no):
                yield If(self._term(test), self.block(yes), self.block(no))
            case Loop(start, test, step, body):
                first, *others = self._statement(start) if start else [None]
                yield from filter(None, others)  # WGSL's head declares only one
                test, step = (x and self._term(x) for x in (test, step))
                yield Loop(first, test, step, self.block(body))

    def _declared(self, variable: Variable, statement: Statement) -> Variable | None:
        if variable.space == "local":
            element = variable.type
            while isinstance(element, Array):
                element = element.of
            about = " ".join([*statement.about, statement.aside]).strip()
            self.shared.append(memory := Memory(variable, element, about=about))
            start = _ZERO if isinstance(variable.type, Array) else None
            self._addresses[variable] = _Address(memory, start, stored_bytes(element))
            return None
        if not isinstance(variable.type, Pointer):
            initial = variable.initial and self._term(variable.initial)
            return self._copies.setdefault(variable, replace(variable, initial=initial))
        assert variable.initial, f"{variable.name} must point into one array from the start"
        address = self._address(variable.initial).cast(variable.type.to)
        offset = Variable(variable.name, INT, initial=address.offset)
        self._addresses[variable] = replace(address, offset=address.offset and offset.term)
        return offset if address.offset else None

    def _advanced(
        self, pointer: Variable, address: _Address, sign: str, count: Term, to: CType
    ) -> Statement:
        moved = address.moved(self._term(count), to, sign).offset
        assert address.offset and moved
        if address.offset.op == "variable":
            return Do(Term("=", INT, (address.offset, moved)))
        offset = Variable(pointer.name, INT, initial=moved)  # of a kernel's parameter
        self._addresses[pointer] = replace(address, offset=offset.term)
        return Declare([offset])

    # Terms

    def _term(self, term: Term) -> Term:
        op, operands = term.op, term.operands
        if op == "variable" and term.value not in self._addresses:
            return term._replace(value=self._copies.get(term.value, term.value))
        if op in ("variable", "element", "read"):
            return _value_at(self._place(term), term.type)
        if op == "call":
            return self._call(term)
        if op == "builtin" and term.value.startswith("atomic_"):
            cell = _value_at(self._address(operands[0]), term.type)
            cell.value.memory.has_atomics = True
            return Term("atomic", term.type, (cell, *map(self._term, operands[1:])), term.value)
        copied = term._replace(operands=tuple(map(self._term, operands)))
        if op == "+" and is_offset(operands[0].type) and operands[1].value == "local_id":
            return copied._replace(type=INT)  # C would go by way of unsigned, to the same end
        return _noted_as_store(copied) if op in WRITES else copied

    def _place(self, term: Term) -> _Address:
        """Where something lies."""
        if term.op == "element":
            array, count = term.operands
            step = array.type.to if isinstance(array.type, Pointer) else term.type
            return self._address(array).moved(self._term(count), _innermost(step))
        if term.op == "read":
            return self._address(term.operands[0])
        if term.op == "variable" and term.value in self._addresses:
            return self._addresses[term.value]
        return _Address(self._term(term), None)

    def _address(self, term: Term) -> _Address:
        """What a pointer holds, or where an array starts."""
        match term:
            case Term("variable", value=variable) if variable in self._addresses:
                return self._addresses[variable]
            case Term("variable" | "member"):
                return _Address(self._term(term))
            case Term("address", _, (place,)):
                return self._place(place)
            case Term("+" | "-" as sign, Pointer(to), (pointer, count)):
                return self._address(pointer).moved(self._term(count), to, sign)
            case Term("cast", Pointer(to), (pointer,)):
                return self._address(pointer).cast(to)
            case Term("element"):  # a row of an array of arrays
                row = self._place(term)
                assert row.offset
                if isinstance(row.array, Memory):
                    return replace(row, offset=_ZERO, outer=(*row.outer, row.offset))
                return _Address(_value_at(row, term.type))
        raise MisuseError("in WGSL, the array that a pointer points into must be baked")

    # Calls

    def _call(self, call: Term) -> Term:
        function, operands = call.value, call.operands
        if function.stem == "load_pack":
            return _value_at(self._address(operands[0]), call.type)
        if function.stem == "store_pack":
            pack = self._term(operands[1])
            target = _value_at(self._address(operands[0]), function.parameters[1].type)
            return _noted_as_store(Term("=", target.type, (target, pack)))
        if function.stem == "zero_pack":
            return Term("braces", call.type)
        parameters, arguments, addresses = [], [], {}
        for parameter, argument in zip(function.parameters, operands, strict=True):
            if isinstance(parameter.type, Pointer):
                passed, addresses[parameter] = self._passed(function, parameter, argument)
            else:
                passed = [(replace(parameter), self._term(argument))]
            parameters += [own for own, _ in passed]
            arguments += [term for _, term in passed]
        arrays = [(x.array, x.unit) for x in addresses.values() if isinstance(x.array, Memory)]
        if (key := (function, *arrays, *(x.type for x in parameters))) not in self._made:
            copier = _Copier(addresses, self._made)
            by_name = {x.name: x for x in parameters}
            copier._copies = {x: by_name[x.name] for x in function.parameters if x not in addresses}
            name = "_".join([function.name, *(memory.name for memory, _ in arrays)])
            body = copier.block(function.body)
            self._made[key] = replace(function, name=name, parameters=parameters, body=body)
        return call._replace(operands=tuple(arguments), value=self._made[key])

    def _passed(
        self, function: Function, parameter: Variable, argument: Term
    ) -> tuple[list[tuple[Variable, Term]], _Address]:
        """The parameters and arguments that stand for a pointer, and how the function sees it."""
        assert isinstance(parameter.type, Pointer)
        address, name = self._address(argument), parameter.name
        if isinstance(address.array, Memory):
            if address.outer:
                raise MisuseError("in WGSL, a function cannot be given a row of a group's array")
            offset = Variable(name, INT)
            seen = replace(address, offset=address.offset and offset.term)
            return [(offset, address.offset or _ZERO)], seen
        is_indexed = address.offset is not None and _is_indexed(parameter, function)
        if is_indexed and baked(address.offset or _ZERO) != 0:
            raise MisuseError("in WGSL, a function can be given only the whole of a thread's array")
        value = address.array if is_indexed else _value_at(address, parameter.type.to)
        if value.op not in ("variable", "read"):
            value = self._copied_in_and_out(name, value, parameter.type.is_const)
        kind = value.value.type if value.op == "variable" else value.type
        pointer = Variable(name, Pointer(kind, "private"))
        given = value.operands[0] if value.op == "read" else Term("address", pointer.type, (value,))
        seen = _Address(Term("read", kind, (pointer.term,)), _ZERO if is_indexed else None)
        return [(pointer, given)], seen

    def _copied_in_and_out(self, name: str, part: Term, is_const: bool) -> Term:
        """WGSL refuses two pointers into one variable, and naga crashes on one to a member."""
        copy = Variable(name, part.type, initial=part)
        self._before.append(Declare([copy]))
        self._after += [] if is_const else [Do(Term("=", part.type, (part, copy.term)))]
        return copy.term


def _innermost(kind: CType) -> CType:
    return _innermost(kind.of) if isinstance(kind, Array) else kind


def _value_at(address: _Address, kind: CType) -> Term:
    offsets = () if address.offset is None else (address.offset,)
    if not isinstance(memory := address.array, Memory):
        return Term("element", kind, (memory, *offsets)) if offsets else memory
    stored = Term("stored", kind, (*address.outer, *offsets), Access(memory, address.unit))
    _note(stored, is_store=False)
    return stored


def _noted_as_store(assignment: Term) -> Term:
    if assignment.operands[0].op == "stored":
        _note(assignment.operands[0], is_store=True)
    return assignment


def _note(stored: Term, is_store: bool) -> None:
    memory, width = stored.value.memory, stored_bytes(stored.type)
    is_element = width == stored_bytes(memory.element) and type(stored.type) is type(memory.element)
    memory.note(width, is_element, is_store)


def _is_indexed(pointer: Variable, function: Function) -> bool:
    """And not only read and written through."""
    terms = parts_of(x for statement in statements_in(function.body) for x in statement.terms)
    users = (x for x in terms if any(operand.value is pointer for operand in x.operands))
    return any(term.op != "read" for term in users)
