"""A spec for the nodes of an ONNX model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from opsmith import planner
from opsmith.errors import SpecError, UsageError
from opsmith.onnx.graph import Graph
from opsmith.ops import FAMILIES, MODELS
from opsmith.ops.onnx_node import Node, SkipError
from opsmith.spec import words

TRANSLATORS = {op: family.from_onnx for family in FAMILIES for op in family.from_onnx.OPS}


@dataclass(frozen=True)
class Imported:
    kernels: list[dict[str, Any]]
    skipped: dict[str, list[str]]  # the nodes' names, by reason

    def to_toml(self) -> str:
        lines = [
            "# Made by `opsmith from-onnx`. A name in a shape arrives at run time.",
            "format = 1",
        ]
        for keys in self.kernels:
            lines += ["", "[[kernel]]", *(f"{key} = {_toml(value)}" for key, value in keys.items())]
        return "\n".join(lines) + "\n"


def from_onnx(
    model: str | PathLike[str],
    dims: Mapping[str, int] | None = None,
    ops: Sequence[str] = (),
    conv: bool = False,
) -> Imported:
    """`dims` bakes symbolic dims. `ops` keeps only those ops, by ONNX's names or by ours.

    A vendor's library often serves convolutions better, so they need `conv`, or a place in `ops`.
    """
    try:
        wanted = {words.fold(words.choose(op, [*TRANSLATORS, *MODELS])) for op in ops}
    except ValueError as error:
        raise UsageError(f"--ops: {error}") from None
    if conv and wanted:
        wanted.add("conv")
    kernels: dict[str, dict[str, Any]] = {}
    skipped: dict[str, list[str]] = defaultdict(list)
    counts: Counter[str] = Counter()
    for name, node in Graph(Path(model), dims or {}).nodes():
        try:
            if node.op == "Conv" and not (conv or wanted):
                raise SkipError("convolutions are included on request: add --conv")
            keys = _keys(node, wanted)
        except SkipError as reason:
            skipped[f"{words.quote(node.op)}: {reason}"].append(name)
            continue
        identity = repr(sorted(keys.items()))
        if identity not in kernels:
            stem = f"reduce_{keys['reduction']}" if keys["op"] == "reduce" else keys["op"]
            counts[stem] += 1
            kernels[identity] = {"name": f"{stem}_{counts[stem]}", **keys, "nodes": []}
        kernels[identity]["nodes"].append(name)
    return Imported(list(kernels.values()), dict(skipped))


def _keys(node: Node, wanted: set[str]) -> dict[str, Any]:
    """Checked, and without what only repeats a default."""
    if node.op not in TRANSLATORS:
        has_graph = node.op in ("If", "Loop", "Scan")
        raise SkipError("subgraphs are not searched" if has_graph else "Opsmith has no such op")
    if wanted and words.fold(node.op) not in wanted and not wanted & {*map(words.fold, MODELS)}:
        raise SkipError("it is not among --ops")
    # An attribute must not pass for one of the keys that ONNX does not have.
    if foreign := node.attributes.keys() - {*TRANSLATORS[node.op].ATTRIBUTES}:
        raise SkipError(f"it has the unknown attribute {words.quote(min(map(str, foreign)))}")
    keys: dict[str, Any] = TRANSLATORS[node.op].translate(node)
    if wanted and not wanted & {words.fold(node.op), words.fold(keys["op"])}:
        raise SkipError("it is not among --ops")
    try:
        checked = planner.load(keys).kernels[0].keys
    except SpecError as error:
        raise SkipError(str(error).splitlines()[0].partition("': ")[2]) from None

    def is_default(key: str) -> bool:
        value, default = getattr(checked, key), type(checked).model_fields[key].default
        return bool(value == default or (default in ((0,), (1,)) and {*value} == {*default}))

    return {key: getattr(checked, key) for key in keys if not is_default(key)}


def _toml(value: object) -> str:
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, list | tuple):
        items = list(map(_toml, value))
        if sum(map(len, items)) > 80:
            return "[\n" + "".join(f"    {item},\n" for item in items) + "]"
        return f"[{', '.join(items)}]"
    letters = (x if " " <= x <= "~" and x not in '"\\' else f"\\U{ord(x):08X}" for x in str(value))
    return f'"{"".join(letters)}"'
