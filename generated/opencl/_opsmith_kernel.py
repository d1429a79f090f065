# SPDX-License-Identifier: MIT
"""The callable that `load` returns: checks a call, plans it once, and has a backend run it."""

from __future__ import annotations

import inspect
import sys
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ._opsmith_arrays import Operand, flat_memory, is_ready, is_same, laid_out, span_of
from ._opsmith_checks import (
    bad_index_message,
    check_layouts,
    check_workspace,
    checked_dtypes,
    completed,
    refuse_overlap,
    whole_numbers,
)
from ._opsmith_forks import after_fork, claim
from ._opsmith_owners import is_torch, note_written, refuse_gradient, refuse_masked
from ._opsmith_plan import NARROW_LIMIT, PACK_BYTES, SCRATCH_ALIGNMENT, Call, Signature
from ._opsmith_sizes import Shape, dense_strides

Region = tuple[Any, int]  # device memory, and a byte offset into it
Check = bool | Literal["later"]

CACHED_PLANS = 256
_HOST_ARRAYS = (np.ndarray, np.generic)
_kernels: weakref.WeakSet[Kernel] = weakref.WeakSet()


def _free_locks() -> None:
    """A forked child lacks the thread that may have held one."""
    for kernel in _kernels:
        kernel._lock = kernel._new_lock()


after_fork(_free_locks)


@dataclass
class Prepared:
    """A checked call, which any later one with the same shapes, types and values reuses."""

    call: Call
    output_dtypes: list[np.dtype[Any]]
    bytes_spanned: list[int]  # by each operand
    on_device: list[int]  # the slots of the operands that are
    launches: Any  # in the backend's own form


