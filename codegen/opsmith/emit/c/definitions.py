"""Reading a kernel's definitions, and keeping each function with all that went into it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias

from opsmith.dtypes import DType
from opsmith.emit import templates
from opsmith.emit.c.scope import Setting
from opsmith.emit.c.syntax import Syntax, parse
from opsmith.emit.c.tree import Function
from opsmith.emit.c.types import MisuseError
from opsmith.plan.code import Context, Pack, Record, Type
from opsmith.plan.expr import Local, always, never
from opsmith.plan.model import Buffer

_Definition: TypeAlias = tuple[Syntax, list[object]]  # with what its `${...}` stood for


@dataclass
class _Inputs:
    """What was asked while a function was resolved."""

    context: Context
    definitions: dict[str, _Definition] = field(default_factory=dict)
    facts: dict[str, object] = field(default_factory=dict)  # of the dialect


@lru_cache(256)
def _made_before(key: Hashable) -> list[tuple[Function, _Inputs]]:
    """Most functions come out the same for every kernel, and most kernels for every dialect."""
    return []


class Reader:
    def __init__(self, context: Context, setting: Setting) -> None:
        self.setting, self._context = setting, context
        self._file = context.template.partition(":")[0]
        self._definitions: dict[str, _Definition] = {}
        self._inputs = _Inputs(context)  # of the function in hand

    def definition(self, name: str) -> _Definition:
        if not (found := self._find(name)):
            raise MisuseError(f"{name} is not declared")
        self._inputs.definitions[name] = found
        return found

    def fact(self, name: str) -> Any:
        """A field of the dialect."""
        value = self._inputs.facts[name] = getattr(self.setting.dialect, name)
        return value

    def function(self, key: Hashable, make: Callable[[], Function]) -> Function:
        """It is made only if none was with the same key and inputs."""
        known = _made_before((self.setting.on_cpu, self.setting.index, key))
        if not (made := next((item for item in known if self._has(item[1])), None)):
            outer, self._inputs = self._inputs, _Inputs(self._context)
            made, self._inputs = (make(), self._inputs), outer
            known[:] = [made, *known[:3]]
        self._inputs.definitions |= made[1].definitions
        self._inputs.facts |= made[1].facts
        return made[0]

    def _has(self, inputs: _Inputs) -> bool:
        if any(getattr(self.setting.dialect, name) != x for name, x in inputs.facts.items()):
            return False
        # In the order that they were read, so that none is rendered which this kernel would not.
        same = (_same(self._find(name), x) for name, x in inputs.definitions.items())
        return inputs.context is self._context or all(same)

    def _find(self, name: str) -> _Definition | None:
        if name not in self._definitions:
            given: list[object] = []

            def spell(item: object) -> str:
                if isinstance(item, Buffer) or type(item) is Local:
                    return item.name
                if isinstance(item, str) or type(item) is int:
                    return str(item)
                given.append(item)
                return f"${'t' * isinstance(item, Type | DType | Pack | Record)}{len(given) - 1}"

            names = {"k": self._context, "spell": spell, "always": always, "never": never}
            if (text := templates.render_definition(self._file, name, names)) is None:
                return None
            self._definitions[name] = parse(text), given
        return self._definitions[name]


def _same(a: _Definition | None, b: _Definition) -> bool:
    """By their spelling too, since 0.0 equals -0.0 and 1 equals True."""
    return (
        a is not None and a[0] is b[0] and a[1] == b[1] and (not b[1] or repr(a[1]) == repr(b[1]))
    )
