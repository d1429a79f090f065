"""What the host templates need in order to print any plan."""

from __future__ import annotations

import textwrap
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

from opsmith.emit.layout import WIDTH, wrap
from opsmith.emit.source import Entry, Source
from opsmith.plan.expr import Apply, Local, Named, Symbol, Value, always, is_baked, negate, select
from opsmith.plan.model import (
    BAD_INDEX,
    FACTS,
    Binding,
    Buffer,
    Counted,
    Launch,
    Repeat,
    Requirement,
    Schedule,
    Scratch,
    Variant,
    spec_name,
)
from opsmith.plan.printing import Printer, free_name

_PYTHON_BUILT_IN = {*Printer.infix, "not", "select", "min", "max", "shape_of"}
_DIVISIONS = ("div", "ceil_div", "mod")


class _PythonPrinter(Printer):
    def __init__(self, names: dict[Named, str]) -> None:
        self._names = names

    def name(self, value: Symbol | Named | Local) -> str:
        return self._names[value] if isinstance(value, Named) else value.name


class Scope:
    """A block of host code, which defines each named intermediate before its first use."""

    def __init__(
        self, printer: Callable[[dict[Named, str]], Printer], names: dict[Named, str]
    ) -> None:
        self._make_printer = printer
        self._names = names
        self._by_text: dict[str, str] = {}
        self._print = printer(names)

    @classmethod
    def python(cls) -> Scope:
        return cls(_PythonPrinter, {})

    def __call__(self, value: Value) -> str:
        return self._print(value)

    def negated(self, value: Value) -> str:
        return self(negate(value))

    def child(self) -> Scope:
        child = Scope(self._make_printer, dict(self._names))
        child._by_text |= self._by_text
        return child

    def define(self, *values: Value) -> Iterator[tuple[str, Value]]:
        """A value that has a name already keeps it."""
        for value in values:
            if isinstance(value, Apply):
                yield from self.define(*value.operands)
            elif isinstance(value, Named) and value not in self._names:
                yield from self.define(value.value)
                text = self(value.value)
                if not isinstance(value.value, Apply) or text in self._by_text:
                    self._names[value] = self._by_text.get(text, text)
                    continue
                name = free_name(value.name, self._names.values())
                self._names[value] = self._by_text[text] = name
                yield name, value.value


def arguments(entry: Entry, scope: Scope, divisor: str) -> Iterator[str]:
    """A kernel's sizes. `divisor` spells the size {} together with its reciprocal."""
    for size, following in pairwise((*entry.sizes, 0)):
        if not _is_reciprocal(size):
            yield divisor.format(scope(size)) if _is_reciprocal(following) else scope(size)


def needed(entry: Entry) -> Iterator[Value]:
    """What `arguments` prints."""
    return (size for size in entry.sizes if not _is_reciprocal(size))


def _is_reciprocal(size: Value) -> bool:
    """Among a kernel's sizes, one comes right after its divisor."""
    value = size.value if isinstance(size, Named) else None
    return isinstance(value, Apply) and value.operator == "reciprocal"


@dataclass(frozen=True)
class Call:
    """A launch. Its entries are one kernel, or that kernel at 32 and then at 64 bits."""

    launch: Launch
    entries: tuple[Entry, ...]

    def __post_init__(self) -> None:
        narrow, wide = self.entries[0], self.entries[-1]
        assert narrow.sizes == wide.sizes, f"the sizes of {wide.symbol} depend on the index width"


@dataclass(frozen=True)
class Branch:
    """A variant and its 64-bit twin, if it has one, which share all but their kernels."""

    twins: tuple[Variant, ...]
    steps: tuple[tuple[Repeat | None, tuple[Call, ...]], ...]

    @property
    def variant(self) -> Variant:
        return self.twins[0]

    @property
    def comment(self) -> str:
        return f"{self.variant.why[0].upper()}{self.variant.why[1:]}."

    @property
    def scratch(self) -> Iterator[tuple[Scratch, Value]]:
        """Each array, and the size of its elements."""
        for narrow, wide in zip(self.twins[0].scratch, self.twins[-1].scratch, strict=True):
            yield narrow, select(self.variant.fits, narrow.dtype.size, wide.dtype.size)


