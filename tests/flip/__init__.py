"""Reverses each row of a matrix: the op that docs/adding-an-op.md adds."""

from collections.abc import Iterator
from dataclasses import dataclass

from opsmith.errors import BadKeyError
from opsmith.ops.family import Family, Scheduler, Settings
from opsmith.ops.launching import GROUP_SIZE, ITEMS_PER_CORE, FlatKernel, Launchable, TaskKernel
from opsmith.plan.expr import Value, equal, named
from opsmith.plan.model import Signature, Tensor, Variant, buffers_of, empty_variant, size_of
from opsmith.spec.keys import KernelKeys


def signature(keys: KernelKeys) -> Signature:
    shape = tuple(map(size_of, keys.extents))
    if len(shape) != 2:
        raise BadKeyError("shape", f"flip takes a matrix: give 2 extents, not {len(shape)}")
    return Signature((Tensor("x", keys.dtype, shape),), (Tensor("out", keys.dtype, shape),))


@dataclass(frozen=True)
class Flip(Launchable):
    signature: Signature

    @property
    def buffers(self):
        return buffers_of(self.signature.inputs, self.signature.outputs)

    @property
    def rows(self) -> Value:
        return named("rows", self.signature.inputs[0].dims[0])

    @property
    def width(self) -> Value:
        return named("width", self.signature.inputs[0].dims[1])


@dataclass(frozen=True)
class OnGpu(Flip, FlatKernel):
    template = "flip.mako:elements"

    @property
    def count(self) -> Value:
        return named("count", self.rows * self.width)


@dataclass(frozen=True)
class OnCpu(Flip, TaskKernel):
    template = "flip.mako:rows"

    @property
    def task_count(self) -> Value:
        return self.rows

    @property
    def task_elements(self) -> Value:
        return self.width


def scheduler(kernel: type[Flip], knob) -> Scheduler:
    def variants(keys: KernelKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
        yield empty_variant(equal(signature.outputs[0].count, 0))
        yield Variant("flip", True, "any size", (kernel(settings, signature).launch("flip"),))

    return Scheduler(variants, (knob,), thread_work=4)


FAMILY = Family(
    package=__name__,
    keys={"flip": KernelKeys},
    signature=signature,
    summary=lambda keys: "each row reversed",
    schedulers={"cpu": scheduler(OnCpu, ITEMS_PER_CORE), "gpu": scheduler(OnGpu, GROUP_SIZE)},
)
