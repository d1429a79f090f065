"""Gather, scatter and their gradients."""

from opsmith.ops.family import Family
from opsmith.ops.indexing import cpu, gpu
from opsmith.ops.indexing.keys import GatherKeys, GradientKeys, ScatterKeys, summary
from opsmith.ops.indexing.signature import signature

FAMILY = Family(
    package=__name__,
    keys={
        "gather_elements": GatherKeys,
        "scatter_elements": ScatterKeys,
        "gather_elements_grad": GradientKeys,
        "gather": GatherKeys,
        "scatter": ScatterKeys,
        "gather_grad": GradientKeys,
    },
    signature=signature,
    summary=summary,
    schedulers={"cpu": cpu.SCHEDULER, "gpu": gpu.SCHEDULER},
)
