"""From a spec to plans."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from opsmith.dtypes import FLOAT64, INT64, UINT64
from opsmith.errors import BadKeyError, UnsupportedError, UsageError
from opsmith.ops import FAMILY_OF, MODELS
from opsmith.ops.examples import check_examples
from opsmith.ops.family import Family, Knob, Profile, Scheduler, Settings
from opsmith.plan.bounds import Known
from opsmith.plan.expr import Symbol, always, factors, never
from opsmith.plan.model import (
    Parameter,
    Plan,
    Requirement,
    Schedule,
    Setting,
    Signature,
    Variant,
)
from opsmith.plan.printing import SpecPrinter
from opsmith.plan.width import with_widths
from opsmith.spec import words
from opsmith.spec.document import read_document
from opsmith.spec.keys import KernelKeys
from opsmith.spec.reader import Faults, parse_spec

SpecSource: TypeAlias = str | PathLike[str] | Mapping[str, Any]

FALLBACK_GROUP_SIZE = 32
PREFER = "prefer_"  # with a variant's name: a tuned setting that takes it wherever it can serve
_ANY_DEVICE = Profile()


@dataclass(frozen=True)
class Planned:
    keys: KernelKeys
    family: Family
    plan: Plan
    profile: Profile = _ANY_DEVICE


@dataclass(frozen=True)
class Tuned:
    settings: Mapping[str, int]
    origin: str


@dataclass(frozen=True)
class Library:
    """Every kernel of one spec."""

    kernels: tuple[Planned, ...]
    prefix: str

    def only(self, names: Sequence[str]) -> tuple[Planned, ...]:
        """The kernels with these names; all of them if there are no names."""
        by_name = {kernel.plan.name: kernel for kernel in self.kernels}
        for name in (name for name in names if name not in by_name):
            raise UsageError(f"the spec has no kernel {name!r}: {words.suggest(name, by_name)}")
        return tuple(by_name[name] for name in dict.fromkeys(names or by_name))


def load(source: SpecSource, profile: Profile = _ANY_DEVICE) -> Library:
    """Plans a spec file, a whole spec as a mapping, or one kernel's keys."""
    if isinstance(source, Mapping):
        faults, document = Faults("spec"), _as_document(source)
    else:
        faults, document = Faults(str(source)), read_document(Path(source))
    spec = parse_spec(document, MODELS, faults)
    kernels = []
    for keys in spec.kernels:
        family = FAMILY_OF[keys.op]
        try:
            kernels.append(Planned(keys, family, _plan(keys, family, {}, profile), profile))
        except BadKeyError as error:
            faults.add(repr(keys.name), error.key, str(error))
    faults.raise_any()
    return Library(tuple(kernels), spec.prefix)


def replan(item: Planned, tuned: Mapping[str, Tuned] | None = None, **changes: Any) -> Planned:
    """The same kernel with settings by schedule, or with changed keys that are known good."""
    keys = item.keys.model_copy(update=changes)
    return Planned(
        keys, item.family, _plan(keys, item.family, tuned or {}, item.profile), item.profile
    )


def for_dialect(item: Planned, dialect: str, vector_bytes: int | None = None) -> Planned:
    """As planned for a backend's devices. Any tuning must come after."""
    return _for_webgpu(item) if dialect == "webgpu" else for_native(item, vector_bytes)


def for_native(item: Planned, vector_bytes: int | None) -> Planned:
    """As planned for a CPU with such vectors, if there is one. Any tuning must come after."""
    if vector_bytes is None or item.profile == (profile := Profile.native(vector_bytes)):
        return item
    return replan(replace(item, profile=profile))


def _for_webgpu(item: Planned) -> Planned:
    if item.profile == (profile := Profile.webgpu()):
        return item
    try:
        _check_suits_wgsl(item)
        return replan(replace(item, profile=profile))
    except BadKeyError as error:
        raise UnsupportedError(f"WebGPU cannot serve {item.plan.name}: {error}") from None


