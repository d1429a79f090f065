"""One text for a kernel and its fallback, where they differ only by the size of their groups."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

from opsmith.emit.c.folding import offset_arithmetic, whole
from opsmith.emit.c.printer import Printer
from opsmith.emit.c.tree import Term, Variable
from opsmith.emit.c.types import INT

_GROUP_SIZE = Variable("GROUP_SIZE", INT).term
_Write = Callable[[], str]


def shared_text(
    printer: Printer, usual: _Write, small: _Write, sizes: tuple[int, int]
) -> str | None:
    """The usual kernel, with GROUP_SIZE in each number that the small one has otherwise."""
    (outline, numbers), (other_outline, others) = (_outline(printer, x) for x in (usual, small))
    if outline != other_outline:
        return None
    pairs = list(zip(numbers, others, strict=True))
    terms = [whole(a) if a == b else _of_group_size(a, b, *sizes) for a, b in pairs]
    if None in terms:
        return None
    remaining = iter(zip(pairs, terms, strict=True))

    def replacement(number: int) -> Term | None:
        (a, b), term = next(remaining)
        return None if a == b else term

    printer.on_number = replacement
    text, printer.on_number = usual(), None
    return text


def _outline(printer: Printer, write: _Write) -> tuple[str, list[int]]:
    """The text without its whole numbers, and those."""
    numbers: list[int] = []

    def hide(number: int) -> Term:
        numbers.append(number)
        return _GROUP_SIZE

    printer.on_number = hide
    text, printer.on_number = write(), None
    return text, numbers


def _of_group_size(number: int, other: int, size: int, other_size: int) -> Term | None:
    """A multiple or a part of the group's size, perhaps less one."""
    if size == other_size:
        return None
    slope = Fraction(number - other, size - other_size)
    rest = number - slope * size
    if slope <= 0 or 1 not in slope.as_integer_ratio() or rest not in (0, -1):
        return None
    term = offset_arithmetic("*", _GROUP_SIZE, whole(slope.numerator))
    term = offset_arithmetic("/", term, whole(slope.denominator))
    return offset_arithmetic("+", term, whole(int(rest)))
