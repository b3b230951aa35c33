"""Numbers and truth values that differ from lane to lane, and the operations on them.

Every operation also takes plain numbers, and computes at once if it gets nothing else. That is how a
model's zeros and ones vanish from its kernel.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from abreast.jit.trace import current

Array = NDArray[Any]


def _scalar_operator(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Leaves arrays to NumPy, which comes back with each element."""
    return lambda self, other: NotImplemented if isinstance(other, np.ndarray) else method(self, other)


class Traced:
    """A value that is known only when the kernel runs, so Python's `if` cannot test it."""

    def __bool__(self) -> NoReturn:
        raise TypeError("a lane's value is unknown at compile time: use where() or when()")


@dataclass(frozen=True, eq=False)
class Mask(Traced):
    """A truth value in each lane."""

    name: str

    def _combine(self, opcode: str, other: Mask) -> Mask:
        trace = current()
        return Mask(trace.pure(f"{opcode} {trace.vector('i1')} {self.name}, {other.name}"))

    def __and__(self, other: Condition) -> Condition:
        if isinstance(other, Mask):
            return self._combine("and", other)
        return self if other else False

    def __or__(self, other: Condition) -> Condition:
        if isinstance(other, Mask):
            return self._combine("or", other)
        return True if other else self

    __rand__ = __and__
    __ror__ = __or__


def negation(condition: Condition) -> Condition:
    """Holds in the lanes where `condition` does not."""
    return (
        condition._combine("xor", Mask("splat (i1 true)")) if isinstance(condition, Mask) else not condition
    )


@dataclass(frozen=True, eq=False)
class Real(Traced):
    """A number in each lane. Mixing a `float` with a `double` gives a `double`."""

    name: str
    kind: str = "float"
    # The sign rides along instead of costing an instruction, so x * y and -x * y share one product.
    negated: bool = False

    def __neg__(self) -> Real:
        return Real(self.name, self.kind, not self.negated)

    def __abs__(self) -> Real:
        return _intrinsic("fabs", _unsigned(self))

    __add__ = __radd__ = _scalar_operator(lambda x, y: _add(x, y))
    __sub__ = _scalar_operator(lambda x, y: _add(x, -y))
    __rsub__ = _scalar_operator(lambda x, y: _add(-x, y))
    __mul__ = __rmul__ = _scalar_operator(lambda x, y: _multiply(x, y))
    __truediv__ = _scalar_operator(lambda x, y: x * (1 / y))
    __rtruediv__ = _scalar_operator(lambda x, y: 0.0 if is_zero(y) else _signed("fdiv", y, x))
    __lt__ = _scalar_operator(lambda x, y: _compare("olt", x, y))
    __le__ = _scalar_operator(lambda x, y: _compare("ole", x, y))
    __gt__ = _scalar_operator(lambda x, y: _compare("olt", y, x))
    __ge__ = _scalar_operator(lambda x, y: _compare("ole", y, x))


Scalar = Real | float
Condition = Any
"""A `Mask` or a `bool`. To a type checker, comparing a product of two arrays gives yet another array."""


def kind_of(*values: Scalar) -> str:
    """The precision of a result made from `values`: "double" if any of them is, else the working one."""
    for x in values:
        if isinstance(x, Real) and x.kind == "double":
            return "double"
    return current().real


def operand(x: Scalar, kind: str) -> str:
    """`x` as LLVM spells a vector of `kind`."""
    if not isinstance(x, Real):
        exact = float(np.float32(x)) if kind == "float" else float(x)
        return f"splat ({kind} 0x{struct.pack('>d', exact).hex()})"
    trace = current()
    name = x.name
    if x.kind != kind:
        opcode = "fpext" if kind == "double" else "fptrunc"
        name = trace.pure(f"{opcode} {trace.vector(x.kind)} {name} to {trace.vector(kind)}")
    return trace.pure(f"fneg {trace.vector(kind)} {name}") if x.negated else name


def _is_negative(x: Scalar) -> bool:
    return x.negated if isinstance(x, Real) else bool(x < 0)


def _unsigned(x: Any) -> Any:
    return -x if _is_negative(x) else x


