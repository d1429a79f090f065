"""Every reduction as kept dims by reduced dims, merged."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from opsmith.errors import BadKeyError
from opsmith.ops.family import with_views
from opsmith.ops.post_ops import PostOps
from opsmith.ops.reduce.keys import ReduceKeys
from opsmith.ops.reduce.recipe import Recipe
from opsmith.plan import any_rank
from opsmith.plan.dims import Coalesce, Dim, Span, check_groups, coalesce
from opsmith.plan.expr import (
    Named,
    Value,
    all_of,
    apply,
    equal,
    maximum,
    named,
    product,
    select,
    total,
)
from opsmith.plan.model import (
    Buffer,
    Parameter,
    Requirement,
    Scratch,
    Shape,
    Signature,
    Tensor,
    run_time,
    size_of,
)
from opsmith.plan.walk import Offsets, Walk, walk
from opsmith.spec import words

_X_SHAPE = run_time("x_shape")


@dataclass(frozen=True)
class Problem:
    """Outputs are `outer` x `width`, and each has `rows` x `run` inputs.

    `width` is the last kept dim and `run` the last reduced one; the others may have several dims.
    """

    recipe: Recipe
    outer: Span
    width: Span
    rows: Span
    run: Span
    form: str = ""
    guard: Value = True
    correction: int = 0
    post_ops: PostOps | None = None  # for global pooling
    needs_inputs: bool = False  # the signature refuses an empty reduced axis
    layouts: tuple[str, ...] = ("x",)  # for each input, the first one that has the same strides

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        kept: Sequence[Dim],
        reduced: Sequence[Dim],
        fused: bool,
        **more: Any,
    ) -> Problem:
        outer, width = Span.of("outer", kept[:-1], fused), Span.of("width", kept[-1:], fused)
        rows, run = Span.of("rows", reduced[:-1], fused), Span.of("run", reduced[-1:], fused)
        return cls(recipe, outer, width, rows, run, **more)

    @property
    def outputs(self) -> Value:
        return named("outputs", self.outer.size * self.width.size)

    @property
    def inputs(self) -> Value:
        """Of one output."""
        return named("inputs", self.rows.size * self.run.size)

    @property
    def is_empty(self) -> Value:
        refused = self.needs_inputs or self.recipe.combiner.refuses_empty
        return False if refused else equal(self.inputs, 0)

    @property
    def divisor(self) -> Value:
        return (
            named("divisor", maximum(self.inputs - self.correction, 0))
            if self.correction
            else self.inputs
        )

    @property
    def across(self) -> bool:
        """Whether it is neighbouring outputs, and not inputs, that lie together in memory."""
        steps = self.width.stride("x"), self.run.stride("x")
        if not self.run.dims or not self.width.dims:
            return not self.run.dims
        both = all(isinstance(step, int) for step in steps)
        return steps[1] != 1 and (
            steps[0] == 1 or bool(both and (steps[1] == 0 or 0 < steps[0] < steps[1]))
        )

    @property
    def x(self) -> Buffer:
        return self.recipe.inputs[0]

    @property
    def out(self) -> Buffer:
        return Buffer("out", self.recipe.out_dtype, written=True)

    @property
    def results(self) -> tuple[Buffer, ...]:
        return (*(self.post_ops.buffers if self.post_ops else ()), self.out)

    @property
    def sources(self) -> list[tuple[Buffer, str]]:
        """Each input, and the name under which `Offsets` hold its own."""
        return list(zip(self.recipe.inputs, self.layouts, strict=True))

    @property
    def has_one_layout(self) -> bool:
        return set(self.layouts) == {"x"}

    def offsets(self, at: Walk) -> Offsets:
        return Offsets({name: at.offset(name) for name in self.layouts})

    def strides(self, span: Span) -> Offsets:
        return Offsets({name: span.stride(name) for name in self.layouts})

    def first_input(self, output: Value) -> Offsets:
        return self.offsets(walk(output, self.outer, self.width))

    @property
    def has_out_view(self) -> bool:
        return any("out" in dim.strides for dim in self.width.dims)

    @property
    def out_step(self) -> Value:
        """From one output to the next along `width`."""
        return self.width.stride("out") if self.has_out_view else 1

    def out_offset(self, output: Value) -> Value:
        return walk(output, self.outer, self.width).offset("out") if self.has_out_view else output

    def partials(self, parts: Value) -> tuple[Scratch, ...]:
        """A state for each part of each output, if there is more than one part."""
        count = named("partials", select(parts > 1, parts * self.outputs, 0))
        fields = self.recipe.combiner.fields.items() if parts != 1 else ()
        return tuple(Scratch(f"part_{name}", dtype, count) for name, dtype in fields)

    def label(self, name: str) -> str:
        return f"{name}_{self.form}" if self.form else name

    def describe(self) -> str:
        kept, reduced = (
            " x ".join(span.describe() for span in side)
            for side in ((self.outer, self.width), (self.rows, self.run))
        )
        return f"kept {kept}, reduced {reduced}"


def _reduced_dims(keys: ReduceKeys) -> list[int]:
    rank = len(keys.extents)
    return [int(axis) % rank for axis in (range(rank) if keys.axes is None else keys.axes)]


def signature(keys: ReduceKeys) -> Signature:
    shape: Shape
    out: Shape
    requirements: list[Requirement]
    parameters: tuple[Parameter, ...] = ()
    if keys.max_rank is None:
        shape, dims = tuple(map(size_of, keys.extents)), _reduced_dims(keys)
        out = tuple(
            1 if dim in dims else n
            for dim, n in enumerate(shape)
            if keys.keepdims or dim not in dims
        )
        requirements, inputs = [], product(shape[dim] for dim in dims)
    else:
        mask, requirements = _mask(keys)
        requirements.insert(0, any_rank.rank_limit("x", _X_SHAPE, keys.max_rank))
        shape, inputs = _X_SHAPE, any_rank.count_of(any_rank.keep_dims(_X_SHAPE, mask))
        kept = apply("ones_at" if keys.keepdims else "drop_dims", _X_SHAPE, mask)
        assert not isinstance(kept, int)
        out = Named("kept", kept)
        if isinstance(keys.axes, str):
            parameters = (Parameter(run_time(keys.axes), "the axes to reduce", None, "axes"),)
    recipe = keys.recipe
    if recipe.combiner.refuses_empty:
        message = f"{keys.reduction} of nothing has no answer, but a reduced axis is empty"
        requirements.append(Requirement(inputs > 0, "shape", message))
    tensors = [Tensor(item.name, item.dtype, shape) for item in recipe.inputs]
    *given, result = with_views([*tensors, Tensor("out", recipe.out_dtype, out)], _views(keys))
    return Signature(tuple(given), (result,), parameters, tuple(requirements))


def _views(keys: ReduceKeys) -> dict[str, tuple[int | str, ...]]:
    """Under our names. An operand that is called `out` keeps that entry."""
    theirs = keys.view_names(())
    for name in (name for name in keys.views if name not in theirs):
        raise BadKeyError("views", f"{name!r} takes no view: {words.suggest(name, theirs)}")
    ours = [*(item.name for item in keys.recipe.inputs), "out"]
    return {ours[theirs.index(name)]: strides for name, strides in keys.views.items()}


def _mask(keys: ReduceKeys) -> tuple[Value, list[Requirement]]:
    """The reduced dims under `max_rank`, and what the call must satisfy for them to exist."""
    rank = named("rank", any_rank.rank_of(_X_SHAPE))
    every = any_rank.dims_before(rank)
    if keys.axes is None:
        return named("axes", every), []
    if isinstance(keys.axes, str):
        mask = run_time(keys.axes)
        message = "the axes' mask {} is out of range for rank {}"
        return mask, [
            Requirement(all_of(mask >= 0, mask <= every), "axes", message, (mask, rank), "value")
        ]
    if not keys.axes:
        return 0, []
    bits = [any_rank.only_dim(any_rank.wrapped(axis, rank)) for axis in keys.axes]
    union = named("axes", reduce(lambda a, b: apply("bit_or", a, b), bits))
    least = max(max(axis + 1, -axis) for axis in keys.axes)
    message = f"axes {list(keys.axes)} are out of range or repeated for rank {{}}"
    sound = all_of(rank >= least, equal(union, total(bits)))
    return union, [Requirement(sound, "axes", message, (rank,), "rank")]


def split_dims(
    inputs: Sequence[Tensor],
    reduced: Sequence[int],
    groups: Coalesce,
    out: Tensor | None = None,
    keeps_order: bool = True,
) -> tuple[list[Dim], list[Dim]]:
    """The kept dims and the reduced ones, each merged. `keeps_order` is of the reduced ones."""
    dims = [
        Dim(extent, {x.name: x.strides[dim] for x in inputs}, dim)
        for dim, extent in enumerate(inputs[0].dims)
    ]
    kept, rest = (
        [dim for dim in dims if (dim.source in reduced) == side] for side in (False, True)
    )
    may_reorder = groups is True and inputs[0].view is not None
    if out and (out.view or (may_reorder and _dense_last(kept) != kept)):
        places = [dim.source for dim in kept] if len(out.dims) == len(dims) else range(len(kept))
        kept = [
            replace(dim, strides={**dim.strides, "out": out.strides[place]})
            for dim, place in zip(kept, places, strict=True)
        ]
        kept = _dense_last(kept) if may_reorder else kept
    rest = _dense_last(rest) if may_reorder and not keeps_order else rest
    return coalesce(kept, groups, hopeful=False)[0], coalesce(rest, groups, hopeful=False)[0]


def _dense_last(dims: list[Dim]) -> list[Dim]:
    """Vectors run along the last dim, so it should be the one whose inputs are neighbours."""
    return sorted(dims, key=lambda dim: dim.strides["x"] == 1 and dim.extent != 1)


def problems(keys: ReduceKeys, signature: Signature) -> Iterator[Problem]:
    recipe, fused, inputs = keys.recipe, keys.coalesce is True, signature.inputs
    leaders = [next(x for x in inputs if x.strides == each.strides) for each in inputs]
    more: dict[str, Any] = {
        "correction": keys.correction,
        "layouts": tuple(x.name for x in leaders),
    }
    if keys.max_rank is None:
        dims = _reduced_dims(keys)
        check_groups(
            keys.coalesce,
            ["a reduced dim" if dim in dims else "a kept one" for dim in range(len(keys.extents))],
        )
        sides = split_dims(
            leaders, dims, keys.coalesce, signature.outputs[0], recipe.combiner.tracks_position
        )
        yield Problem.of(recipe, *sides, fused, **more)
        return

    mask, strides = _mask(keys)[0], named("x_strides", apply("dense_strides", _X_SHAPE))
    kept, reduced = (
        any_rank.Merged.of(name, pick(_X_SHAPE, mask), {"x": pick(strides, mask)}, fused)
        for name, pick in (("kept", any_rank.drop_dims), ("reduced", any_rank.keep_dims))
    )

    def form(name: str, guard: Value, kept: list[Dim], reduced: list[Dim]) -> Problem:
        return Problem.of(recipe, kept, reduced, fused, form=name, guard=guard, **more)

    # Baked axes rule out some orders of dims, for which no kernel is wanted.
    orders = list(_orders(keys))
    keeps, reduces, keeps_first = (any(x in order for order in orders) for x in ("k", "r", "kr"))
    if fused and reduces:
        guard, pair = _innermost(reduced, kept)
        yield form(
            "last", all_of(guard, reduced.rank >= 1), kept.padded(1 if keeps_first else 0), pair
        )
    if fused and keeps:
        guard, pair = _innermost(kept, reduced)
        yield form("inner", guard, pair, reduced.padded(1 if reduces else 0))
    # Merged dims alternate between kept and reduced.
    slots = max((keys.max_rank + 1) // 2 if fused else keys.max_rank, 1)
    yield form(
        "general", True, kept.padded(slots if keeps else 0), reduced.padded(slots if reduces else 0)
    )


def _orders(keys: ReduceKeys) -> Iterator[str]:
    """How a call's dims may lie under `max_rank`: k for a kept one, and r for a reduced one."""
    for rank in range((keys.max_rank or 0) + 1):
        if isinstance(keys.axes, str):
            yield from map("".join, itertools.product("kr", repeat=rank))
            continue
        axes = range(rank) if keys.axes is None else keys.axes
        dims = {axis % rank for axis in axes if -rank <= axis < rank}
        if len(dims) == len(axes):
            yield "".join("r" if dim in dims else "k" for dim in range(rank))


def _innermost(side: any_rank.Merged, other: any_rank.Merged) -> tuple[Value, list[Dim]]:
    """When `side` holds the contiguous dim, and at most one more on the far side of `other`."""
    first, last = side.padded(2)
    guard = all_of(side.rank <= 2, other.rank <= 1, equal(last.strides["x"], 1))
    return guard, [first, Dim(last.extent, {"x": 1})]
