"""Tables that are known at compile time and read at run time, so that one loop serves many rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic

import numpy as np

from abreast.jit.flow import Index, loop, splat
from abreast.jit.memory import Record, gather, leaves_of, shaped_like, whole
from abreast.jit.trace import BYTES, current
from abreast.jit.values import Real, Scalar, clip


def declared(table: np.ndarray) -> str:
    """Puts an array into the kernel, in the working precision, and gives its name."""
    trace = current()
    name = f"@{trace.label()}"
    stored = np.ascontiguousarray(table, f"<f{BYTES[trace.real]}")
    escaped = "\\" * bool(stored.size) + stored.tobytes().hex("\\")
    trace.declarations[f'{name} = private constant [{stored.nbytes} x i8] c"{escaped}", align 64'] = None
    return name


class Constants(Generic[Record]):
    """Named tuples of plain numbers, all of one shape. What is the same in every row stays a plain number."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._store(records[0], np.array([leaves_of(record) for record in records], float))

    @classmethod
    def of_columns(cls, columns: Record) -> "Constants[Record]":
        """A table made from one named tuple, each of whose fields is an array with a row for each record."""
        constants = cls.__new__(cls)
        table = np.hstack([np.reshape(x, (len(x), -1)) for x in columns])
        constants._store(type(columns)(*(x[0] for x in columns)), table)
        return constants

    @classmethod
    def of_rows(cls, table: np.ndarray) -> "Constants[Any]":
        """A table whose records are the rows of an array."""
        constants = cls.__new__(cls)
        constants._store(table[0], table)
        return constants

    def _store(self, template: Any, table: np.ndarray) -> None:
        self._template = template
        self._length = len(table)
        self._first = table[0].tolist()
        self._varies = (table != table[0]).any(axis=0)
        self._kind = current().real
        self._name = declared(table[:, self._varies])
        self._row = f"[{self._varies.sum()} x {self._kind}]"

    def __getitem__(self, row: Index | int) -> Record:
        """The same row in every lane."""

        def load(column: int) -> Real:
            trace = current()
            address = trace.pure(
                f"getelementptr inbounds {self._row}, ptr {self._name}, i64 {row}, i64 {column}"
            )
            return splat(trace.pure(f"load {self._kind}, ptr {address}, !invariant.load !{{}}"), self._kind)

        return self._record(load)

    def at(self, row: Scalar) -> Record:
        """The record in each lane's own `row`, or in the nearest row that there is."""
        if not isinstance(row, Real):
            return self[int(clip(row, 0, self._length - 1))]
        trace = current()
        row = clip(row, 0.0, self._length - 1.0)
        if trace.is_solo:
            return self[Index.of(row)]
        start = f"getelementptr inbounds {self._row}, ptr {self._name}, {whole(row)}"
        return self._record(lambda place: gather(trace.pure(f"{start}, i32 {place}"), self._kind, trace.pure))

    @contextmanager
    def each(self) -> Iterator[Record]:
        """Loops over the records at run time, giving each in turn."""
        with loop(self._length) as row:
            yield self[row]

    def _record(self, load: Callable[[int], Real]) -> Record:
        columns = zip(self._first, self._varies, np.cumsum(self._varies) - 1, strict=True)
        return shaped_like(self._template, iter([load(i) if varies else x for x, varies, i in columns]))
