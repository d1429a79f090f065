"""Printing the tree as C. A subclass for each dialect has what it spells its own way."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar

from opsmith.backends.dialect import Dialect
from opsmith.dtypes import FLOAT32, DType
from opsmith.emit import templates
from opsmith.emit.c import types
from opsmith.emit.c.conversions import Hex
from opsmith.emit.c.folding import COMPARISONS
from opsmith.emit.c.printer import (
    ASSIGNMENT,
    ATOM,
    CHOICE,
    INDENT,
    PREFIX,
    Definition,
    Needs,
    Printer,
    wrapped,
)
from opsmith.emit.c.syntax import ASSIGNMENTS, STRENGTH
from opsmith.emit.c.tree import (
    WHOLLY,
    Declare,
    Do,
    Function,
    Jump,
    Loop,
    Statement,
    Term,
    Variable,
    statements_in,
    variables_in,
)
from opsmith.emit.c.types import Array, CType, Pointer
from opsmith.emit.layout import WIDTH, wrap
from opsmith.plan.code import Pack, Record, Type
from opsmith.plan.model import Kernel

_ON_BITS = ("&", "|", "^", "<<", ">>")
_PREFIXES = {"negative": "-", "address": "&", "read": "*", **{x: x for x in ("!", "~", "++", "--")}}
_LARGEST_FLOAT32 = 3.4028235e38


class CFamilyPrinter(Printer):
    function_start: ClassVar[str]
    costly_function_start: ClassVar[str] = ""
    integers: ClassVar[Mapping[int, tuple[str, str]]]  # by size: signed, unsigned
    long_suffix: ClassVar[str]
    restrict: ClassVar[str]
    shared: ClassVar[str] = ""
    atomic_read: ClassVar[str] = ""
    spaces: ClassVar[Mapping[str, str]] = {}
    builtins: ClassVar[Mapping[str, str]]  # forms of their operands, and of {type} and {lanes}
    unroll_forms: ClassVar[tuple[str, str]] = "#pragma unroll", "#pragma unroll {}"

    def __init__(self, dialect: Dialect) -> None:
        super().__init__(dialect)
        self._printed: dict[Function | CType, Definition] = {}

    # What a dialect must say

    @abstractmethod
    def kernel_code(self, function: Function, twins: Sequence[Kernel], stem: str) -> str: ...

    @abstractmethod
    def generic_type(self, kind: Type) -> str:
        """`index_t`, a vector of it, or either without its sign."""

    @abstractmethod
    def generic_start(self, name: str) -> str:
        """The line before a definition that is written with `index_t`."""

    def generic_use(self, name: str) -> str:
        return name

    @abstractmethod
    def struct(self, name: str, members: Sequence[str], alignment: int) -> str: ...

    def spelling(self, term: Term) -> str:
        """The form of a builtin."""
        if term.value.startswith("atomic_"):
            dtype = types.number(term.type).dtype
            self.require("int64_atomics" if dtype.size == 8 else "")
            name = self.dialect.atomics.get((term.value.removeprefix("atomic_"), dtype.name))
            swap = self.dialect.atomics["swap", dtype.unsigned.name]
            return f"{name}({{operands}})" if name else self.atomic_read.replace("SWAP", swap)
        return self.builtins.get(term.value, term.value + "({operands})")

    # Definitions

    def kernel(self, function: Function, twins: Sequence[Kernel], stem: str) -> str:
        return "\n".join([*function.about, self.kernel_code(function, twins, stem)])

    def require(self, feature: str) -> None:
        if feature in self.dialect.features:
            self.needs.features.add((self.dialect.features[feature], self.only_at))

    def _defined(self, item: Function | Pack | Record) -> str:
        """Its name."""
        if item not in self._printed:
            with self.apart() as needs:
                wanted, about, write = (
                    self._function(item) if isinstance(item, Function) else self._struct(item)
                )

            def whole(name: str) -> str:
                start = [self.generic_start(name)] * needs.is_generic
                return "\n".join([*about, *start, write(name)])

            self._printed[item] = self.define(wanted, whole, needs)
        found = self._printed[item]
        features = {(name, width or self.only_at) for name, width in found.needs.features}
        self.needs.add(Needs(found.needs.is_generic, features))
        return self.generic_use(found.name) if found.needs.is_generic else found.name

    def _struct(self, kind: Pack | Record) -> tuple[str, Sequence[str], Callable[[str], str]]:
        if isinstance(kind, Pack):
            wanted, alignment = f"pack_{types.short_name(kind.held)}", min(kind.bytes, 16)
            members = [f"{self.type(Type(kind.held.dtype))} at[{kind.held.size}];"]
        else:
            wanted, alignment = f"{kind.name}_{types.short_name(kind)}", 0
            members = [f"{self.type(Type(x, kind.lanes))} {name};" for name, x in kind.fields]
        return wanted, (), lambda name: self.struct(name, members, alignment)

    def _function(self, function: Function) -> tuple[str, Sequence[str], Callable[[str], str]]:
        keywords = (function.is_costly and self.costly_function_start) or self.function_start
        start = f"{keywords} {self.type(function.result)}"
        parameters = ", ".join(map(self.declaration, function.parameters)) or "void"
        body = self._body(function)
        return (
            function.name,
            function.about,
            lambda name: "\n".join([*wrap(f"{start} {name}({parameters})", 0), "{", body, "}"]),
        )

    def _body(self, function: Function) -> str:
        """A dialect may have its own, which may include the portable one."""
        file = self.dialect.functions_template
        if not (function.stem and templates.has_def(file, function.stem)):
            used = variables_in(x for item in statements_in(function.body) for x in item.terms)
            idle = [f"{INDENT}(void){x.name};" for x in function.parameters if x not in used]
            return "\n".join([*idle, *self.block(function.body)])
        context = {x: y.type if y.op == "type" else y.value for x, y in function.generics.items()}
        pointers = (x for x in function.parameters if isinstance(x.type, Pointer))
        context["spaces"] = {x.name: self.spaces.get(x.type.space, "") for x in pointers}  # type: ignore[union-attr]
        context |= {"spell": self.type, "portable": lambda: "\n".join(self.block(function.body))}
        return templates.render(f"{file}:{function.stem}", context).strip("\n")

    # Types

    def type(self, kind: CType) -> str:
        if isinstance(kind, Pack | Record):
            return self._defined(kind)
        if isinstance(kind, Pointer):
            qualifiers = self.spaces.get(kind.space, "") + "const " * kind.is_const
            return f"{qualifiers}{self.type(kind.to)} *"
        assert isinstance(kind, Type)
        dtype = kind.dtype
        if name := {"void": "void", "test": "bool", "size": "size_t"}.get(dtype.name):
            return name
        if not dtype.size:
            self.needs.is_generic = True
            return self.generic_type(kind)
        if dtype.name == "float64":
            self.require("float64")
        name = self.integers[dtype.size][dtype.kind != "int"]
        name = {"float32": "float", "float64": "double"}.get(dtype.name, name)
        return name + str(kind.lanes) * (kind.lanes > 1)

    def _declarator(self, variable: Variable) -> tuple[str, str]:
        """What is before its name, and the rest."""
        kind, text = variable.type, variable.name
        while isinstance(kind, Array):
            text += f"[{self(Term('literal', types.INT, (), kind.size))}]"
            kind = kind.of
        text += f" __attribute__((aligned({variable.alignment})))" * bool(variable.alignment)
        text += f" = {self(variable.initial)}" if variable.initial else ""
        if isinstance(kind, Pointer):
            own = "const " * variable.is_const + f"{self.restrict} " * variable.is_restrict
            return self.type(kind).removesuffix(" *"), f"*{own}{text}"
        start = f"{self.shared} " * (variable.space == "local") + "const " * variable.is_const
        return start + self.type(kind), text

    def declaration(self, variable: Variable) -> str:
        return " ".join(self._declarator(variable))

    def parameter_lines(self, pointers: Iterable[str], sizes: Iterable[str]) -> str:
        """A line for each pointer, and then the sizes on as few as will hold them."""
        lines = list[str]()
        for size in sizes:
            if lines and len(lines[-1]) + len(size) + 7 <= WIDTH:
                lines[-1] += f", {size}"
            else:
                lines.append(size)
        return ",\n".join(INDENT + line for line in (*pointers, *lines))

    # Statements

    def statement(self, statement: Statement, depth: int) -> list[str]:
        if not isinstance(statement, Loop):
            return [x for text in self._simple(statement) for x in wrapped(f"{text};", depth)]
        start = self._simple(statement.start)[0] if statement.start else ""
        test, step = (f" {self(x)}" if x else "" for x in (statement.test, statement.step))
        is_while = test and not (start or step)
        head = f"while ({test[1:]})" if is_while else f"for ({start};{test};{step})"
        lines = wrapped(f"{head} {{", depth)
        if statement.unroll:
            form = self.unroll_forms[statement.unroll != WHOLLY]
            lines.insert(0, INDENT * depth + form.format(statement.unroll))
        return [*lines, *self.block(statement.body, depth + 1), INDENT * depth + "}"]

    def _simple(self, statement: Statement) -> list[str]:
        if isinstance(statement, Do):
            return [self(statement.term)]
        if isinstance(statement, Jump):
            return [statement.word + (f" {self(statement.result)}" if statement.result else "")]
        assert isinstance(statement, Declare)
        parts = [self._declarator(variable) for variable in statement.variables]
        joined = f"{parts[0][0]} {', '.join(rest for _, rest in parts)}"
        is_one = len({start for start, _ in parts}) == 1
        return [joined] if is_one else [" ".join(part) for part in parts]

    def condition(self, test: Term) -> str:
        return f"({self(test)})"

    # Terms

    def term(self, term: Term) -> tuple[str, int]:
        op, operands = term.op, term.operands
        if op == "variable":
            return term.value.name, ATOM
        if op == "literal":
            return self._literal(term)
        if op in STRENGTH:
            a, b = operands
            left, right = _weakest(op, a, STRENGTH[op]), _weakest(op, b, STRENGTH[op] + 1)
            return f"{self(a, left)} {op} {self(b, right)}", STRENGTH[op]
        if op == "element":
            return f"{self(operands[0], ATOM)}[{self(operands[1])}]", ATOM
        if op in ASSIGNMENTS:
            return f"{self(operands[0], PREFIX)} {op} {self(operands[1])}", ASSIGNMENT
        if op in _PREFIXES:
            operand = self(operands[0], PREFIX)
            is_doubled = operand[0] == _PREFIXES[op][0]
            return _PREFIXES[op] + (f"({operand})" if is_doubled else operand), PREFIX
        if op == "member":
            is_indirect = operands[0].op == "read"
            owner = operands[0].operands[0] if is_indirect else operands[0]
            return f"{self(owner, ATOM)}{'->' if is_indirect else '.'}{term.value}", ATOM
        if op == "choice":
            test, yes = self(operands[0], CHOICE + 1), self(operands[1], CHOICE + 1)
            return f"{test} ? {yes} : {self(operands[2], CHOICE)}", CHOICE
        if op.startswith("after"):
            return self(operands[0], ATOM) + op.removeprefix("after"), ATOM
        if op == "cast" and types.lanes_of(term.type) == 1:
            return f"({self.type(term.type)}){self(operands[0], PREFIX)}", PREFIX
        if op == "builtin" and term.value == "sizeof":
            return f"sizeof({self.type(operands[0].type)})", ATOM
        if op == "call":
            return f"{self._defined(term.value)}({', '.join(map(self, operands))})", ATOM
        if op == "braces" and not isinstance(term.type, Type):
            return f"{{{', '.join(map(self, operands))}}}", ATOM
        name = {"cast": "convert", "braces": "vector"}.get(op, term.value)
        return self._builtin(term._replace(value=name))

    def _builtin(self, term: Term) -> tuple[str, int]:
        form = self.spelling(term)
        is_swizzled = "}." in form or "}[" in form
        parts = [self(x, ATOM if is_swizzled else ASSIGNMENT) for x in term.operands]
        kind = self.type(term.type) if "{type}" in form else ""
        lanes = max(types.lanes_of(x.type) for x in (term, *term.operands))
        text = form.format(*parts, operands=", ".join(parts), type=kind, lanes=lanes)
        return text, PREFIX if text[0] in "(*" else ATOM

    def _literal(self, term: Term) -> tuple[str, int]:
        value, dtype = term.value, types.number(term.type).dtype
        if term.type == types.TEST:
            return str(value).lower(), ATOM
        if dtype.is_float and not dtype.is_half:
            text = self._float(value, dtype)
        elif dtype == types.INT.dtype and self.on_number and (other := self.on_number(value)):
            hook, self.on_number = self.on_number, None
            printed, self.on_number = self.term(other), hook
            return printed
        elif not dtype.size:
            text = f"({self.type(term.type)}){value}"
        else:
            suffix = "u" * (dtype.kind != "int" and dtype.size >= 4)
            suffix += self.long_suffix * (dtype.size == 8)
            if dtype.size >= 4 and value == dtype.least < 0:  # C has no literal for it
                return f"({value + 1}{suffix} - 1)", ATOM
            text = (hex(value) if type(value) is Hex else str(value)) + suffix
        return text, PREFIX if text[0] in "(-" else ATOM

    def _float(self, value: float, dtype: DType) -> str:
        if dtype != FLOAT32:
            self.require("float64")
        if abs(value) <= _LARGEST_FLOAT32 if dtype == FLOAT32 else math.isfinite(value):
            is_lost = dtype == FLOAT32 and abs(value) <= 1e-45
            return repr(math.copysign(0, value) if is_lost else value) + "f" * (dtype == FLOAT32)
        name = "NAN" if math.isnan(value) else "INFINITY"
        self.preamble[name] = None
        return "-" * (value < 0) + "(double)" * (dtype != FLOAT32) + name


def _weakest(sign: str, operand: Term, usual: int) -> int:
    """Compilers warn of operators that are easily misread without brackets."""
    is_mixed = sign in _ON_BITS and operand.op != sign
    is_doubtful = (sign, operand.op) == ("||", "&&") or {sign, operand.op} <= COMPARISONS.keys()
    if sign in COMPARISONS and operand.op == "!":
        return ATOM
    return PREFIX if is_mixed or is_doubtful else usual
