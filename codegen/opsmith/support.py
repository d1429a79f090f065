"""Running stubs on `opsmith.runtime`, so that Opsmith and generated trees share one launcher."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

from opsmith import runtime


def support(name: str) -> Any:
    """The runtime's module `_opsmith_NAME`, imported only now: some need a driver's library."""
    return importlib.import_module(f"{runtime.__name__}._opsmith_{name}")


def import_stub(name: str, text: str) -> Any:
    """A rendered stub as a module, as if it lay beside the runtime's."""
    module = ModuleType(f"{runtime.__name__}.{name}")
    module.__package__ = runtime.__name__
    exec(compile(text, f"<stub {name}>", "exec"), module.__dict__)
    return module
