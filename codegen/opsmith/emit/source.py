"""A plan's kernels as one source file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opsmith.backends.dialect import FP64, Dialect
from opsmith.emit import templates
from opsmith.emit.layout import WIDTH, lay_out
from opsmith.emit.writer import NO_LINE, Function, Writer
from opsmith.plan.expr import Expr
from opsmith.plan.model import Kernel, Plan, Schedule


@dataclass(frozen=True)
class Entry:
    """A rendered kernel. Its parameters and a stub's arguments are both printed from this."""

    symbol: str
    schedule: str
    kernel: Kernel
    sizes: tuple[Expr, ...]
    extension: str | None  # beyond what the whole file needs
    text: str


@dataclass(frozen=True)
class Source:
    plan: Plan
    dialect: Dialect
    schedules: tuple[Schedule, ...]
    fallback: Schedule | None
    entries: Mapping[tuple[str, str], Entry]  # by schedule and kernel name
    extension: str | None
    text: str

    @property
    def group_size(self) -> int:
        """The largest of any kernel."""
        return max((entry.kernel.group_size for entry in self.entries.values()), default=1)

    @property
    def tested_schedules(self) -> tuple[Schedule, ...]:
        """In the order that a stub tests for them."""
        *others, last = self.schedules
        return (*others, *filter(None, [self.fallback]), last)


def render_source(plan: Plan, dialect: Dialect, only: Sequence[str] | None = None) -> Source:
    wanted = [name for name in dialect.schedules if only is None or name in only]
    schedules = tuple(schedule for schedule in plan.schedules if schedule.name in wanted)
    fallback = plan.fallback if dialect.has_fallback and "gpu" in wanted else None
    entries: dict[tuple[str, str], Entry] = {}
    helpers: dict[str, dict[str, Function]] = {name: {} for name in wanted}
    kernels: dict[str, list[Function]] = {}
    for schedule in (*schedules, *filter(None, [fallback])):
        style = "gpu" if schedule is fallback else schedule.name
        kernels[schedule.name] = []
        for kernel in schedule.kernels:
            symbol = dialect.symbol(plan.name, schedule.name, kernel.name)
            entry, features = _render_kernel(symbol, style, kernel, dialect, helpers[style])
            known = entries.setdefault((schedule.name, kernel.name), entry)
            assert known.text == entry.text, f"two kernels are both named {entry.symbol}"
            if known is entry:
                kernels[schedule.name].append(Function(entry.symbol, entry.text, features))
    for helper in (helper for named in helpers.values() for helper in named.values()):
        helper.text = _tidy(helper.text)
    uses_double = any(FP64 in item.features for items in kernels.values() for item in items)
    extension = FP64 if uses_double else None
    context = {"plan": plan, "helpers": helpers, "kernels": kernels, "extension": extension}
    text = templates.render("kernels/file.mako", context).rstrip() + "\n"
    return Source(plan, dialect, schedules, fallback, entries, extension, text)


def _tidy(text: str) -> str:
    return lay_out("\n".join(line for line in text.splitlines() if line.strip() != NO_LINE))


def _render_kernel(
    symbol: str, schedule: str, kernel: Kernel, d: Dialect, helpers: dict[str, Function]
) -> tuple[Entry, set[str]]:
    c = Writer(d, kernel.width, schedule, helpers)
    context = {"c": c, "d": d, "group": kernel.group_size, **kernel.context}
    body = templates.render(f"kernels/{kernel.template}", context, in_kernel=True).strip()

    parameters, offsets = [], []
    for buffer in kernel.buffers:
        qualifiers = f"{d.global_}{'' if buffer.written else 'const '}"
        restrict = "" if buffer.aliased else f"{d.restrict} "
        parameters.append(f"{qualifiers}{c.type(buffer.dtype)} *{restrict}{buffer.name}")
        if d.takes_offsets:
            parameters[-1] += f", const ulong {buffer.name}_start"
            offsets.append(f"{buffer.name} += {buffer.name}_start;")
    sizes = tuple(c.sizes.values())
    parameters += _packed([f"const {c.index} {size.name}" for size in sizes])

    # Left to itself, NVIDIA's assembler spills a little to fit more groups.
    qualifiers = d.kernel.format(group=kernel.group_size, resident=max(512 // kernel.group_size, 1))
    head = f"// {kernel.about}\n{qualifiers}\nvoid {symbol}(\n"
    block = _tidy("\n".join(["{", *offsets, "", body, "}"]))
    text = head + ",\n".join(f"    {line}" for line in parameters) + ")\n" + block
    extension = min(c.features - {FP64}, default=None)
    return Entry(symbol, schedule, kernel, sizes, extension, text), c.features


def _packed(declarations: list[str]) -> list[str]:
    lines: list[str] = []
    for declaration in declarations:
        if lines and len(lines[-1]) + len(declaration) + 7 <= WIDTH:
            lines[-1] += f", {declaration}"
        else:
            lines.append(declaration)
    return lines
