"""The `gpu` schedules: each thread gathers whole outputs, forward and backward."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.launching import MOST_LANES, widest_pack
from opsmith.ops.pool.gpu_columns import BackwardColumns, ForwardColumns
from opsmith.ops.pool.gpu_separable import Separable
from opsmith.ops.pool.kernels import Gathering, InPacks
from opsmith.ops.pool.keys import PoolKeys
from opsmith.ops.pool.problem import Pool
from opsmith.ops.reduce import gpu as reduce
from opsmith.ops.windows.masked import suits_columns
from opsmith.ops.windows.stacks import MOST_LAYERS, Stacks
from opsmith.plan.code import ELEMENT, Pack, let
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    ceil_div,
    equal,
    named,
    never,
    product,
)
from opsmith.plan.model import Signature, Variant, empty_variant

_LONG_SUM = 64  # taps along a row; sharing slows shorter sums, and maxima


@dataclass(frozen=True)
class Forward(Gathering, InPacks):
    template: ClassVar[str] = "pool/gpu.mako:forward"

    @property
    def stacks(self) -> Stacks:
        return Stacks(self.p.planes.size, 1)

    @property
    def output(self) -> Value:
        """The offset of the element's first channel."""
        return ELEMENT * self.pack.size

    @property
    def dims(self) -> list[tuple[str, Value]]:
        return [*self.p.output_dims, self.packs]


@dataclass(frozen=True)
class Backward(Forward):
    template: ClassVar[str] = "pool/gpu.mako:backward"


@dataclass(frozen=True)
class StackedForward(Forward):
    """For sums that need no carry."""

    work: ClassVar[int] = 1
    carries: ClassVar[bool] = False

    @property
    def stacks(self) -> Stacks:
        """Indices and powers take more registers."""
        p = self.p
        is_heavy = p.tracks or p.power or self.wide.size == 8
        return Stacks(p.planes.size, MOST_LAYERS // 2 if is_heavy else MOST_LAYERS)

    @property
    def needs_registers(self) -> bool:
        return True

    @property
    def outer(self) -> tuple[str, Value]:
        return self.stacks.dim

    @property
    def plane(self) -> Value:
        return self.stacks.plane(self.at["stacks"])

    @property
    def output(self) -> Value:
        size = named("plane_outputs", product(extent for _, extent in self.dims))
        return let("output", self.plane * size + let("place", ELEMENT - self.at["stacks"] * size))


@dataclass(frozen=True)
class StackedBackward(StackedForward):
    template: ClassVar[str] = Backward.template


@dataclass(frozen=True)
class Sliding(InPacks):
    template: ClassVar[str] = "pool/gpu.mako:sliding"
    slide: ClassVar[int] = 8  # neighbouring windows that share their common points

    @property
    def dims(self) -> list[tuple[str, Value]]:
        slides = named("slides", ceil_div(self.p.g.axes[-1].windows, self.slide))
        return [*self.p.window_dims[:2], ("slides", slides), self.packs]

    @property
    def carries(self) -> bool:
        """For the points at a window's own ends."""
        return not always(self.p.is_short(self.p.g.axes[:-1], times=self.slide - 1))


def _separable(p: Pool, settings: Settings) -> Iterator[Variant]:
    if p.is_gradient or p.tracks or p.channels != 1 or any(x.adaptive for x in p.g.axes):
        return
    g, is_plain = p.g.assuming(axes="yx", stride=1, dilation=1)
    g, is_undilated = g.undilated()
    k = Separable(settings, replace(p, g=g))
    if not never(serves := all_of(is_plain, is_undilated, k.fits)):
        yield k.variant("separable", "a large window costs less an axis at a time", serves, k.pays)


def _in_stacks(p: Pool, settings: Settings) -> Variant:
    g, is_undilated = p.g.undilated() if p.is_gradient else (p.g, True)
    stacked = StackedBackward if p.is_gradient else StackedForward
    k = stacked(settings, replace(p, g=g), Pack(p.dtype, 1))
    serves = all_of(is_undilated, k.stacks.fit, k.p.is_short(g.axes))
    pays = k.stacks.pay(p.outputs)
    return k.variant("stacks", "planes have their windows in common", serves, pays)


def _variants(keys: PoolKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Pool.of(keys)
    if problem := p.as_reduction():
        yield from reduce.reduce_variants([problem], settings)
        return
    yield empty_variant(equal(p.outputs, 0))
    last, single = p.g.axes[-1], Pack(keys.dtype, 1)
    yield from _separable(p, settings)
    if not (p.is_gradient or p.tracks or last.adaptive):
        serves = all_of(
            equal(last.stride, 1), equal(last.dilation, 1), last.taps >= 2 * Sliding.slide
        )
        why = "long windows a step apart share most of their points"
        pays = p.combiner.how == "add" and last.taps > _LONG_SUM
        yield Sliding(settings, p, single).variant("sliding", why, serves, pays)
    pack, packs_fit = widest_pack(keys.dtype, p.channels, most=4 if p.tracks else MOST_LANES)
    in_packs = f"channels load {pack.size} at a time"
    is_plain = p.fixed_divisor is None and not (p.is_gradient and p.power)
    if is_plain and suits_columns(p.g.axes, p.is_gradient):
        columns = BackwardColumns if p.is_gradient else ForwardColumns
        why = "the taps are few enough to write out"
        yield columns(settings, p, pack).variant("pack_columns", in_packs, packs_fit)
        yield columns(settings, p, single).variant("columns", why)
    gathering = Backward if p.is_gradient else Forward
    why = "neighbouring threads write neighbouring outputs"
    yield gathering(settings, p, pack).variant("packs", in_packs, packs_fit)
    yield _in_stacks(p, settings)
    yield gathering(settings, p, single).variant("points", why)


SCHEDULER = Scheduler(_variants, reduce.KNOBS, thread_work=2, is_valid=reduce.is_valid)
