"""Branches and loops. All lanes take them together, so a body must leave the uninvolved as they are."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from abreast.jit.trace import current
from abreast.jit.values import Condition, Mask, Real, Scalar, operand

_MOST_PASSES = 2**24
"""For a loop that has no count of its own. A float32 counts no further."""


@dataclass(frozen=True)
class Index:
    """A whole number that is known only at run time, and is the same in every lane."""

    name: str

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def of(value: Scalar) -> Index | int:
        """The whole number that every lane of `value` holds."""
        if not isinstance(value, Real):
            return int(value)
        trace = current()
        # A GPU's threads exchange only floats.
        kind = value.kind if trace.group == trace.width else "float"
        return Index(trace.pure(f"fptosi {kind} {trace.first_lane(operand(value, kind), kind)} to i64"))

    def real(self) -> Real:
        """This index as a float in every lane."""
        return splat(current().pure(f"sitofp i64 {self} to float"))

    def __add__(self, other: Index | int) -> Index:
        return _whole("add", self, other)

    def __sub__(self, other: Index | int) -> Index:
        return _whole("sub", self, other)

    def __rsub__(self, other: int) -> Index:
        return _whole("sub", other, self)

    def __mul__(self, other: Index | int) -> Index:
        return _whole("mul", self, other)

    def __floordiv__(self, other: Index | int) -> Index:
        return _whole("udiv", self, other)

    def __mod__(self, other: Index | int) -> Index:
        return _whole("urem", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def at_most(self, most: Index | int) -> Index:
        """The smaller of this index and `most`."""
        trace = current()
        return Index(trace.pure(trace.intrinsic("i64", "smin.i64", ("i64", self.name), ("i64", str(most)))))


def _whole(opcode: str, x: Index | int, y: Index | int) -> Index:
    return Index(current().pure(f"{opcode} i64 {x}, {y}"))


def splat(scalar: str, kind: str = "float") -> Real:
    """The LLVM number named `scalar`, copied to every lane."""
    trace = current()
    lanes = trace.vector(kind)
    first = trace.pure(f"insertelement {lanes} poison, {kind} {scalar}, i64 0")
    spread = f"shufflevector {lanes} {first}, {lanes} poison, {trace.vector('i32')} zeroinitializer"
    return Real(trace.pure(spread), kind)


class Counter:
    """An index that starts at zero, and can be assigned again."""

    def __init__(self) -> None:
        self._address = current().local("i64")
        self.value = 0

    @property
    def value(self) -> Index:
        """The count at this point of the program."""
        return Index(current().value(f"load i64, ptr {self._address}"))

    @value.setter
    def value(self, new: Index | int) -> None:
        current().do(f"store i64 {new}, ptr {self._address}")

    def increment(self) -> None:
        """Adds one to the count."""
        self.value += 1


def _in_any_lane(condition: Condition) -> str:
    if not isinstance(condition, Mask):
        return "true" if condition else "false"
    return current().in_any_lane(condition.name)


@contextmanager
def when(condition: Condition) -> Iterator[None]:
    """Runs the body if the condition holds in any lane."""
    trace = current()
    end = trace.label()
    trace.branch(_in_any_lane(condition), end)
    with trace.scope():
        yield
    trace.do(f"br label %{end}\n{end}:")


@contextmanager
def loop(count: Index | int) -> Iterator[Index]:
    """Runs the body `count` times, giving it the number of the pass."""
    trace = current()
    counter = Counter()
    start, end = trace.label(), trace.label()
    trace.do(f"br label %{start}\n{start}:")
    trace.loop_exits.append(end)
    with trace.scope():
        index = counter.value
        trace.branch(trace.pure(f"icmp slt i64 {index}, {count}"), end)
        yield index
        counter.increment()
    trace.loop_exits.pop()
    trace.do(f"br label %{start}\n{end}:")


@contextmanager
def repeat() -> Iterator[None]:
    """Runs the body until it meets a `leave_unless` that ends it."""
    with loop(_MOST_PASSES):
        yield


def leave_unless(condition: Condition) -> None:
    """Ends the innermost loop if the condition holds in no lane."""
    trace = current()
    trace.branch(_in_any_lane(condition), trace.loop_exits[-1])


@contextmanager
def while_below(count: Scalar) -> Iterator[tuple[Index, Condition]]:
    """Loops as often as any lane asks. Gives the number of the pass, and the lanes that asked for it."""
    with loop(_MOST_PASSES) as index:
        wanted = index.real() < count
        leave_unless(wanted)
        yield index, wanted
