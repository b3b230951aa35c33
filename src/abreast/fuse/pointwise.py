"""Torch's operations that work on each element by itself, and the broadcasting of their operands.

Each takes the type to compute in, and then ATen's own arguments. An argument that is known only as the kernel
runs is an array of cells, whose first axis stands for the environments and has length one. Any other tensor
is a constant.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from abreast.fuse import cells
from abreast.fuse.cells import Cell, UntraceableError
from abreast.jit import elementary, integers, values
from abreast.jit.values import Array, elementwise

cast = elementwise(cells.cast)


def as_row(x: Array | Tensor) -> Array:
    """One environment's part of an operand. A constant has one only if all of its rows are alike."""
    if isinstance(x, np.ndarray):
        return x
    if not (x == x[:1]).logical_or_((x != x) & (x[:1] != x[:1])).all():
        raise UntraceableError("it uses a tensor with a row for each environment that is no buffer")
    return x[:1].numpy(force=True).astype(object)


def aligned(operands: Sequence[Any], ndim: int | None = None) -> list[Any]:
    """The operands, ready to broadcast, with the environments on the first axis."""
    ndim = ndim or max(getattr(x, "ndim", 0) for x in operands)
    if any(isinstance(x, np.ndarray) and x.ndim != ndim for x in operands):
        raise UntraceableError("its broadcasting mixes environments")
    return [
        (as_row(x) if x.ndim == ndim else x.numpy(force=True).astype(object)) if isinstance(x, Tensor) else x
        for x in operands
    ]


def each(function: Callable[..., Cell]) -> Callable[..., Array]:
    """An operation, from a function of cells."""
    return lambda dtype, *operands: elementwise(function)(*(cast(x, dtype) for x in aligned(operands)))


def _logical(function: Callable[..., Cell]) -> Callable[..., Array]:
    return lambda _, *operands: each(function)(torch.bool, *operands)


def _rounding(function: Callable[[Cell], Cell]) -> Callable[..., Array]:
    return lambda dtype, x: each(function)(dtype, x) if dtype.is_floating_point else x


def _power(dtype: torch.dtype, x: Any, exponent: Any) -> Array:
    """Torch takes these exponents for roots and reciprocals, which differ from a power at -0 and -inf."""
    if isinstance(exponent, int | float) and exponent in (-0.5, -1, -2):
        return POINTWISE["reciprocal"](dtype, _power(dtype, x, -exponent))
    if isinstance(exponent, float) and exponent == 0.5:
        return POINTWISE["sqrt"](dtype, x)
    return each(cells.power)(dtype, x, exponent)


def where(dtype: torch.dtype, *operands: Any) -> Array:
    """`torch.where`."""
    condition, x, y = aligned(operands)
    return elementwise(cells.choose)(condition, cast(x, dtype), cast(y, dtype))


def _clamp(dtype: torch.dtype, x: Array, low: Any = None, high: Any = None) -> Array:
    x = x if low is None else each(cells.larger)(dtype, x, low)
    return x if high is None else each(cells.smaller)(dtype, x, high)


def _sign(dtype: torch.dtype, x: Array) -> Array:
    positive, negative = COMPARISONS["gt"](dtype, x, 0), COMPARISONS["lt"](dtype, x, 0)
    return each(cells.subtract)(dtype, positive, negative)


def _nan_to_num(
    dtype: torch.dtype, x: Array, nan: Any = None, posinf: Any = None, neginf: Any = None
) -> Array:
    if not dtype.is_floating_point:
        return x
    most = torch.finfo(dtype).max
    result = where(dtype, each(cells.is_nan)(dtype, x), nan or 0.0, x)
    result = where(dtype, COMPARISONS["eq"](dtype, x, math.inf), most if posinf is None else posinf, result)
    return where(dtype, COMPARISONS["eq"](dtype, x, -math.inf), -most if neginf is None else neginf, result)


def _sigmoid(x: Cell) -> Cell:
    return cells.divide(1.0, cells.add(1.0, elementary.exp(-x)))


def _elu(x: Cell, alpha: Cell = 1.0, scale: Cell = 1.0, input_scale: Cell = 1.0) -> Cell:
    below = cells.multiply(alpha, elementary.expm1(cells.multiply(x, input_scale)))
    return cells.multiply(scale, cells.choose(cells.less(0.0, x), x, below))


