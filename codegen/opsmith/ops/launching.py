"""How each schedule family shares work out, whatever the op."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from opsmith.dtypes import DType
from opsmith.ops.family import Knob, Settings
from opsmith.plan.code import TASK, Context, Pack, Type
from opsmith.plan.expr import (
    Value,
    all_of,
    ceil_div,
    equal,
    is_multiple,
    maximum,
    named,
    select,
)
from opsmith.plan.model import ALIGNED, Buffer, Kernel, Launch

GROUP_SIZE = Knob("group_size", 256, (32, 64, 128, 256, 512, 1024), "work-items in a group")
ITEMS_PER_CORE = Knob(
    "items_per_core", 4, (1, 2, 4, 8, 16, 32, 64), "work-items for each of 64 cores, at the most"
)
STAGE = Knob("stage", 256, (128, 256, 512, 1024, 4096), "outputs collected before they are written")
LOOKAHEAD = Knob(
    "lookahead", 2048, (0, 512, 1024, 2048, 4096, 8192), "bytes that a read prefetches ahead"
)
STREAM_KIB = Knob(
    "stream_kib",
    8192,
    (0, 512, 2048, 8192, 32768, 131072),
    "outputs of at least this size bypass the cache",
)

LINE = 64  # bytes in a CPU's cache line
WARP = 32
SECTOR = 32  # bytes that a GPU moves at the least
PACK_BYTES = 16  # the widest load that a GPU makes in one instruction
MOST_LANES = 8  # of a pack whose elements each take a register or more

# The cpu schedule plans for this many cores on every machine, so that no result depends on which.
CORES = 64
# A float sum of more terms is made in blocks, or carries its rounding error.
LONGEST_PLAIN_SUM = 512
# Below this many elements, waking another core costs more than it saves.
MIN_ITEM_ELEMENTS = 16384
# No cpu kernel's loop steps further than this past an extent.
CPU_OVERSHOOT = 4096


def widest_pack(dtype: DType, *extents: Value, most: int = PACK_BYTES) -> tuple[Pack, Value]:
    """Of `most` elements or fewer, and when whole ones fill runs of these extents.

    It is as wide as the baked extents allow. If that is one element, it never serves.
    """
    size = math.gcd(PACK_BYTES // dtype.size, most, *(n for n in extents if isinstance(n, int)))
    divides = (is_multiple(n, size) or equal(n % size, 0) for n in extents)
    return Pack(dtype, size), all_of(size > 1, ALIGNED, *divides)


@dataclass(frozen=True)
class Launchable(Context, ABC):
    settings: Settings

    @property
    @abstractmethod
    def buffers(self) -> tuple[Buffer, ...]: ...

    @property
    @abstractmethod
    def group(self) -> int:
        """Threads in a group."""

    @property
    @abstractmethod
    def groups(self) -> Value: ...

    @property
    @abstractmethod
    def reach(self) -> Value:
        """The largest value of any counter."""

    def launch(self, name: str, skip: Value = False) -> Launch:
        kernel = Kernel(name, self, self.buffers, self.group)
        return Launch(kernel, select(skip, 0, self.groups), self.reach)


@dataclass(frozen=True)
class GroupKernel(Launchable):
    """Of the `gpu` schedule."""

    knobs: ClassVar[tuple[str, ...]] = ("group_size", "thread_work")

    @property
    def group(self) -> int:
        return self.settings.group_size

    @property
    def units(self) -> Value:
        return self.settings.profile.units

    @property
    def work(self) -> int:
        return self.settings["thread_work"]

    @property
    def needs_registers(self) -> bool:
        holds_doubles = any(item.written and item.dtype.size == 8 for item in self.buffers)
        return holds_doubles or self.settings["thread_work"] > 4


@dataclass(frozen=True)
class FlatKernel(GroupKernel):
    """Over `count` elements, `work` of them to a thread: the loops of kernels/gpu.mako."""

    @property
    @abstractmethod
    def count(self) -> Value: ...

    @property
    def groups(self) -> Value:
        return ceil_div(self.count, self.group * self.work)

    @property
    def reach(self) -> Value:
        return self.count + self.group * self.work


@dataclass(frozen=True)
class TaskKernel(Launchable):
    """Of the `cpu` schedule: groups of one work-item, each taking a run of consecutive tasks."""

    knobs: ClassVar[tuple[str, ...]] = ("items_per_core", "thread_work", "stream_kib")

    @property
    @abstractmethod
    def task_count(self) -> Value: ...

    @property
    @abstractmethod
    def task_elements(self) -> Value:
        """About what a task costs."""

    @property
    def longest_loop(self) -> Value:
        return 0

    @property
    def tasks(self) -> Value:
        return named("tasks", self.task_count)

    @property
    def task(self) -> Value:
        return 0 if self.tasks == 1 else TASK

    @property
    def tasks_per_item(self) -> Value:
        fair_share = ceil_div(self.tasks, CORES * self.settings["items_per_core"])
        worthwhile = ceil_div(self.settings.profile.item_elements, maximum(self.task_elements, 1))
        least = named("worthwhile_tasks", worthwhile)
        return 1 if self.tasks == 1 else named("tasks_per_item", maximum(fair_share, least))

    @property
    def group(self) -> int:
        return 1

    @property
    def groups(self) -> Value:
        return ceil_div(self.tasks, self.tasks_per_item)

    @property
    def reach(self) -> Value:
        return self.longest_loop + CPU_OVERSHOOT

    @property
    def lanes(self) -> int:
        return self.settings.profile.lanes

    @property
    def unroll(self) -> int:
        return self.settings["thread_work"]

    @property
    def out(self) -> Buffer:
        return next(buffer for buffer in self.buffers if buffer.written)

    def vector_of(self, dtype: DType) -> Type:
        return Type(dtype, self.lanes)

    def streams(self, output_bytes: Value) -> Value:
        """Whether an output is too large to be worth keeping in the cache."""
        return named("streaming", output_bytes >= self.settings["stream_kib"] * 1024)


@dataclass(frozen=True)
class VectorKernel(TaskKernel):
    """Whose vectors fill a register with the type that its arithmetic is done in."""

    @property
    @abstractmethod
    def wide(self) -> DType: ...

    @property
    def lanes(self) -> int:
        return self.settings.profile.lanes_of(self.wide)

    @property
    def vector(self) -> Type:
        return self.vector_of(self.wide)
