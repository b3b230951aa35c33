"""A list that each lane fills by itself. A loop over it takes as many passes as the longest has rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from abreast.jit.flow import Index, while_below
from abreast.jit.memory import Buffer, Variable, leaves_of, shaped_like
from abreast.jit.values import Condition, Scalar, clip, where


class Pile:
    """A list of up to `capacity` values, whose length differs from lane to lane."""

    def __init__(self, template: Any, capacity: int, kind: str | None = None) -> None:
        """It holds values shaped like `template`. What comes past the capacity is dropped."""
        self._template = template
        self.capacity = capacity
        self._count = Variable(0.0)
        # Every lane writes just past its end, whether or not it keeps the value, so that needs a row too.
        self._buffer = Buffer(capacity + 1, len(leaves_of(template)), kind)

    @property
    def count(self) -> Scalar:
        """How many values each lane has."""
        return self._count.value

    def append(self, value: Any, lanes: Condition) -> None:
        """Adds `value` to the lists of `lanes`."""
        count = self.count
        self._buffer.scatter(count, leaves_of(value))
        self._count.value = where(lanes & (count < self.capacity), count + 1, count)

    def at(self, row: Scalar) -> Any:
        """The value in each lane's own `row`. Past a lane's end is whatever was there before."""
        return shaped_like(self._template, iter(self._buffer.gather(clip(row, 0.0, float(self.capacity)))))

    def __setitem__(self, row: Index, value: Any) -> None:
        self._buffer[row] = leaves_of(value)

    @contextmanager
    def each(self) -> Iterator[tuple[Index, Condition, Any]]:
        """Loops over the rows, giving the number, the lanes that have it, and the value, which is zeros in
        the others.
        """
        with while_below(self.count) as (row, has):
            yield row, has, shaped_like(self._template, iter(where(has, self._buffer[row], 0.0)))
