"""Direct convolution, forward and transposed."""

from opsmith.ops.conv import cpu, gpu, keys, problem, transposed
from opsmith.ops.family import Family
from opsmith.plan.model import Signature


def _signature(given: keys.ConvKeys) -> Signature:
    is_transposed = isinstance(given, keys.TransposedKeys)
    return (transposed.Transposed if is_transposed else problem.Conv).of(given).signature


FAMILY = Family(
    package=__name__,
    keys={"conv": keys.ConvKeys, "conv_transpose": keys.TransposedKeys},
    signature=_signature,
    summary=keys.summary,
    schedulers={"cpu": cpu.SCHEDULER, "gpu": gpu.SCHEDULER},
)
