"""A spec for the nodes of ONNX models."""

from __future__ import annotations

import io
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opsmith import planner
from opsmith.errors import SpecError, UsageError
from opsmith.onnx.folding import GATHERS, Conversions, Fold
from opsmith.onnx.fusing import Activations, Fusion
from opsmith.onnx.graph import Graph, Site, check_dims
from opsmith.onnx.readers import Readers
from opsmith.onnx.translating import TRANSLATORS, translate
from opsmith.ops import MODELS
from opsmith.ops.onnx_node import SkipError
from opsmith.ops.oracle import Array
from opsmith.spec import words
from opsmith.spec.writer import to_toml

NO_SUCH_OP = "Opsmith has no such op"
_NO_QUANTISED = "Opsmith has no kernel for quantised ops"
_QUANTISED = re.compile(r"QLinear(\w+)|(\w+)(?:Integer|BlockQuantized)")

Model = str | PathLike[str]


class _NotWantedError(SkipError):
    """The node is rightly left without a kernel."""


class Served(NamedTuple):
    name: str  # as the spec has it
    graph: Graph
    site: Site
    keys: dict[str, Any]
    last: Site  # whose results the kernel gives: the node, or one that is fused with it
    fold: Fold | None = None


@dataclass(frozen=True)
class Imported:
    kernels: list[dict[str, Any]]
    skipped: dict[str, list[str]]  # the nodes' names, by reason
    missed: dict[str, list[str]] = field(default_factory=dict)  # those that should have been served
    other_ops: Counter[str] = field(default_factory=Counter)
    served: list[Served] = field(default_factory=list, compare=False, repr=False)
    prefix: str | None = None
    disputed: list[str] = field(default_factory=list)  # nodes on whose shape runtimes disagree
    unfolded: dict[str, list[str]] = field(default_factory=dict)  # DequantizeLinears, by reason

    @property
    def tables(self) -> dict[str, Array]:
        """The data that each quantised kernel takes, by its name: the model's table, repacked."""
        return {x.keys["name"]: x.fold.table.rows for x in self.served if x.fold and x.fold.table}

    @property
    def wanted_count(self) -> int:
        return len(self.served) + sum(map(len, self.missed.values()))

    def to_toml(self) -> str:
        comment = "Made by `opsmith from-onnx`. A name in a shape arrives at run time."
        return to_toml(comment, self.kernels, self.prefix)

    def to_npz(self) -> bytes:
        """The `tables`, as a file for `numpy.load`."""
        file, arrays = io.BytesIO(), dict[str, Any](self.tables)
        np.savez(file, **arrays)
        return file.getvalue()


def from_onnx(
    model: Model | Sequence[Model],
    dims: Mapping[str, int] | None = None,
    ops: Sequence[str] = (),
    conv: bool = False,
    *,
    prefix: str | None = None,
    fuse: bool = False,
) -> Imported:
    """`dims` bakes symbolic dims. `ops` keeps only those ops, by ONNX's names or by ours.

    A vendor's library often serves convolutions better, so they need `conv`, or a place in `ops`.
    With `fuse`, a convolution or a pool also applies the activation that follows it, and a
    gather does the Cast or DequantizeLinear beside it.
    """
    try:
        wanted = {words.fold(words.choose(op, [*TRANSLATORS, *MODELS])) for op in ops}
    except ValueError as error:
        raise UsageError(f"--ops: {error}") from None
    if prefix is not None:
        check_prefix(prefix)
    paths = [*dict.fromkeys(map(Path, [model] if isinstance(model, str | PathLike) else model))]
    graphs = [Graph(path, dims or {}, may_lack_dims=True) for path in paths]
    check_dims(dims or {}, {name for graph in graphs for name in graph.dim_names})
    importer = _Importer(wanted | {"conv"} if conv and wanted else wanted, conv, fuse)
    stems = Counter(path.stem for path in paths)
    for graph in graphs:
        label = graph.path.stem if stems[graph.path.stem] == 1 else graph.path.as_posix()
        importer.add(graph, f"{label}:" if paths[1:] else "")
    return importer.finish(prefix)


def check_prefix(prefix: str) -> None:
    kernel = {"name": "probe", "op": "gather", "rank": 1, "dtype": "b4"}
    try:
        planner.load({"prefix": prefix, "kernel": [kernel]})
    except SpecError as error:
        raise UsageError(f"--prefix: {_cause(error)}") from None


def _cause(error: SpecError) -> str:
    return str(error).splitlines()[0].partition("': ")[2]


def _unquantised(op: str) -> str:
    """Conv for QLinearConv or ConvInteger, of any domain."""
    found = _QUANTISED.fullmatch(op.rpartition(".")[2])
    return (found[1] or found[2]) if found else op


