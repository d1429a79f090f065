"""Run-time values as a spec's `examples` give them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from opsmith.errors import BadKeyError
from opsmith.plan.expr import Symbol, evaluate, is_shape
from opsmith.plan.model import Signature, run_time
from opsmith.spec import words

Sizes: TypeAlias = Mapping[str, Any]  # by their names in the spec


def by_symbol(sizes: Sizes) -> dict[str, Any]:
    """Values as a plan sees them: under their symbols, and with a list of axes as a mask."""
    known = {run_time(name).name: value for name, value in sizes.items()}
    lists = [name for name, value in known.items() if not isinstance(value, int)]
    shapes = [name for name in lists if is_shape(Symbol(name))]
    rank = len(known[shapes[0]]) or 1 if shapes else 1
    axes = (name for name in lists if name not in shapes)
    return known | {name: sum(1 << axis % rank for axis in known[name]) for name in axes}


def check_examples(examples: Iterable[Sizes], signature: Signature) -> None:
    """Refuses one that no call could have, whatever the values that it leaves out."""
    for example in examples:
        for name, value in example.items():
            _check_value(name, value, signature)
        if message := broken_rule(signature, example):
            raise BadKeyError("examples", f"in {words.quote(dict(example))}, {message}")


def broken_rule(signature: Signature, sizes: Sizes) -> str | None:
    known = by_symbol(sizes)
    for rule in signature.requirements:
        if rule.names <= known.keys() and not evaluate(rule.condition, known):
            return rule.message.format(*(evaluate(value, known) for value in rule.shown))
    return None


def _check_value(name: str, value: int | tuple[int, ...], signature: Signature) -> None:
    if name not in (names := signature.names):
        fix = words.suggest(name, names) if names else "this kernel has none, so remove it"
        raise BadKeyError("examples", f"{words.quote(name)} is no run-time value: {fix}")
    parameter = next((item for item in signature.parameters if item.name == name), None)
    is_list = isinstance(value, tuple)
    if is_shape(run_time(name)):
        if not isinstance(value, tuple) or min(value, default=0) < 0:
            raise BadKeyError("examples", f"{name} is a shape: list its extents, none negative")
    elif is_list and not (parameter and parameter.kind == "axes"):
        raise BadKeyError("examples", f"{name} is one number, not a list: give an example for each")
    elif parameter is None and isinstance(value, int) and value < 0:
        raise BadKeyError("examples", f"{name} must be at least 0, not {value}")
