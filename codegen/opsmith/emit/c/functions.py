"""Resolving a kernel, and a function for each set of generic arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opsmith.dtypes import FLOAT32
from opsmith.emit.c import operators, passes, values
from opsmith.emit.c.conversions import assigned, converted
from opsmith.emit.c.definitions import Reader
from opsmith.emit.c.expressions import resolve, type_of
from opsmith.emit.c.scope import Frame, Scope, Setting
from opsmith.emit.c.statements import as_alias, resolve_block, variable_of
from opsmith.emit.c.syntax import Syntax
from opsmith.emit.c.tree import Function, Jump, Term, Variable, statements_in
from opsmith.emit.c.types import (
    LONG,
    VOID,
    CType,
    MisuseError,
    Pointer,
    are_spelt_alike,
    described,
    is_offset,
    lanes_of,
    short_name,
)
from opsmith.plan.code import Context, Fold, Type
from opsmith.plan.model import Buffer


def resolve_kernel(context: Context, buffers: Sequence[Buffer], setting: Setting) -> Function:
    """Its parameters are its buffers, and then the sizes that it uses."""
    library = _Library(context, setting)
    return library.function((id(context), *buffers), lambda: _kernel(library, context, buffers))


def _kernel(library: _Library, context: Context, buffers: Sequence[Buffer]) -> Function:
    syntax, given = library.definition(name := context.template.partition(":")[2])
    pointers = [
        Variable(
            item.name,
            Pointer(library.setting.resolved(item.dtype), "global", not item.written),
            is_restrict=not item.aliased,
        )
        for item in buffers
    ]
    names = {pointer.name: pointer.term for pointer in pointers}
    scope = Scope(library, Frame(is_kernel=True), given, names=names)
    body = resolve_block(scope.inner(), syntax.parts[1])
    kernel = Function(name, name, VOID, pointers, body, syntax.about)
    return passes.finished(kernel, library.fact("stack_array_bytes"))


class _Library(Reader):
    def expand(self, scope: Scope, name: str) -> Term:
        syntax, given = self.definition(name)
        if syntax.kind != "define":
            raise MisuseError(f"{name} is a function: call it")
        return resolve(scope.reading(given), syntax.parts[0])

    def call(self, scope: Scope, name: str, arguments: Sequence[Term]) -> Term:
        syntax, given = self.definition(name)
        if syntax.kind == "define":
            return values.call(scope, self.expand(scope, name).value, arguments)
        parameters = syntax.parts[2:]
        if len(parameters) != len(arguments):
            raise MisuseError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}")
        pairs = list(zip(parameters, arguments, strict=True))
        generics = _generics(scope, pairs)
        passed = [pair for pair in pairs if pair[0].text not in generics]
        if "inline" in syntax.qualifiers:
            return _pasted(scope.reading(given, generics), syntax, passed)
        spaces = tuple(
            operators.pointer_type(argument).space
            for parameter, argument in passed
            if parameter.parts[0].kind == "pointer"
        )

        def make() -> Function:
            self.definition(name)
            own = Scope(self, Frame(is_kernel=False), given, names=dict(generics))
            return _instance(own, syntax, passed, spaces)

        function = self.function((name, *generics.values(), spaces), make)
        for parameter, (_, argument) in zip(function.parameters, passed, strict=True):
            _check_pointer(parameter, argument)
        terms = zip(passed, function.parameters, strict=True)
        operands = tuple(assigned(scope, argument, x.type) for (_, argument), x in terms)
        return Term("call", function.result, operands, function)


def _generics(scope: Scope, pairs: Sequence[tuple[Syntax, Term]]) -> dict[str, Term]:
    """A type's letter follows a pointer, or else the first argument with the most lanes."""
    generics: dict[str, Term] = {}
    claims: dict[str, tuple[bool, int, bool]] = {}
    for parameter, argument in pairs:
        if parameter.kind == "typename":
            generics[parameter.text] = Term("type", argument.type)
            claims[parameter.text] = True, 99, True
            continue
        written = parameter.parts[0]
        is_pointer = written.kind == "pointer"
        letter = (written.parts[0] if is_pointer else written).text
        if "constexpr" in written.qualifiers:
            if argument.op not in ("literal", "object"):
                raise MisuseError(f"{parameter.text} must be baked")
            generics[parameter.text] = as_alias(scope, argument)
        elif len(letter) == 1:
            kind = operators.pointer_type(argument).to if is_pointer else _by_value(argument.type)
            claim = is_pointer, lanes_of(kind), argument.op != "literal"
            if letter not in claims or claim > claims[letter]:
                generics[letter], claims[letter] = Term("type", kind), claim
    return generics


