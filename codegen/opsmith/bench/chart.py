"""A benchmark's ratios as an SVG bar chart."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith.bench.rows import Row, geometric_mean
from opsmith.emit import templates


def chart(rows: Sequence[Row]) -> str:
    ratios = [(row.name, row.ratio) for row in rows if row.ratio]
    context = {"ratios": ratios, "mean": geometric_mean(rows), "device": rows[0].device}
    return templates.render("chart.svg.mako", context)
