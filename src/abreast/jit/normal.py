"""The normal distribution's quantile function, which turns uniform random numbers into normal ones."""

import math

from abreast.jit import elementary
from abreast.jit.functions import polynomial
from abreast.jit.values import (
    Scalar,
    compared,
    copysign,
    minimum,
    quotient,
    sqrt,
    where,
)

# Rational approximations from Wichura's algorithm AS 241 (PPND7), each with the constant term first.
_MIDDLE = (
    (3.3871327179, 50.434271938, 159.29113202, 59.109374720),
    (1, 17.895169469, 78.757757664, 67.187563600),
)
_TAIL = (1.4234372777, 2.7568153900, 1.3067284816, 0.17023821103), (1, 0.73700164250, 0.12021132975)
_FAR_TAIL = (6.6579051150, 3.0812263860, 0.42868294337, 0.017337203997), (1, 0.24197894225, 0.012258202635)


def normal_quantile(share: Scalar) -> Scalar:
    """The value below which `share` of a standard normal distribution lies, to seven digits."""

    def ratio(x: Scalar, coefficients: tuple[tuple[float, ...], ...]) -> Scalar:
        return quotient(polynomial(x, coefficients[0]), polynomial(x, coefficients[1]))

    offset = share - 0.5
    middle = offset * ratio(0.425**2 - offset * offset, _MIDDLE)
    tail = minimum(share, 1 - share)
    depth = sqrt(-elementary.log(tail))
    outer = where(depth <= 5, ratio(depth - 1.6, _TAIL), ratio(depth - 5, _FAR_TAIL))
    outer = where(compared("oeq", tail, 0.0), math.inf, outer)
    return where(abs(offset) <= 0.425, middle, copysign(outer, offset))
