"""Finding and rendering the Mako templates."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from mako.exceptions import text_error_template
from mako.lookup import TemplateLookup

from opsmith.paths import TEMPLATES

# Stands for an empty line in a kernel's template. Those that its tags leave behind are dropped.
GAP = "\x03"


class TemplateError(Exception):
    """A bug in a template, with the template's own line."""


def _with_gaps(text: str) -> str:
    return re.sub(r"\n\n(?= )", f"\n{GAP}\n", text)


@cache
def _lookup(in_kernel: bool) -> Any:
    return TemplateLookup(
        [str(TEMPLATES)],
        strict_undefined=True,
        default_filters=["context['c']" if in_kernel else "str"],
        preprocessor=_with_gaps if in_kernel else None,
        filesystem_checks=False,
    )


def render(path: str, context: dict[str, Any], in_kernel: bool = False) -> str:
    """Renders "file.mako" or "file.mako:def". In a kernel, `${...}` goes through its writer."""
    file, _, name = path.partition(":")
    try:
        template = _lookup(in_kernel).get_template(f"/{file}")
        return str((template.get_def(name) if name else template).render(**context))
    except TemplateError:
        raise
    except Exception as error:
        raise TemplateError(f"{path}: {text_error_template().render()}") from error
