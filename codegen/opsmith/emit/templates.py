"""Finding and rendering the Mako templates."""

from __future__ import annotations

import marshal
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import mako
from mako import parsetree
from mako.exceptions import RichTraceback, text_error_template
from mako.lexer import Lexer
from mako.lookup import TemplateLookup
from mako.template import ModuleTemplate, Template

from opsmith.cache import cached
from opsmith.paths import TEMPLATES

# In a kernel's text, each line ends with PLACE and where it was written. GAP is a line that was
# empty in the template, unlike those that tags leave behind.
PLACE, GAP = "\x01", "\x02"
TYPE_OPERATORS = ("typeof", "like", "lane_of", "vector_of", "unsigned_of", "mask_of")

_ALWAYS_INCLUDED = "builtins.mako"
_DEFINED = re.compile(
    rf"^#define (\w+)|^typedef .* (\w+);|\b(?!(?:{'|'.join(TYPE_OPERATORS)})\()(\w+)\("
)
_OWN_TEXT = Path(__file__).read_text(encoding="utf-8")  # which says how templates are compiled


class TemplateError(Exception):
    """A bug in a template, with the template's own line."""


def _with_defs(text: str) -> str:
    """Wraps each C definition of a kernel's template in a def, and moves no line."""
    lines, includes, plain = text.split("\n"), [], []
    first, name, is_in_def = None, "", False
    for number, line in enumerate(lines):
        if is_in_def or line.startswith("<%def"):
            is_in_def = not line.endswith("</%def>")
        elif line.startswith("#include "):
            includes.append(path := line.split('"')[1])
            lines[number] = f'<%namespace name="{Path(path).stem}" file="/kernels/{path}"/>'
        elif line and not line.startswith("##"):
            first, code = number if first is None else first, line.partition("//")[0].rstrip()
            if not name and (found := _DEFINED.search(code)):
                name = found[found.lastindex or 0]
            if code == "}" or (code[:1].isalpha() and code.endswith(";")) or code[:7] == "#define":
                own = lines[first : number + 1]
                if not any("${" in x or x.lstrip().startswith(("%", "<%")) for x in own):
                    plain.append(name)
                lines[first] = f'<%def name="c_{name}()">{lines[first]}'
                lines[number] += "</%def>"
                first, name = None, ""
    return "\n".join([*lines, f"<%! INCLUDES, PLAIN = {includes}, {plain} %>"])


class _PlacingLexer(Lexer):  # type: ignore[misc]
    def append_node(self, kind: type, *arguments: Any, **keywords: Any) -> None:
        if kind is parsetree.Text:
            *ended, last = arguments[0].split("\n")
            source, first = self.text.split("\n"), self.matched_lineno
            marked = (
                f"{text if source[number - 1] else GAP}{PLACE}{self.filename}:{number}"
                for number, text in enumerate(ended, first)
            )
            arguments = ("\n".join([*marked, last]),)
        super().append_node(kind, *arguments, **keywords)


class _Lookup(TemplateLookup):  # type: ignore[misc]
    """Keeps compiled templates on disk, since compiling takes longer than most renderings."""

    def __init__(self, in_kernel: bool) -> None:
        self._in_kernel, self._loaded = in_kernel, set[str]()
        super().__init__(
            [str(TEMPLATES)],
            strict_undefined=True,
            default_filters=["context['spell']" if in_kernel else "str"],
            preprocessor=_with_defs if in_kernel else None,
            lexer_cls=_PlacingLexer if in_kernel else None,
            filesystem_checks=False,
        )

    def get_template(self, uri: str) -> Any:
        if uri not in self._loaded and (path := TEMPLATES / uri.lstrip("/")).is_file():
            self.put_text(uri, path.read_text(encoding="utf-8"))
        return super().get_template(uri)

    def put_text(self, uri: str, text: str) -> None:
        module = ModuleType(re.sub(r"\W", "_", uri))

        def compile_afresh() -> bytes:
            python = Template(text, filename=uri[1:], uri=uri, **self.template_args).code
            return marshal.dumps((python, compile(python, module.__name__, "exec")))

        key = repr((sys.version, mako.__version__, _OWN_TEXT, self._in_kernel, uri, text))
        python, code = marshal.loads(cached("templates", key, compile_afresh))
        exec(code, vars(module))
        template = ModuleTemplate(
            module, template_filename=uri, module_source=python, template_source=text, lookup=self
        )
        self.put_template(uri, template)
        self._loaded.add(uri)


@cache
def _lookup(in_kernel: bool) -> Any:
    return _Lookup(in_kernel)


def has_def(file: str, name: str) -> bool:
    return bool(_lookup(False).get_template(f"/{file}").has_def(name))


def render(path: str, context: dict[str, Any]) -> str:
    """Renders "file.mako" or "file.mako:def"."""
    file, _, name = path.partition(":")
    try:
        template = _lookup(False).get_template(f"/{file}")
        return str((template.get_def(name) if name else template).render(**context))
    except TemplateError:
        raise
    except Exception as error:
        raise TemplateError(f"{path}: {text_error_template().render()}") from error


def _included(file: str) -> Iterator[Any]:
    """A kernel's template and then all that it includes, the nearest first."""
    files = [file, _ALWAYS_INCLUDED]
    for each in files:
        yield (template := _lookup(True).get_template(f"/kernels/{each}"))
        files += [other for other in template.module.INCLUDES if other not in files]


@cache
def _definition(file: str, name: str) -> Any:
    """Its def; or its text, if nothing in that varies."""
    if not (owner := next((x for x in _included(file) if x.has_def(f"c_{name}")), None)):
        return None
    found = owner.get_def(f"c_{name}")
    return str(found.render()) if name in owner.module.PLAIN else found


def render_definition(file: str, name: str, context: dict[str, Any]) -> str | None:
    """A function, `typedef` or `#define` that a kernel's template has or includes."""
    try:
        definition = _definition(file, name)
        is_text = definition is None or isinstance(definition, str)
        return definition if is_text else str(definition.render(**context))
    except Exception as error:
        frames = [(x[4], x[5]) for x in RichTraceback().records if x[4]]
        where = ":".join(map(str, frames[-1])).lstrip("/") if frames else f"kernels/{file}"
        raise TemplateError(f"{where}: {error!r}") from error
