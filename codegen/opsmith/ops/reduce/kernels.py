"""What the kernels of both schedules know of a reduction: its inputs, its parts and its outputs."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.dtypes import DType
from opsmith.ops.combining import Combiner
from opsmith.ops.launching import Launchable
from opsmith.ops.reduce.problem import Problem
from opsmith.plan.expr import Value
from opsmith.plan.model import Buffer, Scratch


@dataclass(frozen=True)
class Reducing(Launchable):
    p: Problem

    @property
    def combiner(self) -> Combiner:
        return self.p.recipe.combiner

    @property
    def wide(self) -> DType:
        return self.combiner.accumulator

    @property
    def parts(self) -> Value:
        """Of each output's inputs. With more than one, a second pass merges them."""
        return 1

    @property
    def partials(self) -> tuple[Scratch, ...]:
        return self.p.partials(self.parts)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *self.p.recipe.inputs, *(array.write for array in self.partials), *self.p.results


@dataclass(frozen=True)
class OfNothing(Reducing):
    """A reduced axis is empty."""

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.p.results


@dataclass(frozen=True)
class Merging(Reducing):
    """The second pass."""

    first_pass: Reducing

    @property
    def parts(self) -> Value:
        return self.first_pass.parts

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *(array.read for array in self.partials), *self.p.results