def _by_value(kind: CType) -> CType:
    return kind.of(FLOAT32) if isinstance(kind, Type) and kind.dtype.is_half else kind


def _check_pointer(parameter: Variable, argument: Term) -> None:
    if not isinstance(wanted := parameter.type, Pointer):
        return
    given = operators.pointer_type(argument)
    if given.is_const > wanted.is_const:
        raise MisuseError(f"{parameter.name} is written, but is given a constant")
    own, other = given.to, wanted.to
    if not (isinstance(own, Type) and isinstance(other, Type)) or other == VOID:
        return
    if own.lanes != other.lanes or not are_spelt_alike(own.dtype, other.dtype):
        raise MisuseError(f"{parameter.name} points to {described(other)}, not {described(own)}")


def _instance(
    scope: Scope, syntax: Syntax, passed: Sequence[tuple[Syntax, Term]], spaces: Sequence[str]
) -> Function:
    generics, parameters = dict(scope.names), []
    for parameter, argument in passed:
        kind = type_of(scope, parameter.parts[0])
        if isinstance(kind, Pointer):
            kind = replace(kind, space=operators.pointer_type(argument).space)
        parameters.append(variable_of(parameter, kind))
    scope.names |= {parameter.name: parameter.term for parameter in parameters}
    scope.result = type_of(scope, syntax.parts[0])
    body = resolve_block(scope.inner(), syntax.parts[1])
    # Private pointers are the usual ones where there are no others, and global ones elsewhere.
    unusual = {*spaces} - {"global"} if {*spaces} != {"private"} else ()
    places = sorted(unusual) if unusual and scope.library.fact("has_spaces") else []
    words = dict.fromkeys([syntax.text, *map(_word, generics.values()), *places])
    function = Function(syntax.text, "_".join(words), scope.result, parameters, body)
    return passes.finished(replace(function, about=syntax.about, generics=generics))


def _word(generic: Term) -> str:
    """Its part in a function's name."""
    if generic.op == "type":
        return short_name(generic.type)
    return generic.value.how if isinstance(generic.value, Fold) else str(generic.value)


def _pasted(scope: Scope, syntax: Syntax, passed: Sequence[tuple[Syntax, Term]]) -> Term:
    """An inline function, whose parameters stand for their arguments as a macro's do."""
    for parameter, argument in passed:
        written = parameter.parts[0]
        if written.kind == "pointer":
            argument = operators.decayed(argument)
        elif written.text != "auto":
            argument = _exactly(scope, argument, type_of(scope, written))
        scope.names[parameter.text] = argument
    result, scope.result = syntax.parts[0], None
    body = resolve_block(scope.inner(), syntax.parts[1])
    if result.text == "void":
        if body and isinstance(body[-1], Jump) and body[-1].word == "return":
            body.pop()
        if any(isinstance(x, Jump) and x.word == "return" for x in statements_in(body)):
            raise MisuseError(f"{syntax.text} is inline, so it cannot return on a run-time test")
        return Term("pasted", VOID, (), body)
    if not (len(body) == 1 and isinstance(body[0], Jump) and (value := body[0].result)):
        raise MisuseError(f"{syntax.text} is inline, so it must come to one return statement")
    return value if result.text == "auto" else _exactly(scope, value, type_of(scope, result))


def _exactly(scope: Scope, term: Term, kind: CType) -> Term:
    """An offset stays as it is, since a cast would stop it from folding."""
    is_offset_too = is_offset(term.type) and kind == scope.index
    return term if is_offset_too and term.type != LONG else converted(scope, term, kind)
