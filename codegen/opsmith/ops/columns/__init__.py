"""im2col and col2im."""

from opsmith.ops.columns import cpu, gpu, problem
from opsmith.ops.family import Family

FAMILY = Family(
    package=__name__,
    keys={"col2im": problem.ColumnKeys, "im2col": problem.UnfoldKeys},
    signature=problem.signature,
    summary=problem.summary,
    schedulers={"cpu": cpu.SCHEDULER, "gpu": gpu.SCHEDULER},
)