class Kernel(ABC):
    """Call it with the inputs in order, and any run-time values as keywords.

    NumPy arrays in give NumPy arrays out; device arrays give device arrays, with no copy.
    `out=` takes the output, and `workspace=` a device array for scratch. `check=False` skips
    waiting to learn whether an index was out of range; so does `check="later"` on CUDA, where a
    later call or `check_indices` reports it. On the native backend, `threads=` is how many to use.
    """

    falls_back = False  # the gpu schedule does not fit the device, so its fallback runs
    _stages_apart = True  # OpenCL leaves it undefined for two buffers to borrow the same memory
    scratch_alignment = SCRATCH_ALIGNMENT
    _call_type = Call
    # What `opsmith.compile` adds: how to make it again, and a twin that reads a view in place.
    recipe: Callable[[], Kernel] | None = None
    for_strides: Callable[[Operand, Call], Kernel | None] | None = None

    def __init__(
        self,
        signature: Signature,
        plan: Callable[[Call], None],
        source: str,
        schedule: str,
        device_name: str,
        units: int,
    ) -> None:
        self.signature = signature
        self.source = source
        self.schedule = schedule
        self.device_name = device_name
        self.units = units
        self._plan = plan
        self._narrow_limit = NARROW_LIMIT
        self._prepared: dict[Any, Prepared] = {}
        self._lock = self._new_lock()
        self._runtime: str | None = None
        self.__doc__ = f"{signature.describe()}\n\n{inspect.getdoc(Kernel)}"
        _kernels.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """It is built again where it is unpickled, for the device there."""
        load = self.recipe or getattr(sys.modules.get(self._plan.__module__), "load", None)
        if load is None or (hasattr(self, "queue") and not self.recipe):
            name = self.signature.name
            raise TypeError(f"{name} cannot be pickled, since its queue or its stub cannot be")
        return load, ()

    def _new_lock(self) -> AbstractContextManager[Any]:
        return threading.Lock()

    def _claim(self, runtime: str | None) -> None:
        """Names the runtime that calls use, if a fork would break it."""
        self._runtime = runtime
        if runtime:
            claim(runtime)

    def __repr__(self) -> str:
        signature = self.signature
        arguments = [f"{tensor.name}: {tensor.dtype}" for tensor in signature.inputs]
        arguments += [f"{name}=..." for name in signature.values]
        where = f"{self.device_name}, {self.schedule} schedule"
        return f"<kernel {signature.name}({', '.join(arguments)}): {signature.summary}, on {where}>"

    def pretend(self, units: int | None = None, wide: bool = False) -> None:
        """For tests: plans for another number of compute units, or with 64-bit offsets."""
        self.units = units or self.units
        self._narrow_limit = -1 if wide else NARROW_LIMIT
        self._prepared.clear()

    def plan(
        self,
        shapes: Sequence[Sequence[int]],
        values: Mapping[str, Any] | None = None,
        strides: Sequence[Shape] | None = None,
        in_place: bool = False,
        aligned: bool = True,
    ) -> Call:
        """The variant, output shapes, scratch and launches for inputs of these shapes."""
        extents = [tuple(shape) for shape in shapes]
        strides = strides or [dense_strides(shape) for shape in extents]
        schedule = "fallback" if self.falls_back else self.schedule
        facts = (schedule, self.units, in_place, self._narrow_limit, aligned)
        call = self._call_type(self.signature, extents, strides, values or {}, *facts)
        try:
            self._plan(call)
        except ValueError as error:
            raise ValueError(f"{self.signature.name}: {error}") from None
        return call

    def workspace_bytes(self, /, *shapes: Sequence[int], **values: Any) -> int:
        """How large `workspace=` must be for inputs of these shapes, wherever they start."""
        calls = (self.plan(shapes, whole_numbers(values), aligned=x) for x in (True, False))
        return self._with_slack(max(call.workspace_bytes for call in calls))

    def _with_slack(self, size: int) -> int:
        return size and size + self.scratch_alignment

    def check_indices(self) -> None:  # noqa: B027 (only CUDA has anything to wait for)
        """Waits for every call with `check="later"`, and raises IndexError if one had to."""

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
        outs = () if out is None else tuple(out) if isinstance(out, (tuple, list)) else (out,)
        return self._call(inputs, outs, check, stream, workspace, values)

    def _call(
        self,
        inputs: tuple[Any, ...],
        outs: tuple[Any, ...],
        check: Check,
        stream: Any,
        workspace: Any,
        values: dict[str, Any],
    ) -> Any:
        if self._runtime:
            claim(self._runtime)
        count, where = len(inputs), self._stream(stream, inputs + outs)
        operands = self._operands(inputs, outs, where)
        if values:
            values = whole_numbers(values)
        tensors_written = [array for array in (*outs, workspace) if is_torch(array)]
        for tensor in tensors_written:
            refuse_gradient(tensor, self.signature.name)
        with self._lock:
            prepared = self._checked(operands, values)
            lent = [] if workspace is None else [self._lent(workspace, prepared, operands, where)]
            note_written(tensors_written)
            twin = self.for_strides and self.for_strides(operands[0], prepared.call)
            if not twin:
                checks = self.signature.checks_indices and check
                bad_index = self._run(prepared, operands, checks, where, lent)
        if twin:
            return twin._call(inputs, outs, check, stream, None, {})
        if bad_index:
            raise IndexError(bad_index_message(prepared.call, lambda n: self._to_host(operands[n])))
        if len(operands) == count + 1:
            return outs[0] if outs else operands[count].array
        return outs or tuple(operand.array for operand in operands[count:])

    def _operands(self, inputs: Sequence[Any], outs: Sequence[Any], stream: Any) -> list[Operand]:
        signature = self.signature
        if len(inputs) != len(signature.inputs) or len(outs) not in (0, len(signature.outputs)):
            takes, gives = (
                ", ".join(tensor.name for tensor in side)
                for side in (signature.inputs, signature.outputs)
            )
            raise TypeError(f"{signature.name} takes ({takes}) and gives ({gives})")
        for tensor, array in zip(signature.tensors, (*inputs, *outs), strict=False):
            if type(array) is not np.ndarray and isinstance(array, np.ndarray):
                refuse_masked(array, f"{signature.name}: {tensor.name}")
        return [
            Operand.of_host(array)
            if isinstance(array, _HOST_ARRAYS)
            else self._device_operand(array, stream)
            for array in (*inputs, *outs)
        ]

    def _checked(self, operands: list[Operand], values: dict[str, Any]) -> Prepared:
        signature, count = self.signature, len(self.signature.inputs)
        has_outs = len(operands) > count
        in_place = has_outs and signature.replaces_input and is_same(operands[0], operands[count])
        layouts = [(item.shape, item.strides, item.dtype, item.memory is None) for item in operands]
        # Device memory that Opsmith allocates is aligned, and NumPy's arrays are at its start.
        aligned = not any(item.offset % PACK_BYTES for item in operands)
        key = (in_place, aligned, *layouts, *values.items())
        prepared = self._prepared.get(key)
        if prepared is None:
            prepared = self._prepare(operands, values, in_place, aligned)
            if len(self._prepared) >= CACHED_PLANS:
                self._prepared.clear()
            self._prepared[key] = prepared
        if has_outs:
            refuse_overlap(signature, operands, prepared.bytes_spanned, in_place)
        return prepared

    def _prepare(
        self, operands: list[Operand], values: dict[str, Any], in_place: bool, aligned: bool
    ) -> Prepared:
        signature = self.signature
        count = len(signature.inputs)
        dtypes = checked_dtypes(signature, operands)
        inputs = operands[:count]
        strides = [x.strides_under(y.view) for x, y in zip(inputs, signature.inputs, strict=True)]
        given = [item.shape for item in inputs], completed(signature, values, operands), strides
        call = self.plan(*given, in_place, aligned)
        check_layouts(call, operands)
        if in_place and not all(is_ready(operands[n], call.strides_of(n)) for n in (0, count)):
            call = self.plan(*given, False, aligned)  # one of them goes by way of a copy
        spans = [operand.bytes_spanned for operand in operands]
        on_device = [slot for slot, operand in enumerate(operands) if operand.memory is not None]
        return Prepared(call, dtypes[count:], spans, on_device, self._bind(call))

    def _run(
        self,
        prepared: Prepared,
        operands: list[Operand],
        check: Check,
        stream: Any,
        lent: list[Operand],
    ) -> bool:
        """Appends any outputs that it makes to `operands`. Returns whether an index was bad.

        `lent` holds the caller's workspace, if there is one.
        """
        call, on_device = prepared.call, prepared.on_device
        through_host = len(on_device) < len(operands)
        if lent:
            scratch = lent[0].memory, lent[0].offset + -lent[0].offset % self.scratch_alignment
        else:
            scratch = self._own_workspace(call.workspace_bytes, stream)
        if len(operands) == len(self.signature.inputs):
            like = operands[on_device[0]] if on_device else None
            for dtype in prepared.output_dtypes:
                operands.append(self._new_output(call, len(operands), dtype, like, stream))
        regions = [(operand.memory, operand.offset) for operand in operands]
        regions.append(scratch)
        if not through_host:
            return self._launch(prepared, regions, operands + lent, check, False, stream)

        staged = self._stage(call, operands, regions, stream)
        bad_index = self._launch(prepared, regions, operands + lent, check, True, stream)
        for slot, flat in staged.items():
            if slot >= len(self.signature.inputs) and flat.size:
                self._give_back(regions[slot], flat.view(np.uint8))
                if not self._writes_directly(call, slot, out := operands[slot]):
                    out.array[...] = laid_out(flat, out.shape, call.strides_of(slot))
        return bad_index

    def _new_output(
        self, call: Call, slot: int, dtype: np.dtype[Any], like: Operand | None, stream: Any
    ) -> Operand:
        """On the host, unless it is `like` a device array."""
        shape, strides = call.output_shapes[slot - len(call.shapes)], call.strides_of(slot)
        if like is None:
            if slot not in call.views:
                return Operand.of_host(np.empty(shape, dtype))
            flat = np.zeros(span_of(shape, strides), dtype)
            return Operand.of_host(laid_out(flat, shape, strides))
        made = self._empty(shape, dtype, like, stream)
        if not made.has_strides(strides):
            raise TypeError(f"{self.signature.name}: pass out=, with strides {list(strides)}")
        return made

    def _writes_directly(self, call: Call, slot: int, out: Operand) -> bool:
        """To a NumPy array. A device would write back what lies between a view's elements too."""
        may_borrow = slot not in call.views or call.in_place or not self._stages_apart
        return may_borrow and is_ready(out, call.strides_of(slot))

    def _stage(
        self, call: Call, operands: list[Operand], regions: list[Region], stream: Any
    ) -> dict[int, np.ndarray[Any, Any]]:
        """Gives each NumPy array a region. Returns the host memory behind them, by slot."""
        count, staged = len(self.signature.inputs), {}
        for slot, operand in enumerate(operands):
            if operand.memory is not None:
                continue
            if slot < count:
                name = f"{self.signature.name}: {self.signature.inputs[slot].name}"
                staged[slot] = flat_memory(operand, name, call.views.get(slot))
                earlier = (staged[n] for n in staged if n < slot and self._stages_apart)
                if any(np.may_share_memory(staged[slot], other) for other in earlier):
                    staged[slot] = staged[slot].copy()
            elif self._writes_directly(call, slot, operand):
                staged[slot] = flat_memory(operand, "out", call.views.get(slot))
            else:
                span = span_of(operand.shape, call.strides_of(slot))
                staged[slot] = np.empty(span, operand.dtype)
            if call.in_place and slot == count:
                regions[slot] = regions[0]
            else:
                written = slot >= count or (call.in_place and slot == 0)
                regions[slot] = self._borrow(staged[slot].view(np.uint8), slot < count, written)
        return staged

    def _lent(
        self, workspace: Any, prepared: Prepared, operands: list[Operand], stream: Any
    ) -> Operand:
        lent = self._device_operand(workspace, stream)
        size = self._with_slack(prepared.call.workspace_bytes)
        check_workspace(self.signature, lent, size, operands, prepared.bytes_spanned)
        return lent

    @abstractmethod
    def _device_operand(self, array: Any, stream: Any) -> Operand:
        """Describes a device array, or raises TypeError."""

    @abstractmethod
    def _stream(self, stream: Any, arrays: Sequence[Any]) -> Any:
        """Where this call's work is to be enqueued."""

    @abstractmethod
    def _bind(self, call: Call) -> Any:
        """The call's launches with all that does not depend on the arrays looked up."""

    @abstractmethod
    def _empty(self, shape: Shape, dtype: np.dtype[Any], like: Operand, stream: Any) -> Operand:
        """A new device array of the same kind as `like`."""

    @abstractmethod
    def _own_workspace(self, size: int, stream: Any) -> Region: ...

    @abstractmethod
    def _borrow(self, host: np.ndarray[Any, Any], read: bool, written: bool) -> Region:
        """Device memory that stands for some host bytes during one call."""

    @abstractmethod
    def _give_back(self, region: Region, host: np.ndarray[Any, Any]) -> None:
        """Makes what a kernel wrote to borrowed memory visible in `host`."""

    @abstractmethod
    def _to_host(self, operand: Operand) -> np.ndarray[Any, Any]:
        """An input's values."""

    @abstractmethod
    def _launch(
        self,
        prepared: Prepared,
        regions: list[Region],
        operands: list[Operand],
        check: Check,
        wait: bool,
        stream: Any,
    ) -> bool:
        """Enqueues the launches; if `check`, waits and says whether an index was bad.

        The operands end with the caller's workspace, if there is one.
        """
