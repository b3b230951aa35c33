"""The functions between a network's layers, each for torch and for a kernel's lanes."""

import math
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from abreast.jit.exponential import exp, expm1
from abreast.jit.functions import polynomial
from abreast.jit.values import Scalar, maximum, quotient, where

_LEAK = 0.01
_SELU_SCALE = 1.0507009873554805
_SELU_FLOOR = -1.6732632423543772 * _SELU_SCALE


class Activation(NamedTuple):
    """A function y = f(x), applied to each element."""

    in_torch: Callable[[Tensor], Tensor]
    in_lanes: Callable[[Scalar], Scalar]
    slope: Callable[[Scalar], Scalar]
    """The derivative in lanes, as a function of y, or of x if `slope_takes_input`."""
    slope_takes_input: bool = False


def _tanh(x: Scalar) -> Scalar:
    grown = expm1(2 * x)
    return quotient(grown, grown + 2)


def _sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + exp(-x))


def _silu_slope(x: Scalar) -> Scalar:
    gate = _sigmoid(x)
    return gate * (1 + x * (1 - gate))


def _normal_density(x: Scalar) -> Scalar:
    return exp(-0.5 * x * x) / math.sqrt(math.tau)


def _normal_share(x: Scalar) -> Scalar:
    """The share of the normal distribution below x, to 1e-7: formula 26.2.17 of Abramowitz and Stegun."""
    t = 1 / (1 + 0.2316419 * maximum(x, -x))
    series = polynomial(t, [0.0, 0.319381530, -0.356563782, 1.781477937, -1.821255978, 1.330274429])
    tail = _normal_density(x) * series
    return where(x < 0, tail, 1 - tail)


ACTIVATIONS = {
    "relu": Activation(functional.relu, lambda x: maximum(0.0, x), lambda y: where(y > 0, 1.0, 0.0)),
    "leaky_relu": Activation(
        functional.leaky_relu, lambda x: maximum(_LEAK * x, x), lambda y: where(y > 0, 1.0, _LEAK)
    ),
    "elu": Activation(
        functional.elu, lambda x: where(x > 0, x, expm1(x)), lambda y: where(y > 0, 1.0, y + 1)
    ),
    "selu": Activation(
        functional.selu,
        lambda x: where(x > 0, _SELU_SCALE * x, -_SELU_FLOOR * expm1(x)),
        lambda y: where(y > 0, _SELU_SCALE, y - _SELU_FLOOR),
    ),
    "tanh": Activation(Tensor.tanh, _tanh, lambda y: 1 - y * y),
    "silu": Activation(functional.silu, lambda x: x * _sigmoid(x), _silu_slope, slope_takes_input=True),
    "gelu": Activation(
        functional.gelu,
        lambda x: x * _normal_share(x),
        lambda x: _normal_share(x) + x * _normal_density(x),
        slope_takes_input=True,
    ),
}
"""By the names that `Recipe.activation` takes."""
