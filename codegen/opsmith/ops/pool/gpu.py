"""The `gpu` schedules: each thread gathers whole outputs, forward and backward."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.launching import MOST_LANES, FlatKernel, widest_pack
from opsmith.ops.pool.gpu_columns import Backward, Forward
from opsmith.ops.pool.gpu_separable import Separable
from opsmith.ops.pool.kernels import Gathering, Pooling
from opsmith.ops.pool.keys import PoolKeys
from opsmith.ops.pool.problem import Pool
from opsmith.ops.reduce import gpu as reduce
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.masked import suits_columns
from opsmith.ops.windows.ranges import Nest
from opsmith.plan.code import ELEMENT, Pack, let, row_major
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    ceil_div,
    equal,
    maximum,
    minimum,
    named,
    product,
)
from opsmith.plan.model import Buffer, Signature, Variant, empty_variant
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class Points(Gathering, FlatKernel):
    template: ClassVar[str] = "pool/gpu.mako:points"
    pack: Pack

    @property
    def count(self) -> Value:
        return named("count", self.p.outputs // self.pack.size)

    @cached_property
    def at(self) -> Walk:
        packs = (
            self.p.channels
            if self.pack.size == 1
            else named("packs", self.p.channels // self.pack.size)
        )
        return walk(ELEMENT, self.p.planes, *self.spans, ("channels", packs))

    @property
    def channel(self) -> Value:
        return self.at["channels"] * self.pack.size

    @property
    def output(self) -> Value:
        return ELEMENT * self.pack.size


@dataclass(frozen=True)
class Packs(Points):
    template: ClassVar[str] = "pool/gpu.mako:packs"

    def pack_of(self, array: Buffer) -> Pack:
        return Pack(array.dtype, self.pack.size)


@dataclass(frozen=True)
class Sliding(Pooling, FlatKernel):
    template: ClassVar[str] = "pool/gpu.mako:sliding"
    slide: ClassVar[int] = 8  # neighbouring windows that share their common points

    @property
    def axis(self) -> Axis:
        return self.p.g.axes[-1]

    @property
    def slides(self) -> Value:
        return named("slides", ceil_div(self.axis.windows, self.slide))

    @property
    def count(self) -> Value:
        rows = self.p.planes.size * product(extent for _, extent in self.spans[:-1])
        return named("slide_count", rows * self.slides * self.p.channels)

    @property
    def carries(self) -> bool:
        """For the points at a window's own ends."""
        return not always(self.p.is_short(self.p.g.axes[:-1], times=self.slide - 1))

    @cached_property
    def at(self) -> Walk:
        rest = ("slides", self.slides), ("channels", self.p.channels)
        return walk(ELEMENT, self.p.planes, *self.spans[:-1], *rest)

    @cached_property
    def lines(self) -> Nest:
        return self.nest_of(self.p.g.axes[:-1])

    @property
    def left(self) -> Value:
        return let("left", self.at["slides"] * self.slide)

    @property
    def _start(self) -> Value:
        return let("start", self.left - self.axis.before)

    @property
    def taps(self) -> tuple[Value, Value]:
        """Those in the input, counted from the first window's first."""
        x = self.axis
        begin = 0 if x.before == 0 else maximum(x.before - self.left, 0)
        return begin, let("end", minimum(x.taps + (self.slide - 1), x.size - self._start))

    def offset(self, tap: Value) -> Value:
        place = row_major([*self.lines.places, self._start + tap], [x.size for x in self.p.g.axes])
        return (self.plane * self.p.g.points + place) * self.p.channels + self.at["channels"]

    def window_size(self, m: Value) -> Value:
        return self.divisor(
            self.p.g.axes, [*(self.at[x] for x, _ in self.spans[:-1]), self.left + m]
        )

    def output(self, m: Value) -> Value:
        window = self.at.before("slides") * self.axis.windows + self.left + m
        return let("output", window * self.p.channels + self.at["channels"])


def _variants(keys: PoolKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Pool.of(keys)
    if problem := p.as_reduction():
        yield from reduce.reduce_variants([problem], settings)
        return
    yield empty_variant(equal(p.outputs, 0))
    last, separable = p.g.axes[-1], Separable(settings, p)
    if separable.can_serve:
        why = "a large window costs less along and then down"
        yield separable.variant("separable", why, preferred=separable.pays)
    if not (p.is_gradient or p.tracks or last.adaptive):
        serves = all_of(
            equal(last.stride, 1), equal(last.dilation, 1), last.taps >= 2 * Sliding.slide
        )
        why = "long windows a step apart share most of their points"
        yield Sliding(settings, p).variant("sliding", why, serves)
    single, (pack, packs_fit) = (
        Pack(p.dtype, 1),
        widest_pack(p.dtype, p.channels, most=4 if p.tracks else MOST_LANES),
    )
    in_packs = f"channels load {pack.size} at a time"
    is_plain = p.fixed_divisor is None and not (p.is_gradient and p.power)
    if is_plain and suits_columns(p.g.axes, p.is_gradient):
        kind = Backward if p.is_gradient else Forward
        yield kind(settings, p, pack).variant("pack_columns", in_packs, packs_fit)
        yield kind(settings, p, single).variant("columns", "the taps are few enough to write out")
    yield Packs(settings, p, pack).variant("packs", in_packs, packs_fit)
    yield Points(settings, p, single).variant(
        "points", "neighbouring threads write neighbouring outputs"
    )


SCHEDULER = Scheduler(_variants, reduce.KNOBS, thread_work=2, is_valid=reduce.is_valid)
