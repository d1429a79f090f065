"""What a family of ops provides. The rest of Opsmith sees families only through this."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any, SupportsIndex, cast

from opsmith.dtypes import DType
from opsmith.errors import BadKeyError
from opsmith.ops.protocols import Oracle, Peers, Translator
from opsmith.plan.expr import Value
from opsmith.plan.model import UNITS, Signature, Tensor, Variant, size_of
from opsmith.spec import words
from opsmith.spec.keys import KernelKeys


@dataclass(frozen=True)
class Knob:
    name: str
    default: int
    choices: tuple[int, ...]
    about: str


@dataclass(frozen=True)
class Profile:
    """The device that a schedule plans for. The defaults suit any GPU or CPU of today."""

    group_size: int = 1024  # the most threads in a group
    local_bytes: int = 32768  # that a group shares; the least that OpenCL 1.2 promises
    vector_bytes: int = 32  # of a CPU: 16, 32 or 64
    units: Value = UNITS  # of a GPU; by default, the stub asks the device

    # Below this many elements, waking another core costs more than it saves.
    item_elements: int = 16384
    # Every number and offset is held in 32 bits. Memory of another size takes several steps.
    has_only_words: bool = False
    local_padding: int = 0  # the most bytes that are added to each of a group's arrays

    @classmethod
    def native(cls, vector_bytes: int) -> Profile:
        """There, a call of one work-item stays on its own thread, which saves more."""
        return cls(vector_bytes=vector_bytes, item_elements=65536)

    @classmethod
    def webgpu(cls) -> Profile:
        """Its default limits."""
        return cls(group_size=256, local_bytes=16384, has_only_words=True, local_padding=12)

    def held_bytes(self, dtype: DType) -> int:
        """Of an element in a group's memory."""
        return max(dtype.size, 4) if self.has_only_words else dtype.size

    @property
    def registers(self) -> int:
        """For vectors. Only the widest are sure to come with 32."""
        return 32 if self.vector_bytes == 64 else 16

    @property
    def lanes(self) -> int:
        return self.vector_bytes // 4

    def lanes_of(self, dtype: DType) -> int:
        """GCC compares a vector that is wider than a register one lane at a time."""
        return self.vector_bytes // max(dtype.size, 4)


Limits = Profile


@dataclass(frozen=True)
class Settings:
    """What a schedule plans with: the value of each knob, and the device."""

    values: Mapping[str, int]
    profile: Profile = Profile()

    def __getitem__(self, knob: str) -> int:
        return self.values[knob]

    @property
    def group_size(self) -> int:
        return min(self["group_size"], self.profile.group_size)


def fits_device(keys: object, settings: Mapping[str, int], limits: Profile) -> bool:
    """The validity rule of a schedule whose local memory does not depend on its knobs."""
    return settings.get("group_size", 1) <= limits.group_size


@dataclass(frozen=True)
class Scheduler:
    """One schedule family: its variants, most specific first, from keys and knob settings."""

    variants: Callable[[Any, Signature, Settings], Iterable[Variant]]
    knobs: tuple[Knob, ...]
    thread_work: int
    is_valid: Callable[[Any, Mapping[str, int], Profile], bool] = fits_device
    work_choices: tuple[int, ...] = (1, 2, 4, 8, 16)  # which the tuner tries for `thread_work`
    roomy_defaults: Mapping[str, int] = field(default_factory=dict)  # with 32 vector registers

    @property
    def all_knobs(self) -> tuple[Knob, ...]:
        about = "elements that a work-item handles in one step"
        return Knob("thread_work", self.thread_work, self.work_choices, about), *self.knobs


_NO_PEERS = SimpleNamespace(pytorch=lambda *call: None, onnx=lambda *call: None)
_NO_NODES = SimpleNamespace(OPS={}, ATTRIBUTES=(), translate=lambda node: {})


@dataclass(frozen=True)
class Family:
    """Generating needs only the fields. The oracle and the peers load when they are asked for."""

    package: str  # which holds this as `FAMILY`
    keys: Mapping[str, type[KernelKeys]]  # by op
    signature: Callable[[Any], Signature]
    summary: Callable[[Any], str]
    schedulers: Mapping[str, Scheduler]

    @property
    def oracle(self) -> Oracle:
        return cast(Oracle, import_module(f"{self.package}.oracle"))

    @property
    def from_onnx(self) -> Translator:
        return cast(Translator, self._optional("from_onnx", _NO_NODES))

    @property
    def peers(self) -> Peers:
        return cast(Peers, self._optional("peers", _NO_PEERS))

    def _optional(self, module: str, otherwise: object) -> object:
        name = f"{self.package}.{module}"
        return import_module(name) if find_spec(name) else otherwise

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """Workers get a family by its name, since lambdas and closures cannot be pickled."""
        if _family_in(self.package) is self:
            return _family_in, (self.package,)
        return super().__reduce_ex__(protocol)


def _family_in(package: str) -> object:
    return getattr(import_module(package), "FAMILY", None)


def with_views(
    tensors: Iterable[Tensor], views: Mapping[str, tuple[int | str, ...]]
) -> tuple[Tensor, ...]:
    by_name = {tensor.name: tensor for tensor in tensors}
    for name, strides in views.items():
        if name not in by_name:
            raise BadKeyError("views", f"{name!r} takes no view: {words.suggest(name, by_name)}")
        rank = len(by_name[name].dims)
        if len(strides) != rank:
            raise BadKeyError(
                "views", f"{name} has rank {rank}: give {rank} strides, not {len(strides)}"
            )
        by_name[name] = replace(by_name[name], view=tuple(map(size_of, strides)))
    return tuple(by_name.values())


def wrap_axis(key: str, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        fix = f"use {-rank} to {rank - 1}" if rank else "a scalar has no axis"
        raise BadKeyError(key, f"axis {axis} is out of range for rank {rank}: {fix}")
    return axis % rank
