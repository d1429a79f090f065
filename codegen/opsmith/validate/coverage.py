"""Which of a source's functions have run, and on which sides of their flags."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

_HEAD = re.compile(
    r"^(?:__kernel|extern \"C\" __global__|KERNEL)[^{;]*?\bvoid (?:AT_WIDTH\()?(\w+)\)?\(([^)]*)\)",
    re.MULTILINE,
)
_SIZE = re.compile(r"\b(?:int|long|int64_t|index_t) (\w+)\s*(?:,|$)")
_WGSL_HEAD = re.compile(
    r"^(?:struct \w+ {([^}]*)}\s+@group.*\s+(?://.*\n)*)?@compute.*\nfn (\w+)", re.MULTILINE
)
_OWN_FALLBACK = "#else  // SCHEDULE_FALLBACK"  # in older trees, whose fallback shares nothing

Goal = tuple[str, str | None, bool]  # a function; or that, a flag and its side


@dataclass(frozen=True)
class Function:
    head: str  # its group size and its parameters
    sizes: list[str]  # the names of the parameters that are no buffers


def functions_in(source: str, prefix: str, shared: Collection[str] = ()) -> dict[str, Function]:
    """Read from the text, since a tree's own may differ from what would be generated today.

    They are those that have the schedule's prefix, and those that it shares with another.
    """
    found, shared = {}, () if _OWN_FALLBACK in source else shared
    source = re.sub(r",  // .*", ",", source)  # a parameter's comment
    for head in _HEAD.finditer(source):
        name = head[1]
        is_generic = "AT_WIDTH" in head[0] or source.endswith("index_t>\n", 0, head.start())
        for symbol in (f"{name}_i32", f"{name}_i64") if is_generic else (name,):
            if symbol.startswith(prefix) or symbol in shared:
                found[symbol] = Function(head[0], _SIZE.findall(head[2]))
    for head in _WGSL_HEAD.finditer(source):
        found[head[2]] = Function(head[0], re.findall(r"(\w+): i32", head[1] or ""))
    return found


@dataclass
class Coverage:
    functions: dict[str, Function]
    flags: Collection[str]
    met: set[Goal] = field(default_factory=set)

    @property
    def goals(self) -> list[Goal]:
        goals: list[Goal] = []
        for symbol, function in self.functions.items():
            flags = [name for name in function.sizes if name in self.flags]
            goals += [
                (symbol, None, True),
                *((symbol, x, on) for x in flags for on in (False, True)),
            ]
        return goals

    def goals_of(self, call: Any) -> Iterator[Goal]:
        for launch in call.launches:
            symbol = launch.function.symbol
            yield symbol, None, True
            names = self.functions[symbol].sizes if symbol in self.functions else ()
            for name, value in zip(names, launch.sizes, strict=False):
                if name in self.flags:
                    yield symbol, name, bool(value)

    def force_flags(self, call: Any, value: bool) -> None:
        for number, launch in enumerate(call.launches):
            named = zip(self.functions[launch.function.symbol].sizes, launch.sizes, strict=True)
            sizes = tuple(int(value) if name in self.flags else size for name, size in named)
            call.launches[number] = launch._replace(sizes=sizes)

    @property
    def unreached(self) -> list[str]:
        return [
            symbol if flag is None else f"{symbol} with {flag} {'on' if side else 'off'}"
            for symbol, flag, side in self.goals
            if (symbol, flag, side) not in self.met
            and (flag is None or (symbol, None, True) in self.met)
        ]
