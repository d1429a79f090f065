"""Choosing calls that between them run every function of a kernel, on both sides of each flag."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from opsmith.ops.oracle import Flavour, Sizes
from opsmith.ops.protocols import SummingOracle
from opsmith.plan.model import Repeat, Variant
from opsmith.planner import Planned
from opsmith.validate import cases, proposals
from opsmith.validate.cases import Case
from opsmith.validate.coverage import Goal
from opsmith.validate.options import Options
from opsmith.validate.subject import Subject

# For each variant: how far up its calls' sizes to go, and with which values.
_TRIALS: tuple[tuple[float, Flavour], ...] = (
    (1, "plain"),
    (0.4, "faulty"),
    (0.7, "special"),
    (1, "peaked"),
    (0.5, "wide"),
)
_LONG_TRIALS: tuple[Flavour, ...] = ("plain", "peaked", "special")  # where each takes seconds
_OTHER_UNITS = (1, 1024)
_GROWN = 1500


def choose_cases(item: Planned, subjects: Sequence[Subject], options: Options) -> list[Case]:
    """Small to large. There are none if no call is small enough."""
    chooser = _Chooser(item, options)
    for subject in {subject.schedule: subject for subject in subjects}.values():
        chooser.add_trials(subject)
    if chooser.chosen:
        chooser.add_examples_and_long_sums()
        for subject in subjects:
            chooser.add_what_is_missing(subject)
    return sorted(chooser.chosen, key=lambda case: chooser.cost(case.sizes))


class _Chooser:
    def __init__(self, item: Planned, options: Options) -> None:
        self._item, self._options = item, options
        self._costs: dict[int, tuple[Sizes, int]] = {}
        self.chosen: list[Case] = []
        self._valid = self._within(options.most_elements, proposals.proposals(item, options.seed))
        least = self.cost(self._valid[0]) if self._valid else 0
        self._is_long = least > options.elements
        self._usual = max(options.elements, least * 4)
        self._costly = min(self._usual * 16, options.most_elements)

    def cost(self, sizes: Sizes) -> int:
        if id(sizes) not in self._costs:
            self._costs[id(sizes)] = sizes, cases.elements(self._item, sizes)
        return self._costs[id(sizes)][1]

    def _within(self, limit: int, calls: Iterable[Sizes]) -> list[Sizes]:
        """The valid ones, cheapest first."""
        valid = (sizes for sizes in calls if not cases.refusal(self._item, sizes))
        return sorted((sizes for sizes in valid if self.cost(sizes) <= limit), key=self.cost)

    def _add(self, case: Case, may_replace: bool = False, may_shift: bool = False) -> None:
        number = len(self.chosen)
        if any(replace(old, seed=0, in_place=False) == case for old in self.chosen):
            return
        can_replace = cases.may_replace(self._item.plan, case.sizes)
        in_place = bool(may_replace and can_replace and number % 2)
        seed, misaligned = (
            self._options.seed + number,
            case.misaligned or (may_shift and number % 3 == 1),
        )
        self.chosen.append(replace(case, seed=seed, misaligned=misaligned, in_place=in_place))

    def add_trials(self, subject: Subject) -> None:
        """Some calls of each variant, which every other target runs too."""
        only = "fallback" if subject.schedule == "fallback" else None
        widths = (True,) if self._options.short_ints else (False, True)
        minds_alignment = subject.stubs.minds_alignment
        by_launches: dict[tuple[object, ...], list[Case]] = defaultdict(list)
        for sizes in (sizes for sizes in self._valid if self.cost(sizes) <= self._usual):
            seen = set()
            for wide, misaligned in product(widths, (False, True)[: 1 + minds_alignment]):
                case = Case(sizes, wide=wide, misaligned=misaligned, only=only)
                if (call := subject.plan(case)) and call.variant not in seen:
                    seen.add(call.variant)
                    symbols = dict.fromkeys(launch.function.symbol for launch in call.launches)
                    by_launches[call.variant, misaligned, *symbols].append(case)
        for calls in by_launches.values():
            if self._is_long:
                trials = [(1.0, flavour) for flavour in _LONG_TRIALS[: 1 if only else None]]
            else:
                trials = list(_TRIALS)
            for share, flavour in trials[: self._options.cases_per_variant]:
                case = replace(calls[int(share * (len(calls) - 1))], flavour=flavour)
                self._add(case, flavour != "plain", may_shift=not minds_alignment)
            if self._may_break_promise:
                self._add(replace(calls[len(calls) // 2], flavour="clashing"), True)

    @property
    def _may_break_promise(self) -> bool:
        item, options = self._item, self._options
        has_promise = getattr(item.family.oracle, "has_promise", lambda keys: False)(item.keys)
        return has_promise and options.allows_races and not options.finds_races

    def add_examples_and_long_sums(self) -> None:
        item, options = self._item, self._options
        for sizes in self._within(options.most_elements, cases.examples(item)):
            self._add(Case(sizes, wide=options.short_ints))
        oracle = item.family.oracle
        find = oracle.long_sums if isinstance(oracle, SummingOracle) else None
        given = find(item.keys, options.long_sum) if find and options.long_sum else ()
        calls = (cases.completed(item, sizes, 1) for sizes in given)
        for sizes in self._within(min(options.long_sum * 2, options.most_elements), calls):
            self._add(Case(sizes, "peaked", units=1))  # one unit makes each chain its longest
        if self._is_long and find and options.long_sum:
            self._add(Case(self._valid[0], "peaked", units=1))

    def add_what_is_missing(self, subject: Subject) -> None:
        """Larger calls, other devices' unit counts, and then forced variants and flags."""
        witnesses: dict[Goal, Case] = {}

        def note(case: Case) -> None:
            for goal in subject.goals_of(case):
                if goal not in witnesses or self._is_better(case, witnesses[goal]):
                    witnesses[goal] = case

        for case in list(filter(subject.takes, self.chosen)):
            note(case)
        for variant in subject.variants:
            for case in self._search(subject, variant, witnesses):
                for flavour in _LONG_TRIALS[: 1 if self._is_long else 3]:
                    self._add(replace(case, flavour=flavour))
                note(case)
            if any(isinstance(step, Repeat) for step in variant.steps):
                self._add_odd_passes(subject, variant)
        for symbol, flag, side in subject.coverage.goals if subject.can_force_flags else ():
            if flag and (symbol, flag, side) not in witnesses and (symbol, None, True) in witnesses:
                usual = witnesses[symbol, None, True]
                case = Case(usual.sizes, wide=usual.wide, units=usual.units, variant=usual.variant)
                self._add(case := replace(case, only=subject.schedule, flags=side))
                note(case)

    def _add_odd_passes(self, subject: Subject, variant: Variant) -> None:
        """An even number leave their result where their input was, which may pass for it."""
        repeats = tuple(step for step in variant.steps if isinstance(step, Repeat))
        repeated = subject.stubs.symbols_of(replace(variant, steps=repeats))

        def is_odd(case: Case) -> bool:
            if not (call := subject.plan(case)) or call.variant != variant.name:
                return False
            times = Counter(launch.function.symbol for launch in call.launches)
            return any(map(times.get, repeated)) and all(n % 2 for n in times.values())

        if any(map(is_odd, filter(subject.takes, self.chosen))):
            return
        calls = (
            replace(form, sizes=sizes, units=units)
            for form in self._forms(subject, variant)
            for sizes, units in self._candidates(subject, variant, form)
        )
        if case := next(filter(is_odd, calls), None):
            self._add(case)

    def _is_better(self, case: Case, known: Case) -> bool:
        """As a call to force flags in: large enough to fill their loops, and no larger."""
        return self.cost(known.sizes) < self.cost(case.sizes) <= self._usual

    def _search(self, subject: Subject, variant: Variant, met: dict[Goal, Case]) -> Iterator[Case]:
        """Calls for the variant's functions that `met` lacks. The caller adds each to `met`."""

        def is_done() -> bool:
            return all((symbol, None, True) in met for symbol in subject.stubs.symbols_of(variant))

        for form in self._forms(subject, variant):
            if is_done():
                return
            for sizes, units in self._candidates(subject, variant, form):
                case = replace(form, sizes=sizes, units=units)
                call: Any = subject.plan(case)
                goals = subject.goals_of(case) if call and call.variant == variant.name else ()
                if any(flag is None and (x, flag, side) not in met for x, flag, side in goals):
                    yield case
                    if is_done():
                        return

    def _forms(self, subject: Subject, variant: Variant) -> Iterator[Case]:
        """Cases without sizes: one that leaves the choice to the stub, and one that forces it."""
        wide = variant.width == 64 or self._options.short_ints
        for forced in (None, variant.stem) if subject.can_force else (None,):
            yield Case({}, wide=wide, only=subject.schedule, variant=forced)

    def _candidates(
        self, subject: Subject, variant: Variant, form: Case
    ) -> Iterator[tuple[Sizes, int]]:
        def selects(sizes: Sizes) -> bool:
            call = subject.plan(replace(form, sizes=sizes))
            return bool(call and call.variant == variant.name)

        units = (subject.units, *_OTHER_UNITS)
        calls = [sizes for sizes in self._valid if self.cost(sizes) <= self._costly]
        # The largest of the usual sizes first, since a tiny call shows little.
        usual = sum(self.cost(sizes) <= self._usual for sizes in calls)
        yield from product([*reversed(calls[:usual]), *calls[usual:]], units)
        starts = list(filter(selects, calls)) or calls
        more = proposals.grown(self._item, starts, self._options.seed, _GROWN)
        yield from product(self._within(self._costly, more), units)
