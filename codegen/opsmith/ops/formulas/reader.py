"""From a key's text to a `Formula`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import PlainValidator

from opsmith.dtypes import DTYPES, DType
from opsmith.ops.formulas.folding import folded
from opsmith.ops.formulas.integers import IntegerExpression
from opsmith.ops.formulas.parsing import Expression
from opsmith.plan.formula import Formula, Node, Variable
from opsmith.spec import fields

MAX_LENGTH = 1000


def parse_text(value: object) -> str:
    """On one line. A number stands for itself."""
    text = value if isinstance(value, str) else repr(value)
    if not isinstance(value, str):
        fields.parse_number(value)
    if len(text) > MAX_LENGTH:
        raise ValueError(f"{len(text):,} characters are over the limit of {MAX_LENGTH:,}")
    return re.sub(r"\s", " ", text).strip()


Text = Annotated[str, PlainValidator(parse_text)]


def working_type(dtype: DType, out_dtype: DType) -> DType:
    """The wider of the two, and at least float32 if either is a float."""
    if dtype.is_float or out_dtype.is_float:
        return DTYPES["float64" if 8 in (dtype.size, out_dtype.size) else "float32"]
    wider = out_dtype if out_dtype.size > dtype.size or dtype.kind == "bool" else dtype
    return DTYPES["uint8"] if wider.kind == "bool" else wider


def read_formula(key: str, text: str, names: Mapping[str, Node], dtype: DType) -> Formula:
    """`names` says what each of the user's stands for. A fault is blamed on `key`.

    Integer parameters must be counts or positions. `IntegerExpression` takes those with a sign.
    """
    expression = Expression(key, text, names, dtype)
    if dtype.is_float:
        return Formula(key, expression.parameters, dtype, folded(expression.tree, dtype))
    return IntegerExpression(expression, signed=()).formula(dtype)


def variables(*names: str) -> dict[str, Node]:
    return {name: Variable(name) for name in names}
