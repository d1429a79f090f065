"""A stable radix sort of (key, order) pairs on a GPU, a byte of the key to each pass."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.dtypes import INDEX
from opsmith.plan.expr import Symbol, Value, apply, ceil_div, named
from opsmith.plan.model import Buffer, Kernel, Launch, Repeat, Scratch

_DIGITS = 256
_STEPS = 8  # entries to a work-item
_MAX_GROUP = 256  # keeps the ranking masks to 8 KiB of local memory


@dataclass(frozen=True)
class Sort:
    """`keys` and `order` have two halves, which the passes read and write in turn."""

    keys: Scratch
    order: Scratch
    scratch: tuple[Scratch, ...]
    passes: Repeat
    start: Value  # where the sorted half begins


def radix_sort(entries: Value, largest_key: Value, group_size: int) -> Sort:
    group = min(group_size, _MAX_GROUP)
    tiles = named("tiles", ceil_div(entries, group * _STEPS))
    passes = named("passes", ceil_div(apply("ceil_log2", largest_key + 1), 8))
    step = Symbol("sort_pass")
    keys, order = Scratch("keys", INDEX, entries * 2), Scratch("order", INDEX, entries * 2)
    counts, sums = Scratch("counts", INDEX, tiles * _DIGITS), Scratch("sums", INDEX, _DIGITS)
    context = {
        "entries": entries,
        "tiles": tiles,
        "steps": _STEPS,
        "shift": named("shift", step * 8),
        "source": named("source", step % 2 * entries),
    }

    def launch(name: str, about: str, groups: Value, *buffers: Buffer) -> Launch:
        kernel = Kernel(
            f"sort_{name}", f"indexing/gpu_radix.mako:{name}", about, buffers, group, context
        )
        return Launch(kernel, groups, reach=entries + group * _STEPS)

    launches = (
        launch("tally", "Counts each digit in each tile.", tiles, keys.read, counts.write),
        launch(
            "scan",
            "Turns one digit's counts into the number in all earlier tiles.",
            _DIGITS,
            counts.write,
            sums.write,
        ),
        launch(
            "place",
            "Moves a tile's entries to the other half, keeping equal digits in order.",
            tiles,
            counts.read,
            sums.read,
            keys.write,
            order.write,
        ),
    )
    start = named("sorted_start", passes % 2 * entries)
    return Sort(keys, order, (keys, order, counts, sums), Repeat(step, passes, launches), start)
