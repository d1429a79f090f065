"""How a backend's language spells what every kernel needs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

INT64_ATOMICS = "cl_khr_int64_base_atomics"
FP64 = "cl_khr_fp64"


@dataclass(frozen=True)
class Dialect:
    name: str
    extension: str  # of a source file
    api: str  # in the names of the C interface
    schedules: tuple[str, ...]
    has_fallback: bool  # its devices may allow less than the `gpu` schedule plans for
    function: str
    global_: str
    private: str
    restrict: str
    group_id: str
    long_suffix: str
    integers: Mapping[int, tuple[str, str]]  # by size: signed, unsigned
    from_bits: Mapping[str, str]
    to_bits: Mapping[str, str]
    math: str  # a float32 function's name, from {name}
    features: Mapping[str, str]  # the extension that each optional feature needs
    first_parameters: tuple[str, ...] = ()  # of every kernel
    is_embedded: bool = True  # in its C stub, to be compiled at run time
    runs_on_pocl: bool = False  # whose faults some helpers avoid
    pins_vectors: bool = False  # `in_register` does something
    unroll: str = "#pragma unroll {times}"
    unroll_all: str = "#pragma unroll"
    # Only the `gpu` schedule has groups and atomics.
    local: str = ""  # in a pointer's type
    shared: str = ""  # in an array's declaration
    shared_memory: str = ""  # in a comment
    local_id: str = ""
    barrier: str = ""
    warp: int = 1  # lanes that can shuffle; 1 where none can
    shuffle_down: str = ""
    ballot: str = ""  # a bit for each lane in which a test holds
    popcount: str = ""
    leading_zeros: str = ""
    multiply_high: str = ""
    # By operation and type; the rest loop on "swap".
    atomics: Mapping[tuple[str, str], str] = field(default_factory=dict)
    atomic_load: str = ""
    # Only the `cpu` schedule has vectors.
    vector: str = "({type})({lanes})"
    splat: str = "({type})({lanes})"
    half: str = "{vector}.{which}"
    held: str = "{}"  # a vector that is to stay in a register
    add_held: str = "{total} += {term}"  # the same, of a running sum
    alternate: str = "({type})({a}.{which}, {b}.{which})"

    @property
    def template(self) -> str:
        """Has the helpers, the signature and the pieces of host code that are its own."""
        return f"backends/{self.name}.mako"

    @property
    def source_template(self) -> str:
        """Lays out a file of kernels."""
        return f"backends/{self.name}_source.mako"

    @property
    def functions_template(self) -> str:
        """Has its own bodies for some of the shared functions."""
        return f"backends/{self.name}_functions.mako"

    @property
    def has_spaces(self) -> bool:
        return bool(self.global_)

    @property
    def lanes_template(self) -> str:
        """Has the helpers on vectors that no other dialect could read."""
        return f"backends/{self.name}_lanes.mako"

    def qualifier(self, space: str) -> str:
        return {"global": self.global_, "local": self.local, "private": self.private}[space]

    def symbol(self, kernel: str, schedule: str, function: str) -> str:
        return "_".join([kernel, *[schedule] * (len(self.schedules) > 1), function])


def atomics_of(*rows: tuple[str, str, str]) -> dict[tuple[str, str], str]:
    return {(how, dtype): name for how, name, dtypes in rows for dtype in dtypes.split()}
