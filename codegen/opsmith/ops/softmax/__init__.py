"""The softmax of each segment, and its gradient."""

from opsmith.ops.family import Family
from opsmith.ops.softmax import cpu, gpu
from opsmith.ops.softmax.problem import SoftmaxKeys, signature, summary

FAMILY = Family(
    package=__name__,
    keys={"segment_softmax": SoftmaxKeys, "segment_softmax_grad": SoftmaxKeys},
    signature=signature,
    summary=summary,
    schedulers={"cpu": cpu.SCHEDULER, "gpu": gpu.SCHEDULER},
)
