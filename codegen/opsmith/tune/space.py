"""The settings worth trying for one kernel, and the order to try them in. It knows no op."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

Settings: TypeAlias = dict[str, int]  # only those that differ from the default


def label(settings: Settings) -> str:
    return ", ".join(f"{name}={value}" for name, value in sorted(settings.items())) or "default"


@dataclass(frozen=True)
class Contender:
    """A variant in the race."""

    chosen_by: Settings  # nothing, for the one that the schedule prefers
    knobs: Sequence[str]


@dataclass(frozen=True)
class Space:
    defaults: Mapping[str, int]
    choices: Mapping[str, Sequence[int]]
    candidates: list[Settings]
    pruned: int

    @classmethod
    def of(
        cls,
        defaults: Mapping[str, int],
        choices: Mapping[str, Sequence[int]],
        is_valid: Callable[[Settings], bool],
        contenders: Sequence[Contender] = (),
    ) -> Space:
        """Each contender varies only its own knobs. With none, all of the knobs are one's."""
        every = [
            contender.chosen_by
            | {
                name: value
                for name, value in zip(contender.knobs, values, strict=True)
                if value != defaults[name]
            }
            for contender in contenders or [Contender({}, list(choices))]
            for values in itertools.product(*(choices[name] for name in contender.knobs))
        ]
        valid = [settings for settings in every if settings and is_valid({**defaults, **settings})]
        random.Random(0).shuffle(valid)
        return cls(defaults, choices, valid, sum(map(bool, every)) - len(valid))

    def nearest(self, best: Settings, tried: Collection[str]) -> Iterator[Settings]:
        """The untried settings: those that change fewest knobs from `best`, and by least, first."""

        def distance(settings: Settings) -> tuple[int, int]:
            steps = [
                abs(
                    values.index(settings.get(name, self.defaults[name]))
                    - values.index(best.get(name, self.defaults[name]))
                )
                for name, values in self.choices.items()
            ]
            steps += [1] * bool(
                (settings.keys() ^ best.keys()) - self.choices.keys()
            )  # the variant
            return sum(map(bool, steps)), sum(steps)

        return iter(
            sorted((item for item in self.candidates if label(item) not in tried), key=distance)
        )
