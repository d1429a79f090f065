"""The plan: all that templates see of a kernel spec."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate
from typing import Literal, TypeAlias

from opsmith.dtypes import INT32, DType
from opsmith.plan.code import Context
from opsmith.plan.expr import (
    OPERATORS,
    Expr,
    Local,
    Symbol,
    Value,
    all_of,
    apply,
    is_baked,
    product,
    shape_of,
    symbols,
    total,
)

# Extents, or under `max_rank` one expression for them all.
Shape: TypeAlias = tuple[Value, ...] | Expr

# Facts that every stub knows at a call.
UNITS = Symbol("units")  # the device's compute units
IN_PLACE = Symbol("in_place")  # the output is the input that it may replace; never sizes scratch
NARROW_LIMIT = Symbol("narrow_limit")  # 2^31 - 1, unless a test forces the 64-bit kernels
ALIGNED = Symbol("aligned")  # every tensor starts at a multiple of 16 bytes
FACTS = (UNITS, IN_PLACE, ALIGNED, NARROW_LIMIT)

GIVEN_EXTENT = Symbol("given_extent")  # from which a `Derivation` starts


@cache
def run_time(name: str) -> Symbol:
    """The symbol for a name in a spec. The suffix keeps it apart from every name of ours."""
    automatic = name[0] in "di" and name[1:].isdigit()
    automatic |= name in ("data_shape", "indices_shape", "out_shape", "x_shape")
    return Symbol(name if automatic else f"{name}_")


def spec_name(symbol: Symbol) -> str:
    return symbol.name.removesuffix("_")


def size_of(entry: int | str) -> Value:
    return run_time(entry) if isinstance(entry, str) else entry


def dense_strides(shape: tuple[Value, ...]) -> tuple[Value, ...]:
    return tuple(product(shape[dim + 1 :]) for dim in range(len(shape)))


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: DType
    shape: Shape
    view: tuple[Value, ...] | None = None  # strides in elements, where it is not dense

    @property
    def dims(self) -> tuple[Value, ...]:
        """The extents; none if the rank is not fixed."""
        return self.shape if isinstance(self.shape, tuple) else ()

    @property
    def strides(self) -> tuple[Value, ...]:
        return dense_strides(self.dims) if self.view is None else self.view

    @cached_property
    def shape_value(self) -> Expr:
        return shape_of(self.shape) if isinstance(self.shape, tuple) else self.shape

    @cached_property
    def view_value(self) -> Expr:
        return shape_of(self.strides)

    @cached_property
    def count(self) -> Value:
        return (
            product(self.shape) if isinstance(self.shape, tuple) else apply("count_of", self.shape)
        )

    @cached_property
    def span(self) -> Value:
        """One past the largest element offset."""
        if self.view is None:
            return self.count
        return total((n - 1) * step for n, step in zip(self.dims, self.view, strict=True)) + 1

    @property
    def is_apart(self) -> Requirement:
        """That no two elements of a view share memory, as an output's must not."""
        message = (
            f"{self.name} would overlap itself, with shape {{}} and strides {{}}: each stride "
            "must step past all that the smaller ones span, as {} do"
        )
        shown = self.shape_value, self.view_value, shape_of(dense_strides(self.dims))
        known = [dim for dim in zip(self.dims, self.strides, strict=True) if is_baked(*dim)]
        holds = apply("is_nested", *shown[:2])
        if known and not OPERATORS["is_nested"](*zip(*known, strict=True)):
            holds = False
        elif len(known) == len(self.dims):
            holds = True
        return Requirement(holds, "views", message, shown, "stride")


