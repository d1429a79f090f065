"""The functions that templates call and no file defines. docs/templates.md lists them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

from opsmith.dtypes import FLOAT32, INDEX, UINT32, at_width
from opsmith.emit.c import folding, operators, types
from opsmith.emit.c.conversions import assigned, converted, literal, widened
from opsmith.emit.c.folding import baked, truth, whole
from opsmith.emit.c.operators import binary, common_type, decayed, pointee, pointer_type
from opsmith.emit.c.scope import Scope
from opsmith.emit.c.tree import Term, Variable
from opsmith.emit.c.types import FLOAT, INT, TEST, VOID, CType, MisuseError, lanes_of, number
from opsmith.plan.code import Fold, How, Pack, Type
from opsmith.plan.expr import Apply, Named

MATH = ("exp", "log", "sqrt", "fabs", "floor", "rint", "tanh", "erf", "pow", "fmod")


def builtin(name: str, kind: CType, *operands: Term) -> Term:
    return Term("builtin", kind, operands, name)


def constant(scope: Scope, name: str) -> Term | None:
    setting = scope.setting
    match name:
        case "true" | "false":
            return truth(name == "true")
        case "group_id":
            group = builtin(name, types.SIZE)
            return group if setting.on_cpu else Term("cast", scope.index, (group,))
        case "local_id":
            return builtin(name, Type(UINT32))
        case "INFINITY":
            return Term("literal", FLOAT, (), math.inf)
        case "WARP":
            warp = scope.library.fact("warp")
            return whole(warp) if warp else builtin(name, INT)
        case "ON_CPU":
            return truth(setting.on_cpu)
        case "INDEX_BITS":
            return builtin(name, INT) if setting.index == INDEX else whole(8 * setting.index.size)
    return None


# Memory


def load(scope: Scope, wanted: Term, at: Term, stride: Term | None = None) -> Term:
    """One element, a pack of the array's own type, or a vector whose lanes are `stride` apart."""
    stored, step = types.like(wanted.type, pointer_type(at).to), baked(stride) if stride else 1
    if isinstance(stored, Pack):
        if words := stored.in_words:
            at = operators.cast(scope, at, types.Pointer(Type(UINT32), "global", True))
            loaded = load(scope, Term("type", scope.setting.resolved(words)), at)
            return scope.call("split_words", Term("type", stored), loaded)
        return scope.call("load_pack", Term("type", stored), at)
    if lanes_of(stored) == 1 or step == 0:
        loaded = operators.element(scope, at, whole(0))
    elif step == 1:
        loaded = builtin("load", stored, at)
    elif step == 2 and pointer_type(at).space == "private":  # which has room to read one too many
        loaded = scope.call("load_even", Term("type", stored), at)
    else:
        assert stride
        loaded = scope.call("load_strided", Term("type", stored), at, stride)
    return converted(scope, loaded, wanted.type)


def store(scope: Scope, at: Term, value: Term) -> Term:
    if isinstance(value.type, Pack):
        return scope.call("store_pack", at, value)
    if lanes_of(value.type) == 1:
        return operators.assignment(scope, "=", operators.element(scope, at, whole(0)), value)
    if pointer_type(at).is_const:
        raise MisuseError("this assigns to a constant")
    value = converted(scope, value, pointer_type(at).to)
    kind = number(value.type)
    if kind.dtype.size in (1, 2) and scope.library.fact("runs_on_pocl"):
        return scope.call("store_unaligned", at, value._replace(type=kind.of(kind.dtype.as_moved)))
    return builtin("store", VOID, at, value)


