"""Short series for the physics, accurate to the working precision in the ranges that it needs.

See also `elementary.py`.
"""

import math
from collections.abc import Iterable

from abreast.jit.trace import current
from abreast.jit.values import (
    Real,
    Scalar,
    maximum,
    minimum,
    nearest_integer,
    power_of_two,
    single,
    split_exponent,
    where,
)


def polynomial(x: Scalar, coefficients: Iterable[float]) -> Scalar:
    """A polynomial's value by Horner's rule, given its coefficients with the constant term first."""
    total: Scalar = 0.0
    for coefficient in reversed(list(coefficients)):
        total = total * x + coefficient
    return total


def _terms(in_single: int, in_double: int) -> range:
    return range(in_double if current().real == "double" else in_single)


def sincos(angle: Scalar) -> tuple[Scalar, Scalar]:
    """The sine and cosine of an angle. One in double precision keeps its accuracy after any
    number of turns.
    """
    if not isinstance(angle, Real):
        return math.sin(angle), math.cos(angle)
    turns = angle / math.tau
    x = single(turns - nearest_integer(turns)) * math.tau
    # Mirror the outer quarters of the circle onto the inner ones, where the series converge fast.
    outer = abs(x) > math.pi / 2
    x = where(outer, where(x < 0, -math.pi, math.pi) - x, x)
    sin = x * polynomial(x * x, ((-1) ** n / math.factorial(2 * n + 1) for n in _terms(7, 11)))
    cos = polynomial(x * x, ((-1) ** n / math.factorial(2 * n) for n in _terms(7, 11)))
    return sin, where(outer, -cos, cos)


def acute_angle(opposite: Scalar, adjacent: Scalar) -> Scalar:
    """atan2 of two sides that are not negative, and not both zero."""
    if not isinstance(opposite, Real) and not isinstance(adjacent, Real):
        return math.atan2(opposite, adjacent)
    ratio = minimum(opposite, adjacent) / maximum(opposite, adjacent)
    beyond_series = ratio > math.tan(math.pi / 8)
    x = where(beyond_series, (ratio - 1) / (ratio + 1), ratio)
    angle = x * polynomial(x * x, ((-1) ** n / (2 * n + 1) for n in _terms(9, 19)))
    angle = angle + where(beyond_series, math.pi / 4, 0.0)
    return where(opposite > adjacent, math.pi / 2 - angle, angle)


def power(base: Scalar, exponent: Scalar) -> Scalar:
    """base ** exponent, for a base from 0 to 1 and an exponent of 1 or more."""
    if not isinstance(exponent, Real):
        if not isinstance(base, Real):
            return base**exponent
        if exponent in (1, 2, 3, 4):
            return math.prod([base] * int(exponent), start=1.0)
    logarithm = maximum(exponent * _log2(maximum(base, 1e-30)), -100.0)
    whole = nearest_integer(logarithm)
    assert isinstance(whole, Real)
    series = (math.log(2) ** n / math.factorial(n) for n in _terms(8, 14))
    return power_of_two(whole) * polynomial(logarithm - whole, series)


def _log2(x: Scalar) -> Scalar:
    if not isinstance(x, Real):
        return math.log2(x)
    mantissa, exponent = split_exponent(x)
    z = (mantissa - 1) / (mantissa + 1)
    return exponent + z * polynomial(z * z, (2 / math.log(2) / (2 * n + 1) for n in _terms(7, 16)))
