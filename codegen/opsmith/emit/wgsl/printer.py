"""Statements, functions and entry points as WGSL."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from opsmith.backends.dialect import Dialect
from opsmith.dtypes import INT32, UINT32
from opsmith.emit import templates
from opsmith.emit.c.folding import WRITES
from opsmith.emit.c.operators import common_type
from opsmith.emit.c.printer import INDENT, Definition, Needs, wrapped
from opsmith.emit.c.tree import (
    Declare,
    Do,
    Function,
    Jump,
    Loop,
    Statement,
    Term,
    Variable,
    parts_of,
    statements_in,
)
from opsmith.emit.c.types import INT, TEST, VOID, Array, CType, Pointer, short_name, squeezed
from opsmith.emit.wgsl.accesses import Accesses
from opsmith.emit.wgsl.bindings import Bindings
from opsmith.emit.wgsl.branching import with_branches
from opsmith.emit.wgsl.library import called_in, library
from opsmith.emit.wgsl.memory import Memory
from opsmith.emit.wgsl.names import allowed, name_variables
from opsmith.emit.wgsl.pointers import without_pointers
from opsmith.emit.wgsl.terms import TermPrinter
from opsmith.emit.wgsl.types import WORD, value_name
from opsmith.plan.code import Record, Type
from opsmith.plan.model import BAD_INDEX, Buffer, Kernel, Signature


class WgslPrinter(TermPrinter):
    def __init__(self, dialect: Dialect, signature: Signature) -> None:
        super().__init__(dialect)
        self.bindings = Bindings(signature, self._named, self.type)
        self.accesses = Accesses(self.bindings.declared, self._named, self.type)
        self._indices = {limit.tensor for limit in signature.index_limits}
        self._functions: dict[Function, str] = {}
        self._changed: set[Variable] = set()  # of the function in hand
        self._result: CType = VOID

    def as_seen(self, buffer: Buffer) -> Buffer:
        """Indices of 64 bits are narrowed as they are read."""
        if buffer.name not in self._indices or buffer.dtype.size != 8:
            return buffer
        return replace(buffer, dtype=INT32 if buffer.dtype.kind == "int" else UINT32)

    # Definitions

    def kernel(self, function: Function, twins: Sequence[Kernel], stem: str) -> str:
        (kernel,) = twins
        buffers = self._memories(function, kernel.buffers)
        function, shared = without_pointers(function, buffers)
        self.needs.bindings, self.needs.pools_scratch = self.bindings.bind([*buffers.values()])
        self.bindings.share(shared)
        body = self._body(function)
        terms = parts_of(x for item in statements_in(function.body) for x in item.terms)
        context = {
            "stem": stem,
            "about": function.about,
            "group_size": kernel.group_size,
            "sizes": [allowed(size.name) for size in function.parameters],
            "has_local_id": any(term.value == "local_id" for term in terms),
            "body": body,
        }
        return self._with_library(templates.render("backends/webgpu_source.mako:entry", context))

    def _memories(self, function: Function, buffers: Sequence[Buffer]) -> dict[Variable, Memory]:
        memories, aliased = {}, dict[bool, Memory]()
        for pointer, buffer in zip(function.parameters, buffers, strict=False):
            assert isinstance(pointer.type, Pointer)
            memory = Memory(Variable(buffer.name, pointer.type), pointer.type.to)
            memory.is_narrowed, memory.is_raced = self.as_seen(buffer) != buffer, buffer.raced
            memory.has_atomics = buffer == BAD_INDEX  # many threads may set it at once
            memories[pointer] = memory
            aliased |= {buffer.written: memory} if buffer.aliased else {}
        if len(aliased) == 2:
            aliased[False].in_place_of = aliased[True]
        return memories

    def _named(self, wanted: str, write: Callable[[str], str]) -> str:
        return self.define(wanted, lambda name: self._with_library(write(name)), Needs()).name

    def _with_library(self, text: str) -> str:
        """Defines what it calls."""
        for name in (name for name in called_in(text) if name not in self.definitions):
            self.definitions[name] = Definition(name, self._with_library(library()[name]), Needs())
        return text.strip("\n")

    def function_name(self, function: Function) -> str:
        if function not in self._functions:
            outer = self._changed, self._result
            body = self._body(function)
            changed, (self._changed, self._result) = self._changed, outer
            given = {x: x.name + "_given" * (x in changed) for x in function.parameters}
            parameters = ", ".join(f"{name}: {self.type(x.type)}" for x, name in given.items())
            result = "" if function.result == VOID else f" -> {self.type(function.result)}"
            copies = [
                f"{INDENT}var {x.name} = {name};" for x, name in given.items() if x in changed
            ]

            def write(name: str) -> str:
                head = wrapped(f"fn {name}({parameters}){result} {{", 0)
                return "\n".join([*function.about, *head, *copies, body, "}"])

            self._functions[function] = self._named(allowed(function.name), write)
        return self._functions[function]

    def _body(self, function: Function) -> str:
        file, self._result = self.dialect.functions_template, function.result
        if function.stem and templates.has_def(file, function.stem):
            self._changed = set()
            context = {
                x: y.type if y.op == "type" else y.value for x, y in function.generics.items()
            }
            return templates.render(f"{file}:{function.stem}", context).strip("\n")
        function.body = with_branches(function.body)
        name_variables(function, library())
        self._changed = set(_changed_in(function))
        return "\n".join(self.block(function.body))

    def type(self, kind: CType) -> str:
        if isinstance(kind := squeezed(kind), Array):
            return f"array<{self.type(kind.of)}, {kind.size}>"
        if isinstance(kind, Pointer):
            return f"ptr<function, {self.type(kind.to)}>"
        if not isinstance(kind, Record):
            return value_name(kind)
        members = [f"{INDENT}{allowed(name)}: {value_name(Type(x))}," for name, x in kind.fields]
        wanted = f"{kind.name}_{short_name(kind)}"
        return self._named(wanted, lambda name: "\n".join([f"struct {name} {{", *members, "}"]))

    # Statements

    def condition(self, test: Term) -> str:
        return self.converted(test, TEST)

    def statement(self, statement: Statement, depth: int) -> list[str]:
        if not isinstance(statement, Loop):
            return wrapped(f"{self._simple(statement)};", depth)
        start = self._simple(statement.start, is_counter=True) if statement.start else ""
        test = self.condition(statement.test) if statement.test else ""
        step = self._effect(statement.step) if statement.step else ""
        if start or step:
            head = f"for ({start}; {test}; {step})"
        else:
            head = f"while {test}" if test else "loop"
        body = self.block(statement.body, depth + 1)
        return [*wrapped(f"{head} {{", depth), *body, INDENT * depth + "}"]

    def _simple(self, statement: Statement, is_counter: bool = False) -> str:
        if isinstance(statement, Do):
            return self._effect(statement.term)
        if isinstance(statement, Jump):
            result = statement.result and self.converted(statement.result, self._result)
            return f"{statement.word} {result}" if result else statement.word
        assert isinstance(statement, Declare)
        (variable,) = statement.variables
        if not variable.initial:
            return f"var {variable.name}: {self.type(variable.type)}"
        word = "var" if is_counter or variable in self._changed else "let"
        return f"{word} {variable.name} = {self.converted(variable.initial, variable.type)}"

    def _effect(self, term: Term) -> str:
        if term.op not in WRITES:
            text = self(term)
            return f"_ = {text}" if text.startswith("bitcast") else text
        target, kind = term.operands[0], term.operands[0].type
        is_step = len(term.operands) == 1
        sign = term.op[-1] if is_step else term.op[:-1]
        value = Term("literal", INT, (), 1) if is_step else term.operands[1]
        is_place = target.op != "stored" or self.accesses.is_place(target.value, kind)
        if sign and is_place and _is_as_in_c(kind, sign, value):
            if is_step:
                return f"{self(target)}{sign * 2}"
            amount = self.converted(value, Type(UINT32) if sign in ("<<", ">>") else kind)
            return f"{self(target)} {sign}= {amount}"
        if sign:
            worked_in = common_type(target, target if sign[0] in "<>" else value)
            value = Term(sign, worked_in, (target, value))
        if is_place:
            return f"{self(target)} = {self.converted(value, kind)}"
        at = self.subscripts(target)
        return self.accesses.store(target.value, kind, at, self.converted(value, kind))


def _is_as_in_c(kind: CType, sign: str, value: Term) -> bool:
    """Whether WGSL's compound assignment does what C's does."""
    if kind == TEST:
        return value.type == TEST and sign in "&|"
    assert isinstance(kind, Type) and isinstance(value.type, Type)
    return kind.dtype.size == WORD and value.type.dtype.is_float <= kind.dtype.is_float


def _changed_in(function: Function) -> Iterator[Variable]:
    for term in parts_of(x for item in statements_in(function.body) for x in item.terms):
        if term.op in WRITES or term.op == "address":
            target = term.operands[0]
            while target.op in ("element", "member"):
                target = target.operands[0]
            if target.op == "variable":
                yield target.value
