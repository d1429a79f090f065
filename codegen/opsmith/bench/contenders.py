"""Making each peer ready to time: built, warmed up, and with its first result at hand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith.bench.stage import Stage, from_torch, is_installed, to_torch
from opsmith.ops.oracle import Array, Sizes
from opsmith.planner import Planned

Ready = tuple[Callable[[], object], Array]
PEERS = ("PyTorch", "torch.compile", "ONNX Runtime")
_OPSET = 22


class UnavailableError(Exception):
    """A peer cannot serve this row; the message says why."""


@dataclass
class Peers:
    item: Planned
    stage: Stage
    inputs: Sequence[Array]
    out: Array
    sizes: Sizes

    def __post_init__(self) -> None:
        self._tensors: list[Any] = []

    def builders(self) -> dict[str, Callable[[], Ready]]:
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
        device = self.stage.torch_device
        self._tensors = self._tensors or [to_torch(array, device) for array in self.inputs]
        import torch

        with torch.device(device):
            return self._described("pytorch")

    def _eager(self) -> Ready:
        op = self._torch_op()
        out = op.function(*self._tensors)
        if op.into is None:
            return lambda: op.function(*self._tensors), from_torch(out, self.out.dtype)
        op.into(out, *self._tensors)
        return lambda: op.into(out, *self._tensors), from_torch(out, self.out.dtype)

    def _compiled(self) -> Ready:
        op = self._torch_op()
        import torch

        torch.compiler.reset()
        compiled = torch.compile(op.function, dynamic=False, fullgraph=True)
        return lambda: compiled(*self._tensors), from_torch(
            compiled(*self._tensors), self.out.dtype
        )

    def _onnx(self) -> Ready:
        if not (is_installed("onnxruntime") and is_installed("onnx")):
            raise UnavailableError("it is not installed")
        if self.stage.torch_device != "cpu":
            raise UnavailableError("only its CPU provider is timed")
        import onnxruntime
        from onnx import helper, numpy_helper

        node = self._described("onnx")
        names = [f"input{entry}" if isinstance(entry, int) else entry for entry in node.inputs]
        feeds = {
            name: np.ascontiguousarray(self.inputs[entry])
            for name, entry in zip(names, node.inputs, strict=True)
            if isinstance(entry, int)
        }
        result = np.zeros_like(self.out)

        def declared(name: str, array: Array) -> Any:
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            return helper.make_tensor_value_info(name, kind, array.shape)

        graph = helper.make_graph(
            [helper.make_node(node.op, names, ["out"], **node.attributes)],
            self.item.plan.name,
            [declared(name, array) for name, array in feeds.items()],
            [declared("out", result)],
            [numpy_helper.from_array(array, name) for name, array in node.constants.items()],
        )
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=10
        )
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        binding = session.io_binding()
        for name, array in [*feeds.items(), ("out", result)]:
            bind = binding.bind_output if name == "out" else binding.bind_input
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            bind(name, "cpu", 0, kind, array.shape, array.ctypes.data)

        def run(alive: object = (feeds, result)) -> None:
            session.run_with_iobinding(binding)

        run()
        return run, result
