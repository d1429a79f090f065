"""The PTX instructions that work out a value, each as a C++ expression over ptx.h.

A pattern must match the whole opcode, so that no modifier is ever ignored.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

_INT = r"(?P<t>[su](?:16|32|64))"
_BITS = r"(?P<t>b(?:16|32|64))"
_LOGIC = r"(?P<t>pred|b(?:16|32|64))"
_FLOAT = r"(?P<t>f32|f64)"
_ANY = r"(?P<t>[bsu](?:16|32|64)|f32|f64)"
_FROM_INT, _TO_INT = r"(?P<t>[su](?:8|16|32|64))", r"(?P<to>[su](?:8|16|32|64))"
_TO_FLOAT, _DIRECTED = r"(?P<to>f32|f64)", r"(?P<mode>r[zmp])"

_ORDERS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_DIGITS = {"f16": 10, "bf16": 7}
_UNORDERED = "__builtin_isunordered({0}, {1})"


@dataclass(frozen=True)
class Instruction:
    """`code` has {0}, {1}... for the operands, which are read as `types`."""

    code: str
    result: str
    types: tuple[str, ...]


def _row(pattern: str, code: str, result: str = "{t}", *types: str) -> tuple[str, Instruction]:
    """The pattern's groups fill <name> in the code, and {name} in the types."""
    count = len({*re.findall(r"\{\d\}", code)})
    return pattern.replace(".", r"\."), Instruction(code, result, types or ("{t}",) * count)


def _wide(sign: str, bits: int) -> list[tuple[str, Instruction]]:
    narrow, wide = f"{sign}{bits}", f"{sign}{2 * bits}"
    return [
        _row(f"mul.wide.{narrow}", "(u64){0} * (u64){1}", wide, narrow, narrow),
        _row(f"mad.wide.{narrow}", "(u64){0} * (u64){1} + {2}", wide, narrow, narrow, wide),
    ]


