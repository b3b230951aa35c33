"""Lists of records that a kernel reads by a row number that is known only at run time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, Generic

import numpy as np

from abreast.jit.constants import Constants
from abreast.jit.flow import Index, loop
from abreast.jit.memory import Buffer, Record, leaves_of, shaped_like
from abreast.jit.trace import current
from abreast.jit.values import Real, Scalar


class Records(Generic[Record]):
    """Named tuples of one shape, in which a few fields are lane values. Only those cost anything to make."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._records = records
        table = np.array([leaves_of(record) for record in records], object)
        self._varies = np.array([any(isinstance(x, Real) for x in column) for column in table.T])
        self._constants = Constants.of_rows(table[:, ~self._varies].astype(float))
        self._buffer = Buffer(len(records), int(self._varies.sum()))
        for row, values in enumerate(table[:, self._varies] if self._varies.any() else []):
            self._buffer[row] = values

    def __getitem__(self, row: Index | Scalar) -> Record:
        """The record in a row that is the same in every lane."""
        if isinstance(index := row if isinstance(row, Index) else Index.of(row), int):
            return self._records[index]
        leaves = np.empty(len(self._varies), object)
        leaves[self._varies] = self._buffer[index]
        leaves[~self._varies] = self._constants[index]
        return shaped_like(self._records[0], iter(leaves))


class Bins:
    """Lists that grow at run time, where the list to add to is chosen at run time too."""

    def __init__(self, template: Any, capacities: Sequence[int]) -> None:
        """They hold values shaped like `template`. No list may grow past its capacity."""
        trace = current()
        self._template = template
        self._starts = [0, *accumulate(capacities)]
        self._buffer = Buffer(self._starts[-1], len(leaves_of(template)))
        self._ends = trace.local(f"[{len(capacities)} x i64]")
        for number, start in enumerate(self._starts[:-1]):
            trace.do(f"store i64 {start}, ptr {self._address_of_end(number)}")

    def append(self, number: Scalar, value: Any) -> None:
        """Adds a row to the list of that number, in all lanes at once."""
        trace = current()
        address = self._address_of_end(Index.of(number))
        end = Index(trace.value(f"load i64, ptr {address}"))
        self._buffer[end] = leaves_of(value)
        trace.do(f"store i64 {end + 1}, ptr {address}")

    @contextmanager
    def each(self, number: int) -> Iterator[Any]:
        """Loops over the values in one list."""
        end = Index(current().value(f"load i64, ptr {self._address_of_end(number)}"))
        with loop(end - self._starts[number]) as row:
            yield shaped_like(self._template, iter(self._buffer[row + self._starts[number]]))

    def _address_of_end(self, number: Index | int) -> str:
        return current().value(f"getelementptr i64, ptr {self._ends}, i64 {number}")
