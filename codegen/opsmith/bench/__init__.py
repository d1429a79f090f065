"""Timing kernels beside their peers."""

from opsmith.bench.rows import Row, bench, geometric_mean

__all__ = ["Row", "bench", "geometric_mean"]
