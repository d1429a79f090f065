"""How each schedule family shares work out, whatever the op."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from opsmith.ops.family import Knob
from opsmith.plan.expr import Local, Value, ceil_div, maximum, named, select
from opsmith.plan.model import UNITS, Buffer, Kernel, Launch

GROUP_SIZE = Knob("group_size", 256, (32, 64, 128, 256, 512, 1024), "work-items in a group")
ITEMS_PER_CORE = Knob("items_per_core", 16, (1, 2, 4, 8, 16, 32, 64), "work-items for each core")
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

LANES = 8  # of a `cpu` schedule's vectors
LOCAL_BYTES = 32768  # the least local memory that OpenCL 1.2 promises
PACK_BYTES = 16  # the widest load that a GPU makes in one instruction

# Below this many elements, waking another core costs more than it saves.
MIN_ITEM_ELEMENTS = 16384
# No cpu kernel's loop steps further than this past an extent.
CPU_OVERSHOOT = 4096


def flat_launch(
    name: str,
    template: str,
    about: str,
    buffers: tuple[Buffer, ...],
    *,
    count: Value,
    work: int,
    settings: Mapping[str, int],
    skip: Value = False,
    **context: Any,
) -> Launch:
    """A `gpu` launch over `count` elements, `work` of them to a work-item."""
    group = settings["group_size"]
    kernel = Kernel(
        name, template, about, buffers, group, {"count": count, "work": work, **context}
    )
    groups = select(skip, 0, ceil_div(count, group * work))
    return Launch(kernel, groups, reach=count + group * work)


def task_launch(
    name: str,
    template: str,
    about: str,
    buffers: tuple[Buffer, ...],
    *,
    tasks: Value,
    task_elements: Value,
    reach: Value,
    settings: Mapping[str, int],
    skip: Value = False,
    **context: Any,
) -> Launch:
    """A `cpu` launch: groups of one work-item, each taking a run of consecutive tasks."""
    tasks = named("tasks", tasks)
    fair_share = ceil_div(tasks, UNITS * settings["items_per_core"])
    worthwhile = ceil_div(MIN_ITEM_ELEMENTS, maximum(task_elements, 1))
    share = 1 if tasks == 1 else named("tasks_per_item", maximum(fair_share, worthwhile))
    context["lookahead"] = settings.get("lookahead", 0)
    loop = {"task": 0 if tasks == 1 else Local("task"), "tasks": tasks, "share": share}
    kernel = Kernel(name, template, about, buffers, 1, {**loop, **context})
    return Launch(kernel, select(skip, 0, ceil_div(tasks, share)), reach + CPU_OVERSHOOT)


def streams(output_bytes: Value, settings: Mapping[str, int]) -> Value:
    """Whether an output is too large to be worth keeping in the cache."""
    return named("streaming", output_bytes >= settings["stream_kib"] * 1024)