def _lerp(start: Cell, end: Cell, weight: Cell) -> Cell:
    """Interpolates from the nearer end, as torch does."""
    span = cells.subtract(end, start)
    forwards = cells.add(start, cells.multiply(weight, span))
    backwards = cells.subtract(end, cells.multiply(cells.subtract(1.0, weight), span))
    return cells.choose(cells.less(abs(weight), 0.5), forwards, backwards)


def _shifted_left(x: Cell, bits: Cell) -> Cell:
    """Torch gives zero for a shift that is negative or too long, where LLVM's result is undefined."""
    fits = cells.at_most(0, bits) & cells.less(bits, 64)
    return cells.choose(fits, integers.combine("shl", x, cells.both(bits, 63)), 0)


def _shifted_right(x: Cell, bits: Cell) -> Cell:
    """For such a shift to the right, torch leaves only the sign."""
    fits = cells.at_most(0, bits) & cells.less(bits, 64)
    return integers.combine("ashr", x, cells.choose(fits, bits, 63))


def _same(_: torch.dtype, x: Array, **__: Any) -> Array:
    return x


COMPARISONS: dict[str, Callable[..., Array]] = {
    "lt": each(cells.less),
    "le": each(cells.at_most),
    "gt": each(lambda x, y: cells.less(y, x)),
    "ge": each(lambda x, y: cells.at_most(y, x)),
    "eq": each(cells.equal),
    "ne": each(lambda x, y: cells.inverted(cells.equal(x, y))),
    "isnan": each(cells.is_nan),
    "isinf": each(lambda x: cells.equal(abs(x), math.inf) if isinstance(x, values.Real | float) else False),
}
"""These compute in their operands' type, and not in their result's."""

_ELEMENTARY = "exp log log1p expm1 sin cos tan asin acos atan atan2 tanh hypot"
_BITWISE = {"and": cells.both, "or": cells.either, "xor": cells.one_of, "not": cells.inverted}
POINTWISE: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    **{name: each(getattr(elementary, name)) for name in _ELEMENTARY.split()},
    **{f"bitwise_{name}": each(function) for name, function in _BITWISE.items()},
    **{f"logical_{name}": _logical(function) for name, function in _BITWISE.items()},
    "add": each(cells.add),
    "sub": each(cells.subtract),
    "rsub": each(lambda x, y: cells.subtract(y, x)),
    "mul": each(cells.multiply),
    "div": each(cells.divide),
    "reciprocal": each(functools.partial(cells.divide, 1.0)),
    "remainder": each(cells.remainder),
    "floor_divide": each(cells.floor_quotient),
    "neg": each(cells.negative),
    "abs": each(cells.magnitude),
    "sign": _sign,
    "pow": _power,
    "sqrt": each(values.sqrt),
    "rsqrt": each(lambda x: cells.divide(1.0, values.sqrt(x))),
    "sigmoid": each(_sigmoid),
    "silu": each(lambda x: cells.multiply(x, _sigmoid(x))),
    "elu": each(_elu),
    "special_ndtri": each(elementary.normal_quantile),
    "floor": _rounding(values.floor),
    "ceil": _rounding(lambda x: -values.floor(-x)),
    "round": _rounding(values.nearest_integer),
    "maximum": each(cells.larger),
    "minimum": each(cells.smaller),
    "relu": lambda dtype, x: _clamp(dtype, x, 0),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda dtype, x, high: _clamp(dtype, x, None, high),
    "nan_to_num": _nan_to_num,
    "lerp": each(_lerp),
    "where": where,
    "masked_fill": lambda dtype, x, mask, value: where(dtype, mask, value, x),
    "__lshift__": each(_shifted_left),
    "bitwise_left_shift": each(_shifted_left),
    "__rshift__": each(_shifted_right),
    "bitwise_right_shift": each(_shifted_right),
    "clone": _same,
    "_to_copy": _same,
    "copy": lambda _, target, source, *__: aligned([source], target.ndim)[0],
    "fill": lambda _, target, value: aligned([value], target.ndim)[0],
    "zero": lambda *_: 0,
}