def atomic(how: str, scope: Scope, at: Term, value: Term) -> Term:
    dtype = number(pointer_type(at).to).dtype
    if (how, dtype.name) in scope.library.fact("atomics"):
        return builtin(f"atomic_{how}", Type(dtype), at, assigned(scope, value, Type(dtype)))
    fold = Term("object", VOID, (), Fold(how, dtype))  # type: ignore[arg-type]
    if dtype == INDEX:
        return scope.call("atomic_offset", fold, at, value)
    casts = scope.library.fact("casts_atomics")
    if dtype.size == 8 and how == "add" and not casts:
        return scope.call("atomic_add_by_words", at, value)
    is_ordered = dtype == FLOAT32 and how in ("min", "max") and casts
    return scope.call("atomic_extreme" if is_ordered else "atomic_loop", fold, at, value)


def _atomic_sum(scope: Scope, at: Term, value: Term) -> Term:
    """Of 64 bits, with no extension. In a group's memory, a whole atomic would be a loop."""
    is_optional = "int64_atomics" in scope.library.fact("features")
    if is_optional or pointer_type(at).space == "local":
        return scope.call("atomic_add_by_words", at, value)
    return atomic("add", scope, at, value)


def _atomic_fold(scope: Scope, fold: Term, at: Term, value: Term) -> Term:
    return atomic(fold.value.how, scope, at, value)


# Arithmetic


def extreme(how: How, scope: Scope, *operands: Term) -> Term:
    """Of floats, it keeps a NaN."""

    def of_two(a: Term, b: Term) -> Term:
        are_offsets = types.is_offset(a.type) and types.is_offset(b.type)
        if are_offsets and (known := folding.offset_extreme(how, a, b)):
            return known
        a, b = widened(scope, a), widened(scope, b)
        kind = common_type(a, b)
        pair = converted(scope, a, kind), converted(scope, b, kind)
        if kind.dtype.is_float:
            return scope.call("extreme", Term("object", VOID, (), Fold(how, kind.dtype)), *pair)
        return builtin(how, kind, *pair)

    return reduce(of_two, operands)


def identity(scope: Scope, of: Term) -> Term:
    """What a fold leaves unchanged."""
    fold: Fold = of.value
    dtype = number(scope.setting.resolved(fold.dtype)).dtype
    if dtype == INDEX and fold.how in ("min", "max"):
        return scope.call("greatest_offset" if fold.how == "min" else "least_offset")
    limits = fold.stored or at_width(dtype, 32)
    value = {"mul": 1, "min": limits.greatest, "max": limits.least}.get(fold.how, 0)
    start = literal(value if fold.identity is None else fold.identity, dtype)
    assert start
    return start


def mathematical(name: str, scope: Scope, *operands: Term) -> Term:
    first, last = widened(scope, operands[0]), widened(scope, operands[-1])
    kind = common_type(first, last)
    operands = tuple(converted(scope, x, kind) for x in (first, last)[: len(operands)])
    is_faulty = name == "fmod" or (name == "pow" and kind.dtype.size == 8 and kind.lanes > 4)
    if is_faulty and kind.lanes > 1 and scope.library.fact("runs_on_pocl"):
        return scope.call(f"{name}_by_halves", *operands)
    return builtin(name, kind, *operands)


def pinned(scope: Scope, value: Term) -> Term:
    if not (scope.library.fact("has_fast_math") and number(value.type).dtype.is_float):
        return value
    return value if value.value == "pinned" else builtin("pinned", FLOAT, widened(scope, value))


def divide(scope: Scope, dividend: Term, divisor: Term) -> Term:
    """Of numbers that are not negative. A GPU multiplies by the reciprocal of a run-time size."""
    size = divisor.value.size if divisor.op == "variable" else None
    has_magic = not scope.setting.on_cpu and scope.setting.index.size != 8
    if size is None or not has_magic or baked(dividend) == 0:
        return binary(scope, "/", dividend, divisor)
    magic = Named(f"{divisor.value.name}_magic", Apply("reciprocal", (size,)))
    unused = Variable(magic.name, scope.index, is_const=True, size=magic)
    reciprocal = scope.frame.sizes.setdefault(magic.value, unused)
    return scope.call("divide_by", dividend, divisor, reciprocal.term)


