"""The `cpu` gathers: by row, by slice, or from a packed tile."""

from __future__ import annotations

from collections.abc import Iterator

from opsmith.ops.indexing.cpu_builder import BLOCK, LINE, Builder
from opsmith.ops.indexing.keys import GatherKeys
from opsmith.plan.expr import (
    all_of,
    ceil_div,
    maximum,
    minimum,
    named,
    select,
)
from opsmith.plan.model import (
    Buffer,
    Variant,
)

_CHUNK = 4096  # positions of one row that make a task


def gathers(b: Builder, keys: GatherKeys) -> Iterator[Variant]:
    p, bits = b.problem, keys.dtype.size_class
    outer, positions, inner = p.outer.size, p.positions.size, p.inner.size
    buffers = (Buffer("data", bits), Buffer("out", bits, written=True), *p.indices)

    if inner == 1:
        about = "Gathers along each row while the next row is fetched."
        chunks = named("chunks", ceil_div(positions, _CHUNK))
        # Fetching a whole row ahead pays only if most of its cache lines will be read.
        dense = all_of(p.length * bits.size <= positions * LINE, positions <= _CHUNK)
        warm = named("fetch_rows", all_of(p.axis_stride["data"] == 1, outer != 1, dense))
        apart = p.length * bits.size > positions * LINE * 4
        sparse = named("fetch_elements", all_of(outer > 2, positions <= BLOCK, apart))
        launch = b.launch(
            "gather:rows",
            about,
            buffers,
            tasks=outer * chunks,
            # A sparse read misses the cache, so it is worth several dense ones.
            task_elements=minimum(positions, _CHUNK) * select(dense, 1, 8),
            chunks=chunks,
            chunk=_CHUNK,
            warm=warm,
            sparse=sparse,
            dtype=bits,
        )
        yield p.variant("rows", True, "the axis is innermost", launch)
        return

    if not p.by_element:
        launch = b.launch(
            "gather:slices",
            "Copies one slice for each index, fetching the slices that come next.",
            buffers,
            tasks=outer * positions,
            task_elements=inner,
            dtype=bits,
        )
        yield p.variant("slices", True, "each index picks a run of elements", launch)
        return

    fits, columns, capacity = b.tile(bits.size)
    tiles = named("tiles", ceil_div(inner, columns))
    # A few long tasks would leave cores idle, and each chunk pays for packing the tile again.
    chunk = named("chunk_size", maximum(p.length * 4, _CHUNK))
    chunks = named("chunks", ceil_div(positions, chunk))
    launch = b.launch(
        "gather:tiles",
        "Packs some columns of every row into a tile that stays in cache, and gathers from that.",
        buffers,
        tasks=outer * tiles * chunks,
        task_elements=minimum(positions, chunk) * columns,
        columns=columns,
        tiles=tiles,
        capacity=capacity,
        chunk=chunk,
        chunks=chunks,
        dtype=bits,
    )
    worthwhile = all_of(not p.general, fits, p.length <= positions * 8, inner >= 16)
    yield p.variant("tiles", worthwhile, "the rows are read often and fit a tile", launch)
    launch = b.launch(
        "gather:columns",
        "Gathers each column straight from the data.",
        buffers,
        tasks=outer * positions,
        task_elements=inner,
        dtype=bits,
    )
    yield p.variant("columns", True, "a tile would not fit or not pay", launch)
