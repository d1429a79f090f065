"""Indenting and wrapping C, so that templates can nest freely and still print tidy code."""

from __future__ import annotations

from collections.abc import Iterator

WIDTH = 100
_INDENT = 4
_BREAKS = (", ", "; ", " ? ", " : ", " || ", " && ", " = ", " + ", " - ")
_NOTABLE = frozenset(' ,;"()[]')  # every break starts with one of the first three


def lay_out(source: str) -> str:
    """Takes one statement to a line, with braces on every block."""
    lines: list[str] = []
    depth = 0
    for line in map(str.strip, source.splitlines()):
        code = "" if line.startswith("/*") else line.partition("//")[0]
        closes = code.startswith("}")
        if closes and lines and not lines[-1]:
            lines.pop()
        if not line:
            if lines and lines[-1] and not lines[-1].endswith("{"):
                lines.append("")
        elif line.startswith("#") and "unroll" not in line:
            lines.append(line)
        else:
            indent = _INDENT * (depth - closes)
            lines += [" " * indent + line] if code != line else wrap(line, indent)
            depth += code.count("{") - code.count("}")
    return "\n".join(lines).strip() + "\n"


def wrap(line: str, indent: int, breaks: tuple[str, ...] = _BREAKS) -> Iterator[str]:
    """Breaks a long statement at its least deeply nested operators."""
    margin = indent
    depth = 0
    while margin + len(line) > WIDTH:
        places = list(_places(line, depth, breaks))
        # A break that leaves a stub of a line is a last resort, after one that is too late.
        fitting = [place for place in places if 20 < place[2] <= WIDTH - margin] or places[:1]
        if not fitting:
            break
        depth, _, at = min(fitting, key=lambda place: (place[0], place[1], -place[2]))
        yield " " * margin + line[:at].rstrip()
        line, margin = line[at:], indent + 2 * _INDENT
    yield " " * margin + line


def _places(line: str, depth: int, breaks: tuple[str, ...]) -> Iterator[tuple[int, int, int]]:
    """The nesting depth, rank and position of each place where the line could break."""
    quoted = False
    for at, letter in enumerate(line):
        if letter not in _NOTABLE:
            continue
        if letter == '"':
            quoted = not quoted
        elif quoted:
            continue
        elif letter in "([)]":
            depth += 1 if letter in "([" else -1
        elif line.startswith(' "', at) and line[at - 1] == '"':
            yield depth, len(breaks), at + 1  # between two parts of one string
        elif line.startswith(breaks, at):
            for rank, sign in enumerate(breaks):
                if line.startswith(sign, at):
                    trails = sign.strip() in (",", ";", "=")
                    yield depth, rank, at + (len(sign) if trails else 1)
