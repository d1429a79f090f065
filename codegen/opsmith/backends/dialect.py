"""What a backend's language offers. Its printer, in `emit/c`, has the spellings."""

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
    features: Mapping[str, str] = field(default_factory=dict)  # the extension that each needs
    is_embedded: bool = True  # in its C stub, to be compiled at run time
    runs_on_pocl: bool = False  # whose faults some functions avoid
    has_spaces: bool = False  # a pointer's type says which memory it points into
    pins_vectors: bool = False  # `in_register` does something
    has_fast_math: bool = False  # its compilers regroup sums, so `pinned` does something
    stack_array_bytes: int | None = None  # a kernel's larger arrays are its launcher's to provide
    warp: int | None = 1  # lanes that can shuffle: 1 where none can, and None if the device says
    casts_atomics: bool = True  # one cell can take those of either sign, and of 64 bits
    # By operation and type; the rest loop on "swap".
    atomics: Mapping[tuple[str, str], str] = field(default_factory=dict)

    @property
    def template(self) -> str:
        """Has the pieces of host code that are its own."""
        return f"backends/{self.name}.mako"

    @property
    def source_template(self) -> str:
        """Lays out a file of kernels."""
        return f"backends/{self.name}_source.mako"

    @property
    def functions_template(self) -> str:
        """Has its own bodies for some of the shared functions."""
        return f"backends/{self.name}_functions.mako"

    def symbol(self, kernel: str, schedule: str, function: str) -> str:
        return "_".join([kernel, *[schedule] * (len(self.schedules) > 1), function])


def atomics_of(*rows: tuple[str, str, str]) -> dict[tuple[str, str], str]:
    return {(how, dtype): name for how, name, dtypes in rows for dtype in dtypes.split()}
