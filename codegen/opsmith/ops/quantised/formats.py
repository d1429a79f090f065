"""Each quantised format, described once. Kernels and their reference both follow from this.

A value is `scale * (code - zero) + bias`. Numbers of several bytes are little-endian.
"""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.dtypes import DTYPES, FLOAT32, DType
from opsmith.plan.expr import Value


@dataclass(frozen=True)
class Bits:
    """`width` bits of each of a block's numbers, from byte `offset` on.

    `run` numbers lie in neighbouring bytes, above the lowest `skip` bits. The next `run` lie in
    the next bits of the same bytes, until those are full. A code's run is 1, or 16 or more.
    """

    offset: int
    width: int
    run: int = 1
    skip: int = 0
    is_signed: bool = False  # only a whole byte can be

    @property
    def per_byte(self) -> int:
        return 8 // self.width

    def byte(self, n: Value, count: int) -> Value:
        """Of number `n` of a block's `count`, or of any many if that is 0. It is past `offset`."""
        if self.per_byte == 1 or 0 < count <= self.run:
            return n
        group = self.run * self.per_byte
        return (0 if 0 < count <= group else n // group * self.run) + n % self.run

    def shift(self, n: Value, count: int) -> Value:
        """Where its bits start in that byte, past `skip`."""
        if self.per_byte == 1 or 0 < count <= self.run:
            return 0
        turn = n // self.run
        return (
            turn if 0 < count <= self.run * self.per_byte else turn % self.per_byte
        ) * self.width


Number = tuple[Bits, ...]  # its lowest bits first


def placed(number: Number) -> list[tuple[Bits, int]]:
    """Each part, and the bit of the number at which it starts."""
    return [(bits, sum(lower.width for lower in number[:n])) for n, bits in enumerate(number)]


@dataclass(frozen=True)
class Factor:
    """A block's scale or bias: a float, perhaps `times` a whole number for `every` few values."""

    offset: int
    dtype: DType = DTYPES["float16"]
    times: Number = ()
    every: int = 0
    later: Number = ()  # the second half of those numbers, if they are laid out otherwise
    is_negated: bool = False

    @property
    def layouts(self) -> list[list[tuple[Bits, int]]]:
        return [placed(number) for number in (self.times, self.later) if number]


@dataclass(frozen=True)
class Format:
    """With no `values`, a row is one block, and its factors' offsets count from its codes' end."""

    name: str
    values: int  # in a block
    codes: Number
    scale: Factor
    bias: Factor | None = None
    zero: int = 0
    # Its codes span the block's range if it has a bias. Otherwise the value of greatest size takes
    # the greatest signed code, or else code 0.
    is_writable: bool = False

    @property
    def factors(self) -> tuple[Factor, ...]:
        return (self.scale, self.bias) if self.bias else (self.scale,)

    @property
    def code_parts(self) -> list[tuple[str, Bits, int]]:
        """Each one's name, and where it lies in a code."""
        names = ("low", "high", "top") if self.codes[1:] else ("code",)
        return [(name, *part) for name, part in zip(names, placed(self.codes), strict=False)]

    @property
    def code_bits(self) -> int:
        return sum(bits.width for bits in self.codes)

    @property
    def unit(self) -> int:
        """A row's length is a multiple of this."""
        return self.values or 8 // self.code_bits

    @property
    def unit_bytes(self) -> int:
        if not self.values:
            return 1
        small = sum(x.width * self.values // f.every for f in self.factors for x in f.times)
        return (self.values * self.code_bits + small) // 8 + self._float_bytes

    @property
    def tail_bytes(self) -> int:
        """That a row has beyond its units."""
        return 0 if self.values else self._float_bytes

    @property
    def _float_bytes(self) -> int:
        return sum(factor.dtype.size for factor in self.factors)

    def row_bytes(self, width: Value) -> Value:
        return width // self.unit * self.unit_bytes + self.tail_bytes

    @property
    def is_signed(self) -> bool:
        return self.codes[0].is_signed

    @property
    def greatest_code(self) -> int:
        return (1 << self.code_bits - self.is_signed) - 1


FORMATS = {
    each.name: each
    for each in (
        Format("q8_0", 32, (Bits(2, 8, is_signed=True),), Factor(0), is_writable=True),
        Format("q4_0", 32, (Bits(2, 4, run=16),), Factor(0), zero=8, is_writable=True),
        Format("q4_1", 32, (Bits(4, 4, run=16),), Factor(0), Factor(2), is_writable=True),
        Format("q5_0", 32, (Bits(6, 4, run=16), Bits(2, 1)), Factor(0), zero=16, is_writable=True),
        Format(
            "q5_1", 32, (Bits(8, 4, run=16), Bits(4, 1)), Factor(0), Factor(2), is_writable=True
        ),
        Format(
            "q4_k",
            256,
            (Bits(16, 4, run=32),),
            Factor(0, times=(Bits(4, 6),), every=32, later=(Bits(12, 4, 4), Bits(4, 2, 4, skip=6))),
            Factor(
                2,
                times=(Bits(8, 6),),
                every=32,
                later=(Bits(12, 4, 4, skip=4), Bits(8, 2, 4, skip=6)),
                is_negated=True,
            ),
        ),
        Format(
            "q6_k",
            256,
            (Bits(0, 4, run=64), Bits(128, 2, run=32)),
            Factor(208, times=(Bits(192, 8, is_signed=True),), every=16),
            zero=32,
        ),
        Format("rowwise8", 0, (Bits(0, 8),), Factor(0, FLOAT32), Factor(4, FLOAT32)),
        Format("rowwise4", 0, (Bits(0, 4),), Factor(0), Factor(2)),
    )
}
