"""Element-wise steps that are fused after an op, before its one rounding."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, cast

from pydantic import PlainValidator

from opsmith.dtypes import DType, arithmetic_type
from opsmith.plan.code import Fold, How
from opsmith.plan.expr import Value, named
from opsmith.plan.model import Buffer, Tensor
from opsmith.spec import fields, words

MAX_POST_OPS = 8
_BINARY = ("add", "mul", "min", "max")
_NUMBERS: dict[str, dict[str, float]] = {
    "relu": {},
    "sigmoid": {},
    "tanh": {},
    "gelu": {},
    "clip": {"min": -math.inf, "max": math.inf},
    "linear": {"alpha": 1.0, "beta": 0.0},
}
# How each of a step's numbers combines with the result, and the one that changes nothing.
_CHAINS: dict[str, tuple[tuple[How, float], ...]] = {
    "relu": (("max", -math.inf),),
    "clip": (("max", -math.inf), ("min", math.inf)),
    "linear": (("mul", 1), ("add", 0)),
}


@dataclass(frozen=True)
class PostOp:
    kind: str
    operand: str | None = None  # "channel" or "full", for a binary kind
    numbers: tuple[float, ...] = ()


def _parse_one(entry: object) -> PostOp:
    table = fields.parse_table({"kind": entry} if isinstance(entry, str) else entry, lambda x: x)
    kind = words.choose(table.pop("kind", None), [*_NUMBERS, *_BINARY])
    takes = _NUMBERS.get(kind, {"operand": 0})
    for key in table.keys() - takes.keys():
        raise ValueError(
            f"{kind} has no {words.quote(key)}: it takes {', '.join(takes) or 'nothing'}"
        )
    if kind not in _BINARY:
        return PostOp(
            kind, None, tuple(fields.parse_number(table.get(key, takes[key])) for key in takes)
        )
    if "operand" not in table:
        raise ValueError(f'{kind} needs an operand: add operand = "channel" or "full"')
    return PostOp(kind, words.choose(table["operand"], ("channel", "full")))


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
    """One statement: it combines the result with an operand or a number, or applies a curve."""

    fold: Fold | None = None
    operand: Buffer | None = None
    by_channel: bool = False
    number: float = 0
    curve: str = ""


@dataclass(frozen=True)
class PostOps:
    steps: tuple[PostOp, ...]
    dtype: DType
    channels: Value
    shape: tuple[Value, ...]  # of the output

    def __bool__(self) -> bool:
        return bool(self.steps)

    def channels_from(self, output: Value, count: int) -> list[Value]:
        """Of neighbouring outputs, where a plane has only one."""
        return [(output + n) % named("channel_count", self.channels) for n in range(count)]

    @property
    def reads_every_output(self) -> bool:
        return any(step.operand == "full" for step in self.steps)

    @property
    def stages(self) -> Iterator[Stage]:
        wide = arithmetic_type(self.dtype)
        for n, step in enumerate(self.steps):
            if step.operand:
                operand = Buffer(f"operand{n}", self.dtype)
                yield Stage(Fold(cast(How, step.kind), wide), operand, step.operand == "channel")
            elif step.kind in _CHAINS:
                for (how, neutral), number in zip(
                    _CHAINS[step.kind], step.numbers or (0,), strict=True
                ):
                    if number != neutral:
                        yield Stage(Fold(how, wide), number=number)
            else:
                yield Stage(curve=step.kind)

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


def applied(steps: Sequence[PostOp], x: Any, operands: Sequence[Any], library: Any) -> Any:
    """The steps in NumPy or in PyTorch, with `operands` already shaped to broadcast."""
    remaining = iter(operands)
    for step in steps:
        if step.operand:
            name = {"add": "add", "mul": "multiply", "min": "minimum", "max": "maximum"}[step.kind]
            x = getattr(library, name)(x, next(remaining))
        elif step.kind in ("relu", "clip"):
            x = library.clip(x, *(step.numbers or (0, None)))
        elif step.kind == "linear":
            x = step.numbers[0] * x + step.numbers[1]
        elif step.kind == "gelu":
            erf = getattr(library, "erf", None) or library.vectorize(math.erf, otypes=[float])
            x = 0.5 * x * (1 + erf(x / math.sqrt(2)))
        else:
            x = library.tanh(x) if step.kind == "tanh" else 1 / (1 + library.exp(-x))
    return x
