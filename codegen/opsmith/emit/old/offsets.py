"""Printing a kernel's integer expressions, and noting what it must be given and must declare."""

from __future__ import annotations

from collections.abc import Callable

from opsmith.emit.old.declarations import marker
from opsmith.plan.code import Call, Derived
from opsmith.plan.expr import Apply, Local, Named, Symbol, Value, unnamed
from opsmith.plan.printing import ATOM, KernelPrinter, free_name


class OffsetPrinter(KernelPrinter):
    def __init__(self, suffix: str, helper: Callable[[str], str], has_reciprocals: bool) -> None:
        super().__init__(suffix)
        self.constants: list[Derived] = []
        self._helper, self._has_reciprocals = helper, has_reciprocals
        self._sizes: dict[Value, Symbol | Named] = {}  # by what each stands for
        self._reserved: set[str] = set()
        self._reciprocals: dict[str, Named] = {}

    @property
    def parameters(self) -> list[Symbol | Named]:
        """The run-time sizes that were printed: by name, and each divisor with its reciprocal."""
        sizes = sorted(
            self._sizes.values(), key=lambda size: (size.name in self._reciprocals, size.name)
        )
        pairs = ((size, self._reciprocals.get(size.name)) for size in sizes)
        return [item for pair in pairs for item in pair if item is not None]

    def reserve(self, names: set[str]) -> bool:
        """Keeps sizes from these names. If one had such a name, all must be printed again."""
        self._reserved |= names
        if is_taken := any(size.name in names for size in self._sizes.values()):
            self._sizes, self._reciprocals = {}, {}
        return is_taken

    def name(self, value: Symbol | Named | Local) -> str:
        if isinstance(value, Derived):
            if value not in self.constants:
                self.constants.append(value)
            return marker(self.constants.index(value))
        if isinstance(value, Local):
            return value.name
        return self._size_name(value)

    def _size_name(self, value: Symbol | Named) -> str:
        """Two names for one size make one parameter, and one name for two sizes makes two."""
        if (key := unnamed(value)) not in self._sizes:
            name = free_name(value.name, self._reserved | {x.name for x in self._sizes.values()})
            self._sizes[key] = value if name == value.name else Named(name, value)
        return self._sizes[key].name

    def _print(self, value: Value) -> tuple[str, int]:
        if isinstance(value, Call):
            return f"{self._helper(value.helper)}({', '.join(map(self, value.arguments))})", ATOM
        return super()._print(value)

    def call(self, name: str, operands: tuple[Value, ...]) -> tuple[str, int]:
        if name == "subscript":
            return self(operands[0]) + "".join(f"[{self(item)}]" for item in operands[1:]), ATOM
        if name != "divide":
            return super().call(name, operands)
        dividend, divisor = operands
        if not (self._has_reciprocals and isinstance(divisor, Named | Symbol)):
            return self._print(dividend // divisor)
        name = self._size_name(divisor)
        magic = Named(f"{name}_magic", Apply("reciprocal", (divisor,)))
        self._reciprocals.setdefault(name, magic)
        return self._print(Call("common:divide", (dividend, divisor, Local(magic.name))))
