"""Reductions over runs of rows, and their gradients."""

from opsmith.ops.family import Family
from opsmith.ops.segments import cpu, gpu
from opsmith.ops.segments.keys import GradientKeys, ReduceKeys, summary
from opsmith.ops.segments.problem import signature

FAMILY = Family(
    package=__name__,
    keys={
        "segment_reduce": ReduceKeys,
        "segment_reduce_grad": GradientKeys,
        "segment_weights_grad": GradientKeys,
    },
    signature=signature,
    summary=summary,
    schedulers={"cpu": cpu.SCHEDULER, "gpu": gpu.SCHEDULER},
)
