"""Torch's operations, as they act on one environment's row.

Each takes the type to compute in, and then ATen's own arguments. An argument that differs between
environments is an array of cells whose first axis has length one. Any other tensor is a constant.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from abreast.fuse import cells
from abreast.fuse.cells import Cell, OwnRow, UntraceableError
from abreast.jit import elementary, integers, values
from abreast.jit.values import Array, elementwise

MOST_CHOICES = 512
"""A lane picks from a table by comparing its index with every entry's."""

_cast = elementwise(cells.cast)


def as_row(x: Array | Tensor) -> Array:
    """A constant counts as a row for each environment, if those are all alike."""
    if isinstance(x, np.ndarray):
        return x
    if not torch.equal(x, x[:1].expand_as(x)):
        raise UntraceableError("a tensor with a row for each environment that is no env.buffer")
    return x[:1].numpy().astype(object)


def _aligned(operands: Sequence[Any], ndim: int | None = None) -> list[Any]:
    """Ready to broadcast, with the environments on the first axis."""
    ndim = ndim or max(getattr(x, "ndim", 0) for x in operands)
    if any(isinstance(x, np.ndarray) and x.ndim != ndim for x in operands):
        raise UntraceableError("broadcasting that mixes environments")
    return [
        (as_row(x) if x.ndim == ndim else x.numpy().astype(object)) if isinstance(x, Tensor) else x
        for x in operands
    ]


def _axis(dim: int, ndim: int) -> int:
    if dim % ndim == 0:
        raise UntraceableError("an operation across environments")
    return dim % ndim


def _each(function: Callable[..., Cell]) -> Callable[..., Array]:
    return lambda dtype, *operands: elementwise(function)(*(_cast(x, dtype) for x in _aligned(operands)))


def _folded(function: Callable[[Cell, Cell], Cell]) -> Callable[..., Array]:
    def reduce(
        kind: torch.dtype, x: Array, dim: Any = None, keepdim: bool = False, dtype: Any = None
    ) -> Array:
        result = _cast(x, kind)
        axes = tuple(_axis(d, x.ndim) for d in ([dim] if isinstance(dim, int) else dim or [0]))
        for axis in axes:
            if not x.shape[axis]:
                return np.full(np.zeros(x.shape).sum(axes, keepdims=keepdim).shape, function is cells.both)
            result = np.frompyfunc(function, 2, 1).reduce(result, axis, keepdims=True)
        return result if keepdim else result.squeeze(axes)

    return reduce


_sum, _multiply = _folded(cells.add), _each(cells.multiply)


def _mean(kind: torch.dtype, x: Array, *arguments: Any, **options: Any) -> Array:
    total = _sum(kind, x, *arguments, **options)
    return total * (total.size / x.size)


def _norm(dtype: torch.dtype, x: Array, order: float = 2, *arguments: Any) -> Array:
    if order not in (1, 2):
        raise UntraceableError(f"a norm of order {order}")
    return values.sqrt(_sum(dtype, x * x, *arguments)) if order == 2 else _sum(dtype, abs(x), *arguments)


def _power(dtype: torch.dtype, x: Any, exponent: Any) -> Array:
    """Torch takes these exponents for roots and reciprocals, which differ from a power at -0 and -inf."""
    if isinstance(exponent, int | float) and exponent in (-0.5, -1, -2):
        return OPERATIONS["reciprocal"](dtype, _power(dtype, x, -exponent))
    if isinstance(exponent, float) and exponent == 0.5:
        return OPERATIONS["sqrt"](dtype, x)
    return _each(cells.power)(dtype, x, exponent)


def _product(dtype: torch.dtype, x: Array, matrix: Tensor) -> Array:
    if not (isinstance(x, np.ndarray) and isinstance(matrix, Tensor) and dtype.is_floating_point):
        raise UntraceableError("a matrix product across environments")
    return x @ matrix.numpy().astype(object)


def _cross(dtype: torch.dtype, a: Array, b: Array, dim: int = -1) -> Array:
    a, b = (_cast(x, dtype) for x in _aligned([a, b]))
    turned = functools.partial(np.roll, axis=_axis(dim, a.ndim))
    return turned(a, -1) * turned(b, 1) - turned(a, 1) * turned(b, -1)


def _where(dtype: torch.dtype, *operands: Any) -> Array:
    condition, x, y = _aligned(operands)
    return elementwise(cells.choose)(condition, _cast(x, dtype), _cast(y, dtype))


def _clamp(dtype: torch.dtype, x: Array, low: Any = None, high: Any = None) -> Array:
    x = x if low is None else _each(cells.larger)(dtype, x, low)
    return x if high is None else _each(cells.smaller)(dtype, x, high)


def _is_own(index: Any) -> bool:
    return isinstance(index, np.ndarray) and index.shape == (1,) and isinstance(index[0], OwnRow)


def _key(indices: Sequence[Any]) -> tuple[Any, ...]:
    """NumPy's form of indices that keep each environment to its own row."""
    if len(indices) == 1 and _is_own(indices[0]):
        return (slice(None),)
    if indices[0] is not None or any(isinstance(index, np.ndarray) for index in indices):
        raise UntraceableError("indexing across environments")
    return tuple(slice(None) if index is None else index.numpy() for index in indices)


