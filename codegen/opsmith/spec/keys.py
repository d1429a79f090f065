"""The keys that every op takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, PlainValidator, model_validator

from opsmith.dtypes import DTYPES, FLOAT_NAMES, DType
from opsmith.errors import BadKeyError
from opsmith.spec import fields, forms, words
from opsmith.spec.fields import MAX_RANK, ElementType, Flag, Sizes
from opsmith.spec.words import quote

WORKLOADS = ("distinct", "zipf", "sorted", "relative", "even", "power_law", "in_place", "smooth")


def _parse_name(value: object) -> str:
    name = fields.parse_identifier(value)
    if name == "__init__" or name.lower().startswith("_opsmith"):
        raise ValueError(f"{name!r} is kept for the support files: choose another name")
    return name


def _parse_rank(value: object) -> int:
    rank = fields.parse_integer(value, 0)
    if rank > MAX_RANK:
        raise ValueError(f"rank {rank} is over the limit of rank {MAX_RANK}: merge some dims")
    return rank


def _parse_width(value: object) -> int | str:
    word = words.choose(str(value), ("32", "64", "auto"))
    return word if word == "auto" else int(word)


def _parse_coalesce(value: object) -> bool | tuple[tuple[int, ...], ...]:
    if not isinstance(value, list | tuple):
        return fields.parse_flag(value)
    if not all(isinstance(group, list | tuple) for group in value):
        raise ValueError(f"{quote(value)} is not a list of groups: write [[0, 1], [2]]")
    return fields.parse_list(value, lambda group: fields.parse_list(group, fields.parse_integer))


def _parse_examples(value: object) -> tuple[dict[str, Any], ...]:
    def entry(item: object) -> int | tuple[int, ...]:
        if isinstance(item, list | tuple):
            return fields.parse_list(item, fields.parse_integer)
        return fields.parse_integer(item)

    tables = value if isinstance(value, list | tuple) else [value]
    return tuple(fields.parse_table(table, entry, lower=False) for table in tables)


def _parse_workload(value: object) -> tuple[str, ...]:
    given = value if isinstance(value, list | tuple) else [value]
    return tuple(words.choose(str(word), WORKLOADS) for word in given)


def _parse_nodes(value: object) -> tuple[str, ...]:
    names = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names):
        raise ValueError('node names are text: write ["first", "second"]')
    return tuple(map(str, names))


Rank = Annotated[int, PlainValidator(_parse_rank)]


class Seen(NamedTuple):
    """An array that is passed to `opsmith.run`."""

    shape: tuple[int, ...]
    dtype: str


class KernelKeys(BaseModel):
    """One kernel's keys, checked, with any lists of dtypes already expanded."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    # The keys that say how large the tensors are.
    EXTENT_KEYS: ClassVar[tuple[str, ...]] = ("shape",)

    name: Annotated[str, PlainValidator(_parse_name)] = forms.key(
        ..., "a C identifier, unique in the file", {"type": "string", "pattern": "^[A-Za-z_]\\w*$"}
    )
    op: str
    shape: Sizes | None = forms.key(
        None, "the main tensor's extents: numbers, or names of run-time values", forms.SIZES
    )
    rank: Rank | None = forms.key(None, "in place of shape: this many run-time extents", forms.RANK)
    dtype: ElementType = forms.key(
        ...,
        "an element type or a size class; a list makes a kernel for each",
        forms.one_or_list(forms.word(*DTYPES)),
    )
    index_width: Annotated[int | str, PlainValidator(_parse_width)] = forms.key(
        "auto",
        "bits of offset arithmetic: 32, 64 or auto",
        forms.SIZE | {"examples": [32, 64, "auto"]},
    )
    coalesce: Annotated[bool | tuple[tuple[int, ...], ...], PlainValidator(_parse_coalesce)] = (
        forms.key(
            True,
            "whether dims merge, or the groups that do",
            {"type": ["boolean", "integer", "array"]},
        )
    )
    thread_work: Annotated[int, fields.integer(1, 64)] | None = forms.key(
        None,
        "elements that a work-item handles in a step",
        forms.WHOLE | {"minimum": 1, "maximum": 64},
    )
    knobs: Annotated[
        dict[str, int],
        PlainValidator(lambda table: fields.parse_table(table, fields.parse_integer)),
    ] = forms.key({}, "other settings that explain lists", forms.table_of(forms.WHOLE))
    deterministic: Flag = forms.key(False, "the same bits on every run", forms.FLAG)
    examples: Annotated[tuple[dict[str, Any], ...], PlainValidator(_parse_examples)] = forms.key(
        (), "run-time values to validate, time and tune", forms.one_or_list({"type": "object"})
    )
    workload: Annotated[tuple[str, ...], PlainValidator(_parse_workload)] = forms.key(
        (), "what bench and tune are to time", forms.one_or_list(forms.word(*WORKLOADS))
    )
    nodes: Annotated[tuple[str, ...], PlainValidator(_parse_nodes)] = forms.key(
        (), "model nodes that the kernel serves", forms.one_or_list({"type": "string"})
    )
    fused_nodes: Annotated[tuple[str, ...], PlainValidator(_parse_nodes)] = forms.key(
        (), "model nodes that were fused into it", forms.one_or_list({"type": "string"})
    )

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        keys = [key for key in ("shape", "rank", "max_rank") if key in type(self).model_fields]
        given = [key for key in keys if getattr(self, key) is not None]
        if not given:
            raise BadKeyError("shape", f"it is missing: give one of {', '.join(keys)}")
        if len(given) > 1:
            raise BadKeyError(given[1], f"it conflicts with {given[0]}: keep only one of them")
        return self

    @property
    def extents(self) -> tuple[int | str, ...]:
        """The main tensor's shape, whether `shape` or `rank` gave it."""
        if self.shape is not None:
            return self.shape
        return tuple(f"d{dim}" for dim in range(self.rank or 0))

    @classmethod
    def shown_by(cls, op: str, arrays: Sequence[Seen], given: Mapping[str, Any]) -> dict[str, Any]:
        """The keys that a call's arrays show, for `opsmith.run`. Extents stay run-time values."""
        return {"rank": len(arrays[0].shape), "dtype": arrays[0].dtype}

    @classmethod
    def from_numpy(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The keywords of `opsmith.run`, with any of NumPy's as keys."""
        return given

    def view_names(self, inputs: Sequence[str]) -> list[str]:
        """What `views` calls these inputs, and then the output."""
        return [*inputs, "out"]

    def for_view(
        self, shapes: Sequence[Sequence[int]], values: Mapping[str, Any]
    ) -> dict[str, Any] | None:
        """If it may read little of its first input: keys for the same call, at any strides."""
        return None


class StridedKeys(KernelKeys):
    """For ops that work on any layout of any dims."""

    max_rank: Rank | None = forms.key(None, "in place of shape: any rank up to this", forms.RANK)
    views: Annotated[
        dict[str, tuple[int | str, ...]],
        PlainValidator(lambda table: fields.parse_table(table, fields.parse_sizes)),
    ] = forms.key({}, "strides in elements, by tensor", forms.table_of(forms.SIZES))

    @model_validator(mode="after")
    def _suits_max_rank(self) -> Self:
        if self.max_rank is not None:
            if self.views:
                raise BadKeyError("views", "strides need a fixed rank: use rank, or remove them")
            if not isinstance(self.coalesce, bool):
                raise BadKeyError("coalesce", "groups need a fixed rank: use true or false")
        return self

    def check_run_time_axes(self, key: str, axes: object) -> None:
        if isinstance(axes, str) and self.max_rank is None:
            raise BadKeyError(key, f"a name such as {axes!r} needs max_rank: use that, or a number")


def check_arithmetic(
    dtype: DType, user: str, floats_only: bool = False, takes_bool: bool = False
) -> None:
    """Refuses a dtype that `user`, an op or a reduction, cannot compute with."""
    if dtype.kind == "bits":
        message = f"{user} does arithmetic, so the size class {dtype} cannot serve it"
        raise BadKeyError("dtype", f"{message}: name a type, such as float32")
    if floats_only and not dtype.is_float:
        message = f"{user} takes floats only, not {dtype}"
        raise BadKeyError("dtype", f"{message}: use float16, bfloat16, float32 or float64")
    if dtype.kind == "bool" and not takes_bool:
        raise BadKeyError("dtype", f"{user} does not take bool: use uint8 or a wider integer")


def check_conversion(key: str, dtype: DType, other: DType | None) -> None:
    """Refuses a key, such as `out_dtype`, that would convert anything but floats."""
    if other in (None, dtype):
        return
    for blamed, given in ((key, other), ("dtype", dtype)):
        if given and not given.is_float:
            message = f"{key} converts between floats only, and {given} is none"
            raise BadKeyError(blamed, f"{message}: use {', '.join(FLOAT_NAMES)}")
