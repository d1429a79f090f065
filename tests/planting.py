"""Editing a generated tree, as a careless maintainer might."""

import re

from opsmith.emit import embedded


def plant(path, pattern, replacement):
    """A kernel's source is changed in its embedded copy too, or only that would be reported."""
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count, f"{path.name} no longer has what this fault changes"
    path.write_text(text)
    if path.suffix in (".cl", ".cu"):
        stub = path.with_name(f"{path.name}.inc")
        lines = "".join(f"\n{line}," for line in embedded.string_lines(text))
        array = re.compile(r"(?<=source_lines\[\] = \{).*?(?=\nNULL)", re.DOTALL)
        stub.write_text(array.sub(lambda match: lines, stub.read_text()))
