"""The templates' C: what is tidied and converted, which names are kept apart, and its errors."""

import re
from dataclasses import dataclass

import pytest

from harness import planned
from opsmith.backends import DIALECTS
from opsmith.dtypes import DTYPES, INDEX, INT32, INT64
from opsmith.emit import templates
from opsmith.emit.c.cpp import CudaPrinter, NativePrinter
from opsmith.emit.c.functions import resolve_kernel
from opsmith.emit.c.opencl import OpenCLPrinter
from opsmith.emit.c.scope import Setting
from opsmith.emit.source import render_source
from opsmith.plan.code import Context, Pack, Type, let
from opsmith.plan.expr import Local, Symbol, named
from opsmith.plan.model import Buffer

PRINTERS = {"cuda": CudaPrinter, "opencl": OpenCLPrinter, "native": NativePrinter}
BUFFERS = (
    Buffer("x", DTYPES["float32"]),
    Buffer("halves", DTYPES["float16"]),
    Buffer("out", DTYPES["float32"], written=True),
    Buffer("rounded", DTYPES["bfloat16"], written=True),
    Buffer("counts", INDEX, written=True),
)


@dataclass(frozen=True)
class Trial(Context):
    template: str
    width = named("width", Symbol("d1"))
    other_width = named("width", Symbol("d0"))
    start = let("start", Local("row") * width)
    vector = Type(DTYPES["float32"], 8)
    pack = Pack(DTYPES["float32"], 1)

    def scaled(self, value):
        return let("scaled", value * self.width)


def printed(body, functions="", dialect="cuda", index=INT32):
    """The kernel's statements on one line, and the definitions that they use."""
    file = f"trial{abs(hash((body, functions)))}.mako"
    text = f"kernel trial()\n{{\n    {body}\n}}\n\n{functions}"
    templates._lookup(True).put_text(f"/kernels/{file}", text)
    setting = Setting(DIALECTS[dialect], dialect == "native", index)
    kernel = resolve_kernel(Trial(f"{file}:trial"), BUFFERS, setting)
    printer = PRINTERS[dialect](setting.dialect)
    return " ".join(" ".join(printer.block(kernel.body)).split()), printer.definitions


