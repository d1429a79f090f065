"""Comparing each kernel of an imported spec with ONNX Runtime, on its nodes' real inputs."""

from __future__ import annotations

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from opsmith.api.compiling import compile as compile_kernel
from opsmith.api.progress import Progress, silently
from opsmith.errors import UnsupportedError, UsageError
from opsmith.onnx.from_onnx import Imported, Served
from opsmith.onnx.graph import Site
from opsmith.onnx.running import LoadError, RunError, Values, Watcher, invented_inputs

# Of the result that the same kernel gives for the inputs' magnitudes, by the size of an element.
# ONNX Runtime keeps no carry in a long sum.
_TOLERANCES = {2: 2e-3, 4: 1e-4, 8: 1e-12}
_EXACT_OPS = ("gather", "gather_elements", "gather_nd", "max_pool")
_SAMPLING_OPS = ("resize", "grid_sample")


@dataclass
class Checked:
    agreed: list[str] = field(default_factory=list)
    unreached: list[str] = field(default_factory=list)  # in a subgraph that the inputs cannot run
    faults: list[tuple[str, str]] = field(default_factory=list)  # a node or a model, and what


def read_inputs(path: Path) -> Values:
    try:
        with np.load(path) as archive:
            return dict(archive)
    except OSError:
        raise
    except Exception:  # of NumPy, zipfile or zlib
        raise UsageError(f"{path} is not a file of arrays from numpy.savez") from None


def check(
    imported: Imported,
    inputs: Values | None = None,
    backend: str | None = None,
    progress: Progress = silently,
) -> Checked:
    """The kernels are read back from the spec's text. Without `inputs`, some are invented."""
    written = {keys["name"]: keys for keys in tomllib.loads(imported.to_toml())["kernel"]}
    checked = Checked()
    for graph in dict.fromkeys(item.graph for item in imported.served):
        served = [item for item in imported.served if item.graph is graph]
        watcher = Watcher(graph, {site for item in served for site in _watched(item)})
        try:
            seen = watcher.watch(invented_inputs(graph) if inputs is None else [inputs])
        except RunError as error:
            may_be_the_inputs = inputs is None and not isinstance(error, LoadError)
            fix = "; give inputs that suit it with --inputs" * may_be_the_inputs
            checked.faults.append(
                (str(graph.path), f"ONNX Runtime cannot run it: {str(error)!a}{fix}")
            )
            continue
        for item in progress(served, "Checking"):
            if item.site not in seen:
                checked.unreached.append(item.name)
            elif fault := _fault(
                item, written[item.keys["name"]], seen[item.site], backend or "native"
            ):
                checked.faults.append((item.name, f"{item.keys['name']} {fault}"))
            else:
                checked.agreed.append(item.name)
    return checked


def _watched(item: Served) -> list[Site]:
    first = item.fold.first if item.fold and not item.fold.table else item.site
    return [first, item.site, item.last]


def _inputs(item: Served, seen: Values) -> list[Any]:
    inputs = [seen[name] for name in item.site.proto.input if name]
    if fold := item.fold:
        inputs[0] = fold.table.rows if fold.table else seen[fold.first.proto.input[0]]
    return inputs


def _conversion_slack(item: Served, inputs: list[Any], wanted: Any) -> Any:
    """How far a folded conversion may be from ONNX Runtime's, or None if it must be the same."""
    table = item.fold and item.fold.table
    last_place = abs(wanted.astype(float)) * float(ml_dtypes.finfo(wanted.dtype).eps)
    last_place += float(ml_dtypes.finfo(wanted.dtype).smallest_subnormal)
    if table and table.slack.any():
        return last_place + np.take(table.slack, inputs[1], item.keys.get("axis", 0))
    # ONNX Runtime rounds a double to a half by way of a float.
    return last_place if inputs[0].itemsize == 8 and wanted.itemsize == 2 else None


