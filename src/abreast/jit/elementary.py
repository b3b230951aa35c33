"""The functions of C's `math.h` in every lane, since a kernel may call nothing outside itself.

Unlike those in `functions.py`, they hold for every input, with C's infinities, NaNs and signed zeros.
They compute in double precision, to a few units in its last place, and round once for a float32 result.
`normal_quantile` is the exception: C has none, and it is good to seven digits.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from abreast.jit import integers
from abreast.jit.constants import Constants
from abreast.jit.flow import leave_unless, loop, when
from abreast.jit.functions import polynomial
from abreast.jit.integers import Integer, Whole, combine, converted
from abreast.jit.memory import Variable
from abreast.jit.trace import current
from abreast.jit.values import (
    Condition,
    Real,
    Scalar,
    clip,
    compared,
    copysign,
    floor,
    kind_of,
    maximum,
    minimum,
    nearest_integer,
    operand,
    quotient,
    sqrt,
    where,
)

_FRACTION_BITS = 52
_BIAS = 1023
_DIGIT_BITS = 24
"""The bits in each digit of 1 / tau. A float32 holds one, and its product with half of a double is exact."""
_DIGITS = 48
"""Enough for the largest double, with 128 bits to spare."""
_MANY_TURNS = 2.0**20
"""Below this angle, whole multiples of a 33-bit part of pi / 2 are exact."""

# Rational approximations from Wichura's algorithm AS 241 (PPND7), each with the constant term first.
_MIDDLE = (
    (3.3871327179, 50.434271938, 159.29113202, 59.109374720),
    (1, 17.895169469, 78.757757664, 67.187563600),
)
_TAIL = (1.4234372777, 2.7568153900, 1.3067284816, 0.17023821103), (1, 0.73700164250, 0.12021132975)
_FAR_TAIL = (6.6579051150, 3.0812263860, 0.42868294337, 0.017337203997), (1, 0.24197894225, 0.012258202635)


def _subroutine(function: Callable[..., Any]) -> Callable[..., Real]:
    """Traces a function of doubles once for a kernel, which then calls it wherever it is used."""
    name = f"elementary.{function.__name__}"

    @functools.wraps(function)
    def call(*arguments: Scalar) -> Real:
        trace = current()
        doubles = trace.vector("double")
        parameters = [Real(f"%x{i}", "double") for i in range(len(arguments))]
        signature = ", ".join(f"{doubles} {x.name}" for x in parameters)
        trace.define(
            f"{doubles} @{name}({signature})",
            lambda: f"{doubles} {operand(function(*parameters), 'double')}",
        )
        kind = kind_of(*arguments) if any(isinstance(x, Real) for x in arguments) else "double"
        given = ", ".join(f"{doubles} {operand(Real(operand(x, kind), kind), 'double')}" for x in arguments)
        result = Real(trace.pure(f"call {doubles} @{name}({given})"), "double")
        return Real(operand(result, kind), kind)

    return call


@_subroutine
def exp(x: Real) -> Real:
    """e ** x."""
    twos, excess = _exp_parts(clip(x, -746.0, 710.0))
    # In two factors, since the power of two alone may overflow where the result does not.
    half = floor(twos * 0.5)
    return where(_is_nan(x), x, (1 + excess) * _two_to(half) * _two_to(twos - half))


@_subroutine
def expm1(x: Real) -> Real:
    """e ** x - 1, which stays accurate near zero."""
    twos, excess = _exp_parts(clip(x, -40.0, 40.0))
    scale = _two_to(twos)
    return where(x < 40, copysign(scale * excess + (scale - 1), x), exp(x))


@_subroutine
def tanh(x: Real) -> Real:
    """The hyperbolic tangent."""
    grown = expm1(2 * minimum(20.0, abs(x)))
    return copysign(quotient(grown, grown + 2), x)


@_subroutine
def log(x: Real) -> Real:
    """The natural logarithm."""
    is_subnormal = x < sys.float_info.min
    normal = where(is_subnormal, x * 2.0**64, x)
    # x = mantissa * 2 ** twos, with the mantissa within a factor of sqrt(2) of one.
    shift = combine("ashr", combine("sub", _bits(normal), _bits(math.sqrt(0.5))), _FRACTION_BITS)
    mantissa = _from_bits(combine("sub", _bits(normal), combine("shl", shift, _FRACTION_BITS)))
    twos = Real(converted("sitofp", integers.spelled(shift), "i64", "double"), "double")
    twos = twos - where(is_subnormal, 64.0, 0.0)
    z = quotient(mantissa - 1, mantissa + 1)
    result = twos * math.log(2) + z * polynomial(z * z, (2 / (2 * n + 1) for n in range(11)))
    result = where(_equal(x, 1.0), 0.0, where(_equal(x, math.inf), x, result))
    return where(x > 0, result, where(_equal(x, 0.0), -math.inf, math.nan))


@_subroutine
def log1p(x: Real) -> Real:
    """log(1 + x), which stays accurate near zero."""
    rounded = 1 + x
    # The quotient makes up for what the sum has lost.
    result = log(rounded) * quotient(x, rounded - 1)
    return where(_equal(rounded, 1.0) | _equal(x, math.inf), x, result)


@_subroutine
def power(base: Real, exponent: Real) -> Real:
    """base ** exponent. It magnifies the logarithm's rounding, so it is accurate only to float32."""
    size = exp(exponent * log(abs(base)))
    size = where(_equal(abs(base), 1.0) & _equal(abs(exponent), math.inf), 1.0, size)
    is_odd = _equal(exponent - 2 * floor(exponent * 0.5), 1.0)
    is_complex = (base < 0) & _is_finite(base) & (floor(exponent) < exponent)
    result = where(is_complex, math.nan, where(is_odd, copysign(size, base), size))
    return where(_equal(base, 1.0) | _equal(exponent, 0.0), 1.0, result)


