"""Sampling an image at a grid of coordinates, and the gradients of that."""

from opsmith.ops.family import Family
from opsmith.ops.grid import cpu, gpu
from opsmith.ops.grid.keys import GridKeys, summary
from opsmith.ops.grid.problem import signature

FAMILY = Family(
    package=__name__,
    keys={"grid_sample": GridKeys, "grid_sample_grad": GridKeys},
    signature=signature,
    summary=summary,
    schedulers={"cpu": cpu.SCHEDULER, "gpu": gpu.SCHEDULER},
)
