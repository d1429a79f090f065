"""A model's nodes as the families see them. Every name in a model is untrusted text."""

from __future__ import annotations

import importlib.util
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opsmith.errors import DeviceError, UsageError
from opsmith.ops.onnx_node import Node
from opsmith.spec import fields, words

_PLACEHOLDER = re.compile(r"(?i)\W*(none|null|unknown|unk_*\d*|\d*)\W*")
# These stand for unknown extents, and for run-time attributes.
_OUR_NAMES = re.compile(r"[di]\d+|image_channels|axes|(image|kernel)_shape\d")


@dataclass(frozen=True, eq=False)
class Site:
    """A node in its place."""

    name: str  # unique in the model
    node: Node
    proto: Any
    scope: Any
    reads_shape: bool  # its first input is the result of a Shape
    is_disputed: bool = False  # runtimes disagree on the shape of its result


class Graph:
    def __init__(self, path: Path, dims: Mapping[str, int], may_lack_dims: bool = False) -> None:
        if importlib.util.find_spec("onnx") is None:
            raise DeviceError('onnx is missing: run `pip install ".[onnx]"` in the checkout')
        from opsmith.onnx import inference, loading
        from opsmith.onnx.shapes import extents_of

        self.path, self.dims, self._safe_names = path, dims, dict[str, str]()
        try:
            self.model = loading.load(path)
            inferred = inference.Inference(self.model, path.parent, dims)
            shapes = filter(None, map(extents_of, inferred.declared.values()))
            self.dim_names = {n for shape in shapes for n in shape if isinstance(n, str) and n}
            self.sites = list(self._sites(inferred.sites, inferred.disputed))
        except OSError:
            raise
        except Exception as error:  # protobuf and onnx each have their own
            reason = words.quote(str(error))
            raise UsageError(f"{path} is damaged or not an ONNX model: {reason}") from None
        if not may_lack_dims:
            check_dims(dims, self.dim_names)

    def nodes(self) -> Iterator[tuple[str, Node]]:
        """Each with its name. The op of another domain is prefixed with that."""
        return ((site.name, site.node) for site in self.sites)

    def constant(self, site: Site, position: int) -> Any:
        """A node's input, however large, or None unless the model fixes it."""
        from opsmith.onnx.constants import read_table

        found = site.node.inputs[position] if site.node.has(position) else None
        if found is None or found.constant is not None:
            return found and found.constant
        tensor = site.scope.tensors.get(site.proto.input[position])
        return None if tensor is None else read_table(tensor, self.path.parent)

    def _sites(self, placed: list[tuple[Any, Any]], disputed: set[str]) -> Iterator[Site]:
        from opsmith.onnx.loading import op_of
        from opsmith.onnx.nodes import node_of

        counts: Counter[int] = Counter()  # of the nodes of each graph
        taken: set[str] = set()
        for number, (proto, scope) in enumerate(placed):
            op = op_of(proto)
            name = str(proto.name or f"{op} #{counts[id(scope)]}")
            counts[id(scope)] += 1
            while name in taken:
                name += f" #{number}"
            taken.add(name)
            node = node_of(proto, scope.types, scope.values, self._safe_name)
            reads_shape = bool(proto.input) and scope.makers.get(proto.input[0]) == "Shape"
            yield Site(name, node, proto, scope, reads_shape, not disputed.isdisjoint(proto.output))

    def _safe_name(self, given: str) -> str:
        """An identifier, or "" for a name that says nothing."""
        if given not in self.dim_names or _PLACEHOLDER.fullmatch(given):
            return ""
        if given not in self._safe_names:
            name = re.sub(r"[^A-Za-z0-9]+", "_", given).strip("_")[:40]
            while not _is_usable(name) or name in self._safe_names.values():
                name = f"dim_{name}" if len(name) < 48 else f"dim_{len(self._safe_names)}"
            self._safe_names[given] = name
        return self._safe_names[given]


def check_dims(dims: Mapping[str, int], declared: set[str]) -> None:
    for name in dims.keys() - declared:
        known = ", ".join(sorted(map(words.quote, declared))) or "none"
        raise UsageError(f"--dim: the model has no dim {name!r}; it has {known}")


def _is_usable(name: str) -> bool:
    try:
        fields.parse_size(name)
    except ValueError:
        return False
    return not _OUR_NAMES.fullmatch(name)