@_subroutine
def sin(x: Real) -> Real:
    """The sine of an angle in radians."""
    quarters, rest = _quarter_turns(x)
    return where(_equal(x, 0.0), x, _sine(quarters, rest))


@_subroutine
def cos(x: Real) -> Real:
    """The cosine of an angle in radians."""
    quarters, rest = _quarter_turns(x)
    return _sine(quarters + 1, rest)


@_subroutine
def tan(x: Real) -> Real:
    """The tangent of an angle in radians."""
    quarters, rest = _quarter_turns(x)
    return where(_equal(x, 0.0), x, quotient(_sine(quarters, rest), _sine(quarters + 1, rest)))


@_subroutine
def atan2(y: Real, x: Real) -> Real:
    """The angle of the point (x, y), from -pi to pi."""
    rise = abs(y)
    run = abs(x)
    ratio = quotient(minimum(rise, run), maximum(rise, run))
    ratio = where(_equal(rise, run), where(run > 0, 1.0, 0.0), ratio)
    beyond_series = ratio > math.tan(math.pi / 8)
    z = where(beyond_series, quotient(ratio - 1, ratio + 1), ratio)
    angle = z * polynomial(z * z, ((-1) ** n / (2 * n + 1) for n in range(21)))
    angle = where(beyond_series, angle + math.pi / 4, angle)
    angle = where(rise > run, math.pi / 2 - angle, angle)
    angle = where(copysign(1.0, x) < 0, math.pi - angle, angle)
    return where(_is_nan(x) | _is_nan(y), math.nan, copysign(angle, y))


@_subroutine
def atan(x: Real) -> Real:
    """The angle whose tangent is x."""
    return atan2(x, 1.0)


@_subroutine
def asin(x: Real) -> Real:
    """The angle whose sine is x."""
    return atan2(x, _other_leg(x))


@_subroutine
def acos(x: Real) -> Real:
    """The angle whose cosine is x."""
    return atan2(_other_leg(x), x)


@_subroutine
def hypot(x: Real, y: Real) -> Real:
    """sqrt(x * x + y * y), without overflow on the way."""
    longer = maximum(abs(x), abs(y))
    ratio = where(longer > 0, quotient(minimum(abs(x), abs(y)), longer), 0.0)
    result = where(_is_nan(x) | _is_nan(y), math.nan, longer * sqrt(1 + ratio * ratio))
    return where(_equal(abs(x), math.inf) | _equal(abs(y), math.inf), math.inf, result)


@_subroutine
def fmod(x: Real, y: Real) -> Real:
    """The exact remainder, with the sign of x, for a y that is positive and no subnormal double."""
    rest = Variable(where(_is_finite(x) & (y > 0), abs(x), math.nan))
    mantissa = quotient(y, _leading_bit(y))
    # Long division in binary. Each pass takes away more than half of what is left.
    with loop(2 * _BIAS + 1):
        left = rest.value
        leave_unless(fits := y <= left)
        multiple = mantissa * _leading_bit(left)
        multiple = where(multiple > left, mantissa * (_leading_bit(left) * 0.5), multiple)
        rest.value = where(fits, left - multiple, left)
    return copysign(rest.value, x)


def normal_quantile(share: Scalar) -> Scalar:
    """The value below which `share` of a standard normal distribution lies, to seven digits."""

    def ratio(x: Scalar, coefficients: tuple[tuple[float, ...], ...]) -> Scalar:
        return quotient(polynomial(x, coefficients[0]), polynomial(x, coefficients[1]))

    offset = share - 0.5
    middle = offset * ratio(0.425**2 - offset * offset, _MIDDLE)
    tail = minimum(share, 1 - share)
    depth = sqrt(-log(tail))
    outer = where(depth <= 5, ratio(depth - 1.6, _TAIL), ratio(depth - 5, _FAR_TAIL))
    outer = where(_equal(tail, 0.0), math.inf, outer)
    return where(abs(offset) <= 0.425, middle, copysign(outer, offset))


