"""What the host templates need in order to print any plan."""

from __future__ import annotations

import textwrap
from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from keyword import kwlist
from string import digits

from opsmith.emit.layout import WIDTH, wrap
from opsmith.emit.sections import Entry
from opsmith.emit.source import Source
from opsmith.plan.expr import (
    OPERATORS,
    Apply,
    Local,
    Named,
    Symbol,
    Value,
    always,
    is_baked,
    unnamed,
)
from opsmith.plan.model import (
    BAD_INDEX,
    FACTS,
    Binding,
    Buffer,
    Counted,
    IndexLimit,
    Kernel,
    Launch,
    Repeat,
    Requirement,
    Schedule,
    Scratch,
    Tensor,
    Variant,
    spec_name,
)
from opsmith.plan.printing import ATOM, SELECT, CPrinter, Printer, free_name

_PYTHON_BUILT_IN = {*Printer.infix, "not", "select", "min", "max", "shape_of"}
_PYTHON_BREAKS = (", ", " if ", " else ", " or ", " and ", " + ", " - ", " * ")
_DIVISIONS = ("div", "ceil_div", "mod")


class CallPrinter(CPrinter, ABC):
    """For a host language whose plans read their facts from a `call`."""

    def __init__(self, names: dict[Named, str]) -> None:
        self._names = names

    @abstractmethod
    def fact(self, name: str) -> str: ...

    def name(self, value: Symbol | Named | Local) -> str:
        if isinstance(value, Named):
            return self._names[value]
        return self.fact(value.name) if value in FACTS else value.name


def distinct(printer: Printer, operands: tuple[Value, ...]) -> tuple[Value, ...]:
    """Two names for one value print alike."""
    return tuple({printer(operand): operand for operand in operands}.values())


class _PythonPrinter(Printer):
    def __init__(self, names: dict[Named, str]) -> None:
        self._names = names

    def name(self, value: Symbol | Named | Local) -> str:
        if isinstance(value, Named):
            return self._names[value]
        return f"call.{value.name}" if value in FACTS else value.name

    def function(self, name: str, operands: tuple[Value, ...]) -> tuple[str, int]:
        if name in ("min", "max") and len(operands := distinct(self, operands)) == 1:
            return self._print(operands[0])
        return super().function(name, operands)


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

    def __call__(self, value: Value, binding: int = SELECT) -> str:
        return self._print(value, binding)

    def spelled_out(self, value: Value) -> Value:
        """Without the names that have yet to be defined."""
        if isinstance(value, Apply):
            return Apply(value.operator, tuple(map(self.spelled_out, value.operands)))
        is_new = isinstance(value, Named) and value not in self._names
        return self.spelled_out(unnamed(value)) if is_new else value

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
    sizes: list[Value] = [*entry.sizes, 0]
    for size, following in pairwise(sizes):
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
class Row:
    """Of a stub's table of functions: one kernel of one schedule, at each width that it has."""

    name: str
    entries: tuple[Entry, ...]

    @property
    def stem(self) -> str | None:
        """Their symbols without the width, if they are twins that differ in nothing else."""
        stem = self.entries[0].symbol.removesuffix("_i32")
        regular = [(f"{stem}_i{n}", self.entries[0].kernel.group_size, None, ()) for n in (32, 64)]
        return stem if list(map(_traits, self.entries)) == regular else None


def _traits(entry: Entry) -> tuple[object, ...]:
    return entry.symbol, entry.kernel.group_size, entry.extension, entry.bindings


def _stem(kernel: Kernel) -> str:
    return kernel.name.removesuffix(f"_i{kernel.width}")


