"""Torch's operations that combine or move the elements of one environment's row.

They take their arguments as those in `pointwise.py` do. The tracer has checked that indices are in bounds.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from abreast.fuse import cells
from abreast.fuse.cells import Cell, OwnRow, UntraceableError
from abreast.fuse.pointwise import COMPARISONS, POINTWISE, aligned, as_row, cast, where
from abreast.jit import values
from abreast.jit.values import Array, elementwise

MOST_CHOICES = 512
"""A lane picks from its own row by comparing its index with every entry's."""
MOST_PRODUCTS = 4096
"""The most multiplications in a matrix product. Torch is quicker with larger ones."""
MOST_SORTED = 32
"""A lane sorts with a comparison for each pair of values."""

_add, _subtract, _multiply, _divide = (POINTWISE[name] for name in ("add", "sub", "mul", "div"))


def _axis(dim: int, ndim: int) -> int:
    if dim % ndim == 0:
        raise UntraceableError("it works across environments")
    return dim % ndim


def _folded(function: Callable[[Cell, Cell], Cell], of_nothing: int | None = None) -> Callable[..., Array]:
    def reduce(
        kind: torch.dtype, x: Array, dim: Any = None, keepdim: bool = False, dtype: Any = None
    ) -> Array:
        result = cast(x, kind)
        axes = tuple(_axis(d, x.ndim) for d in ([dim] if isinstance(dim, int) else dim or [0]))
        for axis in axes:
            result = (
                np.frompyfunc(function, 2, 1).reduce(result, axis, keepdims=True)
                if x.shape[axis]
                else (np.full((*result.shape[:axis], 1, *result.shape[axis + 1 :]), of_nothing, object))
            )
        return result if keepdim else result.squeeze(axes)

    return reduce


_sum = _folded(cells.add, 0)


