# SPDX-License-Identifier: MIT
"""Runs a stub's launches as ordinary compiled code. Each function compiles when first needed."""

from __future__ import annotations

import array
import ctypes
import operator
import platform
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ._opsmith_arrays import Operand, is_ready
from ._opsmith_checks import bad_index_message, whole_numbers
from ._opsmith_compiler import KERNEL_FLAGS, Compiler, find_compiler
from ._opsmith_dlpack import as_numpy, like
from ._opsmith_kernel import CACHED_PLANS, Check, Kernel, Prepared, Region
from ._opsmith_launcher import HAD_BAD_INDEX, launcher
from ._opsmith_owners import note_written
from ._opsmith_plan import SCRATCH_ALIGNMENT, Call, Signature
from ._opsmith_sizes import Shape, count_of

_LONG_CALL_ELEMENTS = 8192  # from which other Python threads may run meanwhile
_AS_THE_HOST_ASKS, _MOST_THREADS = 0, 2**31 - 1
_OWN_SCRATCH = 0  # an address for which the launcher finds the memory
_modules = sys.modules


@cache
def cpu_name() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text(encoding="utf-8").splitlines() if listing.exists() else ()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


class _Function(ctypes.Structure):
    _fields_ = (("entry", ctypes.c_void_p), ("room_bytes", ctypes.c_size_t))


@cache
def _function(compiler: Compiler, source: str, symbol: str, flags: tuple[str, ...]) -> _Function:
    if f"void {symbol}(" not in source:  # one template serves both widths
        symbol = f"{symbol[:-4]}<{'int' if symbol.endswith('_i32') else 'int64_t'}>"
    chosen = f'{source}\nextern "C" const native_function chosen = launchable<{symbol}>;\n'
    options = [*KERNEL_FLAGS, *flags, "-DWITHOUT_TABLE", "-x", "c++"]
    return _Function.in_dll(compiler.library(chosen, options, ctypes.CDLL), "chosen")


def checked_threads(threads: Any) -> int:
    if isinstance(threads, bool) or not hasattr(threads, "__index__"):
        raise TypeError(f"threads must be a whole number, not {threads!r}")
    if threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    return min(operator.index(threads), _MOST_THREADS)


