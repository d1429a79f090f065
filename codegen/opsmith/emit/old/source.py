"""A plan's kernels as one source file."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from opsmith.backends.dialect import FP64, Dialect
from opsmith.dtypes import INDEX
from opsmith.emit.layout import WIDTH, lay_out
from opsmith.emit.old import templates
from opsmith.emit.old.declarations import variables_in, with_declarations
from opsmith.emit.old.writer import Function, Writer
from opsmith.emit.source import Entry, Source
from opsmith.plan.expr import is_test
from opsmith.plan.model import Kernel, Plan

_SYMBOL = "\x04"  # stands for a kernel's name, until it is known to need one


def render_source(
    plan: Plan, dialect: Dialect, only: Sequence[str] | None = None, prefix: str = "opsmith"
) -> Source:
    wanted = [name for name in dialect.schedules if only is None or name in only]
    schedules = tuple(schedule for schedule in plan.schedules if schedule.name in wanted)
    fallback = plan.fallback if dialect.has_fallback and "gpu" in wanted else None
    entries: dict[tuple[str, str], Entry] = {}
    helpers: dict[str, dict[str, Function]] = {name: {} for name in wanted}
    kernels: dict[str, list[Function]] = {}
    for schedule in (*schedules, *filter(None, [fallback])):
        style = "gpu" if schedule is fallback else schedule.name
        by_text: dict[str, Function] = {}  # kernels that would differ only in name are one
        for kernel in schedule.kernels:
            c = Writer(dialect, kernel.width, style, helpers[style])
            text = _render_kernel(kernel, c)
            symbol = dialect.symbol(plan.name, schedule.name, kernel.name)
            function = Function(symbol, text.replace(_SYMBOL, symbol), c.features)
            function = by_text.setdefault(f"{kernel.width} {text}", function)
            sizes, extension = tuple(c.offsets.parameters), min(c.features - {FP64}, default=None)
            entry = Entry(function.name, schedule.name, kernel, sizes, extension, function.text)
            known = entries.setdefault((schedule.name, kernel.name), entry)
            assert known.text == entry.text, f"two kernels are both named {symbol}"
        kernels[schedule.name] = list(by_text.values())
    for helper in (helper for named in helpers.values() for helper in named.values()):
        helper.text = lay_out("\n".join(_lines(helper.text)))
    uses_double = any(FP64 in item.features for items in kernels.values() for item in items)
    extension = FP64 if uses_double else None
    used = sorted({entry.kernel.context.template.partition(":")[0] for entry in entries.values()})
    context: dict[str, object] = {
        "plan": plan,
        "helpers": helpers,
        "kernels": kernels,
        "extension": extension,
    }
    symbols = list(dict.fromkeys(entry.symbol for entry in entries.values()))
    context |= {"used": used, "symbols": symbols, "dialect": dialect, "prefix": prefix}
    text = templates.render("kernels/file.mako", context).rstrip() + "\n"
    return Source(plan, dialect, schedules, fallback, entries, extension, text)


def _lines(text: str) -> list[str]:
    lines: list[str] = []
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("else ") and lines[-1] == "}":
            lines[-1] += f" {line}"
        else:
            lines.append(line.replace(templates.GAP, ""))
    return lines


def _render_kernel(kernel: Kernel, c: Writer) -> str:
    """The comment that starts its template becomes the function's own."""
    render = partial(c.render, f"kernels/{kernel.context.template}", k=kernel.context)
    body, names = _lines(render()), [buffer.name for buffer in kernel.buffers]
    if c.offsets.reserve({*names, *variables_in(body)}):
        body = _lines(render())
    about = list(takewhile(lambda line: line.startswith("//"), body))
    start = _lines(c.render(f"{c.d.template}:prologue", buffers=kernel.buffers))
    block = with_declarations(
        ["{", *start, "", *body[len(about) :], "}"],
        c.offsets.constants,
        lambda item: f"const {'bool' if is_test(item.value) else c(INDEX)} {{}} = {c(item.value)};",
        lambda: [*names, *(size.name for size in c.offsets.parameters)],
    )
    pointers = [c.render(f"{c.d.template}:pointer", array=item).strip() for item in kernel.buffers]
    sizes = _packed([f"const {c(INDEX)} {size.name}" for size in c.offsets.parameters])
    head = c.render(f"{c.d.template}:qualifiers", kernel=kernel).strip()
    listed = ",\n".join(f"    {line}" for line in (*c.d.first_parameters, *pointers, *sizes))
    return "\n".join([*about, head, f"void {_SYMBOL}(", f"{listed})", lay_out("\n".join(block))])


def _packed(declarations: list[str]) -> list[str]:
    lines: list[str] = []
    for declaration in declarations:
        if lines and len(lines[-1]) + len(declaration) + 7 <= WIDTH:
            lines[-1] += f", {declaration}"
        else:
            lines.append(declaration)
    return lines