_INTEGERS = [
    _row(f"add.{_INT}", "(u64){0} + {1}"),
    _row(f"sub.{_INT}", "(u64){0} - {1}"),
    _row(f"neg.{_INT}", "-(u64){0}"),
    _row(f"abs.{_INT}", "{0} < 0 ? -(u64){0} : {0}"),
    _row(f"mul.lo.{_INT}", "(u64){0} * {1}"),
    _row(f"mad.lo.{_INT}", "(u64){0} * {1} + {2}"),
    _row(f"mul.hi.{_INT}", "high_half({0}, {1})"),
    _row(f"mad.hi.{_INT}", "(u64)high_half({0}, {1}) + {2}"),
    *(row for sign in "su" for bits in (16, 32) for row in _wide(sign, bits)),
    _row(f"div.{_INT}", "quotient({0}, {1})"),
    _row(f"rem.{_INT}", "ptx::remainder({0}, {1})"),
    _row(f"min.{_INT}", "{0} < {1} ? {0} : {1}"),
    _row(f"max.{_INT}", "{0} > {1} ? {0} : {1}"),
]
_BITWISE = [
    _row(f"and.{_LOGIC}", "{0} & {1}"),
    _row(f"or.{_LOGIC}", "{0} | {1}"),
    _row(f"xor.{_LOGIC}", "{0} ^ {1}"),
    _row(f"not.{_BITS}", "~{0}"),
    _row("not.(?P<t>pred)", "!{0}"),
    _row(f"shl.{_BITS}", "shift_left({0}, {1})", "{t}", "{t}", "u32"),
    _row("shr.(?P<t>[bsu](?:16|32|64))", "shift_right({0}, {1})", "{t}", "{t}", "u32"),
    _row("shf.l.wrap.(?P<t>b32)", "((u64){1} << 32 | {0}) << {2} % 32 >> 32"),
    _row("shf.r.wrap.(?P<t>b32)", "((u64){1} << 32 | {0}) >> {2} % 32"),
    _row(f"popc.{_BITS}", "__builtin_popcountll({0})", "u32"),
    _row("clz.(?P<t>b32)", "__clz({0})", "u32"),
    _row(f"bfe.{_INT}", "extract_field({0}, {1}, {2})", "{t}", "{t}", "u32", "u32"),
    _row(f"bfi.{_BITS}", "insert_field({0}, {1}, {2}, {3})", "{t}", "{t}", "{t}", "u32", "u32"),
    _row("prmt.(?P<t>b32)", "permute({0}, {1}, {2})"),
]
# An approximate function is worked out exactly, which is one of the results that it may give.
_FLOATS = [
    _row(f"add(?:.rn)?.{_FLOAT}", "{0} + {1}"),
    _row(f"sub(?:.rn)?.{_FLOAT}", "{0} - {1}"),
    _row(f"mul(?:.rn)?.{_FLOAT}", "{0} * {1}"),
    _row(f"div.rn.{_FLOAT}", "{0} / {1}"),
    _row("div.approx.(?P<t>f32)", "{0} / {1}"),
    _row(f"fma.rn.{_FLOAT}", "fused({0}, {1}, {2})"),
    _row(f"fma.{_DIRECTED}.{_FLOAT}", "fused_toward<<t>>(<mode>, {0}, {1}, {2})"),
    _row(f"add.{_DIRECTED}.{_FLOAT}", "fused_toward<<t>>(<mode>, {0}, 1, {1})"),
    _row(f"neg.{_FLOAT}", "-{0}"),
    _row(f"abs.{_FLOAT}", "__builtin_fabs({0})"),
    _row(f"copysign.{_FLOAT}", "__builtin_copysign({1}, {0})"),
    _row(f"(?P<how>min|max).{_FLOAT}", "float_<how>({0}, {1})"),
    _row(
        "(?P<how>min|max).NaN.(?P<t>f32)",
        _UNORDERED + " ? as_f32(0x7fffffff) : float_<how>({0}, {1})",
    ),
    _row(f"sqrt.rn.{_FLOAT}", "__builtin_sqrt({0})"),
    _row(f"rcp.rn.{_FLOAT}", "1 / {0}"),
    _row(f"rcp.approx.ftz.{_FLOAT}", "flushed(1 / flushed({0}))"),
    _row("ex2.approx.ftz.(?P<t>f32)", "flushed(__builtin_exp2f(flushed({0})))"),
    _row("lg2.approx.ftz.(?P<t>f32)", "__builtin_log2f(flushed({0}))"),
]
_CHOICES = [
    _row("mov.(?P<t>pred)", "{0}"),
    _row(f"mov.{_ANY}", "{0}"),
    _row(f"selp.{_ANY}", "{2} ? {0} : {1}", "{t}", "{t}", "{t}", "pred"),
    _row(f"setp.nan.{_FLOAT}", _UNORDERED, "pred"),
    _row(f"setp.num.{_FLOAT}", f"!{_UNORDERED}", "pred"),
    _row(f"setp.ne.{_FLOAT}", "__builtin_islessgreater({0}, {1})", "pred"),
    *(_row(f"setp.{x}.{_ANY}", f"{{0}} {sign} {{1}}", "pred") for x, sign in _ORDERS.items()),
    *(
        _row(f"setp.{x}u.{_FLOAT}", f"{_UNORDERED} || {{0}} {sign} {{1}}", "pred")
        for x, sign in _ORDERS.items()
    ),
]
_CONVERSIONS = [
    _row(f"cvt.{_TO_INT}.{_FROM_INT}", "{0}", "{to}"),
    _row(f"cvt.rn.{_TO_FLOAT}.{_FROM_INT}", "{0}", "{to}"),
    _row("cvt.f64.(?P<t>f32)", "{0}", "f64"),
    _row("cvt.rn.f32.(?P<t>f64)", "{0}", "f32"),
    _row("cvt.sat.f32.(?P<t>f32)", "float_min(float_max({0}, 0.0f), 1.0f)"),
    *(_row(f"cvt.{x}.{_FLOAT}.(?P=t)", f"__builtin_{f}({{0}})") for x, f in _WHOLE.items()),
    *(
        _row(f"cvt.{x}.{_TO_INT}.{_FLOAT}", f"saturated<<to>>(__builtin_{f}({{0}}))", "{to}")
        for x, f in _WHOLE.items()
    ),
    *(_row(f"cvt.f32.{x}", f"widen<{n}>({{0}})", "f32", "b16") for x, n in _DIGITS.items()),
    *(_row(f"cvt.rn.{x}.{_FLOAT}", f"narrow<{n}>({{0}})", "b16") for x, n in _DIGITS.items()),
    _row("cvta(?:.to)?.(?:global|local).(?P<t>u64)", "{0}"),
    _row("cvta.shared.(?P<t>u64)", "{0} + (u64)shared"),
    _row("cvta.to.shared.(?P<t>u64)", "{0} - (u64)shared"),
]


@cache
def find(opcode: str) -> Instruction | None:
    for pattern, row in (*_INTEGERS, *_BITWISE, *_FLOATS, *_CHOICES, *_CONVERSIONS):
        if found := re.fullmatch(pattern, opcode):
            code, groups = row.code, found.groupdict()
            for name, text in groups.items():
                code = code.replace(f"<{name}>", text)
            result, *types = (item.format(**groups) for item in (row.result, *row.types))
            return Instruction(code, result, tuple(types))
    return None