class Stub:
    """Facts about one source's host code that do not depend on the language."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.signature = source.plan.signature
        self._bindings = self.signature.bindings

    def branches(self, schedule: Schedule) -> Iterator[Branch]:
        variants = iter(schedule.variants)
        for variant in variants:
            twins = (variant,) if always(variant.fits) else (variant, next(variants))
            calls = (
                Call(
                    same[0], tuple(self.source.entries[schedule.name, x.kernel.name] for x in same)
                )
                for same in zip(*(twin.launches for twin in twins), strict=True)
            )
            steps = (
                (step, tuple(islice(calls, len(step.launches))))
                if isinstance(step, Repeat)
                else (None, (next(calls),))
                for step in variant.steps
            )
            yield Branch(twins, tuple(steps))

    def buffer(self, buffer: Buffer) -> str:
        is_tensor = any(tensor.name == buffer.name for tensor in self.signature.tensors)
        return buffer.name.upper() if is_tensor or buffer == BAD_INDEX else f"{buffer.name}_array"

    def function(self, entry: Entry) -> str:
        return entry.symbol.removeprefix(f"{self.source.plan.name}_").upper()

    def bindings(self, slot: int, source: str) -> list[Binding]:
        return [item for item in self._bindings if (item.tensor, item.source) == (slot, source)]

    def used_bindings(self, slot: int) -> list[Binding]:
        return [
            item for item in self._bindings if item.tensor == slot and item.symbol in self._nodes
        ]

    def unpacked(self, slot: int) -> list[str]:
        """For each dim of an input, the name that it shows, or _."""
        names = {item.dim: item.symbol.name for item in self.bindings(slot, "extent")}
        return [names.get(dim, "_") for dim in range(len(self.signature.inputs[slot].dims))]

    def reads_dims(self, slot: int) -> bool:
        derives = any(item.tensor == slot for item in self.signature.derivations)
        return bool(derives or self.bindings(slot, "extent") or self.bindings(slot, "stride"))

    def needs_check(self, slot: int) -> bool:
        """False if all of the input's shape is simply read."""
        names = self.unpacked(slot)
        return not self.bindings(slot, "shape") and (not names or "_" in names)

    @cached_property
    def extents(self) -> dict[str, tuple[int, int | None]]:
        found: dict[str, tuple[int, int | None]] = {}
        for slot, tensor in enumerate(self.signature.tensors):
            for dim, extent in [*enumerate(tensor.dims), (None, tensor.shape)]:
                if isinstance(extent, Symbol):
                    found.setdefault(spec_name(extent), (slot, dim))
        return found

    @cached_property
    def facts(self) -> list[Symbol]:
        return [fact for fact in FACTS if fact in self._nodes]

    @cached_property
    def python_imports(self) -> list[str]:
        kernels = [entry.kernel for entry in self.source.entries.values()]
        return [
            *(["BAD_INDEX"] if any(BAD_INDEX in kernel.buffers for kernel in kernels) else []),
            *(["Function"] if kernels else []),
            "Signature",
            "Tensor",
        ]

    @cached_property
    def python_functions(self) -> list[str]:
        nodes = (*self._nodes, *_nodes_of(item.lengths for item in self.signature.index_limits))
        used = {node.operator for node in nodes if isinstance(node, Apply)}
        sizes = (size for entry in self.source.entries.values() for size in entry.sizes)
        used |= {"as_divisor"} if any(map(_is_reciprocal, sizes)) else set()
        return sorted(used - _PYTHON_BUILT_IN)

    @cached_property
    def _nodes(self) -> set[Value]:
        return set(_nodes_of(self._values()))

    @cached_property
    def shared(self) -> list[Value]:
        """The sizes that several variants use, and that are safe to work out before any guard."""
        uses = Counter(
            node
            for schedule in self.source.tested_schedules
            for branch in self.branches(schedule)
            for node in _nodes_of(self._values_of(schedule, branch.variant))
            if isinstance(node, Named) and node.name != "narrow"
        )
        return [node for node, count in uses.items() if count > 1 and _is_safe(node)]

    def _values_of(self, schedule: Schedule, variant: Variant) -> Iterator[Value]:
        yield from (variant.guard, variant.fits)
        yield from (scratch.count for scratch in variant.scratch)
        yield from (step.times for step in variant.steps if isinstance(step, Repeat))
        yield from (item.condition for item in variant.requirements)
        for launch in variant.launches:
            yield launch.groups
            yield from needed(self.source.entries[schedule.name, launch.kernel.name])

    def _values(self) -> Iterator[Value]:
        requirements = list(self.signature.requirements)
        yield from (item.divisor for item in self.signature.derivations)
        for slot, tensor in enumerate(self.signature.tensors):
            yield from tensor.view or ()
            if slot >= len(self.signature.inputs) or self.needs_check(slot):
                yield tensor.shape_value
        for schedule in self.source.tested_schedules:
            for variant in schedule.variants:
                requirements += variant.requirements
                yield from self._values_of(schedule, variant)
        for requirement in requirements:
            yield from (requirement.condition, *requirement.shown)


