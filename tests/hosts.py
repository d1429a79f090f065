"""Kernels that take the usual Python calls, but launch through a C stub or a real CUDA library."""

import atexit
import ctypes
import os
import shutil
import tempfile
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import opsmith
from opsmith.devices import cuda, host_compiler, native, opencl
from opsmith.devices.emulator import standin
from opsmith.emit.tree import TreeOptions, api_header, assemble, render_kernel
from opsmith.paths import C_SUPPORT, PYTHON_SUPPORT
from opsmith.support import import_stub, support
from opsmith.validate.c_stubs import Buffer, CreateOptions, Shape, Tensor, c_tensor, c_values

SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g"]
# The compilers that this process starts need no sanitizer of their own.
IS_SANITIZED = "asan" in os.environ.pop("LD_PRELOAD", "")
INDEX_ERROR = 16


@cache
def _scratch():
    folder = tempfile.mkdtemp(prefix="opsmith-tests-")
    atexit.register(shutil.rmtree, folder)
    return folder


def new_folder():
    return Path(tempfile.mkdtemp(dir=_scratch()))


def link_flags(backend):
    driver = [standin.library()] if backend == "cuda" else []
    return [*driver, *host_compiler.link_flags(backend)]


def through_c(spec, targets, options):
    """Has `validate` launch through the C stubs of new trees: some targets and options for each."""
    flags = (*host_compiler.WARNINGS, *SANITIZERS * IS_SANITIZED)
    for backend in (None, "native"):
        if own := [x for x in targets if (x.backend == "native") == bool(backend)]:
            bits = backend and 8 * native.compiler().vector_bytes
            opsmith.generate(spec, tree := new_folder(), backend, vector_bits=bits)
            yield own, replace(options, tree=tree, through_c=True, c_flags=flags, long_sum=0)


@cache
def _api_headers():
    folder = new_folder()
    for api in ("cl", "cu", "native"):
        (folder / f"opsmith_{api}.h").write_text(api_header(api))
    return folder


def compile_c(source, *arguments):
    target = new_folder() / "library.so"
    flags = [
        "-std=c99",
        "-shared",
        "-fPIC",
        "-I",
        C_SUPPORT,
        "-I",
        _api_headers(),
        "-I",
        PYTHON_SUPPORT,
        *SANITIZERS * IS_SANITIZED,
    ]
    command = [
        host_compiler.tool("CC"),
        *flags,
        "-x",
        "c",
        "-",
        "-x",
        "none",
        *arguments,
        "-o",
        target,
    ]
    host_compiler.run(command, source)
    return ctypes.CDLL(str(target))


def _strictly(path, backend, *libraries):
    flags = [*host_compiler.WARNINGS, *host_compiler.include_flags(backend)]
    return compile_c(f'#include "{path}"\n', *flags, *libraries)


@cache
def _runtime(backend, api):
    return _strictly(C_SUPPORT / f"opsmith_{api}.c", backend, *link_flags(backend))


class _ThroughC:
    """Python still prepares the arrays; C plans the call again and makes every driver call."""

    def attach(self, plan, backend, api, stub_path, *where, linked=()):
        self._c_plan, self._api, self._where = plan, api, where
        self._library = _runtime(backend, api)
        self._op = c_int.in_dll(_strictly(stub_path, backend, *linked), f"{plan.name}_{api}")
        self._handles = {}

    def _c(self, name, *arguments, returns=c_int):
        function = getattr(self._library, f"opsmith_{self._api}_{name}")
        function.restype = returns
        return function(*arguments)

    def _handle(self, call):
        key = (1 if self.schedule == "cpu" else 2, call.units, call.narrow_limit < 0)
        if key not in self._handles:
            handle, error = c_void_p(), ctypes.create_string_buffer(4096)
            options = CreateOptions(*key, ctypes.cast(error, c_char_p), len(error))
            status = self._c(
                "create_with", byref(self._op), *self._where, byref(options), byref(handle)
            )
            assert status == 0, error.value
            self._handles[key] = handle
        return self._handles[key]

    def _bind(self, call):
        return None

    def run_in_c(self, call, regions, operands, check, queue):
        handle, count = self._handle(call), len(self.signature.inputs)
        operands = operands[: len(self.signature.tensors)]
        tensors = [
            c_tensor(operand.shape, call.views.get(slot), self.c_buffer(*regions[slot], 2**62))
            for slot, operand in enumerate(operands)
        ]
        inputs, outputs = (
            (Tensor * len(side))(*side) for side in (tensors[:count], tensors[count:])
        )
        values = c_values(self._c_plan, call.values, len(operands[0].shape))
        shapes, size = (Shape * len(outputs))(), c_size_t()

        def succeeds(name, *arguments, also=0):
            status = self._c(name, handle, *arguments)
            assert status in (0, also), self._c("last_error", handle, returns=c_char_p)
            return status

        succeeds("query", inputs, values, shapes, byref(size))
        assert [tuple(shape.extents[: shape.rank]) for shape in shapes] == call.output_shapes
        region, keep = self.poisoned(size.value + 1)
        workspace = self.c_buffer(region[0], region[1] + 1, size.value)
        succeeds("run", queue, inputs, outputs, values, workspace)
        assert self._c("last_variant", handle, returns=c_char_p).decode() == call.variant
        bad_index = succeeds("check", queue, workspace, also=INDEX_ERROR)
        del keep
        return bool(check and bad_index)


