"""What carries values across branches and loops."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import numpy as np

from abreast.jit.flow import Counter, Index, loop, when
from abreast.jit.trace import BYTES, current
from abreast.jit.values import Array, Condition, Real, Scalar, kind_of, operand

T = TypeVar("T")
Record = TypeVar("Record", bound=tuple)


def _load(address: str, kind: str) -> Real:
    trace = current()
    return Real(trace.value(f"load {trace.vector(kind)}, ptr {address}"), kind)


def _store(address: str, kind: str, value: Scalar) -> None:
    trace = current()
    trace.do(f"store {trace.vector(kind)} {operand(value, kind)}, ptr {address}")


def whole(x: Scalar) -> str:
    """`x` rounded towards zero, as LLVM spells a vector of 32-bit integers together with its type."""
    trace = current()
    ints = trace.vector("i32")
    return f"{ints} " + trace.pure(f"fptosi {trace.vector('float')} {operand(x, 'float')} to {ints}")


def gather(addresses: str, kind: str, record: Callable[[str], str]) -> Real:
    """Loads a value of `kind` from each lane's own address. `record` adds the instruction to the trace."""
    trace = current()
    arguments = (trace.vector("ptr"), addresses), _every_lane(), (trace.vector(kind), "poison")
    return Real(
        record(trace.intrinsic(trace.vector(kind), f"masked.gather.{_suffix(kind)}", *arguments)), kind
    )


def _scatter(addresses: str, kind: str, value: Scalar) -> None:
    trace = current()
    arguments = (trace.vector(kind), operand(value, kind)), (trace.vector("ptr"), addresses), _every_lane()
    trace.do(trace.intrinsic("void", f"masked.scatter.{_suffix(kind)}", *arguments))


def _every_lane() -> tuple[str, str]:
    return current().vector("i1"), "splat (i1 true)"


def _suffix(kind: str) -> str:
    return f"{current().suffix(kind)}.v{current().width}p0"


def leaves_of(value: Any) -> list[Scalar]:
    """The scalars in a scalar or an array, or in named tuples, lists and dictionaries of those."""
    if isinstance(value, tuple | list | dict):
        parts = value.values() if isinstance(value, dict) else value
        return [leaf for part in parts for leaf in leaves_of(part)]
    return list(value.flat) if isinstance(value, np.ndarray) else [value]


def shaped_like(template: Any, leaves: Iterator[Scalar]) -> Any:
    """The inverse of `leaves_of`: the next of `leaves`, arranged as the scalars in `template` are."""
    if isinstance(template, tuple):
        return type(template)(*(shaped_like(part, leaves) for part in template))
    if isinstance(template, list):
        return [shaped_like(part, leaves) for part in template]
    if isinstance(template, dict):
        return {key: shaped_like(part, leaves) for key, part in template.items()}
    if isinstance(template, np.ndarray):
        return np.array([next(leaves) for _ in template.flat], object).reshape(template.shape)
    return next(leaves)


class Variable:
    """A scalar, array or named tuple that can be assigned again, at its first shape and precision."""

    def __init__(self, initial: Any, kind: str | None = None) -> None:
        trace = current()
        kinds = [kind or kind_of(x) for x in leaves_of(initial)]
        self._template = initial
        self._slots = [(trace.local(trace.vector(own)), own) for own in kinds]
        self.value = initial

    @property
    def value(self) -> Any:
        """What was last assigned. Assigning to it stores in every lane."""
        return shaped_like(self._template, (_load(*slot) for slot in self._slots))

    @value.setter
    def value(self, new: Any) -> None:
        for slot, leaf in zip(self._slots, leaves_of(new), strict=True):
            _store(*slot, leaf)


def remembered(is_stale: Condition, compute: Callable[[], T]) -> T:
    """In a loop: runs `compute` only in passes where `is_stale` holds in some lane, as it must in the first.

    The other passes get the latest result again.
    """
    if is_stale is True:
        return compute()
    with when(is_stale):
        leaves = leaves_of(result := compute())
        distinct = {(x.name, x.kind, x.negated): x for x in leaves if isinstance(x, Real)}
        kept = Variable(distinct)
    now = kept.value
    return shaped_like(result, (now[x.name, x.kind, x.negated] if isinstance(x, Real) else x for x in leaves))


