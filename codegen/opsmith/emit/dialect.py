"""How OpenCL C and CUDA C++ spell the same things."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

INT64_ATOMICS = "cl_khr_int64_base_atomics"
FP64 = "cl_khr_fp64"


@dataclass(frozen=True)
class Dialect:
    name: str
    extension: str  # of a source file
    schedules: tuple[str, ...]
    has_fallback: bool  # its devices may allow less than the `gpu` schedule plans for
    kernel: str  # with {group} for the group size, and {resident} for how many must fit a unit
    function: str
    global_: str
    local: str  # in a pointer's type
    shared: str  # in an array's declaration
    restrict: str
    group_id: str
    local_id: str
    barrier: str
    warp: int  # lanes that can shuffle; 1 where none can
    shuffle_down: str
    popcount: str
    multiply_high: str
    long_suffix: str
    integers: Mapping[int, tuple[str, str]]  # by size: signed, unsigned
    from_bits: Mapping[str, str]
    to_bits: Mapping[str, str]
    atomics: Mapping[tuple[str, str], str]  # by operation and type; the rest loop on "swap"
    atomic_load: str
    math: str  # a float32 function's name, from {name}
    takes_offsets: bool  # a pointer comes as a buffer and an offset into it
    features: Mapping[str, str]  # the extension that each optional feature needs


def _atomics(*rows: tuple[str, str, str]) -> dict[tuple[str, str], str]:
    return {(how, dtype): name for how, name, dtypes in rows for dtype in dtypes.split()}


OPENCL = Dialect(
    name="opencl",
    extension="cl",
    schedules=("cpu", "gpu"),
    has_fallback=True,
    kernel="__kernel __attribute__((reqd_work_group_size({group}, 1, 1)))",
    function="static inline",
    global_="__global ",
    local="__local ",
    shared="__local",
    restrict="restrict",
    group_id="get_group_id(0)",
    local_id="get_local_id(0)",
    barrier="barrier(CLK_LOCAL_MEM_FENCE)",
    warp=1,
    shuffle_down="",
    popcount="popcount",
    multiply_high="mul_hi",
    long_suffix="L",
    integers={
        1: ("char", "uchar"),
        2: ("short", "ushort"),
        4: ("int", "uint"),
        8: ("long", "ulong"),
    },
    from_bits={"float32": "as_float({})", "float64": "as_double({})"},
    to_bits={"float32": "as_uint({})", "float64": "as_ulong({})"},
    atomics=_atomics(
        ("add", "atomic_add", "int32 uint32"),
        ("add", "atom_add", "int64 uint64"),
        ("min", "atomic_min", "int32 uint32"),
        ("max", "atomic_max", "int32 uint32"),
        ("or", "atomic_or", "uint32"),
        ("swap", "atomic_cmpxchg", "uint32"),
        ("swap", "atom_cmpxchg", "uint64"),
    ),
    atomic_load="{swap}({}, 0, 0)",
    math="{name}",
    takes_offsets=True,
    features={"float64": FP64, "int64_atomics": INT64_ATOMICS},
)

CUDA = Dialect(
    name="cuda",
    extension="cu",
    schedules=("gpu",),
    has_fallback=False,
    kernel='extern "C" __global__ __launch_bounds__({group}, {resident})',
    function="static __device__ __forceinline__",
    global_="",
    local="",
    shared="__shared__",
    restrict="__restrict__",
    group_id="blockIdx.x",
    local_id="threadIdx.x",
    barrier="__syncthreads()",
    warp=32,
    shuffle_down="__shfl_down_sync(0xffffffffu, {}, {})",
    popcount="__popc",
    multiply_high="__umulhi",
    long_suffix="LL",
    integers={
        1: ("signed char", "unsigned char"),
        2: ("short", "unsigned short"),
        4: ("int", "unsigned"),
        8: ("long long", "unsigned long long"),
    },
    from_bits={"float32": "__uint_as_float({})", "float64": "__longlong_as_double({})"},
    to_bits={"float32": "__float_as_uint({})", "float64": "__double_as_longlong({})"},
    atomics=_atomics(
        ("add", "atomicAdd", "int32 uint32 uint64 float32 float64"),
        ("min", "atomicMin", "int32 uint32 int64 uint64"),
        ("max", "atomicMax", "int32 uint32 int64 uint64"),
        ("or", "atomicOr", "uint32"),
        ("swap", "atomicCAS", "uint32 uint64"),
    ),
    atomic_load="*(volatile {type} *){}",
    math="{name}f",
    takes_offsets=False,
    features={},
)

DIALECTS = {dialect.name: dialect for dialect in (OPENCL, CUDA)}
