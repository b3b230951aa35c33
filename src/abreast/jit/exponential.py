"""The exponential in single precision and without a call, for inner loops. See also `elementary.py`."""

import math

from abreast.jit.functions import polynomial
from abreast.jit.values import Real, Scalar, maximum, minimum, nearest_integer, power_of_two

LIMIT = 40.0
"""Exponents are kept within plus or minus this. So even a product of two results is no subnormal number,
on which a CPU may spend a hundred times as long.
"""

_LOG_2_HIGH = 355 / 512
"""Most of log 2, in so few bits that its whole multiples are exact."""


def exp(x: Scalar) -> Scalar:
    """e ** x, to float32's accuracy within `LIMIT`. NaN stays NaN."""
    scale, excess = _parts(x)
    return scale * excess + scale


def expm1(x: Scalar) -> Scalar:
    """e ** x - 1 in the same way. It stays accurate near zero."""
    scale, excess = _parts(x)
    return scale * excess + (scale - 1)


def _parts(x: Scalar) -> tuple[Scalar, Scalar]:
    """A power of two and a small `excess`, such that e ** x = power * (1 + excess)."""
    x = minimum(LIMIT, maximum(-LIMIT, x))
    twos = nearest_integer(x * (1 / math.log(2)))
    rest = x - twos * _LOG_2_HIGH - twos * (math.log(2) - _LOG_2_HIGH)
    scale = power_of_two(twos) if isinstance(twos, Real) else 2.0**twos
    return scale, rest * polynomial(rest, (1 / math.factorial(n + 1) for n in range(7)))
