"""Max, average and Lp pooling, and their gradients."""

from opsmith.ops.family import Family
from opsmith.ops.pool import cpu, gpu, keys
from opsmith.ops.pool.problem import signature

FAMILY = Family(
    package=__name__,
    keys={
        "max_pool": keys.MaxKeys,
        "avg_pool": keys.AverageKeys,
        "lp_pool": keys.LpKeys,
        "max_pool_grad": keys.MaxGradientKeys,
        "avg_pool_grad": keys.AverageGradientKeys,
        "lp_pool_grad": keys.LpGradientKeys,
    },
    signature=signature,
    summary=keys.summary,
    schedulers={"cpu": cpu.SCHEDULER, "gpu": gpu.SCHEDULER},
)
