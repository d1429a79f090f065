"""The key `quantised`, and what it asks of a spec and of a call."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from pydantic import PlainValidator, model_validator

from opsmith.dtypes import DTYPES, FLOAT_NAMES
from opsmith.errors import BadKeyError
from opsmith.ops.quantised.formats import FORMATS, Bits, Format
from opsmith.plan.expr import Symbol, Value, all_of, equal, is_multiple
from opsmith.plan.model import GIVEN_EXTENT, Derivation, Requirement, Signature, Tensor, size_of
from opsmith.spec import forms, words
from opsmith.spec.keys import StridedKeys

BYTE = DTYPES["uint8"]


@dataclass(frozen=True)
class Quantised:
    """The data's rows, each of `width` values in some format."""

    format: Format
    width: Value
    alignment: int = 1  # that every block is known to have, in bytes

    def aligned(self, pack_size: int, steps: Sequence[Value]) -> tuple[Quantised, Value]:
        """For loads of whole words, and when rows that lie such `steps` apart allow those."""
        own = self.format
        codes = own.unit_bytes if own.values else max(pack_size * own.code_bits // 8, 1)
        size = math.gcd(4, codes, *(step for step in steps if isinstance(step, int)))
        fits = all_of(*(is_multiple(step, size) or equal(step % size, 0) for step in steps))
        return replace(self, alignment=size), fits

    def grain(self, bits: Bits, count: int) -> int:
        """The bytes to load at a time, for some `bits` of `count` neighbouring codes."""
        spanned = count * bits.width // 8 if bits.run == 1 else count
        return math.gcd(self.alignment, bits.offset, max(spanned, 1))

    def stored(self, tensor: Tensor) -> Tensor:
        """As the caller holds it."""
        return replace(
            tensor, dtype=BYTE, shape=(*tensor.dims[:-1], self.format.row_bytes(self.width))
        )

    def checked(self, signature: Signature) -> Signature:
        """Rows must be whole blocks. If no other input shows their width, their bytes do."""
        own, width = self.format, self.width
        lengths = ", ".join(str(own.unit * n) for n in (1, 2, 3))
        message = f"a row of {own.name} must have {lengths} (and so on) values, not {{}}"
        rule = Requirement(
            is_multiple(width, own.unit) or equal(width % own.unit, 0), "shape", message, (width,)
        )
        data = signature.inputs[0]
        together = "a quantised row's bytes lie together, so data's last stride must be 1, not {}"
        step = data.strides[-1]
        rules = rule, Requirement(equal(step, 1), "views", together, (step,), "stride")
        signature = replace(signature, requirements=(*signature.requirements, *rules))
        if not isinstance(width, Symbol) or width in signature.shown:
            return signature
        sizes = ", ".join(str(own.row_bytes(own.unit * n)) for n in (1, 2, 3))
        message = f"a row of {own.name} must have {sizes} (and so on) bytes, not {{}}"
        codes = GIVEN_EXTENT - own.tail_bytes
        fits = equal(codes % own.unit_bytes, 0) if own.values else own.tail_bytes <= GIVEN_EXTENT
        from_bytes = Derivation(
            width,
            tensor=0,
            dim=len(data.dims) - 1,
            formula=codes // own.unit_bytes * own.unit,
            check=Requirement(fits, "shape", message, (GIVEN_EXTENT,)),
        )
        return replace(signature, derivations=(*signature.derivations, from_bytes))


def _format_named(word: object) -> str:
    """A near name is another format, so an error lists them all and suggests none."""
    try:
        return words.choose(word, FORMATS)
    except ValueError:
        raise ValueError(f"{words.quote(word)} is not known: use {', '.join(FORMATS)}") from None


class QuantisedKeys(StridedKeys):
    quantised: Annotated[str, PlainValidator(_format_named)] | None = forms.key(
        None, "the format of the data's rows, which are bytes", forms.word(*FORMATS)
    )

    @model_validator(mode="after")
    def _has_rows_of_floats(self) -> Self:
        if self.quantised is None:
            return self
        if not self.dtype.is_float:
            message = f"with quantised it is the values' float type, not {self.dtype}"
            raise BadKeyError("dtype", f"{message}: use {', '.join(FLOAT_NAMES)}")
        if self.max_rank is not None:
            raise BadKeyError("max_rank", "quantised rows need a fixed rank: use rank or shape")
        if len(self.extents) < 2:
            raise BadKeyError("quantised", "it needs rows: give the data a rank of 2 or more")
        if not isinstance(self.coalesce, bool) and any(x[1:] for x in self.coalesce[-1:]):
            raise BadKeyError("coalesce", "a quantised row merges with no other dim: split it off")
        return self

    @property
    def rows(self) -> Quantised | None:
        if self.quantised is None:
            return None
        return Quantised(FORMATS[self.quantised], size_of(self.extents[-1]))


def shown_if_quantised(given: Mapping[str, Any], dtype: str = "float32") -> dict[str, Any]:
    """For `opsmith.run`: the data's bytes show no float type."""
    return {"dtype": dtype} if given.get("quantised") else {}
