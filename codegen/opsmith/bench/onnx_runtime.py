"""ONNX Runtime as a peer: a model of one node, with its tensors bound where they are used."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from opsmith.ops.oracle import Array
from opsmith.support import support

_OPSET = 22
_WEBGPU_OPSET = 21  # that provider lacks the pools of the next

_Ready = tuple[Callable[[], object], Array]  # what runs it to its end, and its first result


def _kind(array: Array) -> Any:
    return helper.np_dtype_to_tensor_dtype(array.dtype)


class OneNode:
    def __init__(self, node: Any, inputs: Sequence[Array], out: Array) -> None:
        names = [f"input{entry}" if isinstance(entry, int) else entry for entry in node.inputs]
        self._out = np.asarray(out, order="C")  # as ONNX Runtime writes it
        self._feeds = {
            name: np.ascontiguousarray(inputs[entry])
            for name, entry in zip(names, node.inputs, strict=True)
            if isinstance(entry, int)
        }
        self._graph = helper.make_graph(
            [helper.make_node(node.op, names, ["out"], **node.attributes)],
            node.op,
            [helper.make_tensor_value_info(x, _kind(y), y.shape) for x, y in self._feeds.items()],
            [helper.make_tensor_value_info("out", _kind(out), out.shape)],
            [numpy_helper.from_array(array, name) for name, array in node.constants.items()],
        )

    def _model(self, opset: int) -> bytes:
        opsets = [helper.make_opsetid("", opset)]
        return bytes(
            helper.make_model(self._graph, opset_imports=opsets, ir_version=10).SerializeToString()
        )

    def on_cpu(self, threads: int | None) -> _Ready:
        options, result = _quiet_options(), np.zeros_like(self._out)
        options.intra_op_num_threads = threads or 0
        session = onnxruntime.InferenceSession(
            self._model(_OPSET), options, ["CPUExecutionProvider"]
        )
        binding = session.io_binding()
        for name, array in [*self._feeds.items(), ("out", result)]:
            bind = binding.bind_output if name == "out" else binding.bind_input
            bind(name, "cpu", 0, _kind(array), array.shape, array.ctypes.data)

        def run(alive: object = (self._feeds, result)) -> None:
            session.run_with_iobinding(binding)

        run()
        return run, result

    def on_webgpu(self, adapter: Any, layout: str) -> _Ready:
        """It picks an adapter for itself, so it is timed only where there is no choice."""
        if support("webgpu_devices").adapters()[0] is not adapter:
            raise RuntimeError("it might run on another adapter")
        options = _quiet_options()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        options.add_provider_for_devices(_webgpu(), {"preferredLayout": layout, "enableInt64": "1"})
        session = onnxruntime.InferenceSession(
            self._model(_WEBGPU_OPSET), options, enable_fallback=False
        )

        def placed(array: Array) -> Any:
            value = session.create_ortvalue_from_shape_and_type(array.shape, _kind(array), "webgpu")
            value.update_inplace(np.ascontiguousarray(array))
            return value

        binding, out = session.io_binding(), placed(np.zeros_like(self._out))
        inputs, word = {x: placed(y) for x, y in self._feeds.items()}, placed(np.zeros(1, np.int32))
        for name, value in inputs.items():
            binding.bind_ortvalue_input(name, value)
        binding.bind_ortvalue_output("out", out)

        def run(alive: object = (inputs, out)) -> None:
            session.run_with_iobinding(binding)
            word.numpy()  # which waits for the queue, as Opsmith's turn does

        run()
        return run, out.numpy()


def _quiet_options() -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


@cache
def _webgpu() -> list[Any]:
    import onnxruntime_ep_webgpu as plugin

    os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    return [x for x in onnxruntime.get_ep_devices() if x.ep_name == plugin.get_ep_name()][:1]
