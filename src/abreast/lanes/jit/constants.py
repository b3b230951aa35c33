"""Tables that are known at compile time and read at run time, so that one loop serves many rows."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Generic

import numpy as np

from abreast.lanes.jit.flow import Index, loop, splat
from abreast.lanes.jit.memory import Record, leaves_of, shaped_like
from abreast.lanes.jit.trace import current
from abreast.lanes.jit.values import Real


class Constants(Generic[Record]):
    """Named tuples of plain numbers, all of one shape. What is the same in every row stays a plain number."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._records, table = records, np.array([leaves_of(record) for record in records], float)
        self._first, self._varies = table[0].tolist(), (table != table[0]).any(axis=0)
        stored, trace = table[:, self._varies].astype(np.float32), current()
        self._name, self._row = f"@{trace.label()}", f"[{stored.shape[1]} x float]"
        numbers = ", ".join(f"float 0x{struct.pack('>d', x).hex()}" for x in stored.ravel().tolist())
        trace.declarations[f"{self._name} = private constant [{stored.size} x float] [{numbers}]"] = None

    def __getitem__(self, row: Index | int) -> Record:
        trace = current()

        def load(column: int) -> Real:
            address = trace.pure(
                f"getelementptr inbounds {self._row}, ptr {self._name}, i64 {row}, i64 {column}"
            )
            return splat(trace.pure(f"load float, ptr {address}, !invariant.load !{{}}"))

        columns = np.cumsum(self._varies) - 1
        values = [
            load(i) if varies else x for x, varies, i in zip(self._first, self._varies, columns, strict=True)
        ]
        return shaped_like(self._records[0], iter(values))

    @contextmanager
    def each(self) -> Iterator[Record]:
        with loop(len(self._records)) as row:
            yield self[row]