def _picked(choices: Array, index: Cell) -> Array:
    if len(choices) > MOST_CHOICES:
        raise UntraceableError("indexing into a large table")
    picked = choices[0]
    for number, choice in enumerate(choices[1:], 1):
        chosen = cells.equal(index, number) | cells.equal(index, number - len(choices))
        picked = elementwise(cells.choose)(chosen, choice, picked)
    return picked


def _index(_: torch.dtype, x: Array | Tensor, indices: Sequence[Any]) -> Array:
    if isinstance(x, np.ndarray) or not all(isinstance(i, np.ndarray) and i.ndim == 1 for i in indices):
        return as_row(x)[_key(indices)]
    table = x.numpy().astype(object)
    for index in indices:
        if isinstance(index[0], values.Mask | bool):
            raise UntraceableError("indexing by a mask")
        table = _picked(table, index[0])
    return np.array([table], object)


def _index_put(_: torch.dtype, x: Array | Tensor, indices: Sequence[Any], new: Any) -> Array:
    result, key = as_row(x).copy(), _key(indices)
    [result[key]] = _aligned([new], result[key].ndim)
    return result


def _along(x: Array | Tensor, dim: int, index: Any) -> list[Any]:
    return [*[None] * (dim % x.ndim), index]


def _gather(_: torch.dtype, x: Array | Tensor, dim: int, index: Array | Tensor) -> Array:
    source, index, axis = as_row(x), as_row(index), _axis(dim, x.ndim)
    picked = [
        _picked(source[(*at[:axis], slice(None), *at[axis + 1 :])], i) for at, i in np.ndenumerate(index)
    ]
    return np.array(picked, object).reshape(index.shape)


def _joined(join: Callable[..., Array], new_axes: int) -> Callable[..., Array]:
    return lambda _, parts, dim=0: join([as_row(x) for x in parts], _axis(dim, parts[0].ndim + new_axes))


def _filled(value: int) -> Callable[..., int]:
    return lambda *_, **__: value


def _same(_: torch.dtype, x: Array, **__: Any) -> Array:
    return x


COMPARISONS: dict[str, Callable[..., Array]] = {
    "lt": _each(cells.less),
    "le": _each(cells.at_most),
    "gt": _each(lambda x, y: cells.less(y, x)),
    "ge": _each(lambda x, y: cells.at_most(y, x)),
    "eq": _each(cells.equal),
    "ne": _each(lambda x, y: cells.inverted(cells.equal(x, y))),
}
"""These compute in their operands' type, and not in their result's."""

_ELEMENTARY = "exp log log1p expm1 sin cos tan asin acos atan atan2 tanh hypot"
OPERATIONS: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    **{name: _each(getattr(elementary, name)) for name in _ELEMENTARY.split()},
    "add": _each(cells.add),
    "sub": _each(cells.subtract),
    "rsub": _each(lambda x, y: cells.subtract(y, x)),
    "mul": _multiply,
    "div": _each(values.quotient),
    "reciprocal": _each(lambda x: values.quotient(1.0, x)),
    "remainder": _each(cells.remainder),
    "neg": _each(lambda x: cells.subtract(0, x)),
    "abs": _each(cells.magnitude),
    "pow": _power,
    "sqrt": _each(values.sqrt),
    "floor": _each(values.floor),
    "maximum": _each(cells.larger),
    "minimum": _each(cells.smaller),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda dtype, x, high: _clamp(dtype, x, None, high),
    "where": _where,
    "masked_fill": lambda dtype, x, mask, value: _where(dtype, mask, value, x),
    **{f"{kind}_and": _each(cells.both) for kind in ("bitwise", "logical")},
    **{f"{kind}_or": _each(cells.either) for kind in ("bitwise", "logical")},
    **{f"{kind}_xor": _each(cells.one_of) for kind in ("bitwise", "logical")},
    **{f"{kind}_not": _each(cells.inverted) for kind in ("bitwise", "logical")},
    "__rshift__": _each(functools.partial(integers.combine, "ashr")),
    "sum": _sum,
    "mean": _mean,
    "amax": _folded(cells.larger),
    "amin": _folded(cells.smaller),
    "all": _folded(cells.both),
    "any": _folded(cells.either),
    "linalg_vector_norm": _norm,
    "linalg_cross": _cross,
    "mm": _product,
    "mv": _product,
    "cat": _joined(np.concatenate, 0),
    "stack": _joined(np.stack, 1),
    "index": _index,
    "index_select": lambda dtype, x, dim, index: _index(dtype, x, _along(x, dim, index)),
    "index_put": _index_put,
    "index_copy": lambda dtype, x, dim, index, new: _index_put(dtype, x, _along(x, dim, index), new),
    "index_fill": lambda dtype, x, dim, index, new: _index_put(dtype, x, _along(x, dim, index), new),
    "gather": _gather,
    "clone": _same,
    "_to_copy": _same,
    "copy": lambda _, target, source, *__: _aligned([source], target.ndim)[0],
    "fill": lambda _, target, value: _aligned([value], target.ndim)[0],
    "zero": _filled(0),
    "zeros_like": _filled(0),
    "ones_like": _filled(1),
}
