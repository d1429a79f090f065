"""What `from-onnx` prints. A model's names are escaped, so none can send control codes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from opsmith.onnx.from_onnx import NO_SUCH_OP, Imported

if TYPE_CHECKING:
    from opsmith.onnx.checking import Checked

_MOST_OPS = 8


def _some(names: Sequence[str]) -> str:
    return ", ".join(ascii(name[:60]) for name in names[:3]) + ", ..." * (len(names) > 3)


def skipped(imported: Imported) -> None:
    """The nodes that should have been served come first."""
    for reason, names in (imported.missed | imported.skipped).items():
        if not reason.endswith(NO_SUCH_OP):
            print(f"Skipped {len(names)} {reason} ({_some(names)})")
    if others := imported.other_ops:
        listed = [f"{count} {ascii(op[:40])[1:-1]}" for op, count in others.most_common(_MOST_OPS)]
        rest = f", and {len(others) - _MOST_OPS} more kinds" * (len(others) > _MOST_OPS)
        print(f"Other ops: {', '.join(listed)}{rest}")
    if names := imported.disputed:
        print(
            f"Not baked: runtimes disagree on the shapes after {len(names)} nodes ({_some(names)})"
        )
    for reason, names in imported.unfolded.items():
        print(f"Not folded: {len(names)} 'DequantizeLinear': {reason} ({_some(names)})")


def tables(imported: Imported, path: Path) -> None:
    for item in imported.served:
        if table := item.fold and item.fold.table:
            what = f"{table.format} as uint8{list(table.rows.shape)}"
            print(f"{path}: {item.keys['name']} is the data of {_some([item.name])}, in {what}")


def checked(found: Checked) -> None:
    for name, fault in found.faults:
        print(f"FAILED {name!a}: {fault}")
    if names := found.unreached:
        print(
            f"Not checked: {len(names)} in subgraphs that these inputs cannot run ({_some(names)})"
        )
    print(f"check: {len(found.agreed)} nodes agree with ONNX Runtime, {len(found.faults)} failed")


def served(imported: Imported) -> None:
    print(f"served {len(imported.served)} of {imported.wanted_count} nodes")
