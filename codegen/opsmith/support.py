"""Loading the stubs' own support files, so that Opsmith and generated trees share one launcher."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from opsmith.paths import PYTHON_SUPPORT

_PACKAGE = "opsmith._stubs"


def support(name: str) -> Any:
    """The support module `_opsmith_NAME`."""
    if _PACKAGE not in sys.modules:
        spec = ModuleSpec(_PACKAGE, None, is_package=True)
        spec.submodule_search_locations = [str(PYTHON_SUPPORT)]
        sys.modules.setdefault(_PACKAGE, module_from_spec(spec))
    return importlib.import_module(f"{_PACKAGE}._opsmith_{name}")


def import_stub(name: str, text: str) -> Any:
    """A rendered stub as a module, as if it lay beside the support files."""
    support("plan")
    module = ModuleType(f"{_PACKAGE}.{name}")
    module.__package__ = _PACKAGE
    exec(compile(text, f"<stub {name}>", "exec"), module.__dict__)
    return module
