"""`c` in a kernel template: spells types, conversions and memory accesses in one dialect."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from opsmith.backends.dialect import Dialect
from opsmith.dtypes import DTYPES, FLOAT32, INDEX, DType, at_width
from opsmith.emit.old import templates
from opsmith.emit.old.formulas import FormulaPrinter
from opsmith.emit.old.offsets import OffsetPrinter
from opsmith.plan import expr
from opsmith.plan.code import Fold, Pack, Type, let
from opsmith.plan.expr import Expr, Local, Value
from opsmith.plan.formula import Formula
from opsmith.plan.model import Buffer, private

Code: TypeAlias = str | int | Expr  # C that is already spelt, or an expression
Typed: TypeAlias = Type | DType

_LARGEST_FLOAT32 = 3.4028235e38
_COUNTERS = ("i", "j", "m", "n", "done", "filled", "first", "position", "row", "task", "thread")
_TESTS = (
    "always",
    "never",
    "is_multiple",
    "same",
    "minimum",
    "maximum",
    "all_of",
    "equal",
    "select",
)
_DTYPES = {name: dtype for name, dtype in DTYPES.items() if name != "bool"}
_NAMES = {name: Local(name) for name in _COUNTERS} | {name: getattr(expr, name) for name in _TESTS}


@dataclass
class Function:
    """A rendered helper or kernel."""

    name: str
    text: str = ""
    features: set[str] = field(default_factory=set)
    widths: set[int] = field(default_factory=set)  # of the kernels that call a helper


def _typed(item: Typed) -> Type:
    return item if isinstance(item, Type) else Type(item)


class Writer:
    def __init__(
        self, dialect: Dialect, width: int, schedule: str, helpers: dict[str, Function]
    ) -> None:
        self.d, self.width, self.on_cpu = dialect, width, schedule == "cpu"
        self.features: set[str] = set()
        self._helpers = helpers
        suffix = dialect.long_suffix if width == 64 else ""
        self.offsets = OffsetPrinter(suffix, self._offset_helper, not self.on_cpu)

    def __call__(self, item: object) -> str:
        """What every `${...}` goes through."""
        if isinstance(item, Pack):
            return self.helper("backend:pack", of=item)
        if isinstance(item, Type | DType):
            return self.type(item)
        return self.offsets(item) if isinstance(item, int | Expr) else str(item)

    def render(self, path: str, **given: Any) -> str:
        types = {
            **_DTYPES,
            "index": at_width(INDEX, self.width),
            "Type": Type,
            "let": let,
            "private": private,
        }
        return templates.render(path, {"c": self, "d": self.d, **_NAMES, **types, **given}, True)

    # Types and constants

    def type(self, item: Typed) -> str:
        item = _typed(item)
        dtype, lanes = at_width(item.dtype, self.width), str(item.lanes) * (item.lanes > 1)
        if dtype.name == "float64":
            self.require("float64")
            return f"double{lanes}"
        integer = self.d.integers[dtype.size][dtype.kind != "int"]
        return ("float" if dtype == FLOAT32 else integer) + lanes

    def require(self, feature: str) -> str:
        if feature in self.d.features:
            self.features.add(self.d.features[feature])
        return ""

    def var(self, name: str) -> Local:
        return Local(name)

    def splat(self, item: Typed, scalar: Code) -> str:
        return self._made(self.d.splat, item, self(scalar))

    def vector(self, item: Typed, lanes: Iterable[Code]) -> str:
        return self._made(self.d.vector, item, ", ".join(map(self, lanes)))

    def _made(self, form: str, item: Typed, lanes: str) -> str:
        return lanes if _typed(item).lanes == 1 else form.format(type=self.type(item), lanes=lanes)

    def half(self, vector: Code, which: str) -> str:
        """Its "lo" lanes, or its "hi" ones."""
        return self.d.half.format(vector=self(vector), which=which)

    def alternate(self, item: Type, a: Code, b: Code, which: str) -> str:
        """The "even" or the "odd" lanes of one vector and then of another."""
        return self.d.alternate.format(type=self.type(item), a=self(a), b=self(b), which=which)

    def unroll(self, times: int | None = None) -> str:
        """The line before a loop. With no number, the loop's count must be baked."""
        return self.d.unroll_all if times is None else self.d.unroll.format(times=times)

    def ramp(self, item: Type, start: Value, step: Value = 1) -> str:
        """A vector whose lanes count up."""
        steps = self.vector(item, (step * lane for lane in range(item.lanes)))
        return self(start) if item.lanes == 1 else f"{self.splat(item, start)} + {steps}"

    def constant(self, item: Typed, value: float) -> str:
        return self.splat(item, self._literal(at_width(_typed(item).dtype, self.width), value))

    def _literal(self, dtype: DType, value: float) -> str:
        if dtype.is_float:
            if abs(value) <= (_LARGEST_FLOAT32 if dtype.size < 8 else sys.float_info.max):
                value = value if dtype.size == 8 or abs(value) > 1e-45 else 0
                return f"{float(value)!r}{'f' if dtype.size < 8 else ''}"
            if math.isnan(value):
                return self.call("common:not_a_number", of=dtype)
            return ("-" if value < 0 else "") + self.call("common:infinity", of=dtype)
        suffix = self.d.long_suffix if dtype.size == 8 else ""
        if dtype.kind != "int":
            return f"{int(value)}u{suffix}" if value > 1 else str(int(value))
        if dtype.size >= 4 and value == dtype.least:  # C has no literal for it
            return f"({int(value) + 1}{suffix} - 1)"
        return f"{int(value)}{suffix}"

    def convert(self, value: Code, source: Typed, target: DType) -> str:
        """Keeps the number of lanes."""
        source, text = _typed(source), self(value)
        wide, file = source.of(FLOAT32), "backend" if source.lanes == 1 else "lanes"
        lanes = {"t": wide} if source.lanes > 1 else {}
        if source.dtype != target and source.dtype.is_half:
            return self.convert(
                self.call(f"{file}:from_{source.dtype}", text, **lanes), wide, target
            )
        if source.dtype != target and target.is_half:
            return self.call(f"{file}:to_{target}", self.convert(text, source, FLOAT32), **lanes)
        if (wanted := self.type(source.of(target))) == self.type(source):
            return text
        return f"convert_{wanted}({text})" if lanes else f"({wanted}){self.grouped(text)}"

    def mask(self, test: str, tested: Type, chosen: DType) -> str:
        """A test of vectors, as wide as the lanes that it will choose between."""
        size, tested_size = (at_width(item, self.width).size for item in (chosen, tested.dtype))
        if tested.lanes == 1 or size == tested_size:
            return test
        return f"convert_{self.type(tested.of(DTYPES[f'int{8 * size}']))}({test})"

    def any(self, test: str, tested: Type) -> str:
        """Whether a test holds in some lane."""
        return test if tested.lanes == 1 else f"any({test})"

    def grouped(self, value: Code) -> str:
        """In brackets, if it has an operator."""
        text, depth = self(value), 0
        for letter in text:
            depth += (letter in "([") - (letter in ")]")
            if letter == " " and depth == 0:
                return f"({text})"
        return text

    # Memory

    def at(self, array: Buffer, offset: Value) -> str:
        """The address of an element."""
        return array.name if offset == 0 else f"&{self(array[offset])}"

    def load(self, array: Buffer, offset: Value, item: Typed, stride: Value = 1) -> str:
        """An element, or a vector of them `stride` apart, converted to the type."""
        item = _typed(item)
        stored, address = item.of(array.dtype), self.at(array, offset)
        if item.lanes == 1 or stride == 0:
            return self.splat(item, self.convert(array[offset], array.dtype, item.dtype))
        if stride == 1:
            raw = f"vload{item.lanes}(0, {address})"
        elif stride == 2 and array.space == "private":  # which has room to read one too many
            raw = self.call("vectors:load_even", address, t=stored)
        else:
            raw = self.call("lanes:load_strided", address, stride, space=array.space, t=stored)
        return self.convert(raw, stored, item.dtype)

    def store(self, array: Buffer, offset: Value, value: Code, item: Typed) -> str:
        """A statement that converts a value of that type, and writes it."""
        item, dtype = _typed(item), array.dtype
        value = self.convert(value, item, dtype)
        if item.lanes == 1:
            return f"{self(array[offset])} = {value};"
        if dtype.size not in (1, 2) or not self.d.runs_on_pocl:
            return f"vstore{item.lanes}({value}, 0, {self.at(array, offset)});"
        bits = item.of(dtype.as_moved)
        return (
            self.call("vectors:store", self.at(array, offset), value, space=array.space, t=bits)
            + ";"
        )

    def prefetch(self, address: str) -> str:
        """A statement, for the `cpu` schedules."""
        self.helper("lanes:builtins")
        return f"PREFETCH({address});"

    # Arithmetic

    def start(self, fold: Fold, lanes: int = 1) -> str:
        """What the fold leaves unchanged."""
        limits = fold.stored or at_width(fold.dtype, self.width)
        value = {"mul": 1, "min": limits.greatest, "max": limits.least}.get(fold.how, 0)
        value = value if fold.identity is None else fold.identity
        return self.constant(Type(fold.dtype, lanes), value)

    def merged(self, fold: Fold, a: Code, b: Code, lanes: int = 1) -> str:
        if fold.how in ("add", "mul"):
            return f"{self(a)} {'+' if fold.how == 'add' else '*'} {self.grouped(b)}"
        if fold.formula:
            return self.apply(fold.formula, lanes, a, b)
        if fold.how == "last":
            return self(b)
        if fold.dtype.is_float:
            return self.call("backend:extreme", a, b, how=fold.how, t=Type(fold.dtype, lanes))
        return f"{fold.how}({self(a)}, {self(b)})"

    def step(self, fold: Fold, target: Code, value: Code, lanes: int = 1) -> str:
        """A statement that combines `value` into `target`."""
        if fold.how in ("add", "mul"):
            return f"{self(target)} {'+' if fold.how == 'add' else '*'}= {self(value)};"
        return f"{self(target)} = {self.merged(fold, target, value, lanes)};"

    def rounded_product(self, a: Code, b: Code, item: Type) -> str:
        """For a value that is used twice, and must be the same both times."""
        return self.call("backend:rounded_product", a, b, t=item)

    def atomic(self, how: str, array: Buffer, offset: Value, value: Code) -> str:
        """A statement that combines `value` into an element."""
        dtype, address = at_width(array.dtype, self.width), self.at(array, offset)
        if dtype.size == 8:
            self.require("int64_atomics")
        if native := self.d.atomics.get((how, dtype.name)):
            return f"{native}({address}, {self(value)});"
        if dtype == FLOAT32 and how in ("min", "max"):
            return (
                self.call("common:atomic_extreme", address, value, how=how, space=array.space) + ";"
            )
        fold = Fold(how, dtype)  # type: ignore[arg-type]
        return self.call("common:atomic", address, value, space=array.space, fold=fold) + ";"

    def formula(self, formula: Formula, lanes: int, *arguments: Code) -> str:
        """A user's expression: written in line where it can be, and else as a call."""
        printed = self.printed(formula, lanes, [*map(self, arguments)])
        return printed.result if printed.fits_in_line else self.apply(formula, lanes, *arguments)

    def apply(self, formula: Formula, lanes: int, *arguments: Code) -> str:
        return self.call("formulas:apply", *arguments, of=formula, t=Type(formula.held, lanes))

    def printed(self, formula: Formula, lanes: int, arguments: Sequence[str]) -> FormulaPrinter:
        return FormulaPrinter(self, formula, lanes, arguments)

    def math(self, name: str, item: Typed) -> str:
        """The name of a function such as `exp`."""
        item = _typed(item)
        if name == "pow" and item.dtype.size == 8 and item.lanes > 4 and self.d.runs_on_pocl:
            return self.helper("lanes:pow_by_halves", t=item)
        if name == "fmod" and item.lanes > 1 and self.d.runs_on_pocl:
            return self.helper("lanes:fmod_by_lanes", t=item)
        return name if item.dtype.size == 8 else self.d.math.format(name=name)

    # Helper functions

    def call(self, path: str, *arguments: object, **parameters: Any) -> str:
        return f"{self.helper(path, **parameters)}({', '.join(map(self, arguments))})"

    def helper(self, path: str, **parameters: Any) -> str:
        """Defines "file:def" once for each set of parameters, and returns its name."""
        file, _, role = path.partition(":")
        name = "_".join(filter(None, [role, *map(self._short, parameters.values())]))
        known = self._helpers.get(name)
        if known is None or self.width not in known.widths:
            own = {"backend": self.d.template, "lanes": self.d.lanes_template}
            file = own.get(file, f"kernels/{file}.mako")
            outer, self.features = self.features, set()
            text = self.render(f"{file}:{role}", name=name, **parameters)
            known = self._helpers.setdefault(name, Function(name, text, self.features))
            # Else a 64-bit kernel would pass its offsets to the 32-bit helper.
            assert known.text == text, f"{name} depends on the index width: pass it the index type"
            known.widths.add(self.width)
            if not text.strip():
                del self._helpers[name]
            self.features = outer
        self.features |= known.features
        return name

    def _offset_helper(self, path: str) -> str:
        return self.helper(path, of=INDEX)

    def _short(self, parameter: object) -> str:
        """A parameter's part in a helper's name."""
        match parameter:
            case Type(dtype, size) | Pack(dtype, size):
                return self._short(dtype) + f"x{size}" * (size > 1)
            case Formula(role):
                return role
            case Fold(how, dtype):
                return f"{how}_{self._short(dtype)}"
            case DType():
                name = at_width(parameter, self.width).name
                for long, short in (("bfloat", "bf"), ("float", "f"), ("uint", "u"), ("int", "i")):
                    name = name.replace(long, short)
                return name
            case str() | int():
                return str(parameter)
        # A file has one combiner, so its helpers differ only if they hold offsets.
        return f"i{self.width}" * getattr(parameter, "holds_offsets", False)