EACH_ROW = "for (index_t row = 0; row < 9; ++row) {{ {} }}"
TIDIED = {
    "ones and zeros": (
        "out[local_id / 9 * 0 + 2 * 1] = 1;",
        "out[threadIdx.x / 9 * 0 + 2] = 1.0f;",
    ),
    "numbers in a sum": (
        EACH_ROW.format("out[${k.width} - 1 - row * 2 + 1] = 0;"),
        "for (int row = 0; row < 9; ++row) { out[width - row * 2] = 0.0f; }",
    ),
    "a negative number": ("out[${k.width} + -1] = 0;", "out[width - 1] = 0.0f;"),
    "a first factor of one": ("*out = 1 * *x;", "*out = *x;"),
    "terms that cancel": ("out[${k.width} + 3 - ${k.width}] = 0;", "out[3] = 0.0f;"),
    "division truncates": ("out[-7 / 2 + 4] = x[-7 % 2 + 1];", "out[1] = x[0];"),
    "a dead branch": ("if (1 > 2) { missing = 1; } else { *out = 2; }", "*out = 2.0f;"),
    "a dead operand": ("*out = false && missing ? missing : 3;", "*out = 3.0f;"),
    "a loop of no turns": ("for (int gap = 16; gap >= 32; gap /= 2) { *out = 1; }", ""),
    "a loop of one turn": ("for (int n = 4; n < 8; n += 4) { out[n] = 1; }", "out[4] = 1.0f;"),
    "one turn that may be cut short": (
        "for (int n = 0; n < 1; ++n) { if (*x > 0) { break; } *out = 1; }",
        "for (int n = 0; n < 1; ++n) { if (*x > 0) { break; } *out = 1.0f; }",
    ),
    "pieces that fill a loop": (
        "for (int n = 0; n < 64; n += 16) { out[n] = min(64 - n, 16); }",
        "for (int n = 0; n < 64; n += 16) { out[n] = 16.0f; }",
    ),
    "pieces that do not": (
        "for (int n = 0; n < 60; n += 16) { out[n] = min(60 - n, 16); }",
        "for (int n = 0; n < 60; n += 16) { out[n] = (float)min(60 - n, 16); }",
    ),
    "what nothing reads": ("float a[4], b = *x; for (int n = 0; n < 4; ++n) { a[n] += b; }", ""),
    "an unread atomic": (
        "const int old = atomic_add(counts, 1);",
        "const int old = atomicAdd(counts, 1);",
    ),
    "a counter that outlives its loop": (
        "int n = 0; for (; n < ${k.width}; n += 4) { } *counts = n;",
        "int n = 0; for (; n < width; n += 4) { } *counts = n;",
    ),
    "an array of one": ("float a[1]; a[0] = *x; *out = a[0];", "float a = *x; *out = a;"),
    "a pack of one": (
        "const pack_t p = load(pack_t, x); *out = p.at[0];",
        "const float p = x[0]; *out = p;",
    ),
    "the lane of a scalar": ("*out = lane_at(*x, 0);", "*out = *x;"),
    "a test inside itself": (
        "if (${k.width} > 2) { *out = ${k.width} > 2 ? 1 : 0; }",
        "if (width > 2) { *out = 1.0f; }",
    ),
    "a test of what may change": (
        "if (*out > 2) { *out = 0; out[1] = *out > 2 ? *x : 0; }",
        "if (*out > 2) { *out = 0.0f; out[1] = *out > 2 ? *x : 0.0f; }",
    ),
    "a test of what a function reads": (
        "if (atomic_add(counts, 1) > 0) { *out = atomic_add(counts, 1) > 0 ? 1 : 0; }",
        "if (atomicAdd(counts, 1) > 0) { *out = (float)(atomicAdd(counts, 1) > 0 ? 1 : 0); }",
    ),
    "a limit that moves": (
        "for (int n = *counts; n < *counts + 1; ++n) { *counts = 3; }",
        "for (int n = *counts; n < *counts + 1; ++n) { *counts = 3; }",
    ),
    "floats are left alone": ("*out = *x + 0 - *x + 0 * *x;", "*out = *x + 0 - *x + 0 * *x;"),
    "a masked half": (
        "*out = *x > 0 ? halves[1] : -INFINITY;",
        "*out = from_float16_b2(*x > 0 ? halves[1] : 0xfc00);",
    ),
    "a half's update": (
        "rounded[1] += *x;",
        "rounded[1] = to_bfloat16_f32(from_bfloat16_b2(rounded[1]) + *x);",
    ),
    "a constant outside the loops that it ignores": (
        EACH_ROW.format("for (int n = 0; n < 2; ++n) { out[${k.start} + n] = 0; }"),
        "for (int row = 0; row < 9; ++row) { const int start = row * width; "
        "for (int n = 0; n < 2; ++n) { out[start + n] = 0.0f; } }",
    ),
    "a constant in the branch that needs it": (
        EACH_ROW.format("if (*x > 0) { out[${k.scaled}(row + 1)] = 0; }"),
        "for (int row = 0; row < 9; ++row) { if (*x > 0) { "
        "const int scaled = (row + 1) * width; out[scaled] = 0.0f; } }",
    ),
    "a variable with a constant's name": (
        EACH_ROW.format(
            "for (size_t start = 0; start < 2; ++start) { out[${k.start} + start] = 0; }"
        ),
        "for (int row = 0; row < 9; ++row) { const int start2 = row * width; "
        "for (size_t start = 0; start < 2; ++start) { out[start2 + start] = 0.0f; } }",
    ),
    "a variable with a size's name": (
        "const float width = *x; out[${k.width}] = width;",
        "const float width = *x; out[width2] = width;",
    ),
    "two sizes with one name": (
        "out[${k.width}] = x[${k.other_width}];",
        "out[width] = x[width2];",
    ),
}


@pytest.mark.parametrize("case", TIDIED)
def test_what_is_printed(case):
    body, expected = TIDIED[case]
    assert printed(body)[0] == expected


@pytest.mark.parametrize(
    ("index", "offset", "expected"),
    [
        (INT32, "row * 65536", "row * 65536"),
        (INT64, "row * 65536", "row * 65536LL"),
        (INT64, "row * 256 * 256", "row * 65536LL"),
        (INT64, "row * 256", "row * 256"),
        (INDEX, "65536 + row", "(index_t)65536 + row"),
        (INT32, "(int64_t)1 * row * row", "(long long)row * row"),
    ],
)
def test_a_baked_size_does_not_narrow_an_offset(index, offset, expected):
    text, _ = printed(f"const int row = *x; out[{offset}] = 0;", index=index)
    assert text.endswith(f"out[{expected}] = 0.0f;")


def test_a_pools_baked_rows_may_pass_an_int():
    """A run would not show it, since GCC happens to widen this overflow."""
    spec = {"op": "max_pool", "shape": [1, 1, 8, 2**29], "kernel_shape": 2, "dtype": "uint8"}
    source = render_source(planned(spec).plan, DIALECTS["cuda"], ["gpu"])
    assert f"row * {2**29 - 1}LL" in source.text


