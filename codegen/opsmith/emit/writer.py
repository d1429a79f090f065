"""`c` in a kernel template: spells values, types and conversions in one dialect."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, field
from typing import Any

from opsmith.backends.dialect import Dialect
from opsmith.dtypes import DTYPES, FLOAT32, DType, at_width
from opsmith.emit import templates
from opsmith.emit.lanes import Lanes
from opsmith.emit.walk import Derived, Walk, derived_in
from opsmith.plan.dims import Dim, Span
from opsmith.plan.expr import Apply, Expr, Local, Named, Symbol, Value, apply, is_multiple, minimum
from opsmith.plan.printing import ATOM, KernelPrinter

_LARGEST_FLOAT32 = 3.4028235e38

# Printed where there is nothing to say, so that no blank line is left.
NO_LINE = "\0"


@dataclass
class Function:
    """A rendered helper or kernel."""

    name: str
    text: str = ""
    features: set[str] = field(default_factory=set)
    widths: set[int] = field(default_factory=set)  # of the kernels that call a helper


class _Printer(KernelPrinter):
    """Notes each run-time size as it is printed: those become the kernel's parameters."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer.d.long_suffix if writer.width == 64 else "")
        self._writer = writer
        self._locals: set[str] = set()

    def name(self, value: Symbol | Named | Local) -> str:
        if isinstance(value, Local):
            self._locals.add(value.name)
        else:
            known = self._writer.sizes.setdefault(value.name, value)
            assert known == value, f"two sizes are both named {value.name}"
        assert value.name not in self._locals & self._writer.sizes.keys(), (
            f"{value.name} is shadowed"
        )
        return value.name

    def call(self, name: str, operands: tuple[Value, ...]) -> tuple[str, int]:
        if name.startswith("helper "):
            return f"{name.split()[1]}({', '.join(map(self, operands))})", ATOM
        if name == "fast_div":
            return self._writer.call("common:divide", *operands), ATOM
        return super().call(name, operands)