@dataclass(frozen=True)
class Parameter:
    """A run-time value that no input shows."""

    symbol: Symbol
    about: str
    least: int | None = 0
    kind: Literal["integer", "axes", "shape"] = "integer"
    max_rank: int = 0  # of a shape
    most: int | None = None

    @property
    def name(self) -> str:
        return spec_name(self.symbol)

    @property
    def in_range(self) -> Requirement:
        bounds = {"at least": self.least, "at most": self.most}
        wanted = " and ".join(f"{words} {n}" for words, n in bounds.items() if n is not None)
        condition = all_of(
            self.least is None or self.symbol >= self.least,
            self.most is None or self.symbol <= self.most,
        )
        message = f"{self.name} must be {wanted.replace(str(2**48), '2^48')}, not {{}}"
        return Requirement(condition, self.name, message, (self.symbol,), "value")


@dataclass(frozen=True)
class Requirement:
    condition: Value
    key: str  # the spec key to blame when the condition is baked and false
    message: str  # with a {} for each of `shown`
    shown: tuple[Value, ...] = ()
    status: Literal["rank", "shape", "value", "width", "stride"] = "shape"

    @cached_property
    def names(self) -> set[str]:
        """Of the symbols that it needs."""
        return {symbol.name for x in (self.condition, *self.shown) for symbol in symbols(x)}

    def with_baked_text(self) -> Requirement:
        """With the numbers that are known written into the message."""
        message = self.message.format(*(n if isinstance(n, int) else "{}" for n in self.shown))
        return replace(
            self, message=message, shown=tuple(n for n in self.shown if not isinstance(n, int))
        )


@dataclass(frozen=True)
class Binding:
    """Where the stub reads a run-time name."""

    symbol: Symbol
    tensor: int
    source: Literal["shape", "extent", "stride"]
    dim: int


@dataclass(frozen=True)
class Derivation:
    """A run-time name that an input shows only indirectly: one of its extents, divided or less."""

    symbol: Symbol
    tensor: int
    dim: int
    divisor: Value = 1
    less: int = 0
    # In place of those two: any function of GIVEN_EXTENT, and what that must satisfy.
    formula: Value | None = None
    check: Requirement | None = None


