"""Element types and size classes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class DType:
    name: str
    kind: Literal["bool", "int", "uint", "float", "bits", "index"]
    size: int

    def __str__(self) -> str:
        return self.name

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def is_half(self) -> bool:
        return self.is_float and self.size == 2

    @property
    def size_class(self) -> DType:
        return DTYPES[f"b{self.size}"]

    @property
    def as_moved(self) -> DType:
        """Half floats are only bits until they are converted."""
        return self.size_class if self.is_half else self

    @property
    def signed(self) -> DType:
        return DTYPES[f"int{8 * self.size}"]

    @property
    def unsigned(self) -> DType:
        return DTYPES[f"uint{8 * self.size}"]

    @property
    def least(self) -> float:
        if self.is_float:
            return float("-inf")
        return -(1 << 8 * self.size - 1) if self.kind == "int" else 0

    @property
    def greatest(self) -> float:
        if self.is_float:
            return float("inf")
        return 1 if self.kind == "bool" else (1 << 8 * self.size - (self.kind == "int")) - 1

    @property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy type; for a size class, the unsigned integer of that size."""
        import numpy as np

        if self.name == "bfloat16":
            import ml_dtypes  # noqa: F401 (makes the name known to NumPy, which can take a second)
        return np.dtype(f"u{self.size}" if self.kind == "bits" else self.name)

    @property
    def float_limits(self) -> np.finfo[Any]:
        import numpy as np

        if self.name == "bfloat16":
            import ml_dtypes

            return ml_dtypes.finfo(self.numpy)  # type: ignore[no-any-return]
        return np.finfo(self.numpy)


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("bool", "bool", 1),
        *(DType(f"int{8 * size}", "int", size) for size in (1, 2, 4, 8)),
        *(DType(f"uint{8 * size}", "uint", size) for size in (1, 2, 4, 8)),
        *(DType(f"float{8 * size}", "float", size) for size in (2, 4, 8)),
        DType("bfloat16", "float", 2),
        *(DType(f"b{size}", "bits", size) for size in (1, 2, 4, 8)),
    )
}

INT32, INT64 = DTYPES["int32"], DTYPES["int64"]
UINT32, UINT64 = DTYPES["uint32"], DTYPES["uint64"]
FLOAT32, FLOAT64 = DTYPES["float32"], DTYPES["float64"]
FLOAT_NAMES = ("float16", "bfloat16", "float32", "float64")

# Stands for int32 or int64 until a variant's index width is chosen.
INDEX = DType("index", "index", 0)


def at_width(dtype: DType, width: int) -> DType:
    return DTYPES[f"int{width}"] if dtype == INDEX else dtype


def arithmetic_type(dtype: DType) -> DType:
    """The type that sums and products run in: unsigned for integers, so that they wrap."""
    if dtype.is_float:
        return FLOAT64 if dtype.size == 8 else FLOAT32
    return UINT64 if dtype.size == 8 else UINT32


def comparison_type(dtype: DType) -> DType:
    """The type of at least 32 bits that orders values as `dtype` does."""
    if dtype.kind == "int":
        return INT64 if dtype.size == 8 else INT32
    return arithmetic_type(dtype)
