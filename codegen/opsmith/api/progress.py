"""How long work reports its progress, without knowing of terminals."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

T = TypeVar("T")


class Progress(Protocol):
    def __call__(self, items: Sequence[T], description: str, /) -> Iterable[T]: ...


def silently(items: Sequence[T], description: str, /) -> Iterable[T]:
    return items