def _check_suits_wgsl(item: Planned) -> None:
    """What shows in its keys and tensors. Printing it may find more."""
    signature = item.plan.signature
    for tensor in (tensor for tensor in signature.tensors if tensor.dtype == FLOAT64):
        raise BadKeyError("dtype", f"{tensor.name} is float64, which WGSL lacks. b8 can move it")
    first = signature.inputs[0].name
    buffers = (x for kernel in item.plan.fallback.kernels for x in kernel.buffers)
    if any(x.name == first and x.dtype in (INT64, UINT64) for x in buffers):
        raise BadKeyError("dtype", "it does arithmetic on 64-bit integers, which WGSL lacks")
    is_large = any(always(tensor.span >= 2**31) for tensor in signature.tensors)
    if is_large or item.keys.index_width == 64:
        raise BadKeyError("index_width", "it needs 64-bit offsets, which WGSL lacks")
    narrowed = {tensor.name for tensor in signature.inputs if tensor.dtype.size == 8}
    if any(abs(x.ignored or 0) >= 2**31 for x in signature.index_limits if x.tensor in narrowed):
        raise BadKeyError("ignore_index", "ignore_index needs more than the 32 bits that it reads")
    if f"{item.plan.name}_".startswith("__"):
        raise BadKeyError("name", "WGSL keeps the names that start with two underscores")


def _as_document(source: Mapping[str, Any]) -> object:
    lowered = {str(key).strip().lower(): value for key, value in source.items()}
    if "kernel" in lowered:
        return source
    if "name" in lowered:
        return {"kernel": [source]}
    ops = {words.fold(op): op for op in MODELS}
    return {"kernel": [{**source, "name": ops.get(words.fold(str(lowered.get("op"))), "kernel")}]}


def _plan(keys: KernelKeys, family: Family, tuned: Mapping[str, Tuned], profile: Profile) -> Plan:
    signature = _completed(family.signature(keys))
    check_examples(keys.examples, signature)
    if "in_place" in keys.workload and not signature.replaces_input:
        raise BadKeyError("workload", f"{keys.op} cannot work in place: remove in_place")
    knobs = {knob.name: knob for item in family.schedulers.values() for knob in item.knobs}
    _check_knobs(keys.knobs, knobs)
    schedules = tuple(
        _schedule(name, scheduler, keys, signature, tuned.get(name), profile)
        for name, scheduler in family.schedulers.items()
    )
    fallback = _fallback(family.schedulers["gpu"], keys, signature, profile)
    summary = family.summary(keys)
    return Plan(
        keys.name, keys.op, summary, signature, schedules, fallback, keys.nodes, keys.fused_nodes
    )


def _completed(signature: Signature) -> Signature:
    """Adds a parameter for each name that no input shows, and settles what is baked."""
    for tensor in signature.tensors:
        span = tensor.span if isinstance(tensor.span, int) else 0
        if max(factors(tensor.count)[1], span) >= 2**63:
            raise BadKeyError("shape", f"{tensor.name} is over the limit of 2^63 elements")
    shown = set(signature.shown)
    parameters = {item.symbol: item for item in signature.parameters if item.symbol not in shown}
    for tensor in signature.tensors:
        for dim, extent in enumerate(tensor.dims):
            if isinstance(extent, Symbol) and extent not in shown:
                parameters.setdefault(extent, Parameter(extent, f"extent {dim} of {tensor.name}"))
    for tensor in signature.outputs:
        for dim, stride in enumerate(tensor.view or ()):
            if isinstance(stride, Symbol) and stride not in shown:
                parameters.setdefault(stride, Parameter(stride, f"stride {dim} of {tensor.name}"))
    # A name that an input shows too must still be in range.
    ranges = [
        item.in_range for item in dict.fromkeys([*signature.parameters, *parameters.values()])
    ]
    known = Known([item.symbol for item in signature.bindings if item.source == "extent"])
    apart = [tensor.is_apart for tensor in signature.outputs if tensor.view is not None]
    every = [*ranges, *signature.requirements, *apart]
    requirements = tuple(_not_implied(_left_to_run_time(every), known))
    return replace(signature, parameters=tuple(parameters.values()), requirements=requirements)


def _not_implied(requirements: Iterable[Requirement], known: Known) -> Iterator[Requirement]:
    for item in requirements:
        if not known.implies(item.condition):
            yield item
        known.learn(item.condition)


def _left_to_run_time(requirements: Iterable[Requirement]) -> tuple[Requirement, ...]:
    requirements = tuple(requirements)
    for item in requirements:
        if never(item.condition):
            raise BadKeyError(item.key, item.message.format(*map(SpecPrinter(), item.shown)))
    return tuple(item.with_baked_text() for item in requirements if not always(item.condition))


