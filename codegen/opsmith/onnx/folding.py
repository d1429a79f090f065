"""Finding the Cast or DequantizeLinear beside a gather that its kernel can do on the way."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opsmith.onnx import tables
from opsmith.onnx.graph import Graph, Site
from opsmith.onnx.readers import Readers
from opsmith.ops.onnx_node import SkipError
from opsmith.ops.oracle import Array

GATHERS = ("Gather", "GatherElements", "GatherND")
_FLOATS = {1: "float32", 10: "float16", 11: "float64", 16: "bfloat16"}  # by ONNX's numbers
_EXACT_CASTS = {
    *((narrow, "float32") for narrow in ("float16", "bfloat16")),
    *((narrow, "float64") for narrow in _FLOATS.values()),
    *((same, same) for same in _FLOATS.values()),
}


@dataclass(frozen=True)
class Fold:
    first: Site  # whose first input is the kernel's data, unless there is a table
    last: Site  # whose result the kernel gives
    sites: tuple[Site, ...] = ()  # that the kernel replaces, beside its gather
    keys: dict[str, Any] = field(default_factory=dict)  # that differ from the gather's own
    table: tables.Table | None = None


class Conversions:
    def __init__(self, graph: Graph, readers: Readers) -> None:
        self._graph, self._readers = graph, readers
        self.taken: set[Site] = set()  # by earlier folds
        self.unfit: dict[Site, str] = {}  # why each DequantizeLinear stays

    def around(self, gather: Site) -> Fold | None:
        fold = self._dequantised(gather) or self._cast_before(gather) or Fold(gather, gather)
        fold = self._with_cast_after(fold, gather)
        return fold if fold.sites else None

    def _is_free(self, site: Site, op: str) -> bool:
        return site.node.op == op and site not in self.taken

    def _cast_before(self, gather: Site) -> Fold | None:
        cast = self._readers.feeder(gather, 0)
        if cast is None or not self._is_free(cast, "Cast"):
            return None
        source, target = _float_input(cast), _target(cast)
        if not (source and target):
            return None
        return Fold(cast, gather, (cast,), {"dtype": source, "out_dtype": target})

    def _with_cast_after(self, fold: Fold, gather: Site) -> Fold:
        """A kernel rounds once, so what is folded already must not have rounded."""
        cast = self._readers.only_reader(fold.last)
        if cast is None or not self._is_free(cast, "Cast") or not (target := _target(cast)):
            return fold
        source = fold.keys.get("dtype") or _float_input(gather)
        if fold.table:  # which is unpacked in float32
            key, fits = "dtype", source == "float32" and target != "float64"
        else:
            key, fits = "out_dtype", (source, fold.keys.get("out_dtype", source)) in _EXACT_CASTS
        if not fits:
            return fold
        return replace(fold, last=cast, sites=(*fold.sites, cast), keys=fold.keys | {key: target})

    def _dequantised(self, gather: Site) -> Fold | None:
        if gather.node.op != "Gather":
            return None
        sides = (
            (self._readers.feeder(gather, 0), self._dequantised_before),
            (self._readers.only_reader(gather), self._dequantised_after),
        )
        for site, fold_of in sides:
            if site and self._is_free(site, "DequantizeLinear"):
                try:
                    return fold_of(gather, site)
                except SkipError as error:
                    self.unfit[site] = str(error)
        return None

    def _dequantised_before(self, gather: Site, site: Site) -> Fold:
        codes = self._codes(site, gather)
        factors = [self._constant(site, n) for n in (1, 2) if site.node.has(n)]
        table = _table(site, codes, factors, _axis(site, codes.ndim, 1))
        return Fold(site, gather, (site,), _keys(site, table), table)

    def _dequantised_after(self, gather: Site, site: Site) -> Fold:
        """The scales and zero points are single numbers, or are gathered as the codes are."""
        codes = self._codes(gather, gather)
        rows_axis, is_blocked = _axis(gather, codes.ndim, 0), site.node.attributes.get("block_size")
        factors, twins = [], []
        for position in filter(site.node.has, (1, 2)):
            twin = self._readers.feeder(site, position)
            if twin and self._is_free(twin, "Gather") and _has_indices_of(twin, gather):
                factors.append(self._constant(twin, 0))
                twins.append(twin)
                along = _axis(twin, factors[-1].ndim, 0)
                fits = along == (rows_axis if is_blocked else 0)
            else:
                factors.append(self._constant(site, position))
                fits = factors[-1].size == 1
            if not fits:
                raise SkipError("its scales do not follow the table's rows")
        axis = codes.ndim - 1 if is_blocked else rows_axis
        if twins:
            rank = codes.ndim + len(gather.node.shape(1)) - 1
            is_same_axis = _axis(site, rank, 1) == (rank - 1 if is_blocked else rows_axis)
            if not is_same_axis or not (is_blocked or rank == codes.ndim):
                raise SkipError("its scales do not follow the table's rows")
        table = _table(site, codes, factors, axis)
        return Fold(gather, site, (*twins, site), _keys(site, table), table)

    def _constant(self, site: Site, position: int) -> Array:
        if (value := self._graph.constant(site, position)) is None:
            raise SkipError("its table, scales and zero points are not all constants")
        return np.asarray(value)

    def _codes(self, site: Site, gather: Site) -> Array:
        codes = self._constant(site, 0)
        if not codes.size or _axis(gather, codes.ndim, 0) == codes.ndim - 1:
            raise SkipError("its gather does not take whole rows")
        return codes


def _float_input(site: Site, position: int = 0) -> str | None:
    found = site.node.inputs[position] if site.node.has(position) else None
    return found.dtype if found and found.dtype in _FLOATS.values() else None


def _target(cast: Site) -> str | None:
    return _FLOATS.get(to) if isinstance(to := cast.node.attributes.get("to"), int) else None


def _number(attributes: Mapping[str, Any], name: str, default: int) -> int:
    if not isinstance(value := attributes.get(name, default), int):
        raise SkipError(f"its attribute {name!r} has the wrong type")
    return value


def _axis(site: Site, rank: int, default: int) -> int:
    axis = _number(site.node.attributes, "axis", default)
    return axis + rank if axis < 0 else axis


def _has_indices_of(twin: Site, gather: Site) -> bool:
    return [*twin.proto.input[1:]] == [*gather.proto.input[1:]]


def _table(site: Site, codes: Array, factors: list[Array], axis: int) -> tables.Table:
    if not site.node.has(1):
        raise SkipError("it has no scales")
    dtype = getattr(site.node.inputs[0], "dtype", None)
    if dtype not in tables.CODE_RANGES:
        raise SkipError(f"no format has codes of {dtype}")
    scales, zeros = [*factors, np.zeros(())][:2]
    block = _number(site.node.attributes, "block_size", 0)
    return tables.pack(tables.linear(dtype, codes, scales, zeros, axis, block))


def _keys(site: Site, table: tables.Table) -> dict[str, Any]:
    dtype, given = _float_input(site, 1), _number(site.node.attributes, "output_dtype", 0)
    if dtype is None or (given and _FLOATS.get(given) != dtype):
        raise SkipError("its result's type is not that of its scales")
    return {"quantised": table.format, "dtype": dtype}
