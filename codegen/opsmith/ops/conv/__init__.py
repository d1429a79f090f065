"""Forward direct convolution."""

from opsmith.ops.conv import cpu, gpu, keys
from opsmith.ops.conv.problem import signature
from opsmith.ops.family import Family

FAMILY = Family(
    package=__name__,
    keys={"conv": keys.ConvKeys},
    signature=signature,
    summary=keys.summary,
    schedulers={"cpu": cpu.SCHEDULER, "gpu": gpu.SCHEDULER},
)
