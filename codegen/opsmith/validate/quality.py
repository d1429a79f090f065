"""How well CUDA kernels suit a GPU, as far as the compiler and the emulator can tell."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from opsmith.api.progress import Progress, silently
from opsmith.devices import cuda
from opsmith.devices.emulator.driver import Watched, emulator_driver
from opsmith.dtypes import DTYPES
from opsmith.emit.output import open_tree
from opsmith.errors import UsageError
from opsmith.support import import_stub

ARCHITECTURE = 90
_UNITS = 132  # of a large GPU of that architecture
_BLOCKS = 3  # run from each launch: the first, the middle and the last


@dataclass(frozen=True)
class Access:
    buffer: str
    kind: str  # "read" or "write"
    by_warp: float  # the share of each sector that one request uses
    by_group: float  # the share that a group's requests use between them
    depends_on_indices: bool


@dataclass
class Quality:
    symbol: str
    usage: cuda.Usage
    instructions: cuda.Instructions
    accesses: list[Access] = field(default_factory=list)  # if the given sizes launch it


def report(tree: Path, sizes: Mapping[str, Any], progress: Progress = silently) -> list[Quality]:
    """`sizes` has run-time values by name, and inputs' shapes by the tensor's name."""
    manifest = open_tree(tree)
    if "cuda" not in manifest["backends"]:
        raise UsageError(f"{tree} has no CUDA kernels to report on")
    found: list[Quality] = []
    for entry in progress(manifest["kernels"], "Inspecting"):
        name = entry["name"]
        stub, source = (
            (tree / "cuda" / f"{name}.{end}").read_text(encoding="utf-8") for end in ("py", "cu")
        )
        cubin = cuda.compile_cubin(source, name, ARCHITECTURE)
        instructions = cuda.count_instructions(source, name, ARCHITECTURE)
        functions = {
            symbol: Quality(symbol, cubin.usage[symbol], instructions[symbol])
            for symbol in instructions
        }
        shapes = [_shape(tensor, sizes) for tensor in entry["inputs"]]
        if None not in shapes and all(value in sizes for value in entry["values"]):
            kernel = import_stub(name, stub).load(emulator_driver("counted"), source)
            kernel.pretend(units=_UNITS)
            try:
                call = kernel.plan(shapes, {value: sizes[value] for value in entry["values"]})
            except (ValueError, TypeError) as error:
                raise UsageError(f"--size: {error}") from None
            for symbol, access in _accesses(kernel, call):
                functions[symbol].accesses.append(access)
        found += functions.values()
    return found


def _shape(tensor: Mapping[str, Any], sizes: Mapping[str, Any]) -> tuple[int, ...] | None:
    if tensor["name"] in sizes:
        return tuple(map(int, np.ravel(sizes[tensor["name"]])))
    if tensor["shape"] is None:
        return None
    shape = tuple(sizes.get(extent, extent) for extent in tensor["shape"])
    return shape if all(isinstance(extent, int) for extent in shape) else None


def _accesses(kernel: Any, call: Any) -> Iterator[tuple[str, Access]]:
    """Runs twice with different indices, to see which addresses follow them."""
    for (symbol, buffer, kind, first), (*_, second) in zip(
        *(_traffic(kernel, call, n) for n in (0, 1)), strict=True
    ):
        if first.warp_moved:
            shares = first.warp_used / first.warp_moved, first.block_used / first.block_moved
            yield symbol, Access(buffer, kind, *shares, first.addresses != second.addresses)


def _traffic(kernel: Any, call: Any, index: int) -> list[tuple[str, str, str, Any]]:
    driver, tensors = kernel.driver, kernel.signature.tensors
    shapes: Sequence[Sequence[int]] = [*call.shapes, *call.output_shapes]
    spans = [
        (
            sum((n - 1) * step for n, step in zip(shape, call.views[slot], strict=True)) + 1
            if slot in call.views
            else math.prod(shape)
        )
        for slot, shape in enumerate(shapes)
    ]
    sizes = [
        *(span * tensor.size for span, tensor in zip(spans, tensors, strict=True)),
        call.workspace_bytes,
        4,
    ]
    memory = [np.zeros(size + 256, np.uint8) for size in sizes]  # untouched pages cost nothing
    memory = [raw[-raw.ctypes.data % 256 :][:size] for raw, size in zip(memory, sizes, strict=True)]
    for tensor, raw in zip(kernel.signature.inputs, memory, strict=False):
        if tensor.name == "indices" and index:
            raw.view(DTYPES[tensor.dtype].numpy)[:] = index
    names, rows = [*(tensor.name for tensor in tensors), "workspace"], []
    for launch, (function, *_) in zip(call.launches, kernel._bind(call), strict=True):
        watched = (Watched * len(names))(
            *(Watched(raw.ctypes.data, raw.ctypes.data + raw.size) for raw in memory[:-1])
        )
        pointers = [memory[place.slot].ctypes.data + place.offset for place in launch.buffers]
        with driver.watching(ctypes.byref(watched), len(names), _BLOCKS):
            driver.launch(
                function, launch.groups, launch.function.group_size, (*pointers, *launch.sizes), 0
            )
        for name, buffer in zip(names, watched, strict=True):
            rows += [
                (launch.function.symbol, name, kind, getattr(buffer, f"{kind}s"))
                for kind in ("read", "write")
            ]
    return rows