class NativeKernel(Kernel):
    _stages_apart = False
    flags: tuple[str, ...] = ()  # more for the compiler, such as a sanitizer's

    def __init__(
        self,
        signature: Signature,
        plan: Callable[[Call], None] | Mapping[int, Callable[[Call], None]],
        source: str,
        threads: int | None = None,
        vector_bits: int | None = None,
    ) -> None:
        """`plan` may have one for each width of vectors."""
        self._compiler, self._launcher = find_compiler(), launcher()
        self.vector_bits = vector_bits or 8 * self._compiler.vector_bytes
        if self.vector_bits not in (128, 256, 512):
            raise ValueError(f"vectors have 128, 256 or 512 bits, not {vector_bits!r}")
        plan = plan[self.vector_bits] if isinstance(plan, Mapping) else plan
        self._launcher.read_settings()
        cores = self._launcher.threads_for(_MOST_THREADS)
        super().__init__(signature, plan, source, "cpu", cpu_name(), cores)
        self._threads = _AS_THE_HOST_ASKS if threads is None else checked_threads(threads)
        # Calls that the launcher can repeat: with no run-time values, and by their values.
        self._known: dict[bytes, Any] = {}
        self._known_by_values: dict[Any, dict[bytes, Any]] = {}
        self._takes_threads = "threads" not in (*signature.values, *signature.extents)

    @property
    def threads(self) -> int:
        """How many a large call from this thread would take now."""
        return self._launcher.threads_for(self._threads)

    @threads.setter
    def threads(self, threads: int) -> None:
        self._threads = checked_threads(threads)

    def _new_lock(self) -> AbstractContextManager[Any]:
        return threading.RLock()  # a signal's handler may call the kernel in the middle of a call

    def pretend(self, units: int | None = None, wide: bool = False) -> None:
        super().pretend(units, wide)
        self._known.clear()
        self._known_by_values.clear()

    def __call__(
        self,
        /,
        *inputs: Any,
        out: Any = None,
        check: Check = True,
        stream: Any = None,
        workspace: Any = None,
        **values: Any,
    ) -> Any:
        if stream is not None:
            raise TypeError("stream= is for CUDA: a native kernel has finished when it returns")
        known, threads, launcher = self._known, self._threads, self._launcher
        if values:
            if self._takes_threads and (limit := values.pop("threads", None)) is not None:
                threads = checked_threads(limit)
            known = self._known_with(values := whole_numbers(values))
        if not launcher.follows_torch and "torch" in _modules:
            launcher.follow_torch()
        outs = () if out is None else tuple(out) if isinstance(out, (tuple, list)) else (out,)
        if workspace is None:
            result = launcher.repeat(known, inputs, outs, threads, check)
            if result is HAD_BAD_INDEX:
                call = self._prepare_for(inputs, outs, values).call
                raise IndexError(bad_index_message(call, inputs.__getitem__))
            if type(result) is bytes:
                if self._learn(known, result, inputs, outs, values):
                    return self._again(inputs, outs, check, threads, values)
            elif result is not None:
                return result
        if not all(isinstance(item, np.ndarray | np.generic) for item in inputs + outs):
            return self._call_on_views(inputs, outs, check, threads, workspace, values)
        return self._call(inputs, outs, check, threads, workspace, values)

    def _call_on_views(
        self,
        inputs: tuple[Any, ...],
        outs: tuple[Any, ...],
        check: Check,
        threads: int,
        workspace: Any,
        values: dict[str, Any],
    ) -> Any:
        """Other libraries' arrays, by way of NumPy's views of their memory."""
        arrays = [as_numpy(item, self.signature.name) for item in inputs + outs]
        count, written = len(inputs), outs
        try:
            result = self._again(arrays[:count], arrays[count:], check, threads, values, workspace)
        except (TypeError, ValueError):
            written = ()  # it was refused
            raise
        finally:
            note_written(written)
        return like(inputs[0], result) if not outs else outs if len(outs) > 1 else outs[0]

    def _again(
        self,
        inputs: Sequence[Any],
        outs: Sequence[Any],
        check: Check,
        threads: int,
        values: dict[str, Any],
        workspace: Any = None,
    ) -> Any:
        limit = {"threads": threads} if threads and self._takes_threads else {}
        return self(*inputs, out=outs or None, check=check, workspace=workspace, **values, **limit)

    def _known_with(self, values: dict[str, Any]) -> dict[bytes, Any]:
        if len(self._known_by_values) >= CACHED_PLANS:
            self._known_by_values.clear()
        return self._known_by_values.setdefault(tuple(values.items()), {})

    def _prepare_for(
        self, inputs: Sequence[Any], outs: Sequence[Any], values: dict[str, Any]
    ) -> Prepared:
        with self._lock:
            return self._checked(self._operands(inputs, outs, None), values)

    def _learn(
        self,
        known: dict[bytes, Any],
        key: bytes,
        inputs: Sequence[Any],
        outs: Sequence[Any],
        values: dict[str, Any],
    ) -> bool:
        """False if an array has to be copied first, which the launcher cannot do."""
        prepared = self._prepare_for(inputs, outs, values)
        call, operands = prepared.call, [Operand.of_host(item) for item in (*inputs, *outs)]
        if not all(is_ready(x, call.strides_of(slot)) for slot, x in enumerate(operands)):
            return False
        if not outs and len(inputs) in call.views:  # it makes only dense outputs
            return False
        if len(known) >= CACHED_PLANS:
            known.clear()
        outputs = tuple(zip(call.output_shapes, prepared.output_dtypes, strict=True))
        known[key] = prepared.launches, outputs, [item.array.dtype for item in operands]
        return True

    def _stream(self, stream: Any, arrays: Sequence[Any]) -> Any:
        return stream  # which here is the number of threads

    def _device_operand(self, array: Any, stream: Any) -> Operand:
        """Only a workspace comes this way."""
        operand = Operand.of_host(as_numpy(array, self.signature.name))
        operand.memory, operand.offset = operand.array, operand.array.ctypes.data
        return operand

    def at_addresses(self, call: Call) -> Callable[..., bool]:
        """A function of each tensor's address that runs a plan, and says if an index was bad.

        It checks nothing: the tensors must be laid out as planned.
        """
        launcher = self._launcher
        run = partial(launcher.run_at, self._bind(call), self._threads, _OWN_SCRATCH)

        def run_on_the_hosts_threads(*addresses: int) -> bool:
            if not launcher.follows_torch:
                launcher.follow_torch()
            return run(*addresses)  # type: ignore[no-any-return]

        return run_on_the_hosts_threads

    def function_of(self, symbol: str) -> _Function:
        flags = (f"-DVECTOR_BITS={self.vector_bits:d}", *self.flags)
        return _function(self._compiler, self.source, symbol, flags)

    def entry_of(self, symbol: str) -> int:
        return int(self.function_of(symbol).entry)

    def _bind(self, call: Call) -> Any:
        """A script, as _opsmith_launcher.c reads it."""
        elements = sum(map(count_of, (*call.shapes, *call.output_shapes)))
        script = [call.workspace_bytes, elements >= _LONG_CALL_ELEMENTS, len(call.launches)]
        for function, groups, buffers, sizes in call.launches:
            address = ctypes.addressof(self.function_of(function.symbol))
            script += (address, groups, len(buffers), len(sizes))
            script += (number for place in buffers for number in (place.slot, place.offset))
            script += sizes
        return array.array("q", script).tobytes()

    def _empty(self, shape: Shape, dtype: np.dtype[Any], like: Operand, stream: Any) -> Operand:
        return Operand.of_host(np.empty(shape, dtype))

    def _own_workspace(self, size: int, stream: Any) -> Region:
        memory = np.empty(size + SCRATCH_ALIGNMENT, np.uint8)
        return memory, memory.ctypes.data + -memory.ctypes.data % SCRATCH_ALIGNMENT

    def _borrow(self, host: np.ndarray[Any, Any], read: bool, written: bool) -> Region:
        return host, host.ctypes.data

    def _give_back(self, region: Region, host: np.ndarray[Any, Any]) -> None:
        if region[0].ctypes.data != host.ctypes.data:
            host[:] = region[0]

    def _to_host(self, operand: Operand) -> np.ndarray[Any, Any]:
        return np.asarray(operand.array)

    def _launch(
        self,
        prepared: Prepared,
        regions: list[Region],
        operands: list[Operand],
        check: Check,
        wait: bool,
        stream: Any,
    ) -> bool:
        *tensors, scratch = (address for _, address in regions)
        bad_index = self._launcher.run_at(prepared.launches, stream, scratch, *tensors)
        return bool(bad_index and check)