class _Importer:
    def __init__(self, wanted: set[str], conv: bool, fuse: bool) -> None:
        self._wanted, self._conv, self._fuse = wanted, conv, fuse
        self._kernels: dict[str, dict[str, Any]] = {}
        self._checked: dict[str, dict[str, Any]] = {}
        self._stems: Counter[str] = Counter()
        self._skipped: dict[str, list[str]] = defaultdict(list)
        self._missed: dict[str, list[str]] = defaultdict(list)
        self._others: Counter[str] = Counter()
        self._served: list[Served] = []
        self._disputed: list[str] = []
        self._unfolded: dict[str, list[str]] = defaultdict(list)

    def finish(self, prefix: str | None) -> Imported:
        kernels, skipped = list(self._kernels.values()), dict(self._skipped)
        missed, unfolded = dict(self._missed), dict(self._unfolded)
        return Imported(
            kernels, skipped, missed, self._others, self._served, prefix, self._disputed, unfolded
        )

    def add(self, graph: Graph, label: str) -> None:
        self._disputed += (label + site.name for site in graph.sites if site.is_disputed)
        readers = Readers(graph.sites)
        activations = Activations(readers)
        folds = self._folds(graph, readers, label) if self._fuse else {}
        fused = {site for fold in folds.values() for site in fold.sites}
        for site in (site for site in graph.sites if site not in fused):
            name, op = label + site.name, site.node.op
            try:
                keys = self._keys(site)
            except SkipError as error:
                reason = f"{words.quote(op)}: {error}"
                self._skipped[reason].append(name)
                if not isinstance(error, _NotWantedError):
                    self._missed[reason].append(name)
                self._others.update([op] * (str(error) == NO_SUCH_OP))
                continue
            if fold := folds.get(site):
                self._add_folded(graph, label, site, fold)
                continue
            fusion = self._fusion(activations, site, keys)
            kernel = self._kernel(keys | ({"post_ops": fusion.post_ops} if fusion else {}))
            kernel["nodes"].append(name)
            if fusion:
                fused.update(fusion.sites)
                kernel.setdefault("fused_nodes", []).extend(label + x.name for x in fusion.sites)
            self._served.append(
                Served(name, graph, site, kernel, fusion.sites[-1] if fusion else site)
            )

    def _folds(self, graph: Graph, readers: Readers, label: str) -> dict[Site, Fold]:
        """By their gathers. They are found first, since they may hold nodes before those."""
        conversions, folds = Conversions(graph, readers), {}
        for site in graph.sites:
            if site.node.op in GATHERS and site not in conversions.taken:
                with suppress(SkipError):
                    self._keys(site)
                    if fold := conversions.around(site):
                        self._check(translate(site.node) | fold.keys)
                        conversions.taken.update((site, *fold.sites))
                        folds[site] = fold
        for site, reason in conversions.unfit.items():
            if site not in conversions.taken:
                self._unfolded[reason].append(label + site.name)
        return folds

    def _add_folded(self, graph: Graph, label: str, site: Site, fold: Fold) -> None:
        name, keys = label + site.name, self._check(translate(site.node) | fold.keys)
        # A table goes by the name of its kernel, which is therefore not shared.
        kernel = self._kernel(keys, owner=name if fold.table else "")
        kernel["nodes"].append(name)
        kernel.setdefault("fused_nodes", []).extend(label + x.name for x in fold.sites)
        self._served.append(Served(name, graph, site, kernel, fold.last, fold))

    def _fusion(self, activations: Activations, site: Site, keys: dict[str, Any]) -> Fusion | None:
        fusion = activations.after(site) if self._fuse else None
        try:
            return fusion if fusion and self._check(keys | {"post_ops": fusion.post_ops}) else None
        except SkipError:
            return None

    def _kernel(self, keys: dict[str, Any], owner: str = "") -> dict[str, Any]:
        """One serves all whose keys differ only in the names of their extents."""
        unnamed = {
            key: [n if isinstance(n, int) else "" for n in value]
            if key.endswith("shape")
            else value
            for key, value in keys.items()
        }
        if (identity := repr(sorted(unnamed.items())) + owner) not in self._kernels:
            stem = f"reduce_{keys['reduction']}" if keys["op"] == "reduce" else keys["op"]
            self._stems[stem] += 1
            self._kernels[identity] = {"name": f"{stem}_{self._stems[stem]}", **keys, "nodes": []}
        return self._kernels[identity]

    def _keys(self, site: Site) -> dict[str, Any]:
        node = site.node
        op = _unquantised(node.op)
        if op not in TRANSLATORS:
            raise _NotWantedError(NO_SUCH_OP)
        if node.op == "Gather" and site.reads_shape:
            raise _NotWantedError("it only picks from a Shape, which is the host's work")
        if op == "Conv" and not (self._conv or self._wanted):
            on_request = "convolutions are included on request: add --conv"
            raise _NotWantedError(on_request if op == node.op else _NO_QUANTISED)
        names = {words.fold(op), words.fold(TRANSLATORS[op].OPS[op])}
        if self._wanted and not self._wanted & names:
            raise _NotWantedError("it is not among --ops")
        if op != node.op:
            raise SkipError(_NO_QUANTISED)
        return self._check(translate(node))

    def _check(self, keys: dict[str, Any]) -> dict[str, Any]:
        """The keys without what only repeats a default."""
        if repr(keys) not in self._checked:
            try:
                checked = planner.load(keys).kernels[0].keys
            except SpecError as error:
                raise SkipError(_cause(error)) from None

            def is_default(key: str) -> bool:
                value, default = getattr(checked, key), type(checked).model_fields[key].default
                return bool(
                    value == default or (default in ((0,), (1,)) and {*value} == {*default})
                )

            self._checked[repr(keys)] = {x: getattr(checked, x) for x in keys if not is_default(x)}
        return self._checked[repr(keys)]