@dataclass(frozen=True)
class IndexLimit:
    """What an input's values must be below, so that an error can name the one that is not."""

    tensor: str
    lengths: Expr  # a shape: one length, or one for each coordinate of a tuple
    are_offsets: bool = False  # which may equal it, but must not decrease
    ignored: int | None = None  # a value that is allowed, wherever it lies


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    parameters: tuple[Parameter, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    replaces_input: bool = False  # the first output may be exactly the first input
    index_limits: tuple[IndexLimit, ...] = ()
    derivations: tuple[Derivation, ...] = ()

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.inputs + self.outputs

    @property
    def checks_indices(self) -> bool:
        return bool(self.index_limits)

    @property
    def value_positions(self) -> list[int]:
        """Where each parameter starts in C's `values`, and then where they end."""
        return list(accumulate((1 + item.max_rank for item in self.parameters), initial=0))

    @property
    def value_count(self) -> int:
        return self.value_positions[-1]

    @property
    def shown(self) -> list[Symbol]:
        """The run-time values that the inputs show."""
        return [item.symbol for item in self.bindings] + [item.symbol for item in self.derivations]

    @property
    def names(self) -> list[str]:
        """Every run-time value, as the spec names it."""
        return [*map(spec_name, self.shown)] + [parameter.name for parameter in self.parameters]

    @cached_property
    def bindings(self) -> tuple[Binding, ...]:
        found: dict[Symbol, Binding] = {}
        for position, tensor in enumerate(self.inputs):
            if isinstance(tensor.shape, Symbol):
                found.setdefault(tensor.shape, Binding(tensor.shape, position, "shape", 0))
        for source in ("extent", "stride"):
            for position, tensor in enumerate(self.inputs):
                for dim, size in enumerate(
                    tensor.dims if source == "extent" else tensor.view or ()
                ):
                    if isinstance(size, Symbol):
                        found.setdefault(size, Binding(size, position, source, dim))
        return tuple(found.values())


@dataclass(frozen=True)
class Buffer:
    """A kernel's pointer parameter."""

    name: str
    dtype: DType
    written: bool = False
    aliased: bool = False
    raced: bool = False  # threads may store to one element at once, and any one must win whole

    def __getitem__(self, offset: Value | tuple[Value, ...]) -> Expr:
        return Local(self.name)[offset]


def buffers_of(inputs: Iterable[Tensor], outputs: Iterable[Tensor]) -> tuple[Buffer, ...]:
    sides = ((inputs, False), (outputs, True))
    return tuple(Buffer(item.name, item.dtype, written) for side, written in sides for item in side)


BAD_INDEX = Buffer("bad_index", INT32, written=True)


@dataclass(frozen=True)
class Scratch:
    name: str
    dtype: DType
    count: Value

    @property
    def read(self) -> Buffer:
        return Buffer(self.name, self.dtype)

    @property
    def write(self) -> Buffer:
        return Buffer(self.name, self.dtype, written=True)


@dataclass(frozen=True)
class Kernel:
    """One device function. The run-time sizes that its body mentions follow its buffers."""

    name: str
    context: Context
    buffers: tuple[Buffer, ...]
    group_size: int
    width: int = 0

    @property
    def resident_groups(self) -> int:
        """That must fit a GPU's unit at once, which caps a thread at 64, 128 or 255 registers."""
        threads = 1024 >> self.context.needs_registers >> (self.width == 64)
        return max(min(threads // self.group_size, 16), 1)


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    groups: Value  # none: the launch is skipped
    reach: Value = 0  # the largest value of any counter in it


@dataclass(frozen=True)
class Counted(Symbol):
    """The counter of a `Repeat`."""


@dataclass(frozen=True)
class Repeat:
    counter: Counted
    times: Value
    launches: tuple[Launch, ...]
    most: int  # that `times` can be


@dataclass(frozen=True)
class Variant:
    """One way to serve a call. The first whose guard holds is taken."""

    name: str
    serves: Value  # whether it gives the right result
    why: str
    steps: tuple[Launch | Repeat, ...] = ()
    scratch: tuple[Scratch, ...] = ()
    dims: str = ""  # the merged dims, for people
    width: int = 0
    fits: Value = True  # where this is false at a call, the 64-bit twin that follows is taken
    requirements: tuple[Requirement, ...] = ()
    degenerate: bool = False  # it serves empty tensors, which the later variants cannot
    preferred: Value = True  # whether it is likely to beat the later variants

    @property
    def stem(self) -> str:
        """The name that it shares with its twin of the other width."""
        return self.name.removesuffix(f"_i{self.width}")

    @property
    def guard(self) -> Value:
        return all_of(self.serves, self.preferred)

    @property
    def knobs(self) -> set[str]:
        return {knob for launch in self.launches for knob in launch.kernel.context.knobs}

    @property
    def launches(self) -> Iterator[Launch]:
        for step in self.steps:
            yield from step.launches if isinstance(step, Repeat) else (step,)


def empty_variant(guard: Value) -> Variant:
    return Variant("empty", guard, "there is nothing to write", degenerate=True)


@dataclass(frozen=True)
class Setting:
    name: str
    value: int
    origin: str  # "default", "spec", or which tuning
    about: str

    @property
    def is_tuned(self) -> bool:
        return self.origin not in ("default", "spec")


@dataclass(frozen=True)
class Schedule:
    name: str
    variants: tuple[Variant, ...]
    settings: tuple[Setting, ...]

    @property
    def kernels(self) -> Iterator[Kernel]:
        return (launch.kernel for variant in self.variants for launch in variant.launches)


@dataclass(frozen=True)
class Plan:
    name: str
    op: str
    summary: str
    signature: Signature
    schedules: tuple[Schedule, ...]
    fallback: Schedule  # stands in for `gpu` on a device that cannot fit its groups
    nodes: tuple[str, ...] = ()
    fused_nodes: tuple[str, ...] = ()