def _mean(kind: torch.dtype, x: Array, *arguments: Any, **options: Any) -> Array:
    total = _sum(kind, x, *arguments, **options)
    return _divide(kind, total, x.size // total.size)


def _variance(dtype: torch.dtype, x: Array, dim: Any, correction: Any = None, keepdim: bool = False) -> Array:
    deviations = _subtract(dtype, x, _mean(dtype, x, dim, True))
    total = _sum(dtype, _multiply(dtype, deviations, deviations), dim, keepdim)
    return _divide(dtype, total, max(0, x.size // total.size - (1 if correction is None else correction)))


def _norm(dtype: torch.dtype, x: Array, order: float = 2, *arguments: Any) -> Array:
    if order == 2:
        return values.sqrt(_sum(dtype, _multiply(dtype, x, x), *arguments))
    if order not in (1, math.inf):
        raise UntraceableError(f"it takes a norm of order {order}")
    return (_sum if order == 1 else _folded(cells.larger))(dtype, abs(x), *arguments)


def _extreme(beats: Callable[[Cell, Cell], Cell]) -> Callable[..., tuple[Array, Array]]:
    """The best value and its index. The first wins a tie, and NaN beats any number."""

    def of_line(line: Array) -> tuple[Cell, Cell]:
        best, place = line[0], 0
        for index, value in enumerate(line[1:], 1):
            wins = (beats(value, best) | cells.is_nan(value)) & cells.inverted(cells.is_nan(best))
            best, place = cells.choose(wins, value, best), cells.choose(wins, index, place)
        return best, place

    def reduce(_: torch.dtype, x: Array, dim: int, keepdim: bool = False) -> tuple[Array, Array]:
        axis = _axis(dim, x.ndim)
        found = np.apply_along_axis(lambda line: np.array(of_line(line), object), axis, x)
        best, places = np.split(found, 2, axis)
        return (best, places) if keepdim else (best.squeeze(axis), places.squeeze(axis))

    return reduce


_largest, _smallest = _extreme(lambda x, y: cells.less(y, x)), _extreme(cells.less)


def _product(dtype: torch.dtype, x: Array | Tensor, other: Array | Tensor, per_row: bool = False) -> Array:
    """Multiplies each environment's vector by one matrix or vector or, `per_row`, its own two matrices."""
    if not per_row and not (isinstance(x, np.ndarray) and isinstance(other, Tensor)):
        raise UntraceableError("its matrix product mixes environments")
    left = as_row(x)
    right = as_row(other) if per_row else other.numpy(force=True).astype(object)  # type: ignore[union-attr]
    if left.size * right.size // max(1, left.shape[-1]) > MOST_PRODUCTS:
        raise UntraceableError("torch is quicker with its matrix product")
    pairs = (left, right) if right.ndim == 1 else (left[..., None], right[..., None, :, :])
    products = elementwise(cells.multiply)(*(cast(side, dtype) for side in pairs))
    return _sum(dtype, products, left.ndim - 1)


def _cross(dtype: torch.dtype, a: Array, b: Array, dim: int = -1) -> Array:
    a, b = aligned([a, b])
    turned = functools.partial(np.roll, axis=_axis(dim, a.ndim))
    forwards = _multiply(dtype, turned(a, -1), turned(b, 1))
    return _subtract(dtype, forwards, _multiply(dtype, turned(a, 1), turned(b, -1)))


def is_own_row(index: Any) -> bool:
    """Whether an index is the stage's own row numbers."""
    return isinstance(index, np.ndarray) and index.shape == (1,) and isinstance(index[0], OwnRow)


def _key(indices: Sequence[Any]) -> tuple[Any, ...]:
    """NumPy's form of indices that keep each environment to its own row."""
    if len(indices) == 1 and is_own_row(indices[0]):
        return (slice(None),)
    if indices[0] is not None or any(isinstance(index, np.ndarray) for index in indices):
        raise UntraceableError("its indexing may mix environments")
    return tuple(slice(None) if index is None else index.numpy(force=True) for index in indices)


def _index(_: torch.dtype, x: Array | Tensor, indices: Sequence[Any]) -> Array:
    return as_row(x)[_key(indices)]


def _index_put(dtype: torch.dtype, x: Array | Tensor, indices: Sequence[Any], new: Any) -> Array:
    result = as_row(x).copy()
    [first, *rest] = indices
    is_mask = isinstance(first, np.ndarray) and isinstance(first.flat[0], values.Mask | bool)
    if is_mask and not rest and isinstance(new, Tensor) and not new.ndim:
        return where(dtype, first[(..., *[None] * (result.ndim - first.ndim))], new, result)
    key = _key(indices)
    [result[key]] = aligned([new], result[key].ndim)
    return result


def _along(x: Array | Tensor, dim: int, index: Any) -> list[Any]:
    return [*[None] * (dim % x.ndim), index]


def _gather(dtype: torch.dtype, x: Array | Tensor, dim: int, index: Array | Tensor) -> Array:
    source = cast(as_row(x), dtype)
    axis = _axis(dim, x.ndim)
    if source.shape[axis] > MOST_CHOICES:
        raise UntraceableError(f"it picks among more than {MOST_CHOICES} values of a row")
    picked = np.empty(as_row(index).shape, object)
    for at, own in np.ndenumerate(as_row(index)):
        picked[at], *others = source[(*at[:axis], slice(None), *at[axis + 1 :])]
        for number, choice in enumerate(others, 1):
            picked[at] = cells.choose(cells.equal(own, number), choice, picked[at])
    return picked


def pick_from_rows(dtype: torch.dtype, x: Array, column: Array) -> Array:
    """`x[arange(len(x)), column]`."""
    index = np.broadcast_to(column.reshape([1] * x.ndim), (1, 1, *x.shape[2:]))
    return _gather(dtype, x, 1, index)[:, 0]


def put_in_rows(dtype: torch.dtype, x: Array, column: Array, new: Any) -> Array:
    """`x` after `x[arange(len(x)), column] = new`."""
    written = np.empty_like(x[:, 0])
    [written[:]] = aligned([new], written.ndim)
    hits = [COMPARISONS["eq"](torch.int64, column.reshape([1] * written.ndim), i) for i in range(x.shape[1])]
    return np.stack([where(dtype, hit, written, x[:, i]) for i, hit in enumerate(hits)], 1)


def _sort(
    _: torch.dtype, x: Array, dim: int = -1, descending: bool = False, stable: Any = None
) -> tuple[Array, Array]:
    """An insertion sort, which keeps ties in order. NaN is larger than any number."""
    axis = _axis(dim, x.ndim)
    if x.shape[axis] > MOST_SORTED:
        raise UntraceableError(f"it sorts more than {MOST_SORTED} values of a row")

    def of_line(line: Array) -> Array:
        keys, places = list(line), list(range(len(line)))
        for end in range(1, len(line)):
            for i in reversed(range(end)):
                low, high = (keys[i + 1], keys[i]) if descending else (keys[i], keys[i + 1])
                swaps = (cells.less(high, low) | cells.is_nan(low)) & cells.inverted(cells.is_nan(high))
                for row in (keys, places):
                    left, right = row[i : i + 2]
                    row[i : i + 2] = cells.choose(swaps, right, left), cells.choose(swaps, left, right)
        return np.array(keys + places, object)

    ordered, indices = np.split(np.apply_along_axis(of_line, axis, x), 2, axis)
    return ordered, indices


def _bucketize(
    dtype: torch.dtype, x: Array, boundaries: Array | Tensor, out_int32: bool = False, right: bool = False
) -> Array:
    """Counts down from the last bucket, which is where torch puts NaN."""
    if not (isinstance(boundaries, Tensor) and (boundaries[:-1] <= boundaries[1:]).all()):
        raise UntraceableError("its buckets' boundaries are not a sorted constant")
    is_below = COMPARISONS["lt" if right else "le"](dtype, x[..., None], boundaries)
    return _subtract(torch.int64, len(boundaries), _sum(torch.int64, is_below, -1))


def _huber(dtype: torch.dtype, x: Array, target: Array, reduction: int, delta: float = 1.0) -> Array:
    """A loss that is reduced works across environments, so the tracer lets none come here."""
    error = abs(_subtract(dtype, x, target))
    near = _multiply(dtype, _multiply(dtype, 0.5, error), error)
    far = _multiply(dtype, delta, _subtract(dtype, error, 0.5 * delta))
    return where(dtype, COMPARISONS["lt"](dtype, error, delta), near, far)


def _smooth_l1(dtype: torch.dtype, x: Array, target: Array, reduction: int, beta: float = 1.0) -> Array:
    if not beta:
        return abs(_subtract(dtype, x, target))
    return _divide(dtype, _huber(dtype, x, target, reduction, beta), beta)


def _joined(join: Callable[..., Array], new_axes: int) -> Callable[..., Array]:
    return lambda _, parts, dim=0: join([as_row(x) for x in parts], _axis(dim, parts[0].ndim + new_axes))


def _repeat(_: torch.dtype, x: Array, repeats: Sequence[int]) -> Array:
    if len(repeats) != x.ndim or repeats[0] != 1:
        raise UntraceableError("it repeats environments")
    return np.tile(x, repeats)


def _pad(_: torch.dtype, x: Array, pad: Sequence[int], value: float = 0) -> Array:
    if len(pad) >= 2 * x.ndim:
        raise UntraceableError("it pads across environments")
    widths = [(0, 0)] * (x.ndim - len(pad) // 2) + np.reshape(pad, (-1, 2))[::-1].tolist()
    return np.pad(x, widths, constant_values=value)


def _cumulative_sum(dtype: torch.dtype, x: Array, dim: int) -> Array:
    return np.frompyfunc(cells.add, 2, 1).accumulate(cast(x, dtype), _axis(dim, x.ndim))


OPERATIONS: dict[str, Callable[..., Any]] = {
    **POINTWISE,
    "sum": _sum,
    "prod": _folded(cells.multiply, 1),
    "cumsum": _cumulative_sum,
    "mean": _mean,
    "var": _variance,
    "std": lambda *arguments, **options: values.sqrt(_variance(*arguments, **options)),
    "amax": _folded(cells.larger),
    "amin": _folded(cells.smaller),
    "max": _largest,
    "min": _smallest,
    "argmax": lambda dtype, x, dim, keepdim=False: _largest(dtype, x, dim, keepdim)[1],
    "argmin": lambda dtype, x, dim, keepdim=False: _smallest(dtype, x, dim, keepdim)[1],
    "all": _folded(cells.both, True),
    "any": _folded(cells.either, False),
    "linalg_vector_norm": _norm,
    "linalg_cross": _cross,
    "mm": _product,
    "mv": _product,
    "bmm": functools.partial(_product, per_row=True),
    "addmm": lambda dtype, bias, x, matrix: _add(dtype, _product(dtype, x, matrix), bias),
    "cat": _joined(np.concatenate, 0),
    "stack": _joined(np.stack, 1),
    "repeat": _repeat,
    "constant_pad_nd": _pad,
    "flip": lambda _, x, dims: np.flip(x, tuple(_axis(dim, x.ndim) for dim in dims)),
    "roll": lambda _, x, shifts, dims: np.roll(x, shifts, [_axis(dim, x.ndim) for dim in dims or [0]]),
    "index": _index,
    "index_select": lambda dtype, x, dim, index: _index(dtype, x, _along(x, dim, index)),
    "index_put": _index_put,
    "index_copy": lambda dtype, x, dim, index, new: _index_put(dtype, x, _along(x, dim, index), new),
    "index_fill": lambda dtype, x, dim, index, new: _index_put(dtype, x, _along(x, dim, index), new),
    "gather": _gather,
    "sort": _sort,
    "bucketize": _bucketize,
    "huber_loss": _huber,
    "smooth_l1_loss": _smooth_l1,
    "mse_loss": lambda dtype, x, target, reduction: POINTWISE["pow"](dtype, _subtract(dtype, x, target), 2),
}
