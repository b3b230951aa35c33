"""One element of a tensor in each lane, of any of torch's types, and arithmetic with torch's meaning."""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from abreast.jit import elementary, integers, values
from abreast.jit.integers import Whole, converted
from abreast.jit.values import Mask, Real, negation

Cell = Any
"""A `Real`, a `Whole` or a `Mask`, or a plain number where all lanes agree."""

KINDS = {
    torch.float32: "float",
    torch.float64: "double",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.bool: "i8",
}


class UntraceableError(BaseException):
    """No `Exception`, so that a term which catches those cannot have its fallback compiled by mistake."""


class Double(float):
    """A plain number of a float64 tensor. `jit/` takes any other for a float32, unless it meets a double."""


class OwnRow(Whole):
    """Each lane's row number. Indexing by it gives the lane's own row."""


def cast(x: Cell, dtype: torch.dtype) -> Cell:
    """`x` as a tensor of that type would hold it."""
    if dtype not in KINDS:
        raise UntraceableError(f"it computes with {dtype}")
    if dtype == torch.bool:
        return x if isinstance(x, Mask) else negation(equal(x, 0))
    if not dtype.is_floating_point:
        if isinstance(x, Mask):
            return integers.choose(x, 1, 0)
        return x if isinstance(x, Whole) else integers.truncated(x)
    if isinstance(x, Whole):
        return Real(converted("sitofp", x.name, "i64", KINDS[dtype]), KINDS[dtype])
    if not isinstance(x, Real | Mask):
        return Double(x) if dtype == torch.float64 else _rounded(x)
    real = values.where(x, 1.0, 0.0) if isinstance(x, Mask) else x
    return values.single(real) if dtype == torch.float32 else values.double(real)


@np.errstate(over="ignore")
def _rounded(x: float) -> float:
    return float(np.float32(x))


def loaded(stored: Real) -> Cell:
    """The cell for the bits that an array holds."""
    if stored.kind in ("float", "double"):
        return stored
    whole = Whole(stored.name if stored.kind == "i64" else converted("sext", stored.name, stored.kind, "i64"))
    return cast(whole, torch.bool) if stored.kind == "i8" else whole


def wrapped(x: Cell) -> Cell:
    """`x` after overflowing as an int32 does."""
    return loaded(storable(x, "i32"))


def storable(x: Cell, kind: str) -> Cell:
    """`x` as the bits that an array holds."""
    if kind in ("float", "double"):
        return x
    bits = integers.spelled(cast(x, torch.int64))
    return Real(bits if kind == "i64" else converted("trunc", bits, "i64", kind), kind)


def _is_whole(*cells: Cell) -> bool:
    return any(isinstance(x, Whole) for x in cells)


def _is_truth(*cells: Cell) -> bool:
    return all(isinstance(x, Mask | bool) for x in cells)


def _arithmetic(opcode: str, on_others: Callable, on_truths: Callable | None = None) -> Callable:
    def apply(x: Cell, y: Cell) -> Cell:
        if isinstance(x, Real) or isinstance(y, Real):
            # Unlike the physics, this keeps 0 * inf a NaN, and 0 - 0 positive.
            return values.exactly(f"f{opcode}", x, y)
        if _is_whole(x, y):
            return integers.combine(opcode, x, y)
        return on_truths(x, y) if on_truths and _is_truth(x, y) else on_others(x, y)

    return apply


def _comparison(of_wholes: str, of_reals: str, of_numbers: Callable) -> Callable:
    def apply(x: Cell, y: Cell) -> Cell:
        if isinstance(x, Real) or isinstance(y, Real):
            return values.compared(of_reals, x, y)
        if isinstance(x, Whole | Mask) or isinstance(y, Whole | Mask):
            return integers.compare(of_wholes, cast(x, torch.int64), cast(y, torch.int64))
        return bool(of_numbers(x, y))

    return apply


less = _comparison("slt", "olt", operator.lt)
at_most = _comparison("sle", "ole", operator.le)
equal = _comparison("eq", "oeq", operator.eq)
add = _arithmetic("add", operator.add, operator.or_)
subtract = _arithmetic("sub", operator.sub)
multiply = _arithmetic("mul", operator.mul, operator.and_)
both = _arithmetic("and", operator.and_)
either = _arithmetic("or", operator.or_)
one_of = _arithmetic("xor", operator.xor, lambda x, y: negation(equal(x, y)))


@np.errstate(all="ignore")
def divide(x: Cell, y: Cell) -> Cell:
    """The quotient of two floats."""
    is_known = not (isinstance(x, Real) or isinstance(y, Real))
    return float(np.float64(x) / y) if is_known else values.exactly("fdiv", x, y)


def negative(x: Cell) -> Cell:
    """`x` with the other sign, even if it is a zero."""
    return subtract(0, x) if _is_whole(x) else -x


def is_nan(x: Cell) -> Cell:
    """Whether it is not a number."""
    return negation(equal(x, x))


def inverted(x: Cell) -> Cell:
    """`x` with every bit flipped."""
    return negation(x) if _is_truth(x) else one_of(x, -1)


def choose(condition: Cell, x: Cell, y: Cell) -> Cell:
    """`x` where the condition holds, and `y` elsewhere. The two are of one type."""
    if isinstance(x, Double) and isinstance(condition, Mask):
        x = Real(values.operand(x, "double"), "double")
    if _is_truth(x, y):
        return (condition & x) | (negation(condition) & y)
    return (integers.choose if isinstance(x, Whole | int) else values.where)(condition, x, y)


def larger(x: Cell, y: Cell) -> Cell:
    """The larger of the two, or NaN if either is."""
    return choose(at_most(x, y) | is_nan(y), y, x)


def smaller(x: Cell, y: Cell) -> Cell:
    """The smaller of the two, or NaN if either is."""
    return choose(at_most(y, x) | is_nan(y), y, x)


def magnitude(x: Cell) -> Cell:
    """`x` without its sign."""
    return larger(x, subtract(0, x)) if _is_whole(x) else abs(x)


def remainder(x: Cell, y: Cell) -> Cell:
    """The remainder, with the divisor's sign."""
    if isinstance(y, Real | Whole) or not y >= sys.float_info.min:
        raise UntraceableError("it takes a remainder by anything but a positive constant")
    rest = integers.combine("srem", x, y) if isinstance(y, int) else elementary.fmod(x, y)
    return choose(less(rest, 0), add(rest, y), rest)


def floor_quotient(x: Cell, y: Cell) -> Cell:
    """The quotient of a whole number by a positive constant, rounded down."""
    if not isinstance(y, int):
        raise UntraceableError("it takes a floor division of anything but whole numbers")
    return integers.combine("sdiv", subtract(x, remainder(x, y)), y)


def power(x: Cell, exponent: Cell) -> Cell:
    """`x` to the `exponent`."""
    if isinstance(exponent, int | float) and exponent in (1, 2, 3, 4):
        return functools.reduce(multiply, [x] * int(exponent))
    if _is_whole(x, exponent):
        raise UntraceableError("it takes a power of a whole number")
    if values.kind_of(x, exponent) == "double" or isinstance(x, Double):
        raise UntraceableError("it takes a power in double precision")
    return elementary.power(x, exponent)
