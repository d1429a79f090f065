"""C's operators on typed terms. Scalars and vectors mix freely, and halves are widened."""

from __future__ import annotations

from opsmith.dtypes import DTYPES, INT32
from opsmith.emit.c import folding
from opsmith.emit.c.conversions import assigned, converted, literal, widened
from opsmith.emit.c.scope import Scope
from opsmith.emit.c.tree import Term
from opsmith.emit.c.types import (
    INT,
    LONG,
    TEST,
    Array,
    CType,
    MisuseError,
    Pointer,
    described,
    is_offset,
    lanes_of,
    mask_of,
    number,
    wider,
)
from opsmith.plan.code import Pack, Record, Type

# A masked load would need a branch, and be in flight alone, if one of these were inside its choice.
_UNPACKINGS = ("from_float16", "from_bfloat16", "split_words")


def common_type(a: Term, b: Term) -> Type:
    """A literal takes the other's type, and a scalar a vector's unless only it is a float."""
    x, y = sorted((a, b), key=lambda term: (lanes_of(term.type), term.op != "literal"))
    weak, strong = number(x.type), number(y.type)
    yields = weak.lanes < strong.lanes or (x.op == "literal" != y.op and strong.dtype.is_float)
    if yields and strong.dtype.is_float >= weak.dtype.is_float:
        return strong
    dtype = wider(weak.dtype, strong.dtype)
    return strong.of(INT32 if strong.lanes == 1 and dtype.size in (1, 2) else dtype)


def _operand(scope: Scope, term: Term, kind: Type) -> Term:
    own = number(term.type)
    if own.lanes < kind.lanes and kind.dtype.size in (1, 2):  # C would make the scalar an int
        return converted(scope, term, kind)
    if term.op == "literal" and not own.dtype.is_float:
        is_plain = kind.lanes == 1 or term.value in range(-1, 128)
        return term if is_plain else converted(scope, term, kind.scalar)
    if kind.lanes == 1 and term.op != "literal" and own.dtype.is_float == kind.dtype.is_float:
        return term
    return converted(scope, term, Type(kind.dtype, own.lanes))


def binary(scope: Scope, sign: str, a: Term, b: Term) -> Term:
    if sign in ("&&", "||"):
        return _logic(scope, sign, a, b)
    if isinstance(a.type, Pointer | Array):
        a = decayed(a)
        if sign in folding.COMPARISONS or isinstance(b.type, Pointer | Array):
            return Term(sign, TEST if sign in folding.COMPARISONS else scope.index, (a, b))
        return a if folding.baked(b) == 0 else Term(sign, a.type, (a, b))
    if sign in ("<<", ">>") and folding.baked(b) == 0:
        return a
    if is_offset(a.type) and is_offset(b.type):
        return _of_offsets(scope, sign, a, b)
    a, b = widened(scope, a), widened(scope, b)
    if sign in ("<<", ">>"):
        return Term(sign, common_type(a, a), (a, b))
    if a.op == b.op == "literal" and sign in folding.COMPARISONS:
        return folding.truth(folding.COMPARISONS[sign](a.value, b.value))
    if b.op == "literal" and b.value == 1 and sign in "*/" and common_type(a, b) == a.type:
        return a
    if a.op == "literal" and a.value == 1 and sign == "*" and common_type(a, b) == b.type:
        return b
    if sign in "+-" and folding.baked(b) == 0 and not number(a.type).dtype.is_float:
        return a
    kind = common_type(a, b)
    operands = _operand(scope, a, kind), _operand(scope, b, kind)
    return Term(sign, mask_of(kind) if sign in folding.COMPARISONS else kind, operands)


def _of_offsets(scope: Scope, sign: str, a: Term, b: Term) -> Term:
    """Baking a size must not make the arithmetic on it narrower."""
    if sign in folding.COMPARISONS:
        return folding.offset_comparison(sign, a, b)
    term = folding.offset_arithmetic(sign, a, b)
    if LONG in (a.type, b.type):
        return converted(scope, term, LONG)
    if term.type == INT and term.op in ("+", "-", "*") and any(map(_is_large, term.operands)):
        wide = (converted(scope, x, scope.index) if _is_large(x) else x for x in term.operands)
        return Term(term.op, scope.index, tuple(wide))
    return term


