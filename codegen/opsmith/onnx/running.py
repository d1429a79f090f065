"""Running a model in ONNX Runtime, to see the values that its nodes take and give."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import onnx
from ml_dtypes import bfloat16
from onnx import helper

from opsmith.errors import DeviceError, UsageError
from opsmith.onnx.graph import Graph, Site
from opsmith.onnx.loading import attributes_of, every_node, op_of, opsets_of, subgraphs
from opsmith.onnx.shapes import extents_of
from opsmith.spec import words

Values = dict[str, Any]

# A model does not say which inputs it takes, so these are tried in turn.
_EXTENTS, _BATCHES, _INTEGER_LIMITS = (16, 32, 64, 224, 8, 1), (2, 1), (8, 2)
_FEW = 8  # elements, up to which floats are settings such as a speed


class RunError(Exception):
    """ONNX Runtime's message."""


class LoadError(RunError):
    """No inputs would help."""


def invented_inputs(graph: Graph) -> Iterator[Values]:
    main, random = graph.model.graph, np.random.default_rng(0)
    defaults = {tensor.name for tensor in main.initializer}
    wanted = {item.name: item.type for item in main.input if item.name not in defaults}
    shapes = {name: extents_of(kind) for name, kind in wanted.items()}
    for name in (name for name, shape in shapes.items() if shape is None):
        raise UsageError(f"the input {words.quote(name)} has no rank: give it with --inputs")
    leading = {shape[0] for shape in shapes.values() if shape and shape[1:]} - {"", 0}
    inner = {n for shape in shapes.values() for n in (shape or ())[1:]}
    for extent, batch, limit in product(_EXTENTS, _BATCHES, _INTEGER_LIMITS):
        feeds = {}
        for name, shape in shapes.items():
            sizes = []
            for dim, n in enumerate(shape or ()):
                # A matrix's rows may be a graph's nodes, which indices must find.
                is_batch = dim == 0 and (
                    batch == 1 or n not in inner | leading or len(shape or ()) > 2
                )
                free = batch if is_batch else extent
                sizes.append(graph.dims.get(n, free) if isinstance(n, str) else n or free)
            feeds[name] = _invented(random, wanted[name], sizes, limit)
        yield feeds


def _invented(random: np.random.Generator, kind: Any, shape: Sequence[int], limit: int) -> Any:
    dtype = helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type)
    if np.prod(shape) <= _FEW:
        return np.full(shape, limit - 1 if dtype.kind in "iu" else 1, dtype)
    if dtype.kind in "iub":
        return random.integers(0, limit, shape).astype(dtype)
    return random.normal(0, 0.5, shape).astype(dtype)


