"""How a `gpu` group shares out windows and filters, and what it stages for them."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.ops.conv.problem import Conv
from opsmith.ops.family import Settings
from opsmith.plan.expr import (
    Value,
    always,
    capped,
    ceil_div,
    even_share,
    maximum,
    minimum,
    named,
    power_of_two_above,
)

MOST_SUMS = 64  # of a thread, in registers
_SMALLEST_TEAM = 16
_ENOUGH_THREADS = 2**15  # below which a call that is baked gives each thread fewer windows


def copies_of_a_sum(p: Conv) -> int:
    """A long sum has a running part and a settled one."""
    return 2 if p.has_long_sums else 1


def block_size(p: Conv, work: int, settings: Settings, most_sums: int = MOST_SUMS) -> int:
    """Filters for a thread: a power of two, so that their weights load as one pack."""
    words = p.wide.size // 4
    room = most_sums // copies_of_a_sum(p) // work
    most = max(min(settings["thread_filters"], room) // words, 1)
    return capped(power_of_two_above(p.filters), 1 << most.bit_length() - 1)


@dataclass(frozen=True)
class Teams:
    """A group as teams. All take the same windows, and each takes its own block of filters."""

    work: int
    block: int
    size: Value
    count: Value
    chunks: Value  # groups of threads that share out the filters

    @classmethod
    def of(cls, p: Conv, windows: Value, settings: Settings, most_sums: int = MOST_SUMS) -> Teams:
        group, work = settings.group_size, settings["thread_work"]
        block = block_size(p, work, settings, most_sums)
        while work > 1 and always(p.out.count < _ENOUGH_THREADS * work * block):
            work //= 2
        size = min(settings["team_size"], group)
        count = power_of_two_above(ceil_div(p.filters, block))
        if not always(count <= group // size):
            # Where windows are few, smaller teams take more filters.
            useful = named(
                "useful_team", minimum(power_of_two_above(ceil_div(windows, work)), size)
            )
            count = named("teams", minimum(count, group // useful, group // _SMALLEST_TEAM))
        chunks = named("chunks", ceil_div(p.filters, count * block))
        return cls(work, block, named("team_size", group // count), count, chunks)


@dataclass(frozen=True)
class Tile:
    """A rectangle of windows, and the input under it for one slice."""

    fits: Value
    rows: Value
    columns: Value
    phases: int  # a line is split by stride phase, so that a warp reads neighbouring banks
    pitch: Value
    lines: Value
    line_size: Value
    size: Value

    @classmethod
    def of(cls, p: Conv, most_windows: Value, room: Value, widest: int) -> Tile:
        y, x = p.lines, p.g.axes[2]
        room -= p.is_channels_last  # for the padding of a slice
        phases = x.stride if isinstance(x.stride, int) else 1
        fitting = named(
            "fitting_columns", (room // y.extent - x.extent - (phases - 1)) // x.stride + 1
        )
        wanted = maximum(most_windows // y.windows, widest)
        most = named("most_columns", maximum(minimum(fitting, wanted, most_windows), 1))
        columns = named("tile_columns", even_share(x.windows, most))
        pitch = ceil_div(x.span_of(columns), phases)
        line_size = named("line_size", pitch * phases)
        fitting_rows = named("fitting_rows", (room // line_size - y.extent) // y.stride + 1)
        most = named("most_rows", maximum(minimum(most_windows // columns, fitting_rows), 1))
        rows = named("tile_rows", even_share(y.windows, most))
        lines = named("tile_lines", y.span_of(rows))
        size = lines * line_size
        # With the channels last, a warp stages one point of many slices, which must differ in bank.
        size = named("slice_size", size // 2 * 2 + 1 if p.is_channels_last else size)
        return cls(
            fitting > 0, rows, columns, phases, named("pitch", pitch), lines, line_size, size
        )
