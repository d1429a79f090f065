"""Reductions over any axes."""

from opsmith.ops.family import Family
from opsmith.ops.reduce import cpu, gpu
from opsmith.ops.reduce.keys import ReduceKeys, summary
from opsmith.ops.reduce.problem import signature

FAMILY = Family(
    package=__name__,
    keys={"reduce": ReduceKeys},
    signature=signature,
    summary=summary,
    schedulers={"cpu": cpu.SCHEDULER, "gpu": gpu.SCHEDULER},
)
