"""CUDA and the native backend, in which the width of offsets is a template's parameter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from opsmith.dtypes import INDEX, at_width
from opsmith.emit.c import types
from opsmith.emit.c.builtins import MATH
from opsmith.emit.c.c_family import CFamilyPrinter
from opsmith.emit.c.printer import ASSIGNMENT
from opsmith.emit.c.tree import Function, Term, Variable, statements_in, variables_in
from opsmith.emit.c.types import Array, CType, Pointer
from opsmith.emit.layout import wrap
from opsmith.plan.code import Type
from opsmith.plan.model import Kernel

_TEMPLATE = "template <typename index_t>"


class _CppPrinter(CFamilyPrinter):
    first_parameters: ClassVar[tuple[str, ...]] = ()  # of every kernel
    unused: ClassVar[str] = ""  # marks a buffer that a kernel is given and has no need of

    def generic_type(self, kind: Type) -> str:
        name = "index_t" if kind.dtype == INDEX else "unsigned_of<index_t>"
        self.preamble |= {} if kind.dtype == INDEX else {"unsigned_of": None}
        return name if kind.lanes == 1 else f"vector<{name}, {kind.lanes}>"

    def generic_start(self, name: str) -> str:
        return _TEMPLATE

    def generic_use(self, name: str) -> str:
        return f"{name}<index_t>"

    def struct(self, name: str, members: Sequence[str], alignment: int) -> str:
        start = f"struct __align__({alignment})" if alignment else "struct"
        return "\n".join([f"{start} {name} {{", *(f"    {x}" for x in members), "};"])

    def __call__(self, term: Term, weakest: int = ASSIGNMENT) -> str:
        if term.op == "==" and term.operands[0].value == "INDEX_BITS":
            return f"sizeof({self.type(Type(INDEX))}) == {term.operands[1].value // 8}"
        if term.op == "builtin" and term.value == "INDEX_BITS":
            return f"(8 * sizeof({self.type(Type(INDEX))}))"
        return super().__call__(term, weakest)

    def definition(self, start: Sequence[str], name: str, function: Function) -> str:
        arrays = [x for x in function.parameters if isinstance(x.type, Array)]
        others = [x for x in function.parameters if x not in arrays]
        first = [f"    {text}," for text in self.first_parameters]
        first += [f"    {self.declaration(x)},  {x.aside}".rstrip() for x in arrays]
        used = variables_in(x for item in statements_in(function.body) for x in item.terms)
        pointers = (x for x in others if x.size is None)
        buffers = [self.unused * (x not in used) + self.declaration(x) for x in pointers]
        sizes = [self.declaration(x) for x in others if x.size is not None]
        rest, body = self.parameter_lines(buffers, sizes), self.block(function.body)
        return "\n".join([*start, f"void {name}(", *first, f"{rest})", "{", *body, "}"])


class CudaPrinter(_CppPrinter):
    function_start = "static __device__ __forceinline__"
    integers: ClassVar[Mapping[int, tuple[str, str]]] = {
        1: ("signed char", "unsigned char"),
        2: ("short", "unsigned short"),
        4: ("int", "unsigned"),
        8: ("long long", "unsigned long long"),
    }
    long_suffix = "LL"
    restrict = "__restrict__"
    shared = "__shared__"
    atomic_read = "*(volatile {type} *){0}"
    builtins: ClassVar[Mapping[str, str]] = {
        "group_id": "blockIdx.x",
        "local_id": "threadIdx.x",
        "barrier": "__syncthreads()",
        "shuffle_down": "__shfl_down_sync(0xffffffffu, {0}, {1})",
        "ballot": "__ballot_sync(0xffffffffu, {0})",
        "popcount": "__popc({0})",
        "clz": "__clz({0})",
        "mul_hi": "__umulhi({0}, {1})",
    }
    _BIT_CASTS: ClassVar[Mapping[str, str]] = {
        "float32": "__uint_as_float({0})",
        "uint32": "__float_as_uint({0})",
        "float64": "__longlong_as_double({0})",
        "uint64": "__double_as_longlong({0})",
    }

    def spelling(self, term: Term) -> str:
        if term.value in ("shuffle_down", "ballot"):
            self.preamble[term.value] = None
        if term.value == "bit_cast":
            return self._BIT_CASTS[types.number(term.type).dtype.name]
        is_single = term.value in MATH and term.type == types.FLOAT
        return f"{term.value}f({{operands}})" if is_single else super().spelling(term)

    def kernel_code(self, function: Function, twins: Sequence[Kernel], stem: str) -> str:
        if len(twins) == 1:
            return self.definition([_bounds(twins[0])], f"{stem}_i{twins[0].width}", function)
        body = self.definition([_TEMPLATE, self.function_start], stem, function)
        return "\n\n".join([body, *(self._entry(function, twin, stem) for twin in twins)])

    def _entry(self, function: Function, kernel: Kernel, stem: str) -> str:
        index = Type(at_width(INDEX, kernel.width))
        parameters = (self.declaration(_as_given(x, index)) for x in function.parameters)
        arguments = ", ".join(parameter.name for parameter in function.parameters)
        head = wrap(f"void {stem}_i{kernel.width}({', '.join(parameters)})", 0)
        call = wrap(f"{stem}<{self.type(index)}>({arguments});", 4)
        return "\n".join([_bounds(kernel), *head, "{", *call, "}"])


def _as_given(parameter: Variable, index: Type) -> Variable:
    """By the host, at one width."""
    if not isinstance(kind := parameter.type, Pointer):
        return replace(parameter, type=index, is_const=False)
    return replace(parameter, type=replace(kind, to=index)) if kind.to == Type(INDEX) else parameter


def _bounds(kernel: Kernel) -> str:
    """Left to itself, NVIDIA's assembler spills a little to fit more groups."""
    return f'extern "C" __global__ __launch_bounds__({kernel.group_size}, {kernel.resident_groups})'


