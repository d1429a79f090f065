"""Making each peer ready to time: built, warmed up, and with its first result at hand."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from opsmith.bench.stage import Stage, from_torch, is_installed, to_torch
from opsmith.bench.timing import Timed
from opsmith.ops.oracle import Array, Sizes
from opsmith.planner import Planned

PEERS = ("PyTorch", "torch.compile", "ONNX Runtime")
_SMALL_BYTES = 8 << 20  # up to which one thread is worth a second run of torch.compile


class UnavailableError(Exception):
    """A peer cannot serve this row; the message says why."""


@dataclass(frozen=True)
class Way:
    """One of a peer's ways to do the op. The quickest stands for it."""

    name: str
    run: Callable[[], object]
    result: Array
    torch_threads: int | None = None
    is_deterministic: bool = False  # PyTorch is asked for that

    def timed(self, clock: Callable[[Callable[[], object]], Timed]) -> Timed:
        timed = clock(self.run)

        def with_its_settings() -> float:
            with _torch_threads(self.torch_threads), _deterministic(self.is_deterministic):
                return timed()

        return with_its_settings


@contextmanager
def _torch_threads(count: int | None) -> Iterator[None]:
    if count is None:
        yield
        return
    import torch

    usual = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


@contextmanager
def _deterministic(is_wanted: bool) -> Iterator[None]:
    if not is_wanted:
        yield
        return
    import torch

    torch.use_deterministic_algorithms(True)
    torch._C._set_deterministic_fill_uninitialized_memory(False)  # which would only slow it
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def _way_name(how: str, threads: int | None) -> str:
    return ", ".join(filter(None, [how, "one thread" if threads else ""])) or "as usual"


@dataclass
class Peers:
    item: Planned
    stage: Stage
    inputs: Sequence[Array]
    out: Array
    sizes: Sizes

    def __post_init__(self) -> None:
        self._tensors: list[Any] = []

    def builders(self) -> dict[str, Callable[[], Iterator[Way]]]:
        return dict(zip(PEERS, (self._eager, self._compiled, self._onnx), strict=True))

    def _described(self, peer: str) -> Any:
        describe = getattr(self.item.family.peers, peer)
        op = describe(self.item.keys, self.inputs, self.out, self.sizes)
        if op is None:
            raise UnavailableError("it has no such op")
        return op

    def _torch_op(self) -> Any:
        if not is_installed("torch"):
            raise UnavailableError("it is not installed")
        if not (device := self.stage.torch_device):
            raise UnavailableError("it does not run on this backend's devices")
        self._tensors = self._tensors or [to_torch(array, device) for array in self.inputs]
        import torch

        torch.backends.cudnn.benchmark = True
        with torch.device(device):
            return self._described("pytorch")

    @property
    def _thread_counts(self) -> tuple[int | None, ...]:
        return (None, 1) if self.stage.torch_device == "cpu" else (None,)

    @property
    def _is_in_place(self) -> bool:
        return "in_place" in self.item.keys.workload

    def _refuse_in_place(self) -> None:
        if self._is_in_place:
            raise UnavailableError("it is not timed in place")

    def _eager(self) -> Iterator[Way]:
        usual, is_deterministic = self._torch_op(), self.item.keys.deterministic
        for how, op in {"": usual, **usual.others}.items():
            run = partial(op.function, *self._tensors)
            try:
                with _deterministic(is_deterministic):
                    out = run()
            except RuntimeError:
                if op is usual:
                    raise
                continue  # it lacks this dtype or device
            if op.into and not self._is_in_place:
                run = partial(op.into, out, *self._tensors)
                run()
            result = from_torch(out, self.out.dtype)
            if self._is_in_place:
                data = self._tensors[0].clone()
                run = partial(op.into, data, data, *self._tensors[1:])
            for threads in self._thread_counts:
                yield Way(_way_name(how, threads), run, result, threads, is_deterministic)

    def _compiled(self) -> Iterator[Way]:
        self._refuse_in_place()
        op = self._torch_op()
        import torch

        torch.compiler.reset()
        run = partial(torch.compile(op.function, dynamic=False, fullgraph=True), *self._tensors)
        is_small = sum(array.nbytes for array in (*self.inputs, self.out)) <= _SMALL_BYTES
        for threads in self._thread_counts if is_small else (None,):
            with _torch_threads(threads):
                result = from_torch(run(), self.out.dtype)
            yield Way(_way_name("", threads), run, result, threads)

    def _onnx(self) -> Iterator[Way]:
        self._refuse_in_place()
        if not (is_installed("onnxruntime") and is_installed("onnx")):
            raise UnavailableError("it is not installed")
        if self.stage.torch_device == "cuda":
            raise UnavailableError("only its CPU and WebGPU providers are timed")
        if not (self.stage.torch_device or is_installed("onnxruntime_ep_webgpu")):
            raise UnavailableError("its WebGPU provider, onnxruntime-ep-webgpu, is not installed")
        from opsmith.bench.onnx_runtime import OneNode

        model = OneNode(self._described("onnx"), self.inputs, self.out)
        if self.stage.torch_device:
            yield from (Way(_way_name("", n), *model.on_cpu(n)) for n in (None, 1))
        else:
            adapter = self.stage.kernel.adapter
            yield from (Way(x, *model.on_webgpu(adapter, x)) for x in ("NCHW", "NHWC"))
