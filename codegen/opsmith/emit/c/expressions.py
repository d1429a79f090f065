"""Resolving the syntax of expressions and types. An operand that cannot matter is never read."""

from __future__ import annotations

from functools import lru_cache
from itertools import cycle

from opsmith.dtypes import UINT32, UINT64
from opsmith.emit.c import builtins, operators, types, values
from opsmith.emit.c.conversions import Hex, assigned, converted
from opsmith.emit.c.folding import baked, truth, whole
from opsmith.emit.c.scope import Scope
from opsmith.emit.c.syntax import Syntax
from opsmith.emit.c.tree import Term
from opsmith.emit.c.types import FLOAT, Array, CType, MisuseError, Pointer
from opsmith.plan.code import Pack, Record, Type

_TYPE_OPERATORS = {
    "typeof": lambda kind: kind,
    "like": types.like,
    "lane_of": types.lane_of,
    "unsigned_of": types.unsigned_of,
    "mask_of": types.mask_of,
}


def resolve(scope: Scope, syntax: Syntax) -> Term:
    parts, text = syntax.parts, syntax.text
    match syntax.kind:
        case "name":
            return scope.find(text) or builtins.constant(scope, text) or _defined(scope, text)
        case "number":
            return _number(text)
        case "given":
            return _given(scope, text)
        case "binary":
            left = (test_of if text in ("&&", "||") else resolve)(scope, parts[0])
            if text in ("&&", "||") and left.op == "literal" and bool(left.value) == (text == "||"):
                return truth(left.value)
            right = resolve(scope, parts[1])
            if left.op == "object" and text in values.IN_PYTHON:
                return values.call(scope, values.IN_PYTHON[text], (left, right))
            return operators.binary(scope, text, _plain(left), _plain(right))
        case "element":
            return operators.element(scope, resolve(scope, parts[0]), resolve(scope, parts[1]))
        case "assign":
            target = resolve(scope, parts[0])
            return operators.assignment(scope, text, target, resolve(scope, parts[1]))
        case "unary":
            return operators.unary(scope, text, _plain(resolve(scope, parts[0])))
        case "call":
            return _call(scope, parts[0], [resolve(scope, part) for part in parts[1:]])
        case "member":
            owner = resolve(scope, parts[0])
            if owner.op == "object":
                return values.member(scope, owner.value, text)
            return operators.member(owner, text)
        case "choice":
            return _choice(scope, *parts)
        case "cast" if parts[1].kind == "braces":
            return initial_value(scope, parts[1], type_of(scope, parts[0]))
        case "cast":
            return operators.cast(scope, resolve(scope, parts[1]), type_of(scope, parts[0]))
        case "braces":
            raise MisuseError("a list in braces needs a type")
    return Term("type", type_of(scope, syntax))


def test_of(scope: Scope, syntax: Syntax) -> Term:
    test = resolve(scope, syntax)
    return truth(test.value) if test.op in ("object", "literal") else scope.settled(test)


def count_of(scope: Scope, syntax: Syntax) -> int:
    if (count := baked(resolve(scope, syntax))) is None:
        raise MisuseError("this count must be baked")
    return count


def type_of(scope: Scope, syntax: Syntax) -> CType:
    name = syntax.text
    if syntax.kind == "pointer":
        (base,) = syntax.parts
        spaces = {"global": "global", "shared": "local"}
        space = next((spaces[x] for x in base.qualifiers if x in spaces), "private")
        return Pointer(type_of(scope, base), space, "const" in base.qualifiers)
    if name in types.NAMED:
        return scope.setting.resolved(types.NAMED[name])
    if name == "vector_of":
        lane, count = syntax.parts
        return Type(types.lane_of(resolve(scope, lane).type).dtype, count_of(scope, count))
    if name in _TYPE_OPERATORS:
        operands = (resolve(scope, part).type for part in syntax.parts)
        return _TYPE_OPERATORS[name](*operands)  # type: ignore[no-any-return, operator]
    if name[0] == "$":
        return _given(scope, name).type
    return (scope.find(name) or _defined(scope, name)).type


def initial_value(scope: Scope, syntax: Syntax, kind: CType) -> Term:
    if syntax.kind != "braces":
        return assigned(scope, resolve(scope, syntax), kind)
    items = syntax.parts
    if isinstance(kind, Array):
        is_zeros = len(items) == 1 and items[0].text == "0"
        if kind.size == 1:
            is_whole = is_zeros and not isinstance(kind.of, Type)
            return initial_value(scope, syntax if is_whole else items[0], kind.of)
        if is_zeros:
            return Term("braces", kind, (whole(0),))
        return Term("braces", kind, tuple(initial_value(scope, x, kind.of) for x in items))
    if isinstance(kind, Pack):
        return Term("braces", kind, (Term("braces", Array(kind, 0), (whole(0),)),))
    if isinstance(kind, Record):
        pairs = zip(items, kind.fields, strict=True)
        members = (converted(scope, resolve(scope, x), Type(y, kind.lanes)) for x, (_, y) in pairs)
        return Term("braces", kind, tuple(members))
    scopes = [scope] * len(items)
    if len(items) == 1:  # it stands for every lane
        scopes = [scope.inner() for _ in range(types.lanes_of(kind))]
        for lane, own in enumerate(scopes):
            own.names["LANE"] = whole(lane)
    terms = (resolve(own, item) for own, item in zip(scopes, cycle(items)))
    lanes = tuple(converted(scope, term, types.lane_of(kind)) for term in terms)
    return Term("braces", kind, lanes) if len(lanes) > 1 else lanes[0]


def _plain(term: Term) -> Term:
    """To C's operators, a Python object is only there or not."""
    return truth(term.value) if term.op == "object" else term


def _defined(scope: Scope, name: str) -> Term:
    return scope.library.expand(scope, name)


def _given(scope: Scope, token: str) -> Term:
    return values.term_of(scope, scope.given[int(token.lstrip("$t"))])


@lru_cache(1024)
def _number(text: str) -> Term:
    digits, is_hex = text.removesuffix("u"), text.startswith("0x")
    if not (is_hex or digits.lstrip("-").isdigit()):
        return Term("literal", FLOAT, (), float(text.removesuffix("f")))
    value = Hex(digits, 16) if is_hex else int(digits)
    if digits == text:
        return whole(value)
    return Term("literal", Type(UINT32 if value < 2**32 else UINT64), (), value)


def _choice(scope: Scope, condition: Syntax, yes: Syntax, no: Syntax) -> Term:
    test = test_of(scope, condition)
    if test.op == "literal":
        return resolve(scope, yes if test.value else no)
    return operators.choice(scope, test, resolve(scope.inner(test), yes), resolve(scope, no))


def _call(scope: Scope, callee: Syntax, arguments: list[Term]) -> Term:
    arguments = [operators.decayed(x) if isinstance(x.type, Array) else x for x in arguments]
    found = scope.find(callee.text)
    if callee.kind != "name" or (found and found.op == "object"):
        return values.call(scope, resolve(scope, callee).value, arguments)
    if callee.text in builtins.BUILTINS:
        return builtins.BUILTINS[callee.text](scope, *arguments)
    return scope.call(callee.text, *arguments)
