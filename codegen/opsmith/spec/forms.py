"""Declaring a key: its default, its meaning, and the form of its value as JSON Schema."""

from __future__ import annotations

from typing import Any, TypeAlias

from pydantic import Field

from opsmith.spec.fields import MAX_RANK

Form: TypeAlias = dict[str, Any]


def key(default: Any, about: str, form: Form) -> Any:
    """A default of `...` makes the key required."""
    return Field(default, description=about, json_schema_extra=form)


def one_or_list(item: Form) -> Form:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def word(*examples: str) -> Form:
    """Suggested and not enforced, since any letter case and several spellings are read."""
    return {"type": "string", "examples": list(examples)}


def table_of(item: Form) -> Form:
    return {"type": "object", "additionalProperties": item}


SIZE: Form = {"type": ["integer", "string"]}
SIZES = one_or_list(SIZE)
FLAG: Form = {"enum": [True, False, 0, 1]}
WHOLE: Form = {"type": "integer", "minimum": 0}
RANK = WHOLE | {"maximum": MAX_RANK}
EXPRESSION: Form = {"type": ["string", "number"]}
