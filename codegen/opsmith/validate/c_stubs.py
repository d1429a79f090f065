"""Calling a tree's C stubs, with arrays that its Python stub holds on the device."""

from __future__ import annotations

import contextlib
import ctypes
import tempfile
from collections.abc import Mapping, Sequence
from ctypes import POINTER, Structure, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from opsmith.backends import DIALECTS
from opsmith.devices import host_compiler, native, webgpu
from opsmith.devices.emulator import standin
from opsmith.emit.host_c import op_symbol
from opsmith.emit.output import open_tree
from opsmith.errors import BuildError
from opsmith.plan.model import Plan
from opsmith.support import support
from opsmith.validate.guarded import bytes_spanned, workspace_slack

SCHEDULES = {"cpu": 1, "gpu": 2, "fallback": 3}
_UNSUPPORTED, _DRIVER, _INDEX = 12, 14, 16


class Shape(Structure):
    _fields_ = (("rank", c_int), ("extents", c_int64 * 12))


class Buffer(Structure):
    _fields_ = (("memory", c_void_p), ("offset", c_size_t), ("bytes", c_size_t))


class Tensor(Structure):
    _fields_ = (("buffer", Buffer), ("shape", Shape), ("strides", POINTER(c_int64)))


class CreateOptions(Structure):
    _fields_ = (
        ("schedule", c_int),
        ("units", c_int),
        ("wide", c_int),
        ("error", c_char_p),
        ("error_bytes", c_size_t),
    )


def _int64s(numbers: Sequence[int]) -> Any:
    return (c_int64 * max(len(numbers), 1))(*numbers)


def c_tensor(
    shape: Sequence[int], strides: Sequence[int] | None = None, buffer: Buffer | None = None
) -> Tensor:
    steps = None if strides is None else _int64s(strides)
    return Tensor(buffer or Buffer(), Shape(len(shape), tuple(shape)), steps)


def c_values(plan: Plan, values: Mapping[str, Any], rank: int) -> Any:
    """Python's keywords, laid out as the header says."""
    flat = []
    for parameter in plan.signature.parameters:
        value = values[parameter.name]
        if parameter.kind == "shape":
            flat += [len(value), *value, *[-7] * (parameter.max_rank - len(value))]
        elif parameter.kind == "axes":
            flat.append(sum(1 << int(axis) % rank for axis in np.ravel(value)))
        else:
            flat.append(value)
    return _int64s(flat)


_runtimes: dict[tuple[object, ...], ctypes.CDLL] = {}


def _runtime(path: Path, backend: str, flags: tuple[str, ...]) -> ctypes.CDLL:
    """Trees with the same support files share one."""
    prefix = path.stem.rpartition("_")[0]
    included = sorted(
        x for start in (prefix, "_opsmith") for x in path.parent.glob(f"{start}*.[hi]*")
    )
    key = (backend, flags, *(file.read_bytes() for file in (path, *included)))
    if key not in _runtimes:
        # Older trees link the driver. A program takes whichever it finds, so this suits a GPU too.
        standins = [str(standin.library())] if backend == "cuda" else []
        libraries = [*host_compiler.link_flags(backend), *standins]
        _runtimes[key] = host_compiler.shared_library([path], backend, [*flags, *libraries])
    return _runtimes[key]


def _stub_library(stub: Path, backend: str, flags: tuple[str, ...]) -> ctypes.CDLL:
    if DIALECTS[backend].is_embedded:
        return host_compiler.shared_library([stub], backend, flags)
    with tempfile.TemporaryDirectory() as folder:
        kernels, macros = Path(folder, "kernels.o"), [x for x in flags if x.startswith("-D")]
        native.compile_object(stub.with_suffix(".cpp"), kernels, macros)
        return host_compiler.shared_library([stub, kernels], backend, [*flags, "-lm"])


