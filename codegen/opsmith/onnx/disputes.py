"""Where a real run can give another shape than ONNX's inference does.

Each rule takes a node and the shape that is expected of it. It yields the shapes that ONNX Runtime
or the standard's text would give, with "" for an extent that could be anything.
tests/test_onnx_disputes.py holds them to ONNX Runtime.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from opsmith.onnx.shapes import Extents
from opsmith.ops.onnx_node import Node, SkipError

Rivals = Iterator[Extents | None]  # None: even the rank could differ
_PRECISIONS = (np.float32, np.float64)
_NO_END = (2**31 - 1, 2**63 - 1)


def rival_shapes(node: Node, expected: Extents) -> list[Extents | None]:
    try:
        with np.errstate(all="raise"):
            return list(_RULES[node.op](node, expected)) if node.op in _RULES else []
    except (SkipError, ArithmeticError, LookupError, TypeError, ValueError):
        return [[""] * len(expected)]  # the node is invalid, so it promises nothing


def _constant(node: Node, position: int) -> Any:
    """Flattened; None if the input is left out, empty or computed."""
    found = node.inputs[position] if node.has(position) else None
    if found is None or found.constant is None or not found.constant.size:
        return None
    return found.constant.reshape(-1)


def _with(shape: Extents, changes: dict[int, int | str]) -> Extents:
    changed = list(shape)
    for axis, extent in changes.items():
        changed[axis] = extent
    return changed


class _Window(NamedTuple):
    size: int
    taps: int
    span: int  # from the first tap to the last
    stride: int
    before: int
    after: int


def _windows(node: Node, rank: int, kernel: Extents) -> Iterator[tuple[int, _Window]]:
    """For each dim where the input's extent and the kernel's are baked."""
    count = rank - 2
    strides, dilations = (node.listed(key) or [1] * count for key in ("strides", "dilations"))
    is_automatic = node.attributes.get("auto_pad") in ("valid", "same_upper", "same_lower")
    pads = node.listed("pads") if node.listed("pads") and not is_automatic else [0] * 2 * count
    for n, (size, taps) in enumerate(zip(node.shape(0, rank)[2:], kernel, strict=True)):
        if isinstance(size, int) and isinstance(taps, int):
            span = (taps - 1) * dilations[n] + 1
            yield 2 + n, _Window(size, taps, span, strides[n], pads[n], pads[count + n])


def _pads_the_same(node: Node) -> bool:
    return node.attributes.get("auto_pad") in ("same_upper", "same_lower")


def _pool(node: Node, expected: Extents) -> Rivals:
    """ONNX Runtime pads for SAME as if nothing were dilated, and always heeds `ceil_mode`."""
    counts: dict[int, int | str] = {}
    for dim, window in _windows(node, len(expected), [*node.listed("kernel_shape")]):
        size, taps, span, stride, before, after = window
        if _pads_the_same(node):
            padding = (size - 1) // stride * stride + taps - size
            before = int((padding + (node.attributes["auto_pad"] == "same_lower")) / 2)
            after = padding - before
        room = size + before + after - span
        if node.attributes.get("ceil_mode"):
            count = -(-room // stride) + 1
            counts[dim] = count - ((count - 1) * stride >= size + before)
        else:  # releases round a negative quotient differently
            counts[dim] = room // stride + 1 if room >= 0 else ""
    yield _with(expected, counts)


def _conv_transpose(node: Node, expected: Extents) -> Rivals:
    """For SAME, ONNX Runtime cuts the result to the input times the stride, but never grows it."""
    if _pads_the_same(node) and not node.listed("output_shape"):
        rank = len(expected)
        kernel: Extents = [*node.listed("kernel_shape")] or node.shape(1, rank)[2:]
        extras = node.listed("output_padding") or [0] * rank
        sizes: dict[int, int | str] = {
            dim: (x.size - 1) * x.stride + min(x.span + extras[dim - 2], x.stride)
            for dim, x in _windows(node, rank, kernel)
        }
        yield _with(expected, sizes)


def _resize(node: Node, expected: Extents) -> Rivals:
    """ONNX Runtime scales in float32, where 480 * 0.7 is 336. In float64 it is just under that."""
    axes = node.listed("axes") or list(range(len(expected)))
    extents = [node.shape(0, len(expected))[axis] for axis in axes]
    has_roi = len(node.inputs) > 2
    scales = node.attributes.get("scales") or _constant(node, 1 + has_roi)
    if scales is not None:
        for real in _PRECISIONS:
            scaled: dict[int, int | str] = {
                axis: int(real(extent) * real(scale))
                for axis, extent, scale in zip(axes, extents, scales, strict=True)
                if isinstance(extent, int)
            }
            yield _with(expected, scaled)
        if node.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize":
            yield _with(expected, dict.fromkeys(_cropped(node, axes), ""))
    elif node.attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        for real in _PRECISIONS:
            yield _with(expected, dict(zip(axes, _in_proportion(node, extents, real), strict=True)))
        if min(axes) < 0:  # which ONNX Runtime passes over here
            yield _with(expected, dict.fromkeys(axes, ""))


def _cropped(node: Node, axes: list[int]) -> list[int]:
    """The standard's text scales only the region of interest; its inference scales the whole."""
    if (roi := _constant(node, 1)) is None:
        return axes
    return [axis for n, axis in enumerate(axes) if roi[len(axes) + n] - roi[n] != 1]