def _exp_parts(x: Real) -> tuple[Any, Any]:
    """`twos` and `excess`, such that e ** x = 2 ** twos * (1 + excess)."""
    twos = nearest_integer(x * (1 / math.log(2)))
    rest = x
    for part in _parts(_scaled_arctangent(3, hyperbolic=True) * 2, 2):  # log 2 = 2 atanh(1/3)
        rest = rest - twos * part
    return twos, rest * polynomial(rest, (1 / math.factorial(n + 1) for n in range(13)))


def _sine(quarters: Any, rest: Any) -> Real:
    """The sine of a whole number of quarter turns, and a rest of at most an eighth of a turn."""
    sine = rest * polynomial(rest * rest, ((-1) ** n / math.factorial(2 * n + 1) for n in range(9)))
    cosine = polynomial(rest * rest, ((-1) ** n / math.factorial(2 * n) for n in range(9)))
    quadrant = quarters - 4 * floor(quarters * 0.25)
    size = where(_equal(quadrant, 1.0) | _equal(quadrant, 3.0), cosine, sine)
    return where(quadrant < 2, size, -size)


def _quarter_turns(angle: Real) -> tuple[Any, Any]:
    """The nearest whole number of quarter turns, give or take full turns, and the rest in radians."""
    quarters = nearest_integer(angle * (2 / math.pi))
    rest = angle
    for part in _parts(_scaled_pi() // 2, 3):
        rest = rest - quarters * part
    result = Variable([quarters, rest])
    with when(is_large := abs(angle) > _MANY_TURNS):
        turns, error = _part_of_a_turn(angle)
        nearest = nearest_integer(4 * turns)
        left = (4 * turns - nearest + 4 * error) * (math.pi / 2)
        result.value = [where(is_large, nearest, quarters), where(is_large, left, rest)]
    return tuple(result.value)


class _Digit(NamedTuple):
    value: float


def _part_of_a_turn(angle: Real) -> tuple[Any, Any]:
    """angle / tau less its whole turns, as a sum and that sum's rounding error: Payne and Hanek's method."""
    inverse = _SCALE**2 // (2 * _scaled_pi())
    digits = [inverse * 2 ** (_DIGIT_BITS * (n + 1)) // _SCALE % 2**_DIGIT_BITS for n in range(_DIGITS)]
    upper = _from_bits(combine("and", _bits(angle), -(2**27)))
    halves = Variable([upper, angle - upper])
    total = Variable([0.0, 0.0], "double")
    with Constants([_Digit(digit) for digit in digits]).each() as digit:
        halves.value = [half * 2.0**-_DIGIT_BITS for half in halves.value]
        turns, error = total.value
        for half in halves.value:
            term = _less_whole(half * digit.value)
            rounded = turns + term
            added = rounded - turns
            error = error + ((turns - (rounded - added)) + (term - added))
            turns = _less_whole(rounded)
        total.value = [turns, error]
    return tuple(total.value)


_SCALE = 2 ** (_DIGIT_BITS * (_DIGITS + 1))
"""Constants that need more bits than a double has are whole numbers, this many times too large."""


@functools.cache
def _scaled_arctangent(inverse: int, hyperbolic: bool = False) -> int:
    """The arctangent of 1 / `inverse`, by its series."""
    sign = 1 if hyperbolic else -1
    terms = int(math.log(_SCALE, inverse)) // 2
    return sum(sign**n * (_SCALE // inverse ** (2 * n + 1) // (2 * n + 1)) for n in range(terms))


def _scaled_pi() -> int:
    """Pi, by Machin's formula."""
    return 16 * _scaled_arctangent(5) - 4 * _scaled_arctangent(239)


def _parts(scaled: int, count: int) -> list[float]:
    """Doubles that add up to a constant. All but the last have 33 bits, so their multiples are exact."""
    if count == 1:
        return [scaled / _SCALE]
    tail = scaled % 2 ** (scaled.bit_length() - 33)
    return [(scaled - tail) / _SCALE, *_parts(tail, count - 1)]


def _less_whole(x: Any) -> Any:
    return x - nearest_integer(x)


def _other_leg(x: Real) -> Real:
    """The other leg of a right triangle whose hypotenuse is one."""
    return abs(sqrt((1 - x) * (1 + x)))


def _equal(x: Scalar, y: Scalar) -> Condition:
    return compared("oeq", x, y)


def _is_nan(x: Real) -> Condition:
    return compared("uno", x, x)


def _is_finite(x: Real) -> Condition:
    return compared("olt", abs(x), math.inf)


def _bits(x: Scalar) -> Whole:
    return Whole(converted("bitcast", operand(x, "double"), "double", "i64"))


def _from_bits(bits: Integer) -> Real:
    return Real(converted("bitcast", integers.spelled(bits), "i64", "double"), "double")


def _leading_bit(x: Real) -> Real:
    """The largest power of two that is at most x."""
    return _from_bits(combine("and", _bits(x), -(2**_FRACTION_BITS)))


def _two_to(exponent: Any) -> Real:
    # Adding 2 ** 52 leaves a small whole number in the lowest bits.
    return _from_bits(combine("shl", _bits(exponent + (2.0**_FRACTION_BITS + _BIAS)), _FRACTION_BITS))
