"""OpenCL C. It has no templates, so a file that serves both widths is read once for each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from opsmith.emit.c import types
from opsmith.emit.c.c_family import CFamilyPrinter
from opsmith.emit.c.folding import whole
from opsmith.emit.c.tree import Function, If, Term
from opsmith.plan.code import Type
from opsmith.plan.model import Kernel


class OpenCLPrinter(CFamilyPrinter):
    function_start = "static inline"
    integers: ClassVar[Mapping[int, tuple[str, str]]] = {
        1: ("char", "uchar"),
        2: ("short", "ushort"),
        4: ("int", "uint"),
        8: ("long", "ulong"),
    }
    long_suffix = "L"
    restrict = "restrict"
    shared = "__local"
    atomic_read = "SWAP({0}, 0, 0)"
    spaces: ClassVar[Mapping[str, str]] = {"global": "__global ", "local": "__local "}
    builtins: ClassVar[Mapping[str, str]] = {
        "group_id": "get_group_id(0)",
        "local_id": "get_local_id(0)",
        "INDEX_BITS": "INDEX_BITS",
        "barrier": "barrier(CLK_LOCAL_MEM_FENCE)",
        "WARP": "WARP",
        "shuffle_down": "SHUFFLE_DOWN({0}, {1})",
        "ballot": "BALLOT({0})",
        "bit_cast": "as_{type}({0})",
        "convert": "convert_{type}({0})",
        "vector": "({type})({operands})",
        "splat": "({type})({0})",
        "load": "vload{lanes}(0, {0})",
        "store": "vstore{lanes}({1}, 0, {0})",
        "lo": "{0}.lo",
        "hi": "{0}.hi",
        "evens": "({type})({0}.even, {1}.even)",
        "odds": "({type})({0}.odd, {1}.odd)",
        "likely": "LIKELY({0})",
        "prefetch": "PREFETCH({0})",
        "prefetch_far": "PREFETCH_FAR({0})",
        "stream": "STREAM({1}, {0})",
    }

    def kernel_code(self, function: Function, twins: Sequence[Kernel], stem: str) -> str:
        # A pointer comes as a buffer and an offset into it.
        buffers = [x for x in function.parameters if x.size is None]
        pointers = [f"{self.declaration(x)}, const ulong {x.name}_start" for x in buffers]
        sizes = [self.declaration(x) for x in function.parameters if x.size is not None]
        name = f"AT_WIDTH({stem})" if len(twins) > 1 else f"{stem}_i{twins[0].width}"
        group = self(whole(twins[0].group_size))
        return "\n".join(
            [
                f"__kernel __attribute__((reqd_work_group_size({group}, 1, 1)))",
                f"void {name}(",
                f"{self.parameter_lines(pointers, sizes)})",
                "{",
                *(f"    {x.name} += {x.name}_start;" for x in buffers),
                "",
                *self.block(function.body),
                "}",
            ]
        )

    def generic_type(self, kind: Type) -> str:
        name = kind.dtype.name + (str(kind.lanes) if kind.lanes > 1 else "_t")
        self.preamble[f"type {name}"] = None
        return name

    def generic_start(self, name: str) -> str:
        return f"#define {name} AT_WIDTH({name})"

    def struct(self, name: str, members: Sequence[str], alignment: int) -> str:
        aligned = [f"ALIGNED({alignment}) {members[0]}"] if alignment else members
        self.preamble |= {"ALIGNED": None} if alignment else {}
        return "\n".join(["typedef struct {", *(f"    {x}" for x in aligned), f"}} {name};"])

    def spelling(self, term: Term) -> str:
        if term.value == "lane_at":
            return f"{{0}}.s{term.operands[1].value:x}"
        form = super().spelling(term)
        if term.value in ("likely", "prefetch", "prefetch_far", "stream"):
            self.preamble["hints"] = None
        if term.value in ("WARP", "shuffle_down", "ballot"):
            self.preamble["warps"] = None
        if term.value in ("convert", "bit_cast") and not types.number(term.type).dtype.size:
            self.preamble[f"type {form.partition('{')[0]}{self.type(term.type)}"] = None
        self.needs.is_generic |= term.value == "INDEX_BITS"
        return form

    def branches(self, statement: If, depth: int, start: str = "") -> list[str]:
        """Each width may need an extension that the other does not."""
        test = statement.test
        if start or test.op != "==" or test.operands[0].value != "INDEX_BITS":
            return super().branches(statement, depth, start)
        lines, outer, width = [f"#if {self(test)}"], self.only_at, test.operands[1].value
        for self.only_at, block, end in (
            (width, statement.yes, "#else"),
            (32 + 64 - width, statement.no, "#endif"),
        ):
            lines += [*self.block(block, depth), end]
        self.only_at = outer
        return lines
