"""One native source for several widths of vectors. What they share is printed once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby

EVERY_WIDTH = (128, 256, 512)

_IF, _END = "#if VECTOR_BITS ", "#endif  // VECTOR_BITS"

_Part = tuple[str, frozenset[int]]  # a definition, and the widths that have it


def merged(parts: Mapping[int, Sequence[str]]) -> Iterator[str]:
    """The parts of every width, each width's in its own order, and the directives among them."""
    every: list[_Part] = []
    for bits, texts in parts.items():
        every = list(_joined(every, bits, texts))
    for widths, run in groupby(every, lambda part: part[1]):
        own, others = [text for text, _ in run], parts.keys() - widths
        if not others:
            yield from own
        else:
            test = f"== {min(widths)}" if len(widths) == 1 else f"!= {min(others)}"
            yield from (_IF + test, *own, f"{_END} {test}")


def _joined(known: Sequence[_Part], bits: int, texts: Sequence[str]) -> Iterator[_Part]:
    matcher = SequenceMatcher(None, [text for text, _ in known], texts, autojunk=False)
    for how, start, end, own_start, own_end in matcher.get_opcodes():
        if how == "equal":
            yield from ((text, widths | {bits}) for text, widths in known[start:end])
        else:
            yield from known[start:end]
            yield from ((text, frozenset([bits])) for text in texts[own_start:own_end])


def as_compiled(source: str, bits: int) -> str:
    """Without the lines that are only for other widths."""
    kept, is_live = [], True
    for line in source.splitlines(keepends=True):
        if line.startswith(_IF):
            is_live = ("==" in line) == (str(bits) in line)
        elif line.startswith(_END):
            is_live = True
        elif is_live:
            kept.append(line)
    return "".join(kept)
