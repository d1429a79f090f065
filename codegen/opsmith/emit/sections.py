"""The kernels of one schedule as text, each body once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from opsmith.backends.dialect import FP64, Dialect
from opsmith.dtypes import INDEX, at_width
from opsmith.emit.c.cpp import CudaPrinter, NativePrinter
from opsmith.emit.c.functions import resolve_kernel
from opsmith.emit.c.opencl import OpenCLPrinter
from opsmith.emit.c.printer import Definition, Needs, Printer
from opsmith.emit.c.scope import Setting
from opsmith.emit.c.sharing import shared_text
from opsmith.emit.c.tree import Function
from opsmith.emit.wgsl.printer import WgslPrinter
from opsmith.plan.expr import Expr
from opsmith.plan.model import Kernel, Plan, Schedule

_C_PRINTERS: dict[str, type[Printer]] = {
    "opencl": OpenCLPrinter,
    "cuda": CudaPrinter,
    "native": NativePrinter,
}


@dataclass(frozen=True)
class Entry:
    """A rendered kernel. Its parameters and a stub's arguments are both printed from this."""

    symbol: str
    schedule: str
    kernel: Kernel
    sizes: tuple[Expr, ...]
    extension: str | None  # beyond what the whole file needs
    text: str
    bindings: tuple[int, ...]  # in WGSL, as `Needs` has them
    pools_scratch: bool


@dataclass(eq=False)
class Body:
    """A kernel at one width, or at both."""

    stem: str  # of its symbols
    twins: Sequence[Kernel]
    function: Function
    text: str = ""
    needs: Needs = field(default_factory=Needs)
    schedules: set[str] = field(default_factory=set)  # that launch it

    @property
    def stand_in(self) -> str:
        """For its name, until it is known to need one. Lines wrap as they will with the name."""
        return "@" * len(self.stem)

    def written(self, printer: Printer, stem: str) -> str:
        return printer.kernel(self.function, self.twins, stem)


class Section:
    """The kernels of a schedule, with those of any fallback, and what they call."""

    def __init__(self, plan: Plan, dialect: Dialect, name: str) -> None:
        self.name, self._plan, self._dialect = name, plan, dialect
        in_c = _C_PRINTERS.get(dialect.name)
        self.printer = in_c(dialect) if in_c else WgslPrinter(dialect, plan.signature)
        self.bodies: list[Body] = []
        self.group_sizes: tuple[int, int] | None = None  # that GROUP_SIZE stands for

    @property
    def definitions(self) -> list[Definition]:
        return list(self.printer.definitions.values())

    def add(self, schedule: Schedule) -> Iterator[Entry]:
        by_text: dict[tuple[str, int], Body] = {}  # kernels that would differ only in name are one
        for name, kernels in _by_name(schedule).items():
            body = self._only(kernels, self._dialect.symbol(self._plan.name, schedule.name, name))
            key = "".join(body.text.replace(body.stand_in, "").split()), kernels[0].group_size
            if key not in by_text:
                by_text[key] = self._kept(body, schedule)
            yield from _entries(body, by_text[key], schedule.name)

    def _only(self, kernels: Sequence[Kernel], stem: str) -> Body:
        """Variants may each bring their own context for a kernel, if those print alike."""
        widths = {kernel.width: kernel for kernel in reversed(kernels)}
        twins = [widths[width] for width in sorted(widths)]
        body, checked = self._printed(twins, stem), [twins[0].context]
        for other in (x for x in kernels if x.context not in checked):
            checked.append(other.context)
            text = self._printed([replace(other, width=x.width) for x in twins], stem).text
            assert text == body.text, f"two kernels are both named {stem}"
        return body

    def _printed(self, twins: Sequence[Kernel], stem: str) -> Body:
        first = twins[0]
        index = INDEX if len(twins) > 1 else at_width(INDEX, first.width)
        setting = Setting(self._dialect, self.name == "cpu", index)
        buffers = [self.printer.as_seen(buffer) for buffer in first.buffers]
        body = Body(stem, twins, resolve_kernel(first.context, buffers, setting))
        with self.printer.apart() as body.needs:
            body.text = body.written(self.printer, body.stand_in)
        body.needs.is_generic = len(twins) > 1
        return body

    def _kept(self, body: Body, schedule: Schedule) -> Body:
        if schedule.name != self.name:
            for usual in (x for x in self.bodies if x.schedules == {self.name}):
                if self._shares(usual, body):
                    usual.schedules.add(schedule.name)
                    return usual
        text = body.text.replace(body.stand_in, body.stem)
        self.bodies.append(replace(body, text=text, schedules={schedule.name}))
        return self.bodies[-1]

    def _shares(self, usual: Body, small: Body) -> bool:
        """Makes the usual kernel serve as its fallback too, if it can."""
        sizes = usual.twins[0].group_size, small.twins[0].group_size
        is_same = usual.twins[0].context.template == small.twins[0].context.template
        if not is_same or (sizes[0] != sizes[1] and self.group_sizes not in (None, sizes)):
            return False
        writers = (partial(body.written, self.printer, usual.stem) for body in (usual, small))
        if text := shared_text(self.printer, next(writers), next(writers), sizes):
            usual.text = text
            self.group_sizes = sizes if sizes[0] != sizes[1] else self.group_sizes
        return bool(text)


def _by_name(schedule: Schedule) -> dict[str, list[Kernel]]:
    """The kernels of each name, at either width."""
    found: dict[str, list[Kernel]] = {}
    for kernel in schedule.kernels:
        found.setdefault(kernel.name.removesuffix(f"_i{kernel.width}"), []).append(kernel)
    return found


def _entries(body: Body, owner: Body, schedule: str) -> Iterator[Entry]:
    """`owner` has the text that serves `body`."""
    sizes = tuple(x.size for x in body.function.parameters if x.size is not None)
    needs = body.needs
    for kernel in body.twins:
        needed = {name for name, width in needs.features if width in (0, kernel.width)}
        extension = min(needed - {FP64}, default=None)
        symbol, bound = f"{owner.stem}_i{kernel.width}", (needs.bindings, needs.pools_scratch)
        yield Entry(symbol, schedule, kernel, sizes, extension, body.text, *bound)