def _nodes_of(values: Iterable[Value]) -> list[Value]:
    nodes: dict[Value, None] = {}
    pending = deque(values)
    while pending:
        if (value := pending.popleft()) not in nodes:
            nodes[value] = None
            pending += value.operands if isinstance(value, Apply) else ()
            pending += [value.value] if isinstance(value, Named) else ()
    return list(nodes)


def _is_safe(value: Value) -> bool:
    """It divides by nothing that could be zero, and belongs to no loop."""
    return not any(
        isinstance(node, Counted)
        or (
            isinstance(node, Apply)
            and node.operator in _DIVISIONS
            and not is_baked(node.operands[1])
        )
        for node in _nodes_of([value])
    )


def python_tuple(items: Iterable[str]) -> str:
    items = list(items)
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def python_call(
    margin: str, head: str, *items: str, value: str = "", brackets: str = "()", bare: bool = False
) -> str:
    """`head(items)` or `head value`, over several lines if it is long."""
    opening, closing = brackets[0], brackets[-1]
    flat = value or ", ".join(items) + "," * (len(brackets) == 3 and len(items) == 1)
    line = margin + head + (flat if value or bare else opening + flat + closing)
    if len(line) < WIDTH:
        return line
    breaks = (", ", " if ", " else ", " or ", " and ", " + ", " - ", " * ")
    pieces = [value] if value else [f"{item}," for item in items]
    if len(margin) + len(flat) + 4 <= WIDTH:
        pieces = [flat]
    body = [row for piece in pieces for row in wrap(piece, len(margin) + 4, breaks)]
    return "\n".join([margin + head + opening, *body, margin + closing])


def python_message(margin: str, requirement: Requirement, scope: Scope) -> str:
    text = requirement.message.replace("{}", "\0")
    shown = (f"{{{scope(value)}}}" for value in requirement.shown)
    rows = textwrap.wrap(text, WIDTH - len(margin) - 30, drop_whitespace=False)
    literals = [
        ("f" if "\0" in row else "")
        + '"'
        + "".join(next(shown) if x == "\0" else x for x in row)
        + '"'
        for row in rows
    ]
    if len(literals) == 1:
        return f"{margin}raise ValueError({literals[0]})"
    return "\n".join(
        [f"{margin}raise ValueError(", *(f"{margin}    {x}" for x in literals), f"{margin})"]
    )
