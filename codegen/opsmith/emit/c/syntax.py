"""The parser. It knows what is a type by its spelling, so it needs no scopes."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from opsmith.emit.templates import GAP, PLACE, TYPE_OPERATORS, TemplateError

_TOKEN = re.compile(
    r"0x[\da-f]+u?|\d+\.?\d*(?:e[-+]?\d+)?[fu]?|[$#]?\w+|<<=|>>=|\+\+|--|->|&&|\|\||<<|>>"
    r"|[-+*/%&|^<>=!]=|\S"
)
_TYPES = {"void", "bool", "char", "int", "float", "double", "auto", *TYPE_OPERATORS}
_QUALIFIERS = {"const", "constexpr", "shared", "global", "inline", "aligned"}
_LEVELS = "||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"
STRENGTH = {sign: level for level, signs in enumerate(_LEVELS, 3) for sign in signs.split()}
ASSIGNMENTS = {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="}


@dataclass(slots=True, eq=False)
class Syntax:
    kind: str
    text: str = ""
    parts: tuple[Syntax, ...] = ()
    qualifiers: tuple[str, ...] = ()
    # Only a statement has these.
    where: str = ""
    follows_gap: bool = False
    about: tuple[str, ...] = ()
    aside: str = ""

    def __bool__(self) -> bool:
        return self is not NOTHING


NOTHING = Syntax("nothing")


class _Line(NamedTuple):
    where: str
    follows_gap: bool
    about: tuple[str, ...]  # the comments above it
    aside: str  # the one at its end


@lru_cache(4096)
def _tokens(code: str) -> list[str]:
    tokens: list[str] = _TOKEN.findall(code)
    return [*tokens, ";"] if code.startswith("#") else tokens


def _is_type(token: str) -> bool:
    is_generic = len(token) == 1 and token.isupper()
    return token in _TYPES or token.endswith("_t") or token.startswith("$t") or is_generic


@lru_cache(512)
def parse(text: str) -> Syntax:
    """One function, `typedef` or `#define`."""
    return _Parser(text).definition()


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens: list[str] = []
        self._lines: list[_Line] = []  # of each token
        self._at = 0
        where, follows_gap, about = "", False, list[str]()
        for line in text.split("\n"):
            line, _, place = line.partition(PLACE)
            code, slashes, comment = line.strip().partition("//")
            where = place or where
            if code == GAP:
                follows_gap = True
            elif tokens := _tokens(code):
                self._tokens += tokens
                self._lines += [_Line(where, follows_gap, (*about,), slashes + comment)]
                self._lines += [_Line(where, False, (), slashes + comment)] * (len(tokens) - 1)
                follows_gap, about = False, []
            elif slashes:
                about.append(slashes + comment)
        self._tokens.append("the end")
        self._lines.append(_Line(where, False, (), ""))

    @property
    def _next(self) -> str:
        return self._tokens[self._at]

    def _take(self) -> str:
        self._at += 1
        return self._tokens[self._at - 1]

    def _accept(self, token: str) -> bool:
        is_next = self._tokens[self._at] == token
        self._at += is_next
        return is_next

    def _fail(self, wanted: str) -> TemplateError:
        return TemplateError(f"{self._lines[self._at].where}: expected {wanted}, not {self._next}")

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._fail(token)

    def _name(self) -> str:
        if not self._next.isidentifier():
            raise self._fail("a name")
        return self._take()

    def _until(self, closer: str, item: Callable[[], Syntax]) -> tuple[Syntax, ...]:
        items: list[Syntax] = []
        while not self._accept(closer):
            if items and not self._accept(","):
                raise self._fail(f", or {closer}")
            if self._next != closer:
                items.append(item())
        return tuple(items)

    def _ended(self, item: Syntax, closer: str = ";") -> Syntax:
        self._expect(closer)
        return item

    # Definitions

    def definition(self) -> Syntax:
        line = self._lines[0]
        if self._accept("#define"):
            item = self._ended(Syntax("define", self._name(), (self._expression(),)))
        elif self._next == "typedef":
            item = self._statement()
        else:
            item = self._function()
        self._expect("the end")
        return replace(item, where=line.where, about=line.about)

    def _function(self) -> Syntax:
        """Its parts are its result, its body if it has one, and its parameters."""
        result = Syntax("type", "void") if self._accept("kernel") else self._pointer(self._type())
        name = self._name()
        self._expect("(")
        parameters = self._until(")", self._parameter)
        body = NOTHING if self._accept(";") else self._block()
        return Syntax("function", name, (result, body, *parameters), result.qualifiers)

    def _parameter(self) -> Syntax:
        if self._accept("typename"):
            return Syntax("typename", self._take())
        return self._declarator(self._type())

    # Types and declarations

    def _starts_type(self, ahead: int = 0) -> bool:
        token = self._tokens[self._at + ahead]
        return token in _QUALIFIERS or _is_type(token)

    def _type(self) -> Syntax:
        qualifiers = []
        while self._next in _QUALIFIERS:
            qualifiers.append(self._take())
        if not _is_type(self._next):
            raise self._fail("a type")
        name = self._take()
        has_operands = name in TYPE_OPERATORS and self._accept("(")
        operands = self._until(")", self._expression) if has_operands else ()
        return Syntax("type", name, operands, tuple(qualifiers))

    def _pointer(self, base: Syntax) -> Syntax:
        if not self._accept("*"):
            return base
        own = (self._take(),) if self._next in ("const", "restrict") else ()
        return Syntax("pointer", parts=(base,), qualifiers=own)

    def _declarator(self, base: Syntax) -> Syntax:
        """Its parts are its type, its first value, and its extents."""
        kind, name, extents = self._pointer(base), self._name(), []
        while self._accept("["):
            extents.append(self._ended(self._expression(), "]"))
        initial = self._initial() if self._accept("=") else NOTHING
        return Syntax("variable", name, (kind, initial, *extents))

    def _initial(self) -> Syntax:
        if self._accept("{"):
            return Syntax("braces", parts=self._until("}", self._initial))
        return self._expression()

    # Statements

    def _block(self) -> Syntax:
        self._expect("{")
        statements = []
        while not self._accept("}"):
            statements.append(self._statement())
        return Syntax("block", parts=tuple(statements))

    def _statement(self) -> Syntax:
        line = self._lines[self._at]
        item = self._bare_statement()
        item.where, item.follows_gap = line.where, line.follows_gap
        item.about, item.aside = line.about + item.about, item.aside or line.aside
        return item

    def _bare_statement(self) -> Syntax:
        if self._accept("#pragma"):
            self._expect("unroll")
            times = self._optional(";")
            if self._next != "for":
                raise self._fail("a for loop")
            loop = self._statement()
            return replace(loop, parts=(*loop.parts[:4], times or Syntax("number", "-1")))
        if self._accept("for"):
            self._expect("(")
            start = NOTHING if self._accept(";") else self._simple_statement()
            head = start, self._optional(";"), self._optional(")")
            return Syntax("loop", parts=(*head, self._block(), NOTHING))
        if self._accept("while"):
            return Syntax("loop", parts=(NOTHING, self._test(), NOTHING, self._block(), NOTHING))
        if self._accept("if"):
            test, yes, no = self._test(), self._block(), NOTHING
            if self._accept("else"):
                is_chain = self._next == "if"
                no = Syntax("block", parts=(self._statement(),)) if is_chain else self._block()
            return Syntax("if", parts=(test, yes, no))
        if self._next in ("return", "break", "continue"):
            return Syntax("jump", self._take(), (self._optional(";"),))
        if self._accept("typedef"):
            kind = self._type()
            return self._ended(Syntax("define", self._name(), (kind,)))
        return self._block() if self._next == "{" else self._simple_statement()

    def _simple_statement(self) -> Syntax:
        if not self._starts_type():
            return self._ended(Syntax("do", parts=(self._expression(),)))
        base = self._type()
        return Syntax("declare", parts=self._until(";", lambda: self._declarator(base)))

    def _test(self) -> Syntax:
        self._expect("(")
        return self._ended(self._expression(), ")")

    def _optional(self, closer: str) -> Syntax:
        return NOTHING if self._accept(closer) else self._ended(self._expression(), closer)

    # Expressions

    def _expression(self) -> Syntax:
        left = self._binary(0)
        if self._accept("?"):
            yes = self._ended(self._expression(), ":")
            return Syntax("choice", parts=(left, yes, self._expression()))
        if self._next in ASSIGNMENTS:
            return Syntax("assign", self._take(), (left, self._expression()))
        return left

    def _binary(self, weakest: int) -> Syntax:
        left = self._unary()
        while (strength := STRENGTH.get(self._tokens[self._at], 0)) > weakest:
            left = Syntax("binary", self._take(), (left, self._binary(strength)))
        return left

    def _unary(self) -> Syntax:
        token = self._tokens[self._at]
        if token in ("-", "!", "~", "*", "&", "++", "--"):
            return Syntax("unary", self._take(), (self._unary(),))
        if token == "(" and self._starts_type(1):
            self._take()
            kind = self._ended(self._pointer(self._type()), ")")
            operand = self._initial() if self._next == "{" else self._unary()
            return Syntax("cast", parts=(kind, operand))
        item = self._primary()
        while (token := self._tokens[self._at]) in ("[", "(", ".", "->", "++", "--"):
            self._take()
            if token == "[":
                item = Syntax("element", parts=(item, self._ended(self._expression(), "]")))
            elif token == "(":
                item = Syntax("call", parts=(item, *self._until(")", self._expression)))
            elif token in (".", "->"):
                owner = item if token == "." else Syntax("unary", "*", (item,))
                item = Syntax("member", self._name(), (owner,))
            else:
                item = Syntax("unary", f"after{token}", (item,))
        return item

    def _primary(self) -> Syntax:
        token = self._tokens[self._at]
        if token[0].isdigit():
            return Syntax("number", self._take())
        if _is_type(token):
            return self._type()
        if token[0] == "$":
            return Syntax("given", self._take())
        if token.isidentifier():
            return Syntax("name", self._take())
        if self._accept("("):
            return self._ended(self._expression(), ")")
        raise self._fail("a value")
