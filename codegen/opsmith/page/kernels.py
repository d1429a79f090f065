"""What the page holds of one kernel: its files, calls with their right answers, and one to time."""

from __future__ import annotations

import base64
import gzip
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from opsmith import planner
from opsmith.api.targets import Target
from opsmith.bench.rows import bytes_moved, timed_sizes
from opsmith.bench.workload import timed_inputs
from opsmith.emit.source import render_source
from opsmith.emit.tree import javascript_stub
from opsmith.errors import BuildError, UnsupportedError, UsageError
from opsmith.ops.oracle import Array, Expected, Sizes, laid_out, range_of
from opsmith.plan.model import Tensor
from opsmith.validate import cases, loading, trees
from opsmith.validate.cases import Case
from opsmith.validate.choosing import choose_cases
from opsmith.validate.options import Options
from opsmith.validate.stubs import Stubs
from opsmith.validate.subject import Subject

_TARGET = Target("webgpu", "gpu")
_UNITS = 64  # as the hosts plan for
_POISON = 0x7B  # between a view's elements, as around every tensor
_SAMPLE_BYTES = 1 << 12  # of an input that is timed, which the page repeats
_MOST_TIMED = 2**27  # elements
_MOST_BAKED = 2**15  # elements in a kernel's smallest call, above which it is checked scaled down
# Small calls keep the page small. Long sums are mostly of one value, so they compress.
_SMALL = Options(elements=2**12, most_elements=2**21, long_sum=2**20)


def describe(item: planner.Planned, seed: int, tree: Path | None) -> dict[str, Any]:
    about = {"name": item.plan.name, "summary": item.plan.summary}
    try:
        item = trees.as_generated(item, tree, "webgpu") if tree else _TARGET.fitted(item)
        own = _checked(item, seed, tree)
        scaled = None if own["cases"] else _checked(loading.with_run_time_extents(item), seed, None)
    except UnsupportedError as error:
        return about | {"unsupported": str(error)}
    return about | {"own": own, "scaled": scaled, "timed": _timed(item)}


def _checked(item: planner.Planned, seed: int, tree: Path | None) -> dict[str, Any]:
    """A kernel's files and its calls, of which there are none if all are large."""
    source = render_source(item.plan, _TARGET.runner.dialect)
    name, stubs = item.plan.name, Stubs(item, source, source.schedules[0])
    wgsl = trees.read_source(tree, "webgpu", name) if tree else source.text
    options, unloaded = (
        replace(_SMALL, seed=seed),
        SimpleNamespace(units=_UNITS, _plan=None, source=wgsl),
    )
    subject = Subject(_TARGET, unloaded, stubs, options)
    chosen = [
        x for x in choose_cases(item, [subject], options) if x.flags is None and subject.takes(x)
    ]
    if chosen and cases.elements(item, chosen[0].sizes) > _MOST_BAKED:
        chosen = []
    forced = dict.fromkeys(case.variant for case in chosen if case.variant)
    return {
        "wgsl": wgsl,
        "module": tree_file(tree, f"{name}.js") if tree else javascript_stub(source),
        "forcing": {variant: javascript_stub(stubs.source_for(variant)) for variant in forced},
        "functions": len(subject.coverage.functions),
        "cases": [_Call(item, case.sizes).checked(case) for case in chosen],
    }


def tree_file(tree: Path, name: str) -> str:
    try:
        return (tree / "webgpu" / name).read_text(encoding="utf-8")
    except OSError as error:
        raise BuildError(
            f"{error}: generate the tree with --backend webgpu, and its JavaScript"
        ) from None


def _timed(item: planner.Planned) -> dict[str, Any] | None:
    try:
        sizes = timed_sizes(item)[0]
    except UsageError:
        return None
    return _Call(item, sizes).timed() if cases.elements(item, sizes) <= _MOST_TIMED else None


def _packed(array: Array) -> str:
    return base64.b64encode(gzip.compress(array.tobytes(), 6, mtime=0)).decode()


@dataclass
class _Call:
    item: planner.Planned
    sizes: Sizes

    def checked(self, case: Case) -> dict[str, Any]:
        item, signature = self.item, self.item.plan.signature
        inputs = cases.make_inputs(item, case)
        reference = item.family.oracle.reference(item.keys, inputs, self.sizes)
        return {
            "about": str(case),
            "values": cases.keywords(item.plan, self.sizes),
            "variant": case.variant,
            "units": case.units or _UNITS,
            "misaligned": case.misaligned,
            "inPlace": case.in_place,
            "hasBadIndex": bool(reference.bad_index),
            "repeats": item.keys.deterministic and case.flavour != "clashing",
            "inputs": [
                self._layout(tensor) | {"bytes": _packed(self._flat(tensor, array))}
                for tensor, array in zip(signature.inputs, inputs, strict=True)
            ],
            "outputs": [*map(self._answer, signature.outputs, reference.outputs)],
        }

    def timed(self) -> dict[str, Any]:
        item, signature = self.item, self.item.plan.signature
        inputs, first = timed_inputs(item, self.sizes), signature.outputs[0]
        out = np.empty(cases.shape_of(first, self.sizes), first.dtype.numpy)
        samples = (array.flat[: _SAMPLE_BYTES // array.itemsize] for array in inputs)
        return {
            "values": cases.keywords(item.plan, self.sizes),
            "inputs": [
                self._layout(tensor) | {"bytes": _packed(sample)}
                for tensor, sample in zip(signature.inputs, samples, strict=True)
            ],
            "outputs": [*map(self._layout, signature.outputs)],
            "bytesMoved": bytes_moved(item, inputs, out),
        }

    def _layout(self, tensor: Tensor) -> dict[str, Any]:
        return {
            "shape": cases.shape_of(tensor, self.sizes),
            "strides": cases.view_of(tensor, self.sizes),
        }

    def _flat(self, tensor: Tensor, array: Array, gap: float | None = None) -> Array:
        """All that the tensor spans."""
        flat = np.empty(cases.span_of(tensor, self.sizes), array.dtype)
        (flat.view(np.uint8) if gap is None else flat).fill(_POISON if gap is None else gap)
        laid_out(flat, tensor, self.sizes)[...] = array
        return flat

    def _answer(self, tensor: Tensor, expected: Expected) -> dict[str, Any]:
        """An element is right if it has those bytes, is open, or is from `low` to `high`."""
        want, is_open = expected.values, np.zeros(expected.values.shape, bool)
        if expected.also_right:
            wrong = np.asarray(~want.view(f"u{want.itemsize}")).view(want.dtype)
            with np.errstate(all="ignore"):
                is_open |= expected.also_right(wrong)
            is_open |= False if expected.is_open is None else expected.is_open
        arrays = {"bytes": self._flat(tensor, want), "open": self._flat(tensor, is_open, False)}
        if tensor.dtype.is_float and not expected.bitwise:
            low, high = (
                x.reshape(want.shape) for x in range_of(expected, np.ones(want.shape, bool))
            )
            arrays["low"] = self._flat(tensor, _inwards(low, np.inf), np.inf)
            arrays["high"] = self._flat(tensor, _inwards(high, -np.inf), -np.inf)
        return self._layout(tensor) | {name: _packed(array) for name, array in arrays.items()}


def _inwards(bound: Array, towards: float) -> Array:
    """As a float32 that admits the same ones."""
    with np.errstate(all="ignore"):
        near = np.asarray(bound, np.float32)
        is_outside = near < bound if towards > 0 else near > bound
        return np.where(is_outside, np.nextafter(near, np.float32(towards)), near)
