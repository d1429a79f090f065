"""Declaring each derived constant where a person would, so that no template has to.

It goes outside every loop that it does not depend on, inside a branch if only that uses it, and
otherwise just before its first use. The writer prints a marker in place of each use.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from opsmith.emit.old.templates import TemplateError
from opsmith.plan.code import Call, Derived
from opsmith.plan.expr import Apply, Local, Value
from opsmith.plan.printing import free_name

_VARIABLE = re.compile(
    r"(const |for \()?"
    r"\b(?:long long|unsigned \w+|u?int|u?long|bool|float|double)\d* \*?(\w+)(?: =|\[|;|,)"
)
_COUNTER = re.compile(r"const [a-z ]+ (i|j|row|task|first) = (?!.*, \w+ = )")


def marker(number: int) -> str:
    return f"\x01{number}\x02"


@dataclass(eq=False)
class _Line:
    text: str
    parent: _Line | None  # which opens the block that it is in
    chain: _Line | None = None  # for `} else {`, the line with the first `if`
    # What the block that it opens declares, and whether each is fixed for one pass through it.
    variables: dict[str, bool] = field(default_factory=dict)

    @property
    def blocks(self) -> Iterator[_Line]:
        """Around it, from the inside out."""
        block = self.parent
        while block:
            yield block
            block = block.parent

    @property
    def is_loop(self) -> bool:
        return self.text.startswith(("for ", "while "))


def variables_in(body: Sequence[str]) -> set[str]:
    return {name for line in body for _, name in _VARIABLE.findall(line.partition("//")[0])}


def with_declarations(
    body: Sequence[str],
    constants: Sequence[Derived],
    spell: Callable[[Derived], str],
    parameters: Callable[[], Collection[str]],
) -> list[str]:
    """`body` is a block. `spell` declares one, with {} for its name, and may add to `constants`."""
    lines = _parsed(body)
    placed: list[tuple[Derived, _Line, list[_Line]]] = []
    waiting, order = set(constants), cache(lambda item: (_depth(item), constants.index(item)))
    while waiting:
        # One that no other waits on, so that all of its uses are known.
        constant = max(waiting, key=order)
        known, sign, uses = len(constants), marker(constants.index(constant)), defaultdict(list)
        for line in (line for line in lines if sign in line.text):
            uses[_home(line, constant)].append(line)
        text = spell(constant) if uses else ""
        waiting = waiting - {constant} | set(constants[known:])
        placed += [(constant, _insert(lines, text, *item), item[1]) for item in uses.items()]
    taken = parameters()
    if shadowed := {name for line in lines for name in line.variables} & {*taken}:
        raise TemplateError(f"a variable hides the parameter {min(shadowed)}")
    for constant, line, users in reversed(placed):
        name = _free_name(constant.name, line, lines, taken)
        line.text = line.text.replace("{}", name)
        for user in users:
            user.text = user.text.replace(marker(constants.index(constant)), name)
    for line in lines[::-1]:  # from the end, since one may serve only another
        if _is_idle_counter(line, lines):
            lines.remove(line)
    return [line.text for line in lines]


def _is_idle_counter(line: _Line, lines: Sequence[_Line]) -> bool:
    """The shared loops declare their counters, which a body with baked sizes may never need."""
    if not (found := _COUNTER.match(line.text)):
        return False
    later = (other for other in lines[lines.index(line) + 1 :] if line.parent in [*other.blocks])
    return not any(re.search(rf"\b{found[1]}\b", other.text) for other in later)


def _parsed(body: Sequence[str]) -> list[_Line]:
    lines: list[_Line] = []
    block: _Line | None = None
    for text in body:
        code = text.partition("//")[0].strip()
        chain: _Line | None = None
        if code.startswith("}") and block:
            chain, block = block.chain or block, block.parent
        lines.append(line := _Line(text, block, chain))
        if owner := line if code.startswith("for ") else block:
            owner.variables |= {name: bool(fixed) for fixed, name in _VARIABLE.findall(code)}
        block = line if code.endswith("{") else block
    return lines


def _operands(value: Value) -> Sequence[Value]:
    if isinstance(value, Derived):
        return [value.value]
    return (
        value.operands
        if isinstance(value, Apply)
        else value.arguments
        if isinstance(value, Call)
        else ()
    )


def _depth(value: Value) -> int:
    return max(map(_depth, _operands(value)), default=0) + isinstance(value, Derived)


def _counters(value: Value) -> set[str]:
    if type(value) is Local:
        return {value.name}
    return {name for operand in _operands(value) for name in _counters(operand)}


def _home(use: _Line, constant: Derived) -> _Line:
    """The outermost block in which it has one value."""
    blocks, levels = list(use.blocks), []
    for name in _counters(constant):
        level = next((n for n, block in enumerate(blocks) if name in block.variables), None)
        if level is None or not blocks[level].variables[name]:
            raise TemplateError(
                f"{constant.name} needs {name} to be a constant or a loop's counter"
            )
        levels.append(level)
    return blocks[min(levels, default=-1)]


def _insert(lines: list[_Line], text: str, block: _Line, uses: Sequence[_Line]) -> _Line:
    def within(use: _Line) -> _Line:
        return next(line for line in (use, *use.blocks) if line.parent is block)

    while len(inner := {*map(within, uses)}) == 1 and not inner & {*uses}:
        if (branch := inner.pop()).is_loop:
            break
        block = branch
    first = within(uses[0])
    at = lines.index(first.chain or first)
    while lines[at - 1].text.startswith(("#pragma", "//")):
        at -= 1
    lines.insert(at, line := _Line(text, block))
    return line


def _free_name(wanted: str, line: _Line, lines: Sequence[_Line], taken: Collection[str]) -> str:
    """One that hides nothing, and that nothing hides."""
    assert line.parent
    inside = (other for other in lines if other.variables and line.parent in other.blocks)
    used = {name for block in (*line.blocks, *inside) for name in block.variables} | {*taken}
    name = free_name(wanted, used)
    line.parent.variables[name] = True
    return name
