"""The kinds of value a key can hold, each with every spelling that it accepts."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, PlainValidator

from opsmith.dtypes import DTYPES, DType
from opsmith.spec.words import choose, fold, quote

MAX_RANK = 12
MAX_NAME_LENGTH = 128
RESERVED_VALUES = ("out", "check", "stream", "workspace")

_C_KEYWORDS = """
    alignas alignof and_eq asm auto bitand bitor bool case catch char char8_t char16_t char32_t
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit
    decltype default delete do double dynamic_cast enum explicit export extern false float friend
    goto inline int long mutable namespace new noexcept not_eq nullptr operator or_eq private
    protected public register reinterpret_cast requires restrict short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true typedef typeid
    typename typeof union unsigned using virtual void volatile wchar_t xor xor_eq _Alignas _Alignof
    _Atomic _Bool _Complex _Generic _Imaginary _Noreturn _Static_assert _Thread_local
"""
_KEYWORDS = frozenset(_C_KEYWORDS.split()) | frozenset(keyword.kwlist)

_DTYPE_ALIASES = {
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "bf16": "bfloat16",
    **{f"{short}{bits}": f"float{bits}" for short in ("f", "fp") for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}

T = TypeVar("T")


def one_of(*choices: str, **aliases: str) -> BeforeValidator:
    return BeforeValidator(lambda word: choose(word, choices, aliases))


def parse_dtype(word: object) -> DType:
    if not isinstance(word, str):  # a NumPy type, from Python
        word = getattr(word, "name", getattr(word, "__name__", word))
    return DTYPES[choose(word, DTYPES, _DTYPE_ALIASES)]


def parse_index_dtype(word: object) -> DType:
    if not (dtype := parse_dtype(word)).is_integer:
        raise ValueError(f"{dtype} is not an integer type: use int64, int32 or the like")
    return dtype


def parse_integer(value: object, least: int = -(2**63), most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise ValueError(f"{quote(value)} is not a whole number: write one, without quotes")
    number: int = value.__index__()
    if not least <= number <= most:
        bound = f"at least {least}" if number < least else f"at most {most}"
        raise ValueError(f"the value must be {bound.replace(str(2**63 - 1), '2^63 - 1')}")
    return number


def parse_number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        raise ValueError(f"{quote(value)} is not a number: write one, without quotes")
    return float(value) if abs(value) < 1e308 else math.inf * (1 if value > 0 else -1)


def integer(least: int, most: int = 2**63 - 1) -> PlainValidator:
    return PlainValidator(lambda value: parse_integer(value, least, most))


def parse_identifier(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(
            f"{quote(name)} is not a C identifier: use letters, digits and _, with no digit first"
        )
    if name in _KEYWORDS:
        raise ValueError(f"{name!r} is a keyword of C, C++ or Python: choose another name")
    if len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"{quote(name)} is over {MAX_NAME_LENGTH} characters: shorten it")
    return name


def parse_size(value: object, least: int = 0) -> int | str:
    """A baked number, or the name of a run-time value."""
    if not isinstance(value, str):
        return parse_integer(value, least)
    if value.lstrip("-").isdigit():
        raise ValueError(f"{quote(value)} is text: write the number without quotes")
    if value in RESERVED_VALUES:
        raise ValueError(f"{value!r} is a keyword argument of every kernel: choose another name")
    if value in ("data_shape", "indices_shape", "out_shape", "x_shape"):
        raise ValueError(f"{value!r} stands for a whole shape: choose another name")
    return parse_identifier(value)


def parse_list(value: object, parse: Callable[[Any], T], most: int = MAX_RANK) -> tuple[T, ...]:
    """A list, or one item in place of a list."""
    items = value if isinstance(value, list | tuple) else [value]
    if len(items) > most:
        raise ValueError(f"{len(items)} entries are too many: the limit is rank {MAX_RANK}")
    return tuple(map(parse, items))


def parse_sizes(value: object) -> tuple[int | str, ...]:
    return parse_list(value, parse_size)


def parse_flag(value: object) -> bool:
    if isinstance(value, int) and value in (0, 1):
        return bool(value)
    if isinstance(value, str) and fold(value) in ("true", "false"):
        return fold(value) == "true"
    raise ValueError(f"{quote(value)} is not a flag: use true or false")


def parse_table(value: object, parse: Callable[[Any], T], lower: bool = True) -> dict[str, T]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{quote(value)} is not a table: write {{ name = value }}")
    table: dict[str, T] = {}
    for spelled, entry in value.items():
        key = str(spelled).strip().lower() if lower else str(spelled)
        if key in table:
            raise ValueError(f"the key {quote(key)} is given twice: keep one")
        table[key] = parse(entry)
    return table


Flag = Annotated[bool, PlainValidator(parse_flag)]
Sizes = Annotated[tuple[int | str, ...], PlainValidator(parse_sizes)]
ElementType = Annotated[DType, PlainValidator(parse_dtype)]
IndexType = Annotated[DType, PlainValidator(parse_index_dtype)]
