"""A caller's keys as plain data, so that kernels are kept by what the keys hold."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """A copy in built-in types. What has no such form is left as it is, for the spec to judge."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, np.dtype):
        return value.name
    if type(value).__name__ == "dtype":  # PyTorch's
        return str(value).removeprefix("torch.")
    if isinstance(value, type):  # such as np.float32
        return value.__name__
    if hasattr(value, "tolist"):
        listed = value.tolist()
        return plain(listed) if isinstance(listed, list) else listed
    return operator.index(value) if hasattr(value, "__index__") else value


def by_value(value: Any) -> Any:
    """A key, equal only where `plain` gives the same. So 1, 1.0 and True all differ."""
    kind = type(value)
    if kind is str or kind is int or value is None:
        return value
    if kind is dict:
        return dict, *value, *map(by_value, value.values())
    if kind is list or kind is tuple:
        return list, *map(by_value, value)
    if kind is bool or kind is float:
        return kind, repr(value)
    if type(copy := plain(value)) is kind:
        return object()  # such as a generator, which cannot be read twice: it equals nothing
    return by_value(copy)