class CKernel:
    """Takes a kernel's usual calls on device arrays. C plans each, and makes every driver call."""

    def __init__(
        self, twin: Any, plan: Plan, tree: Path, backend: str, flags: tuple[str, ...] = ()
    ) -> None:
        api = DIALECTS[backend].api
        self._twin, self._c_plan, self._prefix = twin, plan, f"{open_tree(tree)['prefix']}_{api}"
        self._library = _runtime(tree / backend / f"{self._prefix}.c", backend, flags)
        stub = _stub_library(tree / backend / f"{plan.name}.c", backend, flags)
        symbol = op_symbol(open_tree(tree)["prefix"], plan.name, api)
        self._op = c_int.in_dll(stub, symbol if hasattr(stub, symbol) else f"{plan.name}_{api}")
        self._handles: dict[tuple[int, bool], c_void_p] = {}
        self._wide = False
        if backend == "opencl":
            queue = twin.queue
            self._where = [c_void_p(item.int_ptr) for item in (queue.context, queue.device)]
            self._queue, self._context = c_void_p(queue.int_ptr), contextlib.nullcontext()
        elif backend == "webgpu":
            self._where = [webgpu.c_handle(), webgpu.c_handle(twin.device)]
            self._queue, self._context = (
                webgpu.c_handle(twin.device.queue),
                contextlib.nullcontext(),
            )
        else:
            context = getattr(twin, "driver", contextlib.nullcontext())
            self._where, self._queue, self._context = [], c_void_p(), context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._twin, name)

    def pretend(self, units: int | None = None, wide: bool = False) -> None:
        self._twin.pretend(units, wide)
        self._wide = wide

    def plan(
        self,
        shapes: Sequence[Sequence[int]],
        values: Mapping[str, Any] | None = None,
        strides: Sequence[Sequence[int]] | None = None,
        in_place: bool = False,
    ) -> Any:
        """The Python stub's plan, with the variant and the sizes that C gives."""
        call = self._twin.plan(shapes, values, strides, in_place)
        inputs = (Tensor * len(shapes))(*map(c_tensor, shapes, call.strides))
        outputs, size = (Shape * len(call.output_shapes))(), c_size_t()
        numbers = c_values(self._c_plan, call.values, len(shapes[0]))
        self._call("query", inputs, numbers, outputs, byref(size))
        call.output_shapes = [tuple(shape.extents[: shape.rank]) for shape in outputs]
        call.workspace_bytes = max(size.value - workspace_slack(self._twin), 0)
        call.variant = self._text("last_variant")
        return call

    def __call__(self, *inputs: Any, out: Sequence[Any], workspace: Any, **values: Any) -> None:
        sides = [(Tensor * len(side))(*map(_tensor, side)) for side in (inputs, out)]
        numbers = c_values(self._c_plan, values, len(inputs[0].shape))
        self._call("run", self._queue, *sides, numbers, _tensor(workspace).buffer)
        self._call("check", self._queue, _tensor(workspace).buffer)

    def _call(self, role: str, *arguments: Any) -> None:
        with self._context:
            status = getattr(self._library, f"{self._prefix}_{role}")(self._handle(), *arguments)
        if status:
            raise _error(status)(f"the C stub's {role}: {self._text('last_error')}")

    def _text(self, role: str) -> str:
        function = getattr(self._library, f"{self._prefix}_{role}")
        function.restype = c_char_p
        return str(function(self._handle()).decode())

    def _handle(self) -> c_void_p:
        twin = self._twin
        if (key := (twin.units, self._wide)) not in self._handles:
            schedule = SCHEDULES[
                "fallback" if getattr(twin, "falls_back", False) else twin.schedule
            ]
            handle, error = c_void_p(), ctypes.create_string_buffer(4096)
            options = CreateOptions(schedule, *key, ctypes.cast(error, c_char_p), len(error))
            if twin.device_name == standin.DEVICE_NAME:
                standin.offer(twin.source, self._c_plan.name)
            create = getattr(self._library, f"{self._prefix}_create_with")
            if status := create(byref(self._op), *self._where, byref(options), byref(handle)):
                kind = _error(status) if status == _UNSUPPORTED else BuildError
                raise kind(f"the C stub's create: {error.value.decode(errors='replace')}")
            self._handles[key] = handle
        return self._handles[key]


def _error(status: int) -> type[Exception]:
    """What the Python stub would raise."""
    kinds = {_UNSUPPORTED: support("checks").UnsupportedError, _DRIVER: RuntimeError}
    kind: type[Exception] = (kinds | {_INDEX: IndexError}).get(status, ValueError)
    return kind


def _tensor(array: Any) -> Tensor:
    size = bytes_spanned(array)
    if hasattr(array, "base_data"):
        buffer = Buffer(array.base_data and array.base_data.int_ptr, array.offset, size)
    elif hasattr(array, "buffer"):
        buffer = Buffer(webgpu.c_handle(array.buffer), array.offset, size)
    elif isinstance(array, np.ndarray):
        buffer = Buffer(array.ctypes.data, 0, size)
    else:
        buffer = Buffer(array.__cuda_array_interface__["data"][0], 0, size)
    return c_tensor(array.shape, [step // array.dtype.itemsize for step in array.strides], buffer)
