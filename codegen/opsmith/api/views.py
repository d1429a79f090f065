"""Reading a little of a large NumPy view where it lies, and not from a dense copy of all of it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opsmith.planner import Planned
    from opsmith.spec.keys import KernelKeys

_WORTH_A_KERNEL = 2**16  # elements, below which a copy is quick
_SPARSE = 4  # times more elements than the output has


@dataclass
class StridedTwins:
    """A kernel's `for_strides`: finds one for the same call whose first input has any strides."""

    plan: Callable[[], Planned]
    compile: Callable[[dict[str, Any]], Any]

    def __post_init__(self) -> None:
        self._twins: dict[str, Any] = {}

    @cached_property
    def _keys(self) -> KernelKeys:
        return self.plan().keys

    def __call__(self, first: Any, call: Any) -> Any:
        array = first.array
        if first.memory is not None or array.flags.c_contiguous or 0 in call.views:
            return None
        is_readable = first.element_strides and array.flags.aligned and array.dtype.isnative
        least = max(_WORTH_A_KERNEL, _SPARSE * math.prod(call.output_shapes[0]))
        if not is_readable or array.size < least:
            return None
        keys = self._keys.for_view(call.shapes, call.values)
        if keys and repr(keys) not in self._twins:
            self._twins[repr(keys)] = self.compile(keys)
        return self._twins.get(repr(keys))
