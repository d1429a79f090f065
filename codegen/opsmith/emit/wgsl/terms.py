"""Terms as WGSL, which converts nothing unasked and promises nothing of a NaN."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence

from opsmith.dtypes import UINT32
from opsmith.emit.c.conversions import Hex, literal
from opsmith.emit.c.folding import COMPARISONS, baked
from opsmith.emit.c.operators import common_type
from opsmith.emit.c.printer import ASSIGNMENT, ATOM, PREFIX, Printer
from opsmith.emit.c.syntax import STRENGTH
from opsmith.emit.c.tree import Function, Term, parts_of
from opsmith.emit.c.types import FLOAT, INT, TEST, Array, CType, MisuseError, number
from opsmith.emit.wgsl.accesses import Accesses
from opsmith.emit.wgsl.names import allowed
from opsmith.emit.wgsl.types import LONG, WORD, is_long, lanes_held, scalar_name
from opsmith.errors import UnsupportedError
from opsmith.plan.code import Pack, Record, Type

_UINT = Type(UINT32)
_LARGEST_FLOAT = 3.4028235e38
_ON_BITS = ("&", "|", "^", "<<", ">>")
_FLOAT_TESTS = {"<": "less", "<=": "at_most", ">": "greater", ">=": "at_least", "==": "equal"}
_ON_LONGS = {"+": "sum", "-": "difference", "*": "product", "/": "quotient", "%": "remainder"}
_SPELLINGS = {
    "barrier": "workgroupBarrier",
    "clz": "countLeadingZeros",
    "fabs": "abs",
    "rint": "round",
    "pow": "float_power",
    "tanh": "bounded_tanh",
    "exp": "close_exp",
    "log": "close_log",
}


class TermPrinter(Printer):
    accesses: Accesses

    @abstractmethod
    def type(self, kind: CType) -> str: ...

    @abstractmethod
    def function_name(self, function: Function) -> str: ...

    def converted(self, term: Term, kind: CType, weakest: int = ASSIGNMENT) -> str:
        """As C would convert it."""
        text, strength = self._converted(term, kind)
        return f"({text})" if strength < weakest else text

    def subscripts(self, stored: Term) -> list[str]:
        return [self.converted(x, INT, STRENGTH["+"]) for x in stored.operands]

    def _converted(self, term: Term, kind: CType) -> tuple[str, int]:
        if not (isinstance(kind, Type) and isinstance(term.type, Type)) or kind == term.type:
            return self.term(term)
        is_number = term.op == "literal" and not (term.type.dtype.is_half or kind.dtype.is_half)
        if is_number and (known := literal(term.value, kind.dtype)):
            return self.term(known)
        own, wanted, dtype = scalar_name(term.type), scalar_name(kind), kind.dtype
        if wanted == "bool":
            return self.term(Term("!=", TEST, (term, Term("literal", INT, (), 0))))
        if own == wanted:
            text, strength = self.term(term)
        elif LONG in (own, wanted):
            text, strength = self._to_or_from_long(term, own, wanted), ATOM
        else:
            text, strength = f"{wanted}({self(term)})", ATOM
        source = term.type.dtype
        fits = term.type == TEST or (source.size <= dtype.size and own == wanted)
        if dtype.size >= WORD or fits:
            return text, strength
        if wanted == "i32":
            return f"extractBits({text}, 0, {8 * dtype.size})", ATOM
        return (
            f"{f'({text})' if strength < PREFIX else text} & {256**dtype.size - 1:#x}",
            ASSIGNMENT,
        )

    def _to_or_from_long(self, term: Term, own: str, wanted: str) -> str:
        if "f32" in (own, wanted):
            raise UnsupportedError(
                "it converts between floats and 64-bit integers, which WGSL lacks"
            )
        if own == LONG:
            low = f"{self(term, ATOM)}.x"
            return low if wanted == "u32" else f"i32({low})"
        return (
            f"to_long({self(term)})" if own == "i32" else f"vec2u({self.converted(term, _UINT)}, 0)"
        )

    def term(self, term: Term) -> tuple[str, int]:
        op, operands, kind = term.op, term.operands, term.type
        match op:
            case "variable":
                is_size = term.value.size is not None
                return f"sizes.{allowed(term.value.name)}" if is_size else term.value.name, ATOM
            case "literal":
                return self._literal(term)
            case "stored":
                return self.accesses.load(term.value, kind, self.subscripts(term)), ATOM
            case "atomic":
                (cell, *values), how = operands, term.value.removeprefix("atomic_")
                given = [self.converted(value, kind) for value in values]
                return self.accesses.atomic(
                    how, cell.value, kind, self.subscripts(cell), given
                ), ATOM
            case "element":
                array, offset = operands
                pack = array.operands[0].type if array.op == "member" else None
                if isinstance(pack, Pack) and lanes_held(pack)[1] == 1:
                    return self.term(array)
                return f"{self(array, ATOM)}[{self.converted(offset, INT)}]", ATOM
            case "member":
                is_lanes = isinstance(operands[0].type, Pack)
                return self(operands[0], ATOM) + f".{allowed(term.value)}" * (not is_lanes), ATOM
            case "read" | "address":
                return ("*" if op == "read" else "&") + self(operands[0], PREFIX), PREFIX
            case "!":
                return "!" + self.converted(operands[0], TEST, ATOM), PREFIX
            case "~":
                return "~" + self.converted(operands[0], kind, ATOM), PREFIX
            case "negative":
                if scalar_name(kind) in ("u32", LONG):
                    return self._binary(Term("-", kind, (Term("literal", kind, (), 0), *operands)))
                return "-" + self.converted(operands[0], kind, ATOM), PREFIX
            case "cast":
                return self._converted(operands[0], kind)
            case "choice":
                test, yes, no = operands
                return self._call("select", [(no, kind), (yes, kind), (test, TEST)]), ATOM
            case "call":
                pairs = zip(operands, (x.type for x in term.value.parameters), strict=True)
                return self._call(self.function_name(term.value), list(pairs)), ATOM
            case "braces":
                return self._braces(term), ATOM
            case "builtin":
                return self._builtin(term)
        if op not in STRENGTH:
            raise MisuseError(f"in WGSL, {op} must be a statement of its own")
        return self._binary(term)

    def _call(self, name: str, arguments: Sequence[tuple[Term, CType]]) -> str:
        """`a < b, c > d` would be read as a template's arguments."""
        texts = [
            self.converted(
                term, kind, PREFIX if term.op == "<" and n < len(arguments) else ASSIGNMENT
            )
            for n, (term, kind) in enumerate(arguments, 1)
        ]
        return f"{name}({', '.join(texts)})"

    def _braces(self, term: Term) -> str:
        kind, items = term.type, term.operands
        if isinstance(kind, Record):
            kinds: list[CType] = [Type(dtype) for _, dtype in kind.fields]
        elif isinstance(kind, Array) and len(items) == kind.size:
            kinds = [kind.of] * kind.size
        else:
            return f"{self.type(kind)}()"
        return self._call(self.type(kind), list(zip(items, kinds, strict=True)))

    def _builtin(self, term: Term) -> tuple[str, int]:
        name, kind, operands = term.value, term.type, term.operands
        if name in ("group_id", "local_id"):
            return name, ATOM
        if name == "likely":
            return self._converted(operands[0], TEST)
        if name == "bit_cast":
            return f"bitcast<{self.type(kind)}>({self(_at_run_time(operands)[0])})", ATOM
        if name == "popcount":
            return f"i32(countOneBits({self(operands[0])}))", ATOM
        if is_long(kind):
            name = f"{_sign_of(kind)}_long_{name}"
        elif kind == FLOAT and not name.startswith("pinned"):
            operands = _at_run_time(operands)
        return self._call(_SPELLINGS.get(name, name), [(x, kind) for x in operands]), ATOM

    # Operators

    def _binary(self, term: Term) -> tuple[str, int]:
        sign, (a, b) = term.op, term.operands
        if sign in ("&&", "||"):
            sides = (
                self.converted(x, TEST, STRENGTH[sign if x.op == sign else "=="]) for x in (a, b)
            )
            return f" {sign} ".join(sides), STRENGTH[sign]
        kind = common_type(a, b) if sign in COMPARISONS else number(term.type)
        if is_long(kind):
            return self._of_longs(sign, a, b, kind)
        if kind == FLOAT and sign in COMPARISONS:
            return self._float_test(sign, a, b)
        if sign in _ON_BITS:
            is_shift = sign in ("<<", ">>")
            left = self.converted(a, kind, ASSIGNMENT if a.op == sign and not is_shift else PREFIX)
            is_bare = is_shift and b.op == "literal"
            right = (
                str(b.value) if is_bare else self.converted(b, _UINT if is_shift else kind, PREFIX)
            )
            return f"{left} {sign} {right}", ASSIGNMENT
        if kind == FLOAT:
            # A product with 0 would be taken for 0, even where it is NaN.
            a, b = _at_run_time([_pinned(x) if sign in "*/" and _is_zero(x) else x for x in (a, b)])
            if sign in "-/" and a.value == b.value == "pinned":
                b = b._replace(value="pinned_apart")
        strength = STRENGTH["=="] if sign in COMPARISONS else STRENGTH[sign]
        least = STRENGTH["+"] if sign in COMPARISONS else strength
        left, right = (
            self.converted(a, kind, least),
            self.converted(b, kind, max(least, strength + 1)),
        )
        return f"{left} {sign} {right}", strength

    def _float_test(self, sign: str, a: Term, b: Term) -> tuple[str, int]:
        """By functions that look at the bits, since a compiler may take it that there is no NaN."""
        is_equality = sign in ("==", "!=")
        if is_equality and a == b:
            text, is_negated = self._call("is_nan", [(a, FLOAT)]), sign == "=="
        elif is_equality and a.op == "-" and a.operands[0] == a.operands[1] and _is_zero(b):
            text, is_negated = self._call("is_finite", [(a.operands[0], FLOAT)]), sign == "!="
        else:
            name, is_negated = _FLOAT_TESTS.get(sign, "equal"), sign == "!="
            text = self._call(name, [(a, FLOAT), (b, FLOAT)])
        return ("!" + text, PREFIX) if is_negated else (text, ATOM)

    def _of_longs(self, sign: str, a: Term, b: Term, kind: Type) -> tuple[str, int]:
        if sign in (">", "<="):
            a, b = b, a
        if sign == ">>" and (shift := baked(b) or 0) >= 32 and _sign_of(kind) == "unsigned":
            rest = f" >> {shift - 32}" * (shift > 32)
            return f"vec2u({self.converted(a, kind, ATOM)}.y{rest}, 0)", ATOM
        if sign in ("==", "!=", "&", "|", "^"):
            text = f" {sign} ".join(self.converted(x, kind, PREFIX) for x in (a, b))
            whole = {"==": "all", "!=": "any"}.get(sign)
            return (f"{whole}({text})", ATOM) if whole else (text, ASSIGNMENT)
        if sign in COMPARISONS:
            text = self._call(f"{_sign_of(kind)}_long_less", [(a, kind), (b, kind)])
            return (text, ATOM) if sign in ("<", ">") else ("!" + text, PREFIX)
        if sign not in _ON_LONGS:
            raise UnsupportedError("it shifts 64-bit integers, which WGSL lacks")
        name = f"{_sign_of(kind)}_" * (sign in "/%") + f"long_{_ON_LONGS[sign]}"
        return self._call(name, [(a, kind), (b, kind)]), ATOM

    def _literal(self, term: Term) -> tuple[str, int]:
        value, name = term.value, scalar_name(term.type)
        if name == "bool":
            text = str(value).lower()
        elif name == LONG:
            high, low = divmod(value % 2**64, 2**32)
            text = f"vec2u({low:#x}, {high:#x})" if high else f"vec2u({low}, 0)"
        elif name != "f32":
            text = (hex(value) if type(value) is Hex else str(value)) + "u" * (name == "u32")
        elif math.isnan(value):
            text = "nan()"
        elif abs(value) > _LARGEST_FLOAT:
            text = "-" * (value < 0) + "infinity()"
        else:
            text = repr(value)
        return text, PREFIX if text[0] == "-" else ATOM


def _sign_of(kind: CType) -> str:
    return "signed" if number(kind).dtype.kind == "int" else "unsigned"


def _is_zero(term: Term) -> bool:
    return term.op == "literal" and term.value == 0


def _pinned(term: Term) -> Term:
    return Term("builtin", FLOAT, (term,), "pinned")


def _at_run_time(operands: Sequence[Term]) -> tuple[Term, ...]:
    """So that no float expression is a constant one, which WGSL refuses unless it is finite."""
    first, *rest = operands
    is_constant = all(x.op in ("literal", "negative") for x in parts_of(operands))
    is_float = any(operand.type == FLOAT for operand in operands)
    return (
        _pinned(first) if is_constant and is_float else first,
        *rest,
    )
