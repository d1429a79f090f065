"""The registry of op families."""

from opsmith.ops import columns, conv, grid, indexing, pool, reduce, resize, segments, softmax
from opsmith.ops.family import Family

FAMILIES: tuple[Family, ...] = (
    indexing.FAMILY,
    reduce.FAMILY,
    segments.FAMILY,
    softmax.FAMILY,
    columns.FAMILY,
    pool.FAMILY,
    conv.FAMILY,
    resize.FAMILY,
    grid.FAMILY,
)

FAMILY_OF = {op: family for family in FAMILIES for op in family.keys}
MODELS = {op: family.keys[op] for op, family in FAMILY_OF.items()}
