"""The part of the input that a `cpu` work-item copies into private memory.

The copy has its padding, is in the accumulator's type, and has each line split by stride phase.
Every tap is then a plain vector load, whatever the window.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from opsmith.ops.conv.cpu_cuts import largest_piece
from opsmith.ops.conv.problem import Conv
from opsmith.plan.expr import (
    Value,
    all_of,
    apply,
    ceil_div,
    clamp,
    equal,
    even_share,
    is_baked,
    maximum,
    minimum,
    named,
    round_up,
    select,
)

LARGEST = 32768  # elements


def _whole_units(size: Value, unit: Value, least: Value) -> Value:
    """`size` rounded down, but not below `least`."""
    return maximum(size // unit * unit, round_up(least, unit))


@dataclass(frozen=True)
class Tile:
    """Whole rows of windows, or a piece of one row, so that its outputs lie together."""

    p: Conv
    lanes: int
    row_vectors: Value
    rows: Value = 1

    @classmethod
    def within(cls, p: Conv, lanes: int, most_vectors: int) -> Tile:
        whole = cls.of_a_row(p, lanes)
        piece = even_share(whole.row_vectors, clamp(whole.widest, 1, most_vectors))
        tile = cls(p, lanes, named("tile_width", piece))
        rows = even_share(p.lines.windows, maximum(tile.most_rows(most_vectors, LARGEST), 1))
        rows = select(tile.row_vectors < whole.row_vectors, 1, rows)
        return cls(p, lanes, tile.row_vectors, named("tile_rows", rows))

    @classmethod
    def of_a_row(cls, p: Conv, lanes: int) -> Tile:
        vectors = ceil_div(p.g.axes[2].windows, lanes)
        return cls(p, lanes, named("row_vectors", vectors))

    def cut_into(self, tiles: Value, block: int, least: int) -> Tile:
        """Smaller, if the call needs that to have so many tiles.

        It then holds whole blocks of `block` vectors, and at least `least` vectors.
        """
        p, y = self.p, self.p.lines
        pieces = named("plane_tiles", ceil_div(tiles, p.batch * p.groups * p.g.axes[0].windows))
        rows = self.rows
        if rows != 1:
            unit = named("block_rows", block // apply("gcd", block, self.row_vectors))
            fair = largest_piece("fair_rows", y.windows, pieces)
            enough = _whole_units(fair, unit, ceil_div(least, self.row_vectors))
            rows = named("cut_rows", select(pieces > 1, minimum(rows, enough), rows))
        if is_baked(self.row_vectors) and not is_baked(pieces):  # a baked pitch is worth more
            return replace(self, rows=rows)
        spans = named("row_tiles", ceil_div(pieces, y.windows))
        fair = largest_piece("fair_width", self.of_a_row(p, self.lanes).row_vectors, spans)
        enough = _whole_units(fair, block, least)
        is_cut = all_of(equal(rows, 1), spans > 1)
        width = select(is_cut, minimum(self.row_vectors, enough), self.row_vectors)
        return replace(self, row_vectors=named("cut_width", width), rows=rows)

    def most_rows(self, most_vectors: int, room: Value) -> Value:
        y = self.p.lines
        fitting = (room // self.line_size - y.extent) // y.stride + 1
        return named(
            "most_rows", minimum(most_vectors // self.row_vectors, named("fitting_rows", fitting))
        )

    @property
    def widest(self) -> Value:
        """The most vectors that a tile of one row has room for. Below 1, no window fits."""
        room = LARGEST // self.p.lines.extent // self.phases
        return named("widest", (room - self.halo) // self.lanes)

    @property
    def vectors(self) -> Value:
        return named("tile_vectors", self.rows * self.row_vectors)

    @property
    def phases(self) -> Value:
        x = self.p.g.axes[2]
        return 1 if 1 in (x.stride, x.extent) else named("phases", minimum(x.stride, x.extent))

    @property
    def halo(self) -> Value:
        """What a phase holds beyond its windows."""
        x = self.p.g.axes[2]
        return named("halo", round_up((x.extent - 1) // x.stride, self.lanes))

    @property
    def pitch(self) -> Value:
        """From one phase of a line to the next."""
        return named("pitch", self.row_vectors * self.lanes + self.halo)

    @property
    def line_size(self) -> Value:
        return self.pitch if self.phases == 1 else named("line_size", self.phases * self.pitch)

    @property
    def slice_size(self) -> Value:
        return named("slice_size", self.p.lines.span_of(self.rows) * self.line_size)

    @property
    def bands(self) -> Value:
        return named("bands", ceil_div(self.p.lines.windows, self.rows))

    @property
    def spans(self) -> Value:
        if self.row_vectors == self.of_a_row(self.p, self.lanes).row_vectors:
            return 1
        return named("spans", ceil_div(self.p.g.axes[2].windows, self.row_vectors * self.lanes))

    @property
    def count(self) -> Value:
        """Of tiles in the whole call."""
        p = self.p
        return named("tiles", p.batch * p.groups * p.g.axes[0].windows * self.bands * self.spans)