def _is_large(term: Term) -> bool:
    """Below this bound, the product of any two numbers fits an `int`."""
    return abs(folding.baked(term) or 0) >= 2**15


def _logic(scope: Scope, sign: str, a: Term, b: Term) -> Term:
    if lanes_of(a.type) == lanes_of(b.type) == 1:
        return folding.logic(sign, scope.settled(a), scope.settled(b))
    for settled, other in ((a, b), (b, a)):
        if settled.op == "literal":
            return other if bool(settled.value) == (sign == "&&") else settled
    kind = a.type if lanes_of(a.type) > 1 else b.type
    masks = (x if lanes_of(x.type) == 1 else converted(scope, x, kind) for x in (a, b))
    return Term(sign, kind, tuple(masks))


def unary(scope: Scope, sign: str, operand: Term) -> Term:
    if sign == "&":
        return address(operand)
    if sign == "*":
        return pointee(operand)
    if sign == "!":
        return folding.opposite(scope.settled(operand))
    if sign in folding.WRITES:
        return Term(sign, _writable(operand).type, (operand,))
    operand = widened(scope, operand)
    promoted = common_type(operand, operand)
    if sign == "-" and operand.op == "literal":
        return folding.negative(operand._replace(type=promoted))
    return Term("negative" if sign == "-" else sign, promoted, (operand,))


def choice(scope: Scope, test: Term, yes: Term, no: Term) -> Term:
    if test.op == "literal":
        return yes if test.value else no
    if yes == no and is_offset(yes.type) and not folding.has_effect(test):
        return yes
    lanes = lanes_of(test.type)
    is_masked = lanes == 1 and no.op == "literal" and yes.op == "call"
    if is_masked and yes.value.stem in _UNPACKINGS and (raw := _as_stored(scope, no, yes)):
        return yes._replace(operands=(choice(scope, test, yes.operands[-1], raw),))
    if isinstance(yes.type, Pointer | Array):
        return Term("choice", decayed(yes).type, (test, yes, no))
    kind = _chosen_type(scope, yes, no)
    if lanes > 1:
        kind = Type(number(kind).dtype, lanes)
        test = converted(scope, test, mask_of(kind))
    return Term("choice", kind, (test, *(assigned(scope, x, kind) for x in (yes, no))))


def _as_stored(scope: Scope, constant: Term, unpacked: Term) -> Term | None:
    stored = unpacked.operands[-1].type
    if isinstance(stored, Pack) or unpacked.value.stem == "split_words":
        return converted(scope, constant, stored)
    bits = literal(constant.value, DTYPES[unpacked.value.stem.removeprefix("from_")])
    return bits and bits._replace(type=number(stored).scalar)


def _chosen_type(scope: Scope, yes: Term, no: Term) -> CType:
    value, other = (no, yes) if yes.op == "literal" else (yes, no)
    if yes.type == no.type or not isinstance(value.type, Type):
        return value.type
    dtype = value.type.dtype
    is_narrow = other.op == "literal" and dtype.size in (1, 2) and value.type != TEST
    same = literal(other.value, dtype) if is_narrow else None
    if same and (dtype.is_half or same.value == other.value):
        return value.type
    return common_type(widened(scope, yes), widened(scope, no))


def assignment(scope: Scope, sign: str, target: Term, value: Term) -> Term:
    kind = _writable(target).type
    if sign != "=":
        if not isinstance(kind, Type):
            return Term(sign, kind, (target, value))
        if kind.dtype.is_half:
            return assignment(scope, "=", target, binary(scope, sign[:-1], target, value))
        value = widened(scope, value)
        if lanes_of(value.type) > kind.lanes:
            raise MisuseError(f"{described(value.type)} cannot become {described(kind)}")
        is_shift = sign in ("<<=", ">>=")
        return Term(sign, kind, (target, value if is_shift else _operand(scope, value, kind)))
    value = assigned(scope, value, kind)
    if value.op in ("+", "*") and value.operands[0] == target:
        return Term(f"{value.op}=", kind, value.operands)
    return Term(sign, kind, (target, value))


