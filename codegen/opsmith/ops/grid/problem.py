"""A grid sample as samples, each with the `cells` of an image and the `points` of a grid."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from opsmith.dtypes import DType, arithmetic_type
from opsmith.ops.grid.keys import GridKeys
from opsmith.ops.images import AXIS_NAMES, EXTENT_NAMES
from opsmith.ops.launching import LONGEST_PLAIN_SUM, MOST_LANES, Launchable, widest_pack
from opsmith.plan.code import Pack
from opsmith.plan.expr import Value, all_of, always, at_most, equal, maximum, named, product
from opsmith.plan.model import Buffer, Requirement, Signature, Tensor, buffers_of, size_of

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}


@dataclass(frozen=True)
class Grid:
    keys: GridKeys

    @property
    def is_gradient(self) -> bool:
        return self.keys.op == "grid_sample_grad"

    @property
    def is_channels_last(self) -> bool:
        return self.keys.layout == "nhwc"

    @property
    def dims(self) -> int:
        return len(self.keys.spatial_dims)

    @property
    def taps(self) -> int:
        """Along each axis."""
        return _TAPS[self.keys.mode]

    @property
    def corners(self) -> int:
        """The cells that one point reads."""
        return int(self.taps**self.dims)

    @property
    def x(self) -> Tensor:
        return Tensor("x", self.keys.dtype, tuple(map(size_of, self.keys.extents)))

    @property
    def grid(self) -> Tensor:
        return Tensor("grid", self.keys.dtype, tuple(map(size_of, self.keys.grid_extents)))

    @property
    def sampled(self) -> Tensor:
        shape = self.keys.with_spatial(self.x.dims, self.grid.dims[1:-1])
        return Tensor("grad" if self.is_gradient else "out", self.keys.dtype, shape)

    @property
    def by_x(self) -> Tensor:
        return Tensor("out", self.keys.dtype, self.x.shape)

    @property
    def by_grid(self) -> Tensor:
        return Tensor("grid_grad", self.keys.dtype, self.grid.shape)

    @property
    def sizes(self) -> dict[str, Value]:
        """Of the image, in the order of a point's coordinates."""
        extents = self.keys.spatial(self.x.dims)[::-1]
        names = (EXTENT_NAMES[axis] for axis in reversed(AXIS_NAMES))
        return {name: named(name, size) for name, size in zip(names, extents, strict=False)}

    @property
    def samples(self) -> Value:
        return named("samples", self.x.dims[0])

    @property
    def channels(self) -> Value:
        return named("channels", self.x.dims[self.keys.channel_dim])

    @property
    def cells(self) -> Value:
        return named("cells", product(self.sizes.values()))

    @property
    def points(self) -> Value:
        return named("points", product(self.grid.dims[1:-1]))

    @property
    def widest_pack(self) -> tuple[Pack, Value]:
        """Of channels, for a GPU's thread, and when it serves."""
        pack, fits = widest_pack(self.keys.dtype, self.channels, most=MOST_LANES)
        return pack, all_of(self.is_channels_last, fits)

    @property
    def has_many_channels(self) -> bool:
        """Whether a sum over them could need a carry."""
        return not always(at_most(self.channels, LONGEST_PLAIN_SUM // 8))


@dataclass(frozen=True)
class GridKernel(Launchable):
    p: Grid

    # Whether it weighs the corners by each coordinate's slope, for the gradient by the grid.
    has_slopes: bool = False

    @property
    def wide(self) -> DType:
        return arithmetic_type(self.p.keys.dtype)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        p = self.p
        if self.has_slopes:
            return buffers_of((p.sampled, p.x, p.grid), (p.by_grid,))
        return buffers_of((p.x, p.grid), (p.sampled,))

    @property
    def taps_reach(self) -> Value:
        """A reflection counts through twice the image."""
        return maximum(*self.p.sizes.values()) * 2 + 16


def _requirements(p: Grid) -> Iterator[Requirement]:
    for name, size in p.sizes.items():
        yield Requirement(size > 0, "shape", f"the {name} is 0, so there is nothing to sample")
    batch, *_, coordinates = p.grid.dims
    message = "x has a batch of {}, but the grid has one of {}"
    yield Requirement(equal(p.samples, batch), "grid_shape", message, (p.samples, batch))
    message = f"x has {p.dims} spatial dims, so the grid's last extent must be {p.dims}, not {{}}"
    yield Requirement(equal(coordinates, p.dims), "grid_shape", message, (coordinates,))


def signature(keys: GridKeys) -> Signature:
    p = Grid(keys)
    inputs = (p.sampled, p.x, p.grid) if p.is_gradient else (p.x, p.grid)
    outputs = (p.by_x, p.by_grid) if p.is_gradient else (p.sampled,)
    return Signature(inputs, outputs, requirements=tuple(_requirements(p)))
