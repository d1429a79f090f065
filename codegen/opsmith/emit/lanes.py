"""`v` in a kernel template: the same arithmetic on one value or, in OpenCL, on a vector."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from opsmith.dtypes import DTYPES, FLOAT32, DType, at_width
from opsmith.plan.expr import Value

if TYPE_CHECKING:
    from opsmith.emit.writer import Writer


class Lanes:
    def __init__(self, c: Writer, count: int) -> None:
        self._c = c
        self.count = count

    def __str__(self) -> str:
        """Its part in a helper's name."""
        return f"x{self.count}" if self.count > 1 else ""

    def type(self, dtype: DType) -> str:
        return self._c.type(dtype) + (str(self.count) if self.count > 1 else "")

    def splat(self, dtype: DType, scalar: object) -> str:
        return self._c(scalar) if self.count == 1 else f"({self.type(dtype)})({self._c(scalar)})"

    def constant(self, dtype: DType, value: float) -> str:
        return self.splat(dtype, self._c.literal(dtype, value))

    def identity(self, how: str, dtype: DType, stored: DType | None = None) -> str:
        return self.splat(dtype, self._c.identity(how, at_width(dtype, self._c.width), stored))

    def of(self, dtype: DType, lane: Callable[[int], object]) -> str:
        """A vector built lane by lane."""
        return self.splat(dtype, ", ".join(self._c(lane(n)) for n in range(self.count)))

    def convert(self, text: str, source: DType, target: DType) -> str:
        c = self._c
        if self.count == 1:
            return c.convert(text, source, target)
        if source != target and source.is_half:
            return self.convert(self.call(f"cpu:from_{source}", text), FLOAT32, target)
        if source != target and target.is_half:
            return self.call(f"cpu:to_{target}", self.convert(text, source, FLOAT32))
        return text if c.type(source) == c.type(target) else f"convert_{self.type(target)}({text})"

    def load(
        self,
        pointer: str,
        offset: Value,
        stored: DType,
        to: DType,
        stride: Value = 1,
        space: str = "global",
    ) -> str:
        c = self._c
        if self.count == 1 or stride == 0:
            return self.splat(to, c.convert(f"{pointer}[{c(offset)}]", stored, to))
        if stride == 1:
            raw = f"vload{self.count}(0, {c.at(pointer, offset)})"
        elif stride == 2 and space == "private":  # which has room to read one element too many
            raw = self.call("cpu:load_even", c.at(pointer, offset), of=stored)
        else:
            raw = self.call(
                "cpu:load_strided", c.at(pointer, offset), stride, space=space, of=stored
            )
        return self.convert(raw, stored, to)

    def store(
        self,
        pointer: str,
        offset: Value,
        value: str,
        source: DType,
        stored: DType,
        space: str = "private",
    ) -> str:
        c, value = self._c, self.convert(value, source, stored)
        if self.count == 1:
            return f"{pointer}[{c(offset)}] = {value};"
        if stored.size in (1, 2):
            return (
                self.call(
                    "cpu:store",
                    c.at(pointer, offset),
                    value,
                    space=space,
                    of=stored.size_class if stored.is_half else stored,
                )
                + ";"
            )
        return f"vstore{self.count}({value}, 0, {c.at(pointer, offset)});"

    def combine(self, how: str, dtype: DType, a: str, b: str) -> str:
        if dtype.is_float and how in ("min", "max"):
            return self.call("common:extreme", a, b, how=how, of=dtype)
        return self._c.combine(how, dtype, a, b)

    def update(self, how: str, dtype: DType, target: str, value: str) -> str:
        if how in ("add", "mul"):
            return self._c.update(how, dtype, target, value)
        return f"{target} = {self.combine(how, dtype, target, value)};"

    def math_name(self, name: str, dtype: DType) -> str:
        if name == "pow" and self.count * dtype.size > 32:
            return self.helper("cpu:pow_by_halves", of=dtype)
        return self._c.math_name(name, dtype)

    def select(self, test: str, tested: DType, yes: str, no: str, dtype: DType) -> str:
        """`test` compares values of type `tested`; a vector's mask must be as wide as `dtype`."""
        size, tested_size = (at_width(item, self._c.width).size for item in (dtype, tested))
        if self.count > 1 and size != tested_size:
            test = f"convert_{self.type(DTYPES[f'int{8 * size}'])}({test})"
        return f"{test} ? {yes} : {no}"

    def fold(self, how: str, dtype: DType, vector: str) -> str:
        """All of the lanes combined into one value."""
        return vector if self.count == 1 else self.call("cpu:fold", vector, how=how, of=dtype)

    def helper(self, path: str, **parameters: Any) -> str:
        return self._c.helper(path, **parameters, v=self)

    def call(self, path: str, *arguments: object, **parameters: Any) -> str:
        return self._c.call(path, *arguments, **parameters, v=self)
