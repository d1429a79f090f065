"""Resizing images, and its gradient."""

from opsmith.ops.family import Family
from opsmith.ops.resize import cpu, gpu
from opsmith.ops.resize.keys import ForwardKeys, ResizeKeys, summary
from opsmith.ops.resize.problem import signature

FAMILY = Family(
    package=__name__,
    keys={"resize": ForwardKeys, "resize_grad": ResizeKeys},
    signature=signature,
    summary=summary,
    schedulers={"cpu": cpu.SCHEDULER, "gpu": gpu.SCHEDULER},
)