def _writable(target: Term) -> Term:
    if _place(target)[1]:
        raise MisuseError("this assigns to a constant")
    return target


def _place(term: Term) -> tuple[str, bool]:
    """The space that something lies in, and whether it is constant."""
    if term.op == "variable":
        return term.value.space, term.value.is_fixed
    if term.op not in ("element", "member", "read"):
        return "private", True
    owner = term.operands[0].type
    return (owner.space, owner.is_const) if isinstance(owner, Pointer) else _place(term.operands[0])


def _is_single(term: Term) -> bool:
    """Whether it is an array of one, which is declared as its element."""
    return isinstance(term.type, Array) and term.type.size == 1 and term.op != "member"


def _only_element(array: Term) -> Term:
    assert isinstance(array.type, Array)
    return array._replace(type=array.type.of)


def decayed(term: Term) -> Term:
    """A pointer, or an array as one."""
    if _is_single(term):
        return address(_only_element(term))
    if isinstance(term.type, Array):
        return term._replace(type=Pointer(term.type.of, *_place(term)))
    if not isinstance(term.type, Pointer):
        raise MisuseError(f"a pointer or an array is needed here, not {described(term.type)}")
    return term


def pointer_type(term: Term) -> Pointer:
    kind = decayed(term).type
    assert isinstance(kind, Pointer)
    return kind


def address(term: Term) -> Term:
    if term.op == "read" or (term.op == "element" and folding.baked(term.operands[1]) == 0):
        return decayed(term.operands[0])
    if term.op not in ("variable", "element", "member"):
        raise MisuseError("this takes the address of something that has none")
    return Term("address", Pointer(term.type, *_place(term)), (term,))


def pointee(pointer: Term) -> Term:
    if pointer.op == "address":
        return pointer.operands[0]
    return Term("read", pointer_type(pointer).to, (pointer,))


def element(scope: Scope, array: Term, offset: Term) -> Term:
    if _is_single(array) or array.op == "alone":
        if folding.has_effect(offset):
            raise MisuseError("this array has one element, so its subscript's effect would be lost")
        return array.operands[0] if array.op == "alone" else _only_element(array)
    if array.op == "address" and folding.baked(offset) == 0:
        return array.operands[0]
    if array.op == "address" and (first := array.operands[0]).op == "element":
        return element(scope, first.operands[0], binary(scope, "+", first.operands[1], offset))
    if number(offset.type).lanes > 1 or number(offset.type).dtype.is_float:
        raise MisuseError(f"a subscript cannot be {described(offset.type)}")
    return Term("element", pointer_type(array).to, (array, offset))


def member(owner: Term, name: str) -> Term:
    kind = owner.type
    if isinstance(kind, Pack) and name == "at":
        return Term("member", Array(Type(kind.held.dtype), kind.held.size), (owner,), name)
    if isinstance(kind, Type) and kind.lanes == 1 and name == "at":  # a pack of one
        return Term("alone", kind, (owner,))
    if isinstance(kind, Record) and (dtype := dict(kind.fields).get(name)):
        return Term("member", Type(dtype, kind.lanes), (owner,), name)
    raise MisuseError(f"{described(kind)} has no member {name}")


def cast(scope: Scope, term: Term, target: CType) -> Term:
    if isinstance(target, Pointer):
        own = pointer_type(term)
        target = Pointer(target.to, own.space, target.is_const)
        return term if own.to == target.to else Term("cast", target, (term,))
    if isinstance(term.type, Pointer | Array):
        return Term("cast", target, (term,))
    return converted(scope, term, target)