class Watcher:
    """Gives the values around some sites. A subgraph is run by itself, as for a first turn."""

    def __init__(self, graph: Graph, sites: Iterable[Site]) -> None:
        if importlib.util.find_spec("onnxruntime") is None:
            raise DeviceError("--check needs ONNX Runtime: run `pip install onnxruntime`")
        self._graph, self._sites = graph, list(sites)
        self._opset = opsets_of(graph.model).get("", 1)
        self._watched = {name for site in self._sites for name in site.proto.output}
        # ONNX Runtime gives no arrays of this type, so these come by way of float32.
        self._bfloat16 = {
            name: f"{name} as float32"
            for site in self._sites
            for name in (*site.proto.input, *site.proto.output)
            if name in site.scope.types
            and site.scope.types[name].tensor_type.elem_type == onnx.TensorProto.BFLOAT16
        }

    def watch(self, trials: Iterable[Values]) -> dict[Site, Values]:
        return dict(self._run(self._graph.model.graph, self._graph.model.graph.input, trials))

    def _holds_a_site(self, graph: Any) -> bool:
        return any(self._watched.intersection(node.output) for node in every_node(graph.node))

    def _run(
        self, graph: Any, inputs: Iterable[Any], trials: Iterable[Values]
    ) -> Iterator[tuple[Site, Values]]:
        own = [site for site in self._sites if site.scope.graph is graph]
        bodies = [
            (x, body) for x in graph.node for body in subgraphs(x) if self._holds_a_site(body)
        ]
        names = {name for site in own for name in (*site.proto.input, *site.proto.output)}
        names |= {name for node, body in bodies for name in (*node.input, *_captured(body))}
        values = self._values(graph, inputs, names - {""}, trials)
        yield from ((site, values) for site in own)
        for node, body in bodies:
            try:
                feeds = {name: values[name] for name in _captured(body)} | _first_turn(
                    node, body, values, self._opset
                )
                yield from self._run(body, map(_described, feeds, feeds.values()), [feeds])
            except (RunError, IndexError):  # these inputs do not lead there
                continue

    def _values(
        self, graph: Any, inputs: Iterable[Any], names: set[str], trials: Iterable[Values]
    ) -> Values:
        import onnxruntime

        model, inputs = self._graph.model, list(map(_unshaped, inputs))
        wanted = sorted(names | {item.name for item in graph.output[:1]})
        fetched = [self._bfloat16.get(name, name) for name in wanted]
        outputs = [onnx.ValueInfoProto(name=name) for name in fetched]
        bare = helper.make_graph(graph.node, "watched", inputs, outputs, graph.initializer)
        bare.node.extend(
            helper.make_node("Cast", [name], [wide], to=onnx.TensorProto.FLOAT)
            for name, wide in zip(wanted, fetched, strict=True)
            if name != wide
        )
        bare.sparse_initializer.extend(graph.sparse_initializer)
        # ONNX Runtime refuses the newest version, which only adds types, and needs 4 or more here.
        version = min(max(model.ir_version, 4), 10)
        made = helper.make_model(bare, opset_imports=model.opset_import, ir_version=version)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.enable_cpu_mem_arena = 4, False
        folder = str(self._graph.path.absolute().parent)
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", folder
        )
        try:
            session = onnxruntime.InferenceSession(
                made.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # it has many of its own
            raise LoadError(error) from None
        failures = []
        for feeds in trials:
            try:
                given = {item.name: feeds[item.name] for item in inputs if item.name in feeds}
                found = zip(wanted, session.run(fetched, given), strict=True)
                return {k: x.astype(bfloat16) if k in self._bfloat16 else x for k, x in found}
            except Exception as error:
                failures.append(error)
        raise RunError(failures[0])


def _unshaped(item: Any) -> Any:
    if not item.type.HasField("tensor_type"):
        return item
    return helper.make_tensor_value_info(item.name, item.type.tensor_type.elem_type, None)


def _described(name: str, value: Any) -> Any:
    if not isinstance(value, list):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(value.dtype), None
        )
    dtype = value[0].dtype if value else np.dtype(np.float32)
    return helper.make_tensor_sequence_value_info(
        name, helper.np_dtype_to_tensor_dtype(dtype), None
    )


def _captured(graph: Any) -> set[str]:
    """The values that a subgraph takes from around it."""
    read = {name for node in graph.node for name in node.input} | {x.name for x in graph.output}
    read |= {name for node in graph.node for body in subgraphs(node) for name in _captured(body)}
    own = {item.name for item in (*graph.input, *graph.initializer)}
    return read - own - {name for node in graph.node for name in node.output} - {""}


def _first_turn(node: Any, body: Any, values: Mapping[str, Any], opset: int) -> Values:
    given: list[Any] = [values.get(name) for name in node.input]
    if op_of(node) == "Loop":
        given[:2] = np.array(0), np.array(True)
    elif op_of(node) == "Scan":
        if opset < 9:  # its inputs start with the sequences' lengths, and each has a batch axis
            given = [x[0, ...] for x in given[1:]]
        count = attributes_of(node)["num_scan_inputs"]
        axes = attributes_of(node).get("scan_input_axes", [0] * count)
        given[-count:] = [
            np.asarray(np.take(x, 0, axis)) for x, axis in zip(given[-count:], axes, strict=True)
        ]
    return {item.name: value for item, value in zip(body.input, given, strict=False)}