class OpenCLThroughC(_ThroughC, support("opencl").OpenCLKernel):
    def c_buffer(self, memory, offset, size):
        return Buffer(memory and memory.int_ptr, offset, size)

    def _build(self):
        return None

    def poisoned(self, size):
        region = self._borrow(np.full(size, 0x7B, np.uint8), True, True)
        return region, region

    def _launch(self, prepared, regions, operands, check, wait, stream):
        return self.run_in_c(prepared.call, regions, operands, check, c_void_p(self.queue.int_ptr))


class CudaThroughC(_ThroughC, support("cuda").CudaKernel):
    def c_buffer(self, memory, address, size):
        return Buffer(address, 0, size)

    poisoned = OpenCLThroughC.poisoned

    def _launch(self, prepared, regions, operands, check, wait, stream):
        os.environ.update(self.modules)
        with self.driver:
            return self.run_in_c(prepared.call, regions, operands, check, c_void_p(stream.handle))


class NativeThroughC(_ThroughC, support("native").NativeKernel):
    def _learn(self, *call):
        return False

    def c_buffer(self, memory, address, size):
        return Buffer(address, 0, size)

    poisoned = OpenCLThroughC.poisoned

    def _launch(self, prepared, regions, operands, check, wait, stream):
        return self.run_in_c(prepared.call, regions, operands, check, None)


@cache
def _driver(library):
    return support("drivers").open_driver(library=library)


def load(plan, target, through):
    backend, folder = target.dialect, new_folder()
    options = TreeOptions(schedules=[target.schedule])
    for name, text in assemble(
        [render_kernel({backend: plan}, options)], [backend], options
    ).items():
        (folder / Path(name).name).write_text(text)
    stub = import_stub(plan.name, (folder / f"{plan.name}.py").read_text())
    if backend == "opencl":
        queue = opencl.shared_queue(None, target.schedule)
        kernel = OpenCLThroughC(stub.SIGNATURE, stub.plan, "\n", queue, target.schedule)
        where = c_void_p(queue.context.int_ptr), c_void_p(queue.device.int_ptr)
        kernel.attach(plan, backend, "cl", folder / f"{plan.name}.c", *where)
        return kernel
    if backend == "native":
        native.compile_object(folder / f"{plan.name}.cpp", kernels := folder / "kernels.o")
        kernel = NativeThroughC(stub.SIGNATURE, stub.plan, "")
        kernel.attach(plan, backend, "native", folder / f"{plan.name}.c", linked=[kernels, "-lm"])
        return kernel
    source = folder / f"{plan.name}.cu"
    modules = {
        standin.MODULES_VARIABLE: standin.environment([source], folder / "modules")[
            standin.MODULES_VARIABLE
        ]
    }
    if through == "c":
        kernel = CudaThroughC(stub.SIGNATURE, stub.plan, "\n", cuda.gpu_driver())
        kernel.attach(plan, backend, "cu", folder / f"{plan.name}.c")
        kernel.modules = modules
        return kernel
    os.environ.update(modules)
    return stub.load(_driver(through), source.read_text())