@dataclass(frozen=True)
class Call:
    """A launch, at whichever width its variant chooses."""

    function: str
    groups: Value
    entry: Entry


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
    def reach(self) -> Value | None:
        """What chooses between the twins, if there are two."""
        fits = unnamed(self.variant.fits)
        if not isinstance(fits, Apply):
            return None
        reach = fits.operands[0]
        return reach.value if isinstance(reach, Named) else reach

    @property
    def scratch(self) -> Iterator[tuple[Scratch, int | None]]:
        """Each array, and the size of its elements; None where that follows the width."""
        for narrow, wide in zip(self.twins[0].scratch, self.twins[-1].scratch, strict=True):
            yield narrow, narrow.dtype.size if narrow.dtype.size == wide.dtype.size else None

    @property
    def values(self) -> Iterator[Value]:
        """All that it prints, apart from its messages."""
        yield from (self.variant.guard, 0 if self.reach is None else self.reach)
        yield from (scratch.count for scratch in self.variant.scratch)
        yield from (repeat.times for repeat, _ in self.steps if repeat)
        yield from (item.condition for item in self.variant.requirements)
        for call in (call for _, calls in self.steps for call in calls):
            yield from (call.groups, *needed(call.entry))


class Stub:
    """Facts about one source's host code that do not depend on the language."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.signature = source.plan.signature
        self._bindings = self.signature.bindings

    @cached_property
    def _rows(self) -> dict[tuple[str, str], Row]:
        """By schedule and kernel. Kernels of a schedule that have the same functions share one."""
        widths: defaultdict[tuple[str, str], list[Entry]] = defaultdict(list)
        for entry in sorted(self.source.entries.values(), key=lambda entry: entry.kernel.width):
            widths[entry.schedule, _stem(entry.kernel)].append(entry)
        taken = {tensor.name.upper() for tensor in self.signature.tensors}
        rows, by_traits = {}, dict[tuple[object, ...], Row]()
        for (schedule, stem), entries in widths.items():
            narrow, wide = entries[0], entries[-1]
            assert narrow.sizes == wide.sizes, f"the sizes of {wide.symbol} depend on the width"
            row = Row(free_name(f"{schedule}_{stem}".upper(), taken), tuple(entries))
            rows[schedule, stem] = by_traits.setdefault((schedule, *map(_traits, entries)), row)
            taken.add(row.name)
        return rows

    @property
    def rows(self) -> list[Row]:
        return list({row.name: row for row in self._rows.values()}.values())

    @property
    def rows_as_in_source(self) -> list[Row]:
        symbols = [entry.symbol for entry in self.source.functions]
        return sorted(self.rows, key=lambda row: symbols.index(row.entries[0].symbol))

    @cached_property
    def opening(self) -> list[Branch]:
        """The variant that every schedule starts with, if it launches nothing."""
        first, *others = (schedule.variants[:1] for schedule in self.source.tested_schedules)
        if any(x.steps or always(x.guard) for x in first) or any(x != first for x in others):
            return []
        return [Branch((variant,), ()) for variant in first]

    def branches(self, schedule: Schedule) -> Iterator[Branch]:
        """Those after the opening."""
        variants = iter(schedule.variants[len(self.opening) :])
        for variant in variants:
            twins = (variant,) if always(variant.fits) else (variant, next(variants))
            steps = (
                (step, tuple(self._call(schedule, launch) for launch in step.launches))
                if isinstance(step, Repeat)
                else (None, (self._call(schedule, step),))
                for step in variant.steps
            )
            yield Branch(twins, tuple(steps))

    def _call(self, schedule: Schedule, launch: Launch) -> Call:
        row = self._rows[schedule.name, _stem(launch.kernel)]
        return Call(row.name, launch.groups, self.source.entries[schedule.name, launch.kernel.name])

    def buffer(self, buffer: Buffer | Scratch) -> str:
        name = buffer.name
        if buffer == BAD_INDEX or any(tensor.name == name for tensor in self.signature.tensors):
            return name.upper()
        return f"{name}_array" if name.rstrip(digits) in self._words else name

    @cached_property
    def _words(self) -> set[str]:
        """What a scratch array must not be called, with or without a number after it."""
        names = (x.name for x in self._nodes if isinstance(x, Named | Symbol))
        return {name.rstrip(digits) for name in (*names, *OPERATORS, *kwlist, "call", "range")}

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
    def strides(self) -> dict[str, tuple[int, int]]:
        """The slot and dim at which an output shows each value that is only a stride."""
        signature = self.signature
        symbols = {item.symbol for item in signature.parameters}
        return {
            spec_name(stride): (slot, dim)
            for slot, tensor in enumerate(signature.outputs, len(signature.inputs))
            for dim, stride in enumerate(tensor.view or ())
            if isinstance(stride, Symbol) and stride in symbols and stride not in tensor.dims
        }

    @property
    def notes_bad_indices(self) -> bool:
        return any(BAD_INDEX in entry.kernel.buffers for entry in self.source.entries.values())

    @property
    def python_functions(self) -> list[str]:
        return sorted(self.operators - _PYTHON_BUILT_IN)

    @cached_property
    def operators(self) -> set[str]:
        nodes = (*self._nodes, *_nodes_of(item.lengths for item in self.signature.index_limits))
        used = {node.operator for node in nodes if isinstance(node, Apply)}
        sizes = (size for entry in self.source.entries.values() for size in entry.sizes)
        return used | ({"as_divisor"} if any(map(_is_reciprocal, sizes)) else set())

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
            for node in _nodes_of(branch.values)
            if isinstance(node, Named)
        )
        return [node for node, count in uses.items() if count > 1 and _is_safe(node)]

    def _values(self) -> Iterator[Value]:
        requirements = list(self.signature.requirements)
        yield from (item.divisor for item in self.signature.derivations)
        for slot, tensor in enumerate(self.signature.tensors):
            yield from tensor.view or ()
            if slot >= len(self.signature.inputs) or self.needs_check(slot):
                yield tensor.shape_value
        for branch in chain(self.opening, *map(self.branches, self.source.tested_schedules)):
            requirements += branch.variant.requirements
            yield from branch.values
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


def limit_options(limit: IndexLimit) -> Iterator[str]:
    if limit.are_offsets:
        yield "are_offsets=True"
    if limit.ignored is not None:
        yield f"ignored={limit.ignored}"


def python_tuple(items: Iterable[str]) -> str:
    items = list(items)
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def python_tensor(tensor: Tensor) -> str:
    baked = [step if isinstance(step, int) else None for step in tensor.view or ()]
    is_mixed = 0 < baked.count(None) < len(baked)
    view = f", view={python_tuple(map(str, baked))}" * is_mixed
    return f'Tensor("{tensor.name}", "{tensor.dtype}", {tensor.dtype.size}{view})'


def python_line(margin: str, line: str) -> str:
    """Of a statement that can break only inside its brackets."""
    return "\n".join(wrap(line, len(margin), _PYTHON_BREAKS))


def python_call(margin: str, head: str, *items: str) -> str:
    return python_line(margin, f"{head}({', '.join(items)})")


def python_statement(margin: str, form: str, value: Value, scope: Scope) -> str:
    """`form` has a {} for the value, which is put in brackets if it needs several lines."""
    line = margin + form.format(scope(value))
    return line if len(line) <= WIDTH else python_line(margin, form.format(scope(value, ATOM)))


def python_function(entry: Entry) -> str:
    """An item of a dict of functions by width."""
    kernel, extension = entry.kernel, f', "{entry.extension}"' if entry.extension else ""
    fields = f'"{entry.symbol}", {kernel.group_size}, {kernel.width}{extension}'
    fields += f", bindings={entry.bindings}" * bool(entry.bindings)
    fields += ", pools_scratch=True" * entry.pools_scratch
    return f"{kernel.width}: Function({fields})"


def python_import(module: str, names: list[str]) -> str:
    line = f"from .{module} import {', '.join(names)}"
    return line if len(line) <= WIDTH else python_call("", f"from .{module} import ", *names)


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
