"""Gather, scatter and their gradients."""

from opsmith.ops.family import Family
from opsmith.ops.indexing import cpu, gpu, keys
from opsmith.ops.indexing.signature import signature

FAMILY = Family(
    package=__name__,
    keys={
        "gather_elements": keys.AxisGatherKeys,
        "scatter_elements": keys.AxisScatterKeys,
        "gather_elements_grad": keys.AxisGradientKeys,
        "gather": keys.SliceGatherKeys,
        "scatter": keys.SliceScatterKeys,
        "gather_grad": keys.SliceGradientKeys,
        "gather_nd": keys.TupleGatherKeys,
        "scatter_nd": keys.TupleScatterKeys,
        "gather_nd_grad": keys.TupleGradientKeys,
    },
    signature=signature,
    summary=keys.summary,
    schedulers={"cpu": cpu.SCHEDULER, "gpu": gpu.SCHEDULER},
)
