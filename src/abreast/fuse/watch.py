"""Tells when a value that a kernel was compiled with has changed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from abreast.fuse.cells import UntraceableError

MOST_BYTES = 2**18
"""The size of the largest array whose content is compared at every step."""


class Place(NamedTuple):
    """Somewhere that holds a value."""

    key: Hashable
    label: str
    fingerprint: Callable[[], object]
    restore: Callable[[], object] = lambda: None
    """Puts back what it held. That keeps the old value alive too, so its `id` is not given out again."""


class Watch:
    """Some places, and what they held as they were added."""

    def __init__(self) -> None:
        self._places: dict[Hashable, tuple[Place, object]] = {}

    @staticmethod
    def union(watches: Iterable[Watch]) -> Watch:
        """A watch over all their places, with each place once."""
        union = Watch()
        for watch in watches:
            union._places |= watch._places
        return union

    def add(self, places: Iterable[Place]) -> None:
        """Watches these too, from now."""
        for place in places:
            self._places.setdefault(place.key, (place, place.fingerprint()))

    def first_change(self) -> str | None:
        """The label of a place that holds something else by now."""
        for place, then in self._places.values():
            if place.fingerprint() != then:
                return place.label
        return None

    @contextlib.contextmanager
    def forbidding_changes(self) -> Iterator[None]:
        """A kernel would not make them again, so they are an obstacle. They are undone, too."""
        try:
            yield
        finally:
            if change := self.first_change():
                for place, then in self._places.values():
                    if place.fingerprint() != then:
                        place.restore()
                raise UntraceableError(f"it changes {change}; to remember something, use a Stateful term")


def content_of(array: np.ndarray, label: str) -> Place:
    """A place for an array's values."""
    if array.nbytes > MOST_BYTES or array.dtype.hasobject:
        raise UntraceableError(
            f"{label} is too large to watch for changes; a float tensor of any size is fine"
        )
    then = array.copy()
    key = array.ctypes.data, array.shape, array.strides
    return Place(key, label, array.tobytes, lambda: np.copyto(array, then))