class NativePrinter(_CppPrinter):
    function_start, costly_function_start = "INLINE", "OUT_OF_LINE"
    integers: ClassVar[Mapping[int, tuple[str, str]]] = {
        1: ("schar", "uchar"),
        2: ("short", "ushort"),
        4: ("int", "uint"),
        8: ("long", "ulong"),
    }
    long_suffix = "LL"
    restrict = "__restrict"
    first_parameters = ("[[maybe_unused]] const size_t work_item",)
    unused = "[[maybe_unused]] "
    unroll_forms = "#pragma GCC unroll 64", "#pragma GCC unroll {}"
    builtins: ClassVar[Mapping[str, str]] = {
        "group_id": "work_item",
        "bit_cast": "as_{type}({0})",
        "convert": "convert_{type}({0})",
        "vector": "make<{type}>({operands})",
        "splat": "splat<{type}>({0})",
        "load": "vload{lanes}(0, {0})",
        "store": "vstore{lanes}({1}, 0, {0})",
        "lane_at": "{0}[{1}]",
        "evens": "even_lanes({0}, {1})",
        "odds": "odd_lanes({0}, {1})",
        "likely": "LIKELY({0})",
        "prefetch": "PREFETCH({0})",
        "prefetch_far": "PREFETCH_FAR({0})",
        "stream": "STREAM({1}, {0})",
    }

    def type(self, kind: CType) -> str:
        """C's own `long` may have 32 bits."""
        name = super().type(kind)
        return "int64_t" if name == "long" else name

    def declaration(self, variable: Variable) -> str:
        if not isinstance(kind := variable.type, Array):
            return super().declaration(variable)
        extents = ""
        while isinstance(kind, Array):
            extents, kind = f"{extents}[{kind.size}]", kind.of
        return f"in_room<{self.type(kind)}{extents}> {variable.name}"

    def spelling(self, term: Term) -> str:
        if term.value in ("convert", "bit_cast") and not types.number(term.type).dtype.size:
            return ("convert" if term.value == "convert" else "reinterpret") + "<{type}>({0})"
        return super().spelling(term)

    def kernel_code(self, function: Function, twins: Sequence[Kernel], stem: str) -> str:
        if len(twins) == 1:
            return self.definition(["KERNEL"], f"{stem}_i{twins[0].width}", function)
        return self.definition([_TEMPLATE, "KERNEL"], stem, function)