def _in_proportion(node: Node, extents: Extents, real: Any) -> Extents:
    sizes = _constant(node, 3)
    if sizes is None or not all(isinstance(extent, int) for extent in extents):
        return [""] * len(extents)
    choose = min if node.attributes["keep_aspect_ratio_policy"] == "not_larger" else max
    scale = choose(real(size) / real(extent) for size, extent in zip(sizes, extents, strict=True))
    return [math.floor(float(scale * real(extent)) + 0.5) for extent in extents]


def _range(node: Node, expected: Extents) -> Rivals:
    """A count of floats depends on the precision of the difference and of the quotient."""
    start, limit, delta = (_constant(node, position) for position in range(3))
    if all(x is not None and x.dtype.kind not in "iu" for x in (start, limit, delta)):
        own = start.dtype
        for difference, quotient in ((own, own), (own, float), (float, float)):
            length = limit.astype(difference) - start.astype(difference)
            yield [max(math.ceil((length.astype(quotient) / delta.astype(quotient)).item()), 0)]


def _slice(node: Node, expected: Extents) -> Rivals:
    """ONNX Runtime reads the largest integer as "to the end", even where the step is negative."""
    ends, axes, steps = (_constant(node, position) for position in (2, 3, 4))
    if ends is not None and steps is not None:
        slices = zip(range(len(ends)) if axes is None else axes, ends, steps, strict=True)
        open_axes = (int(axis) for axis, end, step in slices if step < 0 and int(end) in _NO_END)
        yield _with(expected, dict.fromkeys(open_axes, ""))


def _squeeze(node: Node, expected: Extents) -> Rivals:
    """With an empty list of axes, ONNX Runtime drops every extent of 1, and inference none."""
    axes = node.numbers(1) if node.has(1) else node.attributes.get("axes")
    if axes == [] and any(extent == 1 or isinstance(extent, str) for extent in expected):
        yield None


def _prelu(node: Node, expected: Extents) -> Rivals:
    """ONNX Runtime also broadcasts the input to the slope."""
    if node.rank(1) is None:
        return
    pairs = zip_longest(reversed(expected), reversed(node.shape(1)), fillvalue=1)
    yield [slope if x == 1 and isinstance(slope, int) else x for x, slope in pairs][::-1]


def _einsum(node: Node, expected: Extents) -> Rivals:
    """ONNX Runtime broadcasts an extent of 1; inference takes the first that has the label."""
    terms = str(node.attributes["equation"]).replace(" ", "").partition("->")[0].split(",")
    extents: defaultdict[str, set[int | str]] = defaultdict(set)
    for position, term in enumerate(terms):
        shape, (head, _, tail) = node.shape(position), term.partition("...")
        dots = [str(n) for n in range(len(shape) - len(head + tail), 0, -1)]
        for label, extent in zip([*head, *dots, *tail], shape, strict=True):
            extents[label].add(extent)
    if any(1 in found and len(found) > 1 for found in extents.values()):
        yield ["" if extent == 1 else extent for extent in expected]


def _non_zero(node: Node, expected: Extents) -> Rivals:
    """ONNX Runtime takes a scalar for a vector."""
    if node.rank() == 0:
        yield [1, *expected[1:]]


_RULES: dict[str, Callable[[Node, Extents], Rivals]] = {
    "AveragePool": _pool,
    "ConvTranspose": _conv_transpose,
    "Einsum": _einsum,
    "LpPool": _pool,
    "MaxPool": _pool,
    "NonZero": _non_zero,
    "PRelu": _prelu,
    "Range": _range,
    "Resize": _resize,
    "Slice": _slice,
    "Squeeze": _squeeze,
    "Upsample": _resize,
}