def _run_time_values(op: str, attributes: Mapping[str, Any], inputs: list[Any]) -> dict[str, Any]:
    """All that a node's kernel might take."""
    if op == "Col2Im":
        lists = zip(("image_shape", "kernel_shape"), inputs[1:], strict=True)
        return {f"{key}{n}": int(size) for key, sizes in lists for n, size in enumerate(sizes)}
    if op == "Resize":  # only its sizes, which come last, can be run-time values
        dims = [axis % inputs[0].ndim for axis in attributes.get("axes", range(inputs[0].ndim))]
        pairs = zip(dims, inputs[-1].tolist(), strict=False)
        return {f"output_shape{dim - 2}": size for dim, size in pairs}
    if (
        op.startswith("Reduce")
        and inputs[1:]
        and (inputs[1].size or attributes.get("noop_with_empty_axes"))
    ):
        return {"axes": inputs[1].reshape(-1).tolist()}
    return {"axes": list(range(2 * op.startswith("Global"), inputs[0].ndim))}


def _magnitudes(run: Callable[..., list[Any]], keys: dict[str, Any], inputs: list[Any]) -> Any:
    """What an output's error is measured by."""
    if keys["op"] in _SAMPLING_OPS:  # ONNX Runtime's coordinates drift with the image's extents
        return float(abs(inputs[0]).max()) * max(max(inputs[0].shape[1:]) / 256, 1)
    sizes = [abs(x) if x.dtype.kind == "f" else x for x in inputs]
    return abs(run(keys, sizes)[0].astype(float))


def _fault(item: Served, keys: dict[str, Any], seen: Values, backend: str) -> str | None:
    inputs, node = _inputs(item, seen), item.site.node
    offered = _run_time_values(node.op, node.attributes, inputs)

    def run(keys: dict[str, Any], inputs: list[Any]) -> list[Any]:
        kernel = compile_kernel(keys, backend)
        values = {name: offered[name] for name in kernel.signature.values}
        results = kernel(*inputs[: len(kernel.signature.inputs)], **values)
        return list(results) if isinstance(results, tuple) else [results]

    try:
        results = run(keys, inputs)
    except UnsupportedError as error:
        return f"cannot be checked: {error}"
    except (ValueError, TypeError, IndexError) as error:
        return f"refuses its inputs: {error}"
    for got, wanted in zip(
        results, map(seen.__getitem__, filter(None, item.last.proto.output)), strict=True
    ):
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            ours, theirs = (f"{x.dtype}{list(x.shape)}" for x in (got, wanted))
            why = (
                "; runtimes disagree on this node, so give it explicit pads" * item.site.is_disputed
            )
            return f"gives {ours}, not {theirs}{why}"
        differs = ~((got == wanted) | ((got != got) & (wanted != wanted)))
        if item.fold and (slack := _conversion_slack(item, inputs, wanted)) is not None:
            with np.errstate(invalid="ignore"):
                is_near = abs(got.astype(float) - wanted.astype(float)) <= slack
            differs &= ~(np.isfinite(wanted) & is_near)
        if keys["op"] == "resize" and got.dtype.kind == "u":  # ONNX Runtime truncates
            differs &= abs(got.astype(int) - wanted) > (keys.get("mode", "nearest") != "nearest")
        if (
            differs.any()
            and got.dtype.kind == "f"
            and (keys["op"] not in _EXACT_OPS or "post_ops" in keys)
        ):
            plain = {key: value for key, value in keys.items() if key != "post_ops"}
            scale = _magnitudes(run, plain, inputs)
            scale = scale + abs(wanted) + ("post_ops" in keys or "log" in keys.get("reduction", ""))
            with np.errstate(invalid="ignore"):
                bound = _TOLERANCES[got.itemsize] * scale + np.finfo(got.dtype).tiny
                differs &= ~(np.isfinite(wanted) & (abs(got.astype(float) - wanted) <= bound))
        if differs.any():
            place = tuple(np.argwhere(np.atleast_1d(differs))[0].tolist())
            ours, theirs = (np.atleast_1d(x)[place] for x in (got, wanted))
            return (
                f"gives {ours} at {list(place)}, not {theirs}; {differs.sum()} of {got.size} differ"
            )
    return None
