"""From a file to checked keys, reporting every fault at once."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from opsmith.errors import BadKeyError, SpecError
from opsmith.spec import fields, words
from opsmith.spec.document import check_plain_data
from opsmith.spec.keys import KernelKeys
from opsmith.spec.words import quote

FORMAT = 1
MAX_KERNELS = 10_000
_MAX_REPORTED = 50
_LIST_KEYS = ("dtype", "index_dtype", "reduction")
_TOP_KEYS = ("format", "prefix", "kernel")
_DEFAULT_PREFIX = "opsmith"
_SUPPORT_STEMS = ("", "_plan", "_sizes", "_checks", "_cl", "_cu", "_cl_table", "_cu_table")

Models = Mapping[str, type[KernelKeys]]


class Faults:
    """Collects what is wrong with one spec."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self._messages: dict[str, None] = {}

    def add(self, kernel: str | None, key: str | None, message: str) -> None:
        place = [self.origin, kernel and f"kernel {kernel}", key and f"key {quote(key)}"]
        self._messages[": ".join([*filter(None, place), message])] = None
        if len(self._messages) >= _MAX_REPORTED:
            self._messages[f"{self.origin}: stopped after {_MAX_REPORTED} errors"] = None
            self.raise_any()

    def raise_any(self) -> None:
        if self._messages:
            raise SpecError("\n".join(self._messages))


@dataclass(frozen=True)
class Spec:
    kernels: tuple[KernelKeys, ...]
    prefix: str = _DEFAULT_PREFIX


def parse_spec(document: object, models: Models, faults: Faults) -> Spec:
    """The kernels that are sound; what is wrong with the rest goes to `faults`."""
    try:
        check_plain_data(document)
    except ValueError as error:
        raise SpecError(f"{faults.origin}: {error}") from None
    top = _lowered(document, None, faults)
    for key in top.keys() - set(_TOP_KEYS):
        hint = words.suggest(key, _TOP_KEYS)
        faults.add(
            None, key, f"unknown at the top level: {hint}; a kernel's keys follow [[kernel]]"
        )
    if top.get("format", FORMAT) != FORMAT:
        found = quote(top["format"])
        faults.add(None, "format", f"this release reads format = {FORMAT}, not {found}")
        faults.raise_any()
    prefix = _DEFAULT_PREFIX
    try:
        prefix = fields.parse_identifier(top.get("prefix", prefix))
        if prefix == "_":
            raise ValueError("'_' gives names that the C library keeps: start with a letter")
    except ValueError as error:
        faults.add(None, "prefix", str(error))
    reserved = {prefix.lower() + stem for stem in _SUPPORT_STEMS}
    tables = top.get("kernel")
    tables = [tables] if isinstance(tables, Mapping) else tables
    if not isinstance(tables, list | tuple) or not tables:
        faults.add(None, "kernel", "there are no kernels: start each one with [[kernel]]")
        return Spec(())
    if sum(map(_combinations, tables)) > MAX_KERNELS:
        faults.add(None, "kernel", f"over the limit of {MAX_KERNELS:,} kernels: split the file")
        faults.raise_any()

    kernels: dict[str, KernelKeys] = {}
    for number, table in enumerate(tables, start=1):
        for keys in _parse_kernel(table, f"number {number}", models, faults):
            if keys.name.lower() in reserved:
                faults.add(quote(keys.name), "name", "a support file has it: choose another name")
            # Names become file names, and some file systems ignore case.
            if (first := kernels.setdefault(keys.name.lower(), keys)) is not keys:
                faults.add(quote(keys.name), "name", f"{first.name!r} is taken: rename one of them")
    return Spec(tuple(kernels.values()), prefix)


def _combinations(table: object) -> int:
    entries = table.items() if isinstance(table, Mapping) else ()
    return math.prod(
        max(len(value), 1)
        for key, value in entries
        if str(key).strip().lower() in _LIST_KEYS and isinstance(value, list | tuple)
    )


def _lowered(table: object, label: str | None, faults: Faults) -> dict[str, Any]:
    try:
        return fields.parse_table(table, lambda value: value)
    except ValueError as error:
        faults.add(label, None, str(error))
        faults.raise_any()
        raise


def _parse_kernel(raw: object, label: str, models: Models, faults: Faults) -> Iterator[KernelKeys]:
    table = _lowered(raw, label, faults)
    label = quote(table["name"]) if "name" in table else label
    if "op" not in table:
        faults.add(label, "op", f"it is missing: use one of {', '.join(models)}")
        return
    try:
        table["op"] = words.choose(table["op"], models)
    except ValueError as error:
        faults.add(label, "op", str(error))
        return
    model = models[table["op"]]
    listed = [key for key in _LIST_KEYS if isinstance(table.get(key), list | tuple)]
    for key in listed:
        if not table[key]:
            faults.add(label, key, "the list is empty: give at least one value")
    for combination in itertools.product(*(table[key] for key in listed)):
        try:
            keys = model.model_validate({**table, **dict(zip(listed, combination, strict=True))})
        except ValidationError as error:
            for detail in error.errors(include_url=False, include_input=False):
                faults.add(label, *_describe(detail, table["op"], models))
        else:
            suffixes = [str(getattr(keys, key)) for key in listed]
            yield keys.model_copy(update={"name": "_".join([keys.name, *suffixes])})


def _describe(
    detail: Mapping[str, Any], op: str, models: Mapping[str, type[KernelKeys]]
) -> tuple[str, str]:
    cause = detail.get("ctx", {}).get("error")
    key = cause.key if isinstance(cause, BadKeyError) else str(detail["loc"][0])
    if detail["type"] == "extra_forbidden":
        owners = ", ".join(name for name, model in models.items() if key in model.model_fields)
        elsewhere = f". It is a key of {owners}" * bool(owners)
        fix = words.suggest(key, models[op].model_fields)
        return key, f"{op} has no such key: {fix}{elsewhere}"
    if detail["type"] == "missing":
        return key, f"it is missing: add {key} = ..."
    return key, str(cause or detail["msg"])
