"""What a family's three on-demand modules define. `keys` is always that family's own class.

Only `oracle` is required.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    from numpy.random import Generator

    from opsmith.ops.onnx_node import Node
    from opsmith.ops.oracle import Array, Chance, Flavour, Reference, Sizes
    from opsmith.ops.peers import OnnxNode, TorchOp
    from opsmith.plan.model import Tensor


@runtime_checkable
class Oracle(Protocol):
    """The right answers in NumPy, sharing nothing with the plans.

    If an output takes much arithmetic, `terms(keys, sizes)` says how much, to keep calls small.
    If a spec can make a promise that is false, `flaw(keys)` says how, or gives None.
    If a call can, `has_promise(keys)` is true, and the flavour "clashing" breaks it.
    """

    def propose(
        self, keys: Any, sizes: dict[str, Any], fixed: Collection[str], chance: Chance | None, /
    ) -> None:
        """Changes the `sizes` that are not `fixed`, so that a call is likely to be valid."""

    def values(
        self,
        keys: Any,
        tensor: Tensor,
        count: int,
        sizes: Sizes,
        rng: Generator,
        flavour: Flavour,
        /,
    ) -> Array:
        """Random elements for an input."""

    def reference(self, keys: Any, inputs: Sequence[Array], sizes: Sizes, /) -> Reference:
        """Each output, with how far from it a kernel may be."""


@runtime_checkable
class SummingOracle(Protocol):
    def long_sums(self, keys: Any, inputs: int, /) -> Iterator[dict[str, Any]]:
        """Run-time values that put about so many inputs into few sums."""


@runtime_checkable
class Peers(Protocol):
    """The same call in the libraries that it is timed beside; None where one lacks it."""

    def pytorch(
        self, keys: Any, inputs: Sequence[Array], out: Array, sizes: Sizes, /
    ) -> TorchOp | None: ...

    def onnx(
        self, keys: Any, inputs: Sequence[Array], out: Array, sizes: Sizes, /
    ) -> OnnxNode | None: ...


@runtime_checkable
class Translator(Protocol):
    OPS: Mapping[str, str]  # ours, by ONNX's names
    ATTRIBUTES: tuple[str, ...]  # that it understands; a node with another is skipped

    def translate(self, node: Node, /) -> dict[str, Any]:
        """The keys of a kernel for the node. Raises SkipError if there can be none."""