class Buffer:
    """Rows of scalars in the thread's scratch memory, where the row may be chosen at run time."""

    def __init__(self, rows: int, columns: int, kind: str | None = None) -> None:
        trace = current()
        kind = kind or trace.real
        size = BYTES[kind] * trace.group
        self.rows = rows
        self._columns = columns
        self._kind = kind
        self._offset = trace.reserve_scratch(rows * columns * size, alignment=size) // size

    def in_rows_of(self, columns: int) -> "Buffer":
        """A view of the same memory, in rows of another length."""
        reshaped = copy.copy(self)
        reshaped.rows = self.rows * self._columns // columns
        reshaped._columns = columns
        return reshaped

    def _addresses(self, row: Index | int, count: int) -> Iterator[str]:
        trace = current()
        cell = f"[{trace.group} x {self._kind}]"
        start = trace.value(f"getelementptr inbounds [{self._columns} x {cell}], ptr %scratch, i64 {row}")
        start = trace.own_part(start, self._kind)
        for column in range(count):
            yield trace.value(f"getelementptr inbounds {cell}, ptr {start}, i64 {self._offset + column}")

    def __getitem__(self, row: Index | int) -> Array:
        return self.read(row, self._columns)

    def __setitem__(self, row: Index | int, values: Any) -> None:
        assert len(values) == self._columns
        self.write(row, values)

    def read(self, first: Index | int, count: int) -> Array:
        """Reads that many values from the start of a row, on into the next rows if need be."""
        return np.array([_load(address, self._kind) for address in self._addresses(first, count)], object)

    def write(self, first: Index | int, values: Array) -> None:
        """Writes values likewise."""
        for address, value in zip(self._addresses(first, len(values)), values, strict=True):
            _store(address, self._kind, value)

    def _own_addresses(self, row: Scalar) -> Iterator[str]:
        trace = current()
        cell = f"[{trace.group} x {self._kind}]"
        own = f"{whole(row)}, i32 0, {trace.vector('i32')} {trace.lane_numbers()}"
        start = trace.pure(f"getelementptr [{self._columns} x {cell}], ptr %scratch, {own}")
        for column in range(self._columns):
            yield trace.pure(
                f"getelementptr {cell}, {trace.vector('ptr')} {start}, i64 {self._offset + column}"
            )

    def gather(self, row: Scalar) -> Array:
        """Reads each lane's own `row`."""
        return np.array([gather(at, self._kind, current().value) for at in self._own_addresses(row)], object)

    def scatter(self, row: Scalar, values: Any) -> None:
        """Writes `values` to each lane's own `row`."""
        for addresses, value in zip(self._own_addresses(row), values, strict=True):
            _scatter(addresses, self._kind, value)


class Indices:
    """A short list of indices that grows at run time."""

    def __init__(self, capacity: int) -> None:
        self._address = current().local(f"[{capacity} x i64]")
        self._length = Counter()

    @property
    def count(self) -> Index:
        """How many there are at this point of the program."""
        return self._length.value

    def append(self, index: Index) -> None:
        """Adds one at the end."""
        current().do(f"store i64 {index}, ptr {self._slot(self.count)}")
        self._length.increment()

    def __getitem__(self, place: Index) -> Index:
        return Index(current().value(f"load i64, ptr {self._slot(place)}"))

    def _slot(self, place: Index) -> str:
        return current().value(f"getelementptr inbounds i64, ptr {self._address}, i64 {place}")


class Table(Generic[Record]):
    """A list of named tuples that grows at run time. Trace every `append` before the first read."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._length = Counter()
        self._appended: list[Record] = []

    def append(self, record: Record) -> None:
        """Adds a row, in all lanes at once."""
        leaves = leaves_of(record)
        if not self._appended:
            self._buffer = Buffer(self.capacity, len(leaves))
        self._appended.append(record)
        self._buffer[self._length.value] = leaves
        self._length.increment()

    @property
    def count(self) -> Index:
        """How many rows there are."""
        return self._length.value

    def __getitem__(self, row: Index) -> Record:
        return _folded(self._appended, self._buffer[row])

    @contextmanager
    def each(self) -> Iterator[tuple[Index, Record]]:
        """Loops over the rows at run time, giving each one's number and record."""
        with loop(self._length.value) as row:
            yield row, self[row]


class Lookup(Generic[Record]):
    """Named tuples of one shape, of which one is picked at run time."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._records = records
        self._buffer = Buffer(len(records), len(leaves_of(records[0])))
        for row, record in enumerate(records):
            self._buffer[row] = leaves_of(record)

    def __getitem__(self, row: Index | int) -> Record:
        return _folded(self._records, self._buffer[row])


def _folded(records: Sequence[Record], stored: Array) -> Record:
    """One of `records`, as it was stored. What is the same constant in them all reads as that constant."""
    columns = zip(*map(leaves_of, records), strict=True)
    leaves = (
        column[0] if len(set(column)) == 1 and not isinstance(column[0], Real) else value
        for column, value in zip(columns, stored, strict=True)
    )
    return shaped_like(records[0], leaves)
