"""Finding and rendering the Mako templates."""

from __future__ import annotations

import marshal
import re
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import mako
from mako.exceptions import text_error_template
from mako.lookup import TemplateLookup
from mako.template import ModuleTemplate, Template

from opsmith import paths
from opsmith.cache import cached

TEMPLATES = paths.TEMPLATES / "old"
# Stands for an empty line in a kernel's template. Those that its tags leave behind are dropped.
GAP = "\x03"
_OWN_TEXT = Path(__file__).read_text(encoding="utf-8")  # which says how templates are compiled


class TemplateError(Exception):
    """A bug in a template, with the template's own line."""


def _with_gaps(text: str) -> str:
    return re.sub(r"\n\n(?= )", f"\n{GAP}\n", text)


class _Lookup(TemplateLookup):  # type: ignore[misc]
    """Keeps compiled templates on disk, since compiling takes longer than most renderings."""

    def __init__(self, in_kernel: bool) -> None:
        self._in_kernel, self._loaded = in_kernel, set[str]()
        super().__init__(
            [str(TEMPLATES)],
            strict_undefined=True,
            default_filters=["context['c']" if in_kernel else "str"],
            preprocessor=_with_gaps if in_kernel else None,
            filesystem_checks=False,
        )

    def get_template(self, uri: str) -> Any:
        if uri not in self._loaded and (path := TEMPLATES / uri.lstrip("/")).is_file():
            self.put_template(uri, self._compiled(uri, path.read_text(encoding="utf-8")))
            self._loaded.add(uri)
        return super().get_template(uri)

    def _compiled(self, uri: str, text: str) -> Any:
        module = ModuleType(re.sub(r"\W", "_", uri))

        def compile_afresh() -> bytes:
            python = Template(text, uri=uri, **self.template_args).code
            return marshal.dumps((python, compile(python, module.__name__, "exec")))

        key = repr((sys.version, mako.__version__, _OWN_TEXT, self._in_kernel, uri, text))
        python, code = marshal.loads(cached("templates", key, compile_afresh))
        exec(code, vars(module))
        return ModuleTemplate(
            module, template_filename=uri, module_source=python, template_source=text, lookup=self
        )


@cache
def _lookup(in_kernel: bool) -> Any:
    return _Lookup(in_kernel)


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
