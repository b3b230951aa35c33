"""Flat memory, with consecutive elements along the lanes.

Elsewhere a lane is a row of the kernel's arrays. A program that uses pointers treats its whole group of lanes
as one worker instead, with one `chunk` of a job to do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from abreast.jit.flow import Index, loop, splat
from abreast.jit.integers import Integer, spelled
from abreast.jit.memory import gather
from abreast.jit.trace import BYTES, current
from abreast.jit.values import Mask, Real, Scalar, operand

Count = Index | int
"""A whole number that is the same in every lane, whether or not it is known at compile time."""

CACHE_LINE = 64
_MAX_PREFETCHES = 16


@dataclass(frozen=True)
class Pointer:
    """The address of an element of LLVM's type `kind`. Adding a number moves it by so many elements."""

    name: str
    kind: str = "float"

    @staticmethod
    def array(number: int, kind: str = "float") -> Pointer:
        """The start of one of the kernel's arrays."""
        return Pointer(current().array(number), kind)

    @staticmethod
    def scratch(count: int, kind: str = "float") -> Pointer:
        """Room for `count` elements in the thread's scratch memory."""
        trace = current()
        start = trace.reserve_scratch(count * BYTES[kind], CACHE_LINE)
        return Pointer(trace.pure(f"getelementptr i8, ptr %scratch, i64 {start}"), kind)

    def __add__(self, offset: Count) -> Pointer:
        address = current().pure(f"getelementptr inbounds {self.kind}, ptr {self.name}, i64 {offset}")
        return Pointer(address, self.kind)

    def load(self, count: Count | None = None) -> Real:
        """An element for each lane. With `count`, it reads no more than that, and other lanes get zero."""
        return Real(self._loaded(count), self.kind)

    def flags(self, count: Count | None = None) -> Mask:
        """As `load`, for truth values of one byte each."""
        trace = current()
        return Mask(trace.pure(f"icmp ne {trace.vector(self.kind)} {self._loaded(count)}, zeroinitializer"))

    def store(self, value: Scalar, count: Count | None = None) -> None:
        """Writes each lane's value, or those of the first `count` lanes."""
        trace = current()
        lanes = trace.vector(self.kind)
        stored = operand(value, self.kind)
        if count is None:
            trace.do(f"store {lanes} {stored}, ptr {self.name}, align {BYTES[self.kind]}")
            return
        arguments = (lanes, stored), ("ptr", self.name), (trace.vector("i1"), first_lanes(count).name)
        trace.do(trace.intrinsic("void", f"masked.store.{trace.suffix(self.kind)}.p0", *arguments))

    def broadcast(self) -> Real:
        """The one float at this address, in every lane."""
        return splat(current().value(f"load float, ptr {self.name}"))

    def store_first(self, value: Scalar) -> None:
        """Writes one float: the first lane's."""
        trace = current()
        trace.do(f"store float {trace.first_lane(operand(value, 'float'))}, ptr {self.name}")

    def index(self) -> Index:
        """The one 64-bit whole number at this address."""
        return Index(current().value(f"load i64, ptr {self.name}"))

    def gather(self, offsets: Pointer) -> Real:
        """In each lane, the element at that lane's offset from here."""
        trace = current()
        own = f"{trace.vector(offsets.kind)} {offsets._loaded(None)}"
        return gather(
            trace.pure(f"getelementptr {self.kind}, ptr {self.name}, {own}"), self.kind, trace.value
        )

    def look_up(self, place: Integer) -> Real:
        """The element at each lane's `place`, in memory that does not change while the kernel runs."""
        trace = current()
        start = f"getelementptr {self.kind}, ptr {self.name}"
        if isinstance(place, int):
            address = trace.pure(f"{start}, i64 {place}")
            return splat(trace.pure(f"load {self.kind}, ptr {address}"), self.kind)
        return gather(trace.pure(f"{start}, {trace.vector('i64')} {spelled(place)}"), self.kind, trace.pure)

    def prefetch(self, count: int = 1) -> None:
        """Asks for the cache lines of so many elements, or of the first of them, and does not wait."""
        offsets = sorted({*range(0, count, CACHE_LINE // BYTES[self.kind]), count - 1})
        for offset in offsets[:_MAX_PREFETCHES]:
            current().prefetch((self + offset).name)

    def unless_zero(self, count: Count, otherwise: Pointer) -> Pointer:
        """This address, or the other one if `count` is zero."""
        trace = current()
        is_zero = trace.pure(f"icmp eq i64 {count}, 0")
        return Pointer(trace.pure(f"select i1 {is_zero}, ptr {otherwise.name}, ptr {self.name}"), self.kind)

    def _loaded(self, count: Count | None) -> str:
        trace = current()
        lanes = trace.vector(self.kind)
        if count is None:
            return trace.value(f"load {lanes}, ptr {self.name}, align {BYTES[self.kind]}")
        mask = trace.vector("i1"), first_lanes(count).name
        arguments = ("ptr", self.name), mask, (lanes, "zeroinitializer")
        return trace.value(trace.intrinsic(lanes, f"masked.load.{trace.suffix(self.kind)}.p0", *arguments))


def chunk() -> Index:
    """The number of the chunk to work on, in a kernel that is called with the rows of `chunk_rows`."""
    return row_in_lane(0)


def row_in_lane(lane: Count) -> Index:
    """Which row of the kernel's arrays a lane has. Spare lanes repeat the last row."""
    trace = current()
    row = trace.pure(f"load i32, ptr {trace.pure(f'getelementptr i32, ptr %ids, i64 {lane}')}")
    return Index(trace.pure(f"sext i32 {row} to i64"))


def chunk_rows(chunks: int, width: int) -> NDArray[np.int64]:
    """The rows with which a `Kernel` runs its program once for each of so many chunks."""
    return np.arange(chunks, dtype=np.int64).repeat(width)


def share(total: Count, part: Index, parts: Count) -> tuple[Index, Index]:
    """Where one of several nearly equal parts of `total` items starts, and how many items it has."""
    start = part * total // parts
    return start, (part + 1) * total // parts - start


def holds(predicate: str, x: Count, y: Count) -> Mask:
    """Compares two counts by one of LLVM's predicates, such as "slt" or "eq"."""
    return Mask(splat(current().pure(f"icmp {predicate} i64 {x}, {y}"), "i1").name)


def first_lanes(count: Count) -> Mask:
    """Holds in the first `count` lanes."""
    trace = current()
    if isinstance(count, int):
        return Mask(f"<{', '.join(f'i1 {int(lane < count)}' for lane in range(trace.width))}>")
    counts = splat(trace.pure(f"trunc i64 {count.at_most(trace.width)} to i32"), "i32").name
    return Mask(trace.pure(f"icmp slt {trace.vector('i32')} {trace.lane_numbers()}, {counts}"))


def across_lanes(x: Scalar) -> Real:
    """The sum of all lanes' floats, in every lane."""
    trace = current()
    arguments = ("float", "-0.0"), (trace.vector("float"), operand(x, "float"))
    call = trace.intrinsic("float", f"vector.reduce.fadd.{trace.suffix('float')}", *arguments)
    # In pairs rather than one after another. The order is still fixed at compile time.
    return splat(trace.pure(call.replace("call", "call reassoc", 1)))


def in_blocks(total: int, size: int) -> Iterator[tuple[Count, int]]:
    """Gives a block's start and size: once in a run-time loop over whole blocks, and once for the rest."""
    whole, rest = divmod(total, size)
    if whole:
        with loop(whole) as block:
            yield block * size, size
    if rest:
        yield total - rest, rest


def for_each_vector(size: int, body: Callable[[Count, int | None], None]) -> None:
    """Covers `size` elements. `body` gets the first of a vector, and a count if it is not a whole one."""
    width = current().width
    for first, count in in_blocks(size, width):
        body(first, None if count == width else count)
