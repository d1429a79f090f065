"""Finding and rendering the Mako templates."""

from __future__ import annotations

from functools import cache
from typing import Any

from mako.exceptions import text_error_template
from mako.lookup import TemplateLookup

from opsmith.paths import TEMPLATES


class TemplateError(Exception):
    """A bug in a template, with the template's own line."""


@cache
def _lookup(filters: tuple[str, ...]) -> Any:
    return TemplateLookup(
        [str(TEMPLATES)],
        strict_undefined=True,
        default_filters=list(filters),
        filesystem_checks=False,
    )


def render(path: str, context: dict[str, Any], in_kernel: bool = False) -> str:
    """Renders "file.mako" or "file.mako:def". In a kernel, `${...}` goes through its writer."""
    file, _, name = path.partition(":")
    try:
        template = _lookup(("context['c']",) if in_kernel else ("str",)).get_template(f"/{file}")
        return str((template.get_def(name) if name else template).render(**context))
    except TemplateError:
        raise
    except Exception as error:
        raise TemplateError(f"{path}: {text_error_template().render()}") from error
