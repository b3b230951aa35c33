"""A kernel's arrays. Each has a row for an environment, so a lane's values lie far from its neighbour's."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from abreast.jit.flow import Index, loop
from abreast.jit.integers import converted
from abreast.jit.memory import Buffer, whole
from abreast.jit.trace import BYTES, current
from abreast.jit.values import Array, Condition, Real, Scalar, operand, where


class Rows:
    """The kernel's array number `position`. A lane sees its own row."""

    def __init__(self, position: int, columns: int, kind: str = "float", private: bool = False) -> None:
        """The target decides how a `private` array is laid out."""
        self._position = position
        self._columns = columns
        self._kind = kind
        self._private = private

    def column(self, column: Index | Real | int) -> Real:
        """One value of each lane's row, read where it is first needed. The kernel must not have
        changed it.
        """
        trace = current()
        lanes = "poison"
        for lane, address in enumerate(self._addresses(column)):
            element = f"{self._kind} {trace.pure(f'load {self._kind}, ptr {address}')}"
            lanes = trace.pure(f"insertelement {trace.vector(self._kind)} {lanes}, {element}, i64 {lane}")
        return Real(lanes, self._kind)

    def write_column(self, column: Index | int, value: Scalar) -> None:
        """Writes one value of each lane's row."""
        trace = current()
        lanes = f"{trace.vector(self._kind)} {operand(value, self._kind)}"
        for lane, address in enumerate(self._addresses(column)):
            element = trace.value(f"extractelement {lanes}, i64 {lane}")
            trace.do(f"store {self._kind} {element}, ptr {address}")

    def read(self) -> Array:
        """Reads each lane's whole row."""
        trace = current()
        if not 1 < trace.width <= self._columns:
            return np.array([self.column(column) for column in range(self._columns)], object)
        staged = Buffer(self._columns, 1, self._kind)
        vector = trace.vector(self._kind)
        with self._squares() as first:
            rows = [
                trace.value(f"load {vector}, ptr {at}, align {BYTES[self._kind]}")
                for at in self._addresses(first)
            ]
            for i, column in enumerate(self._transposed(rows)):
                staged[first + i] = [Real(column, self._kind)]
        return np.array([staged[column][0] for column in range(self._columns)], object)

    def write(self, values: Array) -> None:
        """Writes each lane's whole row."""
        trace = current()
        if not 1 < trace.width <= self._columns:
            for column, value in zip(range(self._columns), values, strict=True):
                self.write_column(column, value)
            return
        staged = Buffer(self._columns, 1, self._kind)
        vector = trace.vector(self._kind)
        for column, value in zip(range(self._columns), values, strict=True):
            staged[column] = [value]
        with self._squares() as first:
            rows = self._transposed([staged[first + i][0].name for i in range(trace.width)])
            for row, at in zip(rows, self._addresses(first), strict=True):
                trace.do(f"store {vector} {row}, ptr {at}, align {BYTES[self._kind]}")

    @contextmanager
    def _squares(self) -> Iterator[Index]:
        """Loops over blocks of as many columns as there are lanes. The last overlaps the one before."""
        width = current().width
        with loop(-(-self._columns // width)) as block:
            yield (block * width).at_most(self._columns - width)

    def _transposed(self, vectors: list[str]) -> list[str]:
        """Swaps the square's two off-diagonal quarters, then those within each quarter, and so on."""
        trace = current()
        vectors = list(vectors)
        width = trace.width
        type_ = trace.vector(self._kind)
        for span in (2**power for power in reversed(range(width.bit_length() - 1))):
            for upper in (row for row in range(width) if not row & span):
                pair = f"{type_} {vectors[upper]}, {type_} {vectors[upper + span]}"
                for shift in (0, span):
                    order = ", ".join(
                        f"i32 {shift + (width + i - span if i & span else i)}" for i in range(width)
                    )
                    vectors[upper + shift] = trace.pure(
                        f"shufflevector {pair}, {trace.vector('i32')} <{order}>"
                    )
        return vectors

    def _addresses(self, column: Index | Real | int) -> Iterator[str]:
        trace = current()
        for lane in range(trace.width):
            own = str(column)
            if isinstance(column, Real):
                own = trace.pure(
                    f"sext i32 {trace.pure(f'extractelement {whole(column)}, i64 {lane}')} to i64"
                )
            yield trace.element(self._position, self._columns, self._kind, lane, own, self._private)


class StepRows(Rows):
    """One step of an array that is shaped (rows, steps, columns). It is for CPUs."""

    def __init__(self, position: int, columns: int, kind: str, step: Index, steps: Index) -> None:
        super().__init__(position, columns, kind)
        self._step = step
        self._steps = steps

    def _addresses(self, column: Index | Real | int) -> Iterator[str]:
        assert not isinstance(column, Real)
        trace = current()
        for lane in range(trace.width):
            row = Index(trace.pure(f"sext i32 {trace.row(lane)} to i64"))
            element = (row * self._steps + self._step) * self._columns + column
            yield trace.pure(f"getelementptr {self._kind}, ptr {trace.array(self._position)}, i64 {element}")


class Flags:
    """The kernel's array number `position`, which has a boolean for each row."""

    def __init__(self, position: int) -> None:
        self._bytes = Rows(position, 1, "i8")

    def read(self) -> Condition:
        """Each lane's flag, as it was when the kernel began."""
        return Real(converted("uitofp", self._bytes.column(0).name, "i8", "float")) > 0

    def write(self, flags: Condition) -> None:
        """Sets each lane's flag."""
        ones = operand(where(flags, 1.0, 0.0), "float")
        self._bytes.write_column(0, Real(converted("fptosi", ones, "float", "i8"), "i8"))