def ceil_div(scope: Scope, dividend: Term, divisor: Term) -> Term:
    raised = binary(scope, "-", binary(scope, "+", dividend, divisor), whole(1))
    return binary(scope, "/", raised, divisor)


# Vectors


def _half(which: str, scope: Scope, vector: Term) -> Term:
    kind = number(vector.type)
    return builtin(which, Type(kind.dtype, kind.lanes // 2), vector)


def _lane_at(scope: Scope, vector: Term, lane: Term) -> Term:
    kind = number(vector.type)
    if baked(lane) not in range(kind.lanes):
        raise MisuseError(f"a lane's number must be baked, and below {kind.lanes}")
    return vector if kind.lanes == 1 else builtin("lane_at", kind.scalar, vector, lane)


def _any(scope: Scope, test: Term) -> Term:
    return test if lanes_of(test.type) == 1 else builtin("any", TEST, test)


def _bit_cast(scope: Scope, wanted: Term, value: Term) -> Term:
    source, target = number(value.type), number(wanted.type)
    if source.lanes == 1 and not (source.dtype.is_float or target.dtype.is_float):
        return converted(scope, value, target)
    return value if source == target else builtin("bit_cast", target, value)


def _sizeof(scope: Scope, of: Term) -> Term:
    kind = of.type
    size = kind.bytes if isinstance(kind, Pack) else number(kind).dtype.size * lanes_of(kind)
    return whole(size) if size else builtin("sizeof", types.SIZE, Term("type", kind))


def _lanes(scope: Scope, of: Term) -> Term:
    return whole(of.type.size if isinstance(of.type, Pack) else lanes_of(of.type))


def _spelt(name: str, kind: CType | None = None) -> Callable[..., Term]:
    """One that only the printers know more of. With no `kind`, it has its first operand's."""
    return lambda scope, *operands: builtin(name, kind or operands[0].type, *operands)


def _on_cell(name: str) -> Callable[..., Term]:
    return lambda scope, at, *rest: builtin(name, pointee(at).type, decayed(at), *rest)


BUILTINS: dict[str, Callable[..., Term]] = {
    "load": load,
    "store": store,
    "atomic": _atomic_fold,
    "atomic_sum": _atomic_sum,
    **{f"atomic_{how}": partial(atomic, how) for how in ("add", "min", "max", "or")},
    **{name: _on_cell(name) for name in ("atomic_swap", "atomic_read")},
    **{how: partial(extreme, how) for how in ("min", "max")},
    **{name: partial(mathematical, name) for name in MATH},
    **{which: partial(_half, which) for which in ("lo", "hi")},
    **{name: _spelt(name) for name in ("evens", "odds", "shuffle_down", "mul_hi")},
    **{name: _spelt(name, VOID) for name in ("barrier", "prefetch", "prefetch_far", "stream")},
    **{name: _spelt(name, INT) for name in ("popcount", "clz")},
    "in_register": lambda scope, value: (
        builtin("in_register", value.type, value) if scope.library.fact("pins_vectors") else value
    ),
    "pinned": pinned,
    "ballot": _spelt("ballot", Type(UINT32)),
    "likely": _spelt("likely", TEST),
    "identity": identity,
    "divide": divide,
    "ceil_div": ceil_div,
    "lane_at": _lane_at,
    "any": _any,
    "bit_cast": _bit_cast,
    "sizeof": _sizeof,
    "lanes": _lanes,
    "is_float": lambda scope, of: truth(types.lane_of(of.type).dtype.is_float),
    "is_half": lambda scope, of: truth(types.lane_of(of.type).dtype.is_half),
    "is_signed": lambda scope, of: truth(types.lane_of(of.type).dtype.kind in ("int", "index")),
    "is_baked": lambda scope, value: truth(value.op == "literal"),
    "is_multiple": lambda scope, value, step: truth(folding.is_multiple(value, step)),
}
