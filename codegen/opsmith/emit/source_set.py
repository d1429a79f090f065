"""All that a backend's files hold for a kernel: one source, or one for each width of vectors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from opsmith.emit import templates
from opsmith.emit.host import Row, Stub
from opsmith.emit.source import Source, source_text


@dataclass(frozen=True)
class PlanFunction:
    name: str
    vector_bits: Sequence[int]  # that it serves
    body: str


class SourceSet:
    def __init__(self, by_bits: Mapping[int, Source]) -> None:
        """Where there is one source, its key does not matter."""
        self.by_bits = by_bits
        self.first = next(iter(by_bits.values()))
        self.stubs = {bits: Stub(source) for bits, source in by_bits.items()}

    @cached_property
    def text(self) -> str:
        return source_text(self.by_bits) if len(self.by_bits) > 1 else self.first.text

    def plan_functions(self, language: str, prefix: str = "") -> list[PlanFunction]:
        """Widths that plan alike share one."""
        served: dict[str, list[int]] = {}
        for bits, stub in self.stubs.items():
            context = {"source": stub.source, "stub": stub, "prefix": prefix}
            body = templates.render(f"host/plan.{language}.mako", context)
            served.setdefault(body, []).append(bits)
        return [
            PlanFunction("_".join(["plan", *map(str, bits if len(served) > 1 else ())]), bits, body)
            for body, bits in served.items()
        ]

    @cached_property
    def rows(self) -> list[Row]:
        """Of every width. A row may have its 64-bit twin at only some."""
        found: dict[str, Row] = {}
        for row in (row for stub in self.stubs.values() for row in stub.rows):
            entries = {x.kernel.width: x for x in (*found.get(row.name, row).entries, *row.entries)}
            found[row.name] = Row(row.name, tuple(entries[width] for width in sorted(entries)))
        return list(found.values())

    @property
    def notes_bad_indices(self) -> bool:
        return any(stub.notes_bad_indices for stub in self.stubs.values())

    @property
    def python_imports(self) -> Iterator[str]:
        yield from ["BAD_INDEX"] * self.notes_bad_indices
        yield from ["Function"] * any(row.stem is None for row in self.rows)
        yield from ("Signature", "Tensor")
        yield from ["twins"] * any(row.stem for row in self.rows)

    @property
    def python_functions(self) -> Iterable[str]:
        return sorted({name for stub in self.stubs.values() for name in stub.python_functions})
