"""Element-wise steps that are fused after an op, before its one rounding."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import PlainValidator

from opsmith.dtypes import FLOAT32, DType, arithmetic_type
from opsmith.errors import BadKeyError
from opsmith.ops.formulas.reader import parse_text, read_formula, variables
from opsmith.plan.expr import Value, named
from opsmith.plan.formula import Formula, Number
from opsmith.plan.model import Buffer, Tensor
from opsmith.spec import fields, words

MAX_POST_OPS = 8
# Each kind's expression, and the numbers that it takes, with their defaults.
_UNARY: dict[str, tuple[str, dict[str, float]]] = {
    "relu": ("max(x, 0)", {}),
    "leaky_relu": ("x if x >= 0 else alpha * x", {"alpha": 0.01}),
    "sigmoid": ("sigmoid(x)", {}),
    "silu": ("x * sigmoid(x)", {}),
    "hard_swish": ("x * min(max(x + 3, 0), 6) / 6", {}),
    "tanh": ("tanh(x)", {}),
    "gelu": ("0.5 * x * (1 + erf(x * 0.7071067811865476))", {}),
    "clip": ("min(max(x, min), max)", {"min": -math.inf, "max": math.inf}),
    "linear": ("alpha * x + beta", {"alpha": 1.0, "beta": 0.0}),
}
_BINARY = {"add": "x + y", "mul": "x * y", "min": "min(x, y)", "max": "max(x, y)"}


@dataclass(frozen=True)
class PostOp:
    """A tuning file knows a kernel by these fields, so no more may be added."""

    kind: str
    operand: str | None = None  # "channel" or "full", for a binary kind
    numbers: tuple[float, ...] = ()

    def formula(self, dtype: DType) -> Formula:
        if self.operand:
            return read_formula(self.kind, _BINARY[self.kind], variables("x", "y"), dtype)
        text, takes = _UNARY[self.kind]
        numbers = dict(zip(takes, map(Number, self.numbers), strict=True))
        return read_formula(self.kind, text, variables("x") | numbers, dtype)


@dataclass(frozen=True)
class MapOp(PostOp):
    value: str = "x"

    def formula(self, dtype: DType) -> Formula:
        return read_formula("post_ops", self.value, variables("x"), dtype)


def _parse_one(entry: object) -> PostOp:
    table = fields.parse_table({"kind": entry} if isinstance(entry, str) else entry, lambda x: x)
    kind = words.choose(table.pop("kind", None), [*_UNARY, *_BINARY, "map"])
    takes = _UNARY[kind][1] if kind in _UNARY else {"value" if kind == "map" else "operand": 0}
    for key in table.keys() - takes.keys():
        raise ValueError(
            f"{kind} has no {words.quote(key)}: it takes {', '.join(takes) or 'nothing'}"
        )
    if kind in _UNARY:
        return PostOp(
            kind, None, tuple(fields.parse_number(table.get(key, takes[key])) for key in takes)
        )
    if kind == "map":
        return _parse_map(table)
    if "operand" not in table:
        raise ValueError(f'{kind} needs an operand: add operand = "channel" or "full"')
    return PostOp(kind, words.choose(table["operand"], ("channel", "full")))


def _parse_map(table: dict[str, Any]) -> MapOp:
    if "value" not in table:
        raise BadKeyError("post_ops", 'map needs an expression of x: add value = "x * x"')
    step = MapOp("map", value=parse_text(table["value"]))
    step.formula(FLOAT32)  # refuses a faulty one
    return step


def parse_post_ops(value: object) -> tuple[PostOp, ...]:
    entries = value if isinstance(value, list | tuple) else [value]
    if len(entries) > MAX_POST_OPS:
        raise ValueError(f"{len(entries)} are over the limit of {MAX_POST_OPS} post-ops")
    return tuple(map(_parse_one, entries))


PostOpList = Annotated[tuple[PostOp, ...], PlainValidator(parse_post_ops)]


def post_op_summary(steps: Sequence[PostOp]) -> str:
    return "".join(f", then {step.kind}" for step in steps)


@dataclass(frozen=True)
class Stage:
    """One statement: a formula of the result so far, and of any operand."""

    formula: Formula
    operand: Buffer | None
    by_channel: bool


@dataclass(frozen=True)
class PostOps:
    steps: tuple[PostOp, ...]
    dtype: DType
    channels: Value
    shape: tuple[Value, ...]  # of the output

    def __bool__(self) -> bool:
        return bool(self.steps)

    @property
    def channel_count(self) -> Value:
        return named("channel_count", self.channels)

    @property
    def reads_every_output(self) -> bool:
        return any(step.operand == "full" for step in self.steps)

    @property
    def stages(self) -> Iterator[Stage]:
        # A map might take a difference of x and itself, which no built-in step does.
        maps = {n: step.formula(FLOAT32) for n, step in enumerate(self.steps) if step.kind == "map"}
        last_reuse = max((n for n in maps if maps[n].repeats_an_argument), default=0)
        for n, step in enumerate(self.steps):
            formula = step.formula(arithmetic_type(self.dtype))
            formula = replace(formula, role=f"{step.kind}{n}", is_used_twice=n < last_reuse)
            operand = Buffer(f"operand{n}", self.dtype) if step.operand else None
            yield Stage(formula, operand, step.operand == "channel")

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """The further inputs, each named for its step."""
        return tuple(
            Tensor(
                f"operand{n}",
                self.dtype,
                (self.channels,) if step.operand == "channel" else self.shape,
            )
            for n, step in enumerate(self.steps)
            if step.operand
        )

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(Buffer(tensor.name, self.dtype) for tensor in self.tensors)