def _check_knobs(settings: Mapping[str, int], knobs: Mapping[str, Knob]) -> None:
    for name, value in settings.items():
        if name not in knobs:
            raise BadKeyError("knobs", f"{name!r} is no knob: {words.suggest(name, knobs)}")
        if value not in knobs[name].choices:
            choices = ", ".join(map(str, knobs[name].choices))
            raise BadKeyError("knobs", f"{name} cannot be {value}: use one of {choices}")


def _schedule(
    name: str,
    scheduler: Scheduler,
    keys: KernelKeys,
    signature: Signature,
    tuned: Tuned | None,
    profile: Profile,
) -> Schedule:
    given = {**keys.knobs, **({"thread_work": keys.thread_work} if keys.thread_work else {})}
    knobs = {knob.name: knob for knob in scheduler.all_knobs}
    roomy = scheduler.roomy_defaults if profile.registers == 32 else {}
    found = {name: (roomy.get(name, knob.default), "default") for name, knob in knobs.items()}
    favoured = [name for name in (tuned.settings if tuned else ()) if name.startswith(PREFER)]
    knobs |= {name: Knob(name, 0, (1,), "this variant runs wherever it can") for name in favoured}
    if tuned:
        _check_knobs(tuned.settings, knobs)
        found |= {knob: (value, tuned.origin) for knob, value in tuned.settings.items()}
    found |= {knob: (value, "spec") for knob, value in given.items() if knob in knobs}
    settings = tuple(Setting(knob, *found[knob], knobs[knob].about) for knob in knobs)
    chosen = {setting.name: setting.value for setting in settings}
    variants = list(_candidates(scheduler.variants(keys, signature, Settings(chosen, profile))))
    for setting in favoured:
        variants = _favouring(variants, setting.removeprefix(PREFER))
    return Schedule(name, _finished(variants, keys, signature, profile), settings)


def _candidates(variants: Iterable[Variant]) -> Iterator[Variant]:
    """If a tensor is baked empty, the later variants could not even be planned."""
    for variant in variants:
        yield variant
        if variant.degenerate and always(variant.guard):
            return


def _favouring(variants: Sequence[Variant], name: str) -> list[Variant]:
    if name not in (variant.name for variant in variants):
        raise BadKeyError("knobs", f"there is no variant {name} to prefer")
    chosen = [replace(item, preferred=True) if item.name == name else item for item in variants]
    return sorted(chosen, key=lambda variant: (not variant.degenerate, variant.name != name))


def rivals(item: Planned, schedule: Schedule) -> list[Variant]:
    """The variants that could serve some call, whether or not the schedule prefers them."""
    settings = Settings(
        {setting.name: setting.value for setting in schedule.settings}, item.profile
    )
    every = item.family.schedulers[schedule.name].variants(item.keys, item.plan.signature, settings)
    return [
        variant
        for variant in _candidates(every)
        if not (variant.degenerate or never(variant.serves))
    ]


def _fallback(
    scheduler: Scheduler, keys: KernelKeys, signature: Signature, profile: Profile
) -> Schedule:
    """The variant that serves every call, in groups that any GPU can run."""
    defaults = {knob.name: knob.default for knob in scheduler.all_knobs}
    settings = Settings(defaults, replace(profile, group_size=FALLBACK_GROUP_SIZE))
    *special, general = _candidates(scheduler.variants(keys, signature, settings))
    variants = [*(variant for variant in special if variant.degenerate), general]
    return Schedule("fallback", _finished(variants, keys, signature, profile), ())


def _finished(
    variants: Iterable[Variant], keys: KernelKeys, signature: Signature, profile: Profile
) -> tuple[Variant, ...]:
    may_widen = not profile.has_only_words
    return tuple(
        replace(variant, requirements=_left_to_run_time(variant.requirements))
        for variant in with_widths(_reachable(variants), signature, keys.index_width, may_widen)
    )


def _reachable(variants: Iterable[Variant]) -> Iterator[Variant]:
    for variant in variants:
        if not never(variant.guard):
            steps = tuple(step for step in variant.steps if getattr(step, "groups", 1) != 0)
            variant = replace(variant, steps=steps)
            used = {buffer.name for x in variant.launches for buffer in x.kernel.buffers}
            yield replace(variant, scratch=tuple(x for x in variant.scratch if x.name in used))
        if always(variant.guard):
            return
    raise AssertionError("a schedule's last variant must serve every call")