class Writer:
    nothing = NO_LINE

    def __init__(
        self, dialect: Dialect, width: int, schedule: str, helpers: dict[str, Function]
    ) -> None:
        self.d = dialect
        self.width = width
        self.schedule = schedule
        self.index_dtype = DTYPES[f"int{width}"]
        self.unsigned_index = DTYPES[f"uint{width}"]
        self.sizes: dict[str, Symbol | Named] = {}
        self.features: set[str] = set()
        self._helpers = helpers
        self._fast_division = schedule == "gpu" and width == 32
        self._declared: set[Derived] = set()
        self._print = _Printer(self)

    def __call__(self, item: object) -> str:
        if isinstance(item, DType):
            return self.type(item)
        return self._print(item) if isinstance(item, int | Expr) else str(item)

    # Types and constants

    @property
    def index(self) -> str:
        return self.type(self.index_dtype)

    def type(self, dtype: DType) -> str:
        dtype = at_width(dtype, self.width)
        if dtype.name == "float64":
            self.require("float64")
            return "double"
        return "float" if dtype == FLOAT32 else self.d.integers[dtype.size][dtype.kind != "int"]

    def require(self, feature: str) -> str:
        if feature in self.d.features:
            self.features.add(self.d.features[feature])
        return ""

    def literal(self, dtype: DType, value: float) -> str:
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

    def identity(self, how: str, dtype: DType, stored: DType | None = None) -> str:
        """What `how` leaves unchanged, in `dtype`, for values that fit `stored`."""
        limits = stored or dtype
        return self.literal(
            dtype, {"mul": 1, "min": limits.greatest, "max": limits.least}.get(how, 0)
        )

    # Arithmetic

    def convert(self, text: str, source: DType, target: DType) -> str:
        if source != target and source.is_half:
            return self.convert(self.call(f"dialect:from_{source}", text), FLOAT32, target)
        if source != target and target.is_half:
            return self.call(f"dialect:to_{target}", self.convert(text, source, FLOAT32))
        if self.type(source) == self.type(target):
            return text
        return f"({self.type(target)}){_grouped(text)}"

    def combine(self, how: str, dtype: DType, a: str, b: str) -> str:
        if how in ("add", "mul"):
            return f"{a} {'+' if how == 'add' else '*'} {_grouped(b)}"
        if how == "none":
            return b
        if dtype.is_float:
            return self.lanes(1).combine(how, dtype, a, b)
        return f"{how}({a}, {b})"

    def update(self, how: str, dtype: DType, target: str, value: str) -> str:
        """A statement that combines `value` into `target`."""
        if how in ("add", "mul"):
            return f"{target} {'+' if how == 'add' else '*'}= {value};"
        return f"{target} = {self.combine(how, dtype, target, value)};"

    def atomic(
        self, how: str, dtype: DType, pointer: str, value: str, space: str = "global"
    ) -> str:
        dtype = at_width(dtype, self.width)
        if dtype.size == 8:
            self.require("int64_atomics")
        if native := self.d.atomics.get((how, dtype.name)):
            return f"{native}({pointer}, {value})"
        return self.call("common:atomic", pointer, value, how=how, space=space, of=dtype)

    def math_name(self, name: str, dtype: DType) -> str:
        return name if dtype.size == 8 else self.d.math.format(name=name)

    def math(self, name: str, dtype: DType, *arguments: str) -> str:
        return f"{self.math_name(name, dtype)}({', '.join(arguments)})"

    def lanes(self, count: int) -> Lanes:
        return Lanes(self, count)

    # Offsets

    def var(self, name: str) -> Local:
        return Local(name)

    def let(self, name: str, value: Value | str) -> Value:
        """A variable that `declare` will define, unless `value` is as short as a name."""
        if isinstance(value, str):
            return Derived(name, Local(value))
        return Derived(name, value) if isinstance(value, Apply) else value

    def declare(self, *values: Value) -> str:
        """Defines the variables that `values` need and do not have yet."""
        lines = []
        for variable in (item for value in values for item in derived_in(value)):
            if variable not in self._declared:
                self._declared.add(variable)
                lines.append(f"const {self.index} {variable.name} = {self(variable.value)};")
        return "\n".join(lines) or NO_LINE

    def walk(self, flat: Value | str, *spans: Span | tuple[str, Value], prefix: str = "") -> Walk:
        """A plain (name, extent) counts as a span that moves no tensor."""
        parts = [
            span
            if isinstance(span, Span)
            else Span(span[0], () if span[1] == 1 else (Dim(span[1], {}),), span[1])
            for span in spans
        ]
        return Walk(Local(flat) if isinstance(flat, str) else flat, parts, self.divide, prefix)

    def divide(self, dividend: Value, divisor: Value) -> Value:
        if not (self._fast_division and isinstance(divisor, Named | Symbol)):
            return dividend // divisor
        multiplier = apply("reciprocal", divisor)
        shift = apply("ceil_log2", divisor)
        assert isinstance(multiplier, Expr) and isinstance(shift, Expr)
        name = divisor.name
        return apply(
            "fast_div", dividend, Named(f"{name}_magic", multiplier), Named(f"{name}_shift", shift)
        )

    def piece(
        self, start_name: str, size_name: str, number: Value, step: Value, extent: Value
    ) -> tuple[Value, Value]:
        """The start and size of piece `number`, when `extent` is cut into pieces of `step`."""
        if number == 0:
            return 0, extent
        start = self.let(start_name, number * step)
        if is_multiple(extent, step):
            return start, step
        return start, self.let(size_name, minimum(extent - start, step))

    def at(self, pointer: str, offset: Value) -> str:
        """The address of an element."""
        return pointer if offset == 0 else f"&{pointer}[{self(offset)}]"

    def prefetch(self, address: str) -> str:
        """A statement, for the `cpu` schedules."""
        self.helper("cpu:builtins")
        return f"PREFETCH({address});"

    # Helper functions

    def include(self, path: str, **context: Any) -> str:
        """Renders a def of another template in place."""
        return templates.render(
            f"kernels/{path}", {"c": self, "d": self.d, **context}, True
        ).strip()

    def _short(self, parameter: object) -> str:
        """A parameter's part in a helper's name."""
        if not isinstance(parameter, DType):
            return str(parameter)
        name = at_width(parameter, self.width).name
        for long, short in (("bfloat", "bf"), ("float", "f"), ("uint", "u"), ("int", "i")):
            name = name.replace(long, short)
        return name

    def helper(self, path: str, **parameters: Any) -> str:
        """Defines "file:def" once for each set of parameters, and returns its name."""
        file, _, role = path.partition(":")
        name = "_".join(filter(None, [role, *map(self._short, parameters.values())]))
        if any(getattr(item, "counts_offsets", False) for item in parameters.values()):
            name += f"_i{self.width}"
        known = self._helpers.get(name)
        if known is None or self.width not in known.widths:
            folder = f"backends/{self.d.name}" if file == "dialect" else f"kernels/{file}"
            outer, self.features = self.features, set()
            context = {"c": self, "d": self.d, "name": name, **parameters}
            text = templates.render(f"{folder}.mako:{role}", context, in_kernel=True)
            known = self._helpers.setdefault(name, Function(name, text, self.features))
            # Else a 64-bit kernel would pass its offsets to the 32-bit helper.
            assert known.text == text, f"{name} depends on the index width: pass it the index type"
            known.widths.add(self.width)
            self.features = outer
        self.features |= known.features
        return name

    def applied(self, path: str, *arguments: Value, **parameters: Any) -> Value:
        """As `call`, for a helper whose result is an offset."""
        return Apply(f"helper {self.helper(path, **parameters)}", arguments)

    def call(self, path: str, *arguments: object, **parameters: Any) -> str:
        return f"{self.helper(path, **parameters)}({', '.join(map(self, arguments))})"


def _grouped(text: str) -> str:
    depth = 0
    for letter in text:
        depth += (letter in "([") - (letter in ")]")
        if letter == " " and depth == 0:
            return f"({text})"
    return text