def _arithmetic(opcode: str, x: Scalar, y: Scalar) -> Real:
    trace = current()
    kind = kind_of(x, y)
    operands = [operand(x, kind), operand(y, kind)]
    if opcode in ("fadd", "fmul"):
        operands.sort()
    return Real(trace.pure(f"{opcode} contract nsz {trace.vector(kind)} {', '.join(operands)}"), kind)


def exactly(opcode: str, x: Scalar, y: Scalar) -> Real:
    """One of LLVM's operations as IEEE 754 defines it: never folded, fused, or free with a zero's sign."""
    trace = current()
    kind = kind_of(x, y)
    return Real(trace.pure(f"{opcode} {trace.vector(kind)} {operand(x, kind)}, {operand(y, kind)}"), kind)


def _signed(opcode: str, x: Scalar, y: Scalar) -> Real:
    result = _arithmetic(opcode, _unsigned(x), _unsigned(y))
    return result if _is_negative(x) == _is_negative(y) else -result


def _add(x: Real, y: Scalar) -> Scalar:
    if is_zero(y):
        return x
    if isinstance(y, Real) and y.name == x.name and y.negated != x.negated:
        return 0.0
    if isinstance(y, Real) and y.name < x.name:
        x, y = y, x
    opcode = "fadd" if x.negated == _is_negative(y) else "fsub"
    result = _arithmetic(opcode, _unsigned(x), _unsigned(y))
    return -result if x.negated else result


def _multiply(x: Real, y: Scalar) -> Scalar:
    if isinstance(y, Real) or y not in (0, 1, -1):
        return _signed("fmul", x, y)
    return 0.0 if y == 0 else x if y == 1 else -x


def _compare(predicate: str, x: Scalar, y: Scalar) -> Condition:
    if _equals(x, -math.inf) or _equals(y, math.inf):
        return True
    return compared(predicate, x, y)


def compared(predicate: str, x: Scalar, y: Scalar) -> Mask:
    """Compares two numbers by one of LLVM's predicates, such as "olt" or "oeq"."""
    trace = current()
    kind = kind_of(x, y)
    return Mask(trace.pure(f"fcmp {predicate} {trace.vector(kind)} {operand(x, kind)}, {operand(y, kind)}"))


def _intrinsic(name: str, *arguments: Scalar) -> Real:
    trace = current()
    kind = kind_of(*arguments)
    type_ = trace.vector(kind)
    typed = [(type_, operand(x, kind)) for x in arguments]
    return Real(trace.pure(trace.intrinsic(type_, f"{name}.{trace.suffix(kind)}", *typed)), kind)


def copysign(size: Scalar, signed: Scalar) -> Real:
    """The first number with the sign of the second, even if that is a zero."""
    return _intrinsic("copysign", size, signed)


def quotient(x: Scalar, y: Scalar) -> Real:
    """`x / y` correctly rounded, which the operator is not: that shares one reciprocal among all that `y`
    divides.
    """
    return _signed("fdiv", x, y)


def _equals(x: Scalar, constant: float) -> bool:
    return not isinstance(x, Real) and bool(x == constant)


def is_zero(x: Scalar | Array) -> bool:
    """Whether all of `x` is known, at compile time, to be zero."""
    return all(_equals(element, 0) for element in x.flat) if isinstance(x, np.ndarray) else _equals(x, 0)


def elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function of scalars broadcast over arrays."""

    @functools.wraps(function)
    def broadcast(*arguments: Any) -> Any:
        # On Windows, NumPy would warn of every NaN constant that passes through.
        with np.errstate(invalid="ignore"):
            return np.frompyfunc(function, len(arguments), 1)(*arguments)

    return broadcast


@elementwise
def where(condition: Condition, x: Scalar, y: Scalar) -> Scalar:
    """`x` in the lanes where the condition holds, and `y` in the others. Both are computed."""
    if not isinstance(condition, Mask):
        return x if condition else y
    if x is y or (not isinstance(y, Real) and _equals(x, y)):
        return x
    trace = current()
    kind = kind_of(x, y)
    choices = ", ".join(f"{trace.vector(kind)} {operand(choice, kind)}" for choice in (x, y))
    return Real(trace.pure(f"select {trace.vector('i1')} {condition.name}, {choices}"), kind)


@elementwise
def less(x: Scalar, y: Scalar) -> Condition:
    """`x < y` for arrays, whose own operator would ask each result for a Python truth value."""
    return x < y


@elementwise
def minimum(x: Scalar, y: Scalar) -> Scalar:
    """The smaller of two numbers, or `y` if either is NaN."""
    return where(x < y, x, y)


@elementwise
def maximum(x: Scalar, y: Scalar) -> Scalar:
    """The larger of two numbers, or `y` if either is NaN."""
    return where(y < x, x, y)


def clip(x: Any, low: Any, high: Any) -> Any:
    """`x`, kept between `low` and `high`."""
    return minimum(maximum(x, low), high)


@elementwise
def sqrt(x: Scalar) -> Scalar:
    """The square root."""
    return _intrinsic("sqrt", x) if isinstance(x, Real) else math.sqrt(x)


@elementwise
def floor(x: Scalar) -> Scalar:
    """The largest whole number that is at most `x`."""
    if not isinstance(x, Real):
        return float(np.floor(x))
    if current().can_round:
        return _intrinsic("floor", x)
    nearest = nearest_integer(x)
    return where(nearest > x, nearest - 1, nearest)


@elementwise
def sign(x: Scalar) -> Scalar:
    """Minus one where `x` is negative, and one elsewhere, even at zero."""
    return where(x < 0, -1.0, 1.0)


def nearest_integer(x: Scalar) -> Scalar:
    """The whole number nearest to `x`. A tie goes to the even one."""
    if not isinstance(x, Real):
        return float(np.rint(x))
    if current().can_round:
        return _intrinsic("rint", x)
    # From here on every number is whole, so the sum has rounded.
    whole = 2.0 ** (23 if x.kind == "float" else 52)
    return where(abs(x) < whole, copysign(abs(x) + whole - whole, x), x)


@elementwise
def single(x: Scalar) -> Scalar:
    """`x` rounded to single precision, unless the whole kernel is in double."""
    is_finer = isinstance(x, Real) and x.kind == "double" and current().real == "float"
    return Real(operand(x, "float")) if is_finer else x


@elementwise
def rounded(x: Scalar) -> Scalar:
    """As `single`, but it rounds a plain number too, as a table in the kernel would."""
    return single(x) if isinstance(x, Real) or current().real == "double" else float(np.float32(x))


@elementwise
def double(x: Scalar) -> Scalar:
    """`x` in double precision, as is all that gets computed from it."""
    return Real(operand(x, "double"), "double") if isinstance(x, Real) else x


def split_exponent(x: Real) -> tuple[Real, Real]:
    """For positive x = mantissa * 2 ** exponent, the mantissa in [1, 2) and the exponent."""
    trace = current()
    floats, ints = trace.vector("float"), trace.vector("i32")
    bits = trace.pure(f"bitcast {floats} {operand(x, 'float')} to {ints}")
    biased = trace.pure(f"lshr {ints} {bits}, splat (i32 23)")
    fraction = trace.pure(f"and {ints} {bits}, splat (i32 {2**23 - 1})")
    mantissa = trace.pure(f"or {ints} {fraction}, splat (i32 {127 << 23})")
    exponent = Real(trace.pure(f"sitofp {ints} {biased} to {floats}")) - 127
    if trace.real == "double":
        return x * power_of_two(-exponent), exponent
    return Real(trace.pure(f"bitcast {ints} {mantissa} to {floats}")), exponent


def power_of_two(exponent: Real) -> Real:
    """2 ** exponent, for a whole exponent from -126 to 127."""
    trace = current()
    floats, ints = trace.vector("float"), trace.vector("i32")
    biased = trace.pure(f"fptosi {floats} {operand(exponent + 127, 'float')} to {ints}")
    bits = trace.pure(f"shl {ints} {biased}, splat (i32 23)")
    return Real(trace.pure(f"bitcast {ints} {bits} to {floats}"))