def test_a_comment_goes_where_its_statement_goes():
    body = "// Gone.\n    if (false) {\n    }\n    // Kept.\n    *out = 1;  // beside it"
    assert printed(body)[0] == "// Kept. *out = 1.0f; // beside it"


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [
        ("opencl", "vstore8(v > 0 ? v : (float8)(1.0f), 0, out);"),
        ("native", "vstore8(v > 0 ? v : splat<float8>(1.0f), 0, out);"),
    ],
)
def test_each_backend_spells_vectors_its_own_way(dialect, expected):
    body = "const vector_t v = load(vector_t, x); store(out, v > 0 ? v : 1);"
    assert printed(body, dialect=dialect)[0] == f"const float8 v = vload8(0, x); {expected}"


def test_a_function_is_made_once_for_each_type():
    text, definitions = printed(
        "*out = twice(*x) + twice(x[1]) + twice((double)*x);",
        "T twice(const T a)\n{\n    return a * 2.0;\n}\n",
    )
    assert text.count("twice_f32(") == 2 and list(definitions) == ["twice_f32", "twice_f64"]
    assert "a * 2.0f;" in definitions["twice_f32"].text
    assert "a * 2.0;" in definitions["twice_f64"].text


def test_two_functions_with_one_name_stay_two():
    functions = "float first(const T *from)\n{\n    return *from;\n}\n"
    body = "float own[2] = {1, 2}; *out = first(x) + first(own);"
    text, definitions = printed(body, functions, "opencl")
    assert text.endswith("*out = first_f32(x) + first_f32_2(own);")
    assert ["__global" in item.text for item in definitions.values()] == [True, False]


def test_an_inline_function_captures_none_of_its_arguments():
    functions = (
        "inline void put(const float value)\n{\n    const float a = *x;\n    *out = a + value;\n}\n"
    )
    text, _ = printed("const float a = x[1]; put(a);", functions)
    assert text == "const float a = x[1]; const float a2 = *x; *out = a2 + a;"


def test_an_inline_functions_jump_keeps_its_loop():
    functions = "inline void skip()\n{\n    if (*x > 0) {\n        continue;\n    }\n}\n"
    text, _ = printed("for (int n = 0; n < 1; ++n) { skip(); *out = 1; }", functions)
    assert text.startswith("for (int n = 0; n < 1; ++n) { if (*x > 0) { continue; }")


def test_an_inline_function_cannot_move_its_callers_counter():
    functions = "inline void skip()\n{\n    ++n;\n}\n"
    with pytest.raises(templates.TemplateError, match="assigns to a constant"):
        printed("for (int n = 0; n < 4; ++n) { skip(); }", functions)


def test_only_the_wide_kernel_needs_wide_atomics():
    spec = {"op": "scatter_elements", "rank": 1, "dtype": "float32", "reduction": "mean"}
    source = render_source(planned(spec).plan, DIALECTS["opencl"], ["gpu"])
    assert {x.kernel.width for x in source.entries.values() if x.extension} == {64}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("*out = 1\n    *out = ;", ":5: expected a value, not ;"),
        ("if (*x > 0) *out = 1;", ":4: expected {, not *"),
        ("*out = missing;", ":4: missing is not declared"),
        ("*out = ${k.missing};", ":4: AttributeError"),
        ("x[0] = 1;", ":4: this assigns to a constant"),
        ("int a = 1; int a = 2;", ":4: a is declared twice"),
        ("*out = load(vector_t, x);", ":4: f32x8 cannot become f32"),
        ("int n = 0, a[1]; a[n++] = 1;", ":4: this array has one element"),
        ("float a[${k.width}];", ":4: this count must be baked"),
        ("out[${k.start}] = 1;", ":4: the context needs row, which is not declared here"),
        ("index_t row = 0; out[${k.start}] = 1;", ":4: start needs row to be a constant"),
    ],
)
def test_an_error_names_the_template_and_the_line(body, message):
    with pytest.raises(
        templates.TemplateError, match=rf"kernels/trial\d+\.mako{re.escape(message)}"
    ):
        printed(f"barrier();\n    {body}")


def test_an_error_in_a_function_names_its_caller_too():
    with pytest.raises(templates.TemplateError, match=":8: only a kernel is given width") as caught:
        printed("*out = size();", "int size()\n{\n    return ${k.width};\n}\n")
    assert re.fullmatch(r"called from kernels/trial\d+\.mako:3", caught.value.__notes__[0])


@pytest.mark.parametrize("dialect", ["opencl", "cuda", "native"])
def test_a_body_is_printed_once_for_both_widths_and_the_fallback(dialect):
    spec = {"op": "reduce", "reduction": "sum", "rank": 2, "axes": [0], "dtype": "float32"}
    schedule = DIALECTS[dialect].schedules[-1]
    source = render_source(planned(spec).plan, DIALECTS[dialect], [schedule])
    assert {entry.kernel.width for entry in source.entries.values()} == {32, 64}
    assert source.text.count("// Writes the result over no inputs.") == 1
    assert source.text.count("// Merges each output's parts") == 1
