"""What a `${...}` stands for, as a term."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from opsmith.dtypes import DType
from opsmith.emit.c import builtins, folding, formulas, operators
from opsmith.emit.c.conversions import converted
from opsmith.emit.c.scope import Scope
from opsmith.emit.c.tree import Term, Variable, variables_in
from opsmith.emit.c.types import FLOAT, TEST, VOID, MisuseError, is_offset
from opsmith.plan.code import Call, Derived, Fold, Pack, Record, Type
from opsmith.plan.expr import Apply, Expr, Local, Named, Symbol, unnamed
from opsmith.plan.formula import Formula
from opsmith.plan.model import Buffer
from opsmith.plan.printing import KERNEL_SIGNS
from opsmith.plan.walk import Offsets

IN_PYTHON: dict[str, Callable[..., Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}


@dataclass(frozen=True)
class _Argument(Expr):
    """Some C that a template passed to a method of its context."""

    term: Term


def term_of(scope: Scope, item: object) -> Term:
    if item is None or isinstance(item, bool):
        return folding.truth(item)
    if isinstance(item, int):
        return folding.whole(item)
    if isinstance(item, Expr):
        return _of_expression(scope, item)
    if isinstance(item, float):
        return Term("literal", FLOAT, (), item)
    if isinstance(item, Type | DType | Pack | Record):
        return Term("type", scope.setting.resolved(item))
    return _named(scope, item.name) if isinstance(item, Buffer) else Term("object", VOID, (), item)


def _named(scope: Scope, name: str) -> Term:
    if not (found := scope.find(name)):
        raise MisuseError(f"the context needs {name}, which is not declared here")
    return found


def _of_expression(scope: Scope, value: Expr) -> Term:
    if isinstance(value, Apply):
        return _applied(scope, value.operator, [term_of(scope, x) for x in value.operands])
    if isinstance(value, Derived):
        return _derived(scope, value)
    if isinstance(value, Local):
        return _named(scope, value.name)
    if isinstance(value, _Argument):
        return value.term
    if isinstance(value, Call):
        return scope.call(value.helper, *(term_of(scope, x) for x in value.arguments))
    assert isinstance(value, Symbol | Named)
    if not scope.frame.is_kernel:
        raise MisuseError(f"only a kernel is given {value.name}: pass it as an argument")
    # Two names for one size make one parameter. A stride's yields to that of the extent it equals.
    if (key := unnamed(value)) not in scope.frame.sizes:
        scope.frame.sizes[key] = Variable(value.name, scope.index, is_const=True, size=value)
    size = scope.frame.sizes[key]
    if size.name.endswith("_stride") and not value.name.endswith("_stride"):
        size.name = value.name
    return size.term


def _applied(scope: Scope, name: str, operands: list[Term]) -> Term:
    if name in KERNEL_SIGNS:
        return reduce(partial(operators.binary, scope, KERNEL_SIGNS[name]), operands)
    if name == "subscript":
        return reduce(partial(operators.element, scope), operands)
    if name == "select":
        return operators.choice(scope, scope.settled(operands[0]), *operands[1:])
    if name == "not":
        return folding.opposite(operands[0])
    if name not in ("min", "max", "divide", "ceil_div"):
        raise MisuseError(f"{name} is worked out on the host: give it a name")
    return builtins.BUILTINS[name](scope, *operands)


def _derived(scope: Scope, constant: Derived) -> Term:
    # It may be declared outside the tests that are around its use.
    term = term_of(replace(scope, known=()) if scope.known else scope, constant.value)
    if term.op in ("literal", "variable"):
        return term
    if (key := (constant.name, term)) not in scope.frame.derived:
        for variable in (x for x in variables_in([term]) if not x.is_fixed):
            raise MisuseError(
                f"{constant.name} needs {variable.name} to be a constant or a loop's counter"
            )
        kind = TEST if term.type == TEST else scope.index
        scope.frame.derived[key] = Variable(constant.name, kind, True, term, is_derived=True)
    return scope.frame.derived[key].term


def _value_of(term: Term) -> object:
    """An argument, as Python takes it."""
    if term.op in ("literal", "object"):
        return term.value
    if term.op == "type":
        return term.type
    if term.op == "variable" and term.value.size is not None:
        return term.value.size
    if term.op in IN_PYTHON and all(is_offset(x.type) for x in term.operands):
        return IN_PYTHON[term.op](*map(_value_of, term.operands))
    return _Argument(term)


def member(scope: Scope, owner: object, name: str) -> Term:
    is_table = isinstance(owner, Offsets | Mapping)
    return term_of(scope, owner[name] if is_table else getattr(owner, name))  # type: ignore[index]


def call(scope: Scope, callee: object, arguments: Sequence[Term]) -> Term:
    """Of a fold, a user's expression, or a method of the context."""
    if isinstance(callee, Formula):
        return formulas.applied(scope, callee, arguments)
    if isinstance(callee, Fold):
        return _folded(scope, callee, *arguments)
    if not callable(callee):
        raise MisuseError(f"a {type(callee).__name__} cannot be called")
    return term_of(scope, callee(*map(_value_of, arguments)))


def _folded(scope: Scope, fold: Fold, running: Term, value: Term) -> Term:
    if fold.formula:
        return formulas.applied(scope, fold.formula, (running, value))
    if fold.how == "last":
        return value
    if fold.how in ("add", "mul"):
        return operators.binary(scope, "+" if fold.how == "add" else "*", running, value)
    kind = scope.setting.resolved(fold.dtype)
    return builtins.extreme(fold.how, scope, *(converted(scope, x, kind) for x in (running, value)))
