"""How each of torch's operations becomes ONNX's, by its name in ATen."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_ALIKE = "add sub mul div pow neg abs sign sqrt floor ceil round "
_ALIKE += "exp log sin cos tan asin acos atan tanh erf sigmoid"
COMPARISONS = {"lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual", "eq": "Equal"}
POINTWISE = {name: name.title() for name in _ALIKE.split()} | {"maximum": "Max", "minimum": "Min"}
REDUCTIONS = {"sum": "ReduceSum", "prod": "ReduceProd", "amax": "ReduceMax", "amin": "ReduceMin"}
PRODUCTS = ("mm", "mv", "bmm", "dot")

MOVES = {
    **dict.fromkeys(["clone", "cat", "stack", "repeat", "flip", "roll", "zero"], (0,)),
    **dict.fromkeys(["index", "index_select", "gather"], (0,)),
    **dict.fromkeys(["copy", "fill"], (0, 1)),
    **dict.fromkeys(["index_put", "constant_pad_nd", "masked_fill"], (0, 2)),
    **dict.fromkeys(["index_copy", "index_fill"], (0, 3)),
    "where": (1, 2),
}
"""These only move values about, as long as all but the arguments in these places are constants."""


def _clamp(x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    x = x if low is None else torch.maximum(x, torch.as_tensor(low))
    return x if high is None else torch.minimum(x, torch.as_tensor(high))


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    is_steep = y.abs() > x.abs()
    slope = torch.where(is_steep, x / y, y / torch.where(x == 0, 1.0, x)).atan()
    half_turn = torch.where(y < 0, -math.pi, math.pi)
    return torch.where(is_steep, half_turn / 2 - slope, torch.where(x < 0, half_turn + slope, slope))


def _floor_divide(x: Tensor, y: Any) -> Tensor:
    return (x / y).floor() if x.is_floating_point() else torch.div(x - x % y, y, rounding_mode="trunc")


def _cross(a: Tensor, b: Tensor, dim: int = -1) -> Tensor:
    return a.roll(-1, dim) * b.roll(1, dim) - a.roll(1, dim) * b.roll(-1, dim)


def _norm(x: Tensor, order: float = 2, dim: Any = None, keepdim: bool = False) -> Tensor:
    if math.isinf(order):
        return (torch.amax if order > 0 else torch.amin)(x.abs(), dim or (), keepdim)
    if order == 0:
        return (x != 0).sum(dim, keepdim)
    return (x.abs() ** order).sum(dim, keepdim) ** (1 / order)


def _mean(x: Tensor, dim: list[int] | None = None, keepdim: bool = False) -> Tensor:
    total = x.sum(dim, keepdim)
    return total * (total.numel() / x.numel())


def _var(x: Tensor, dim: Any = None, correction: float | None = None, keepdim: bool = False) -> Tensor:
    squares = (x - x.mean(dim, True)).square().sum(dim, keepdim)
    return squares / (x.numel() / squares.numel() - (1 if correction is None else correction))


def _extreme(value: Callable[..., Tensor], place: Callable[..., Tensor]) -> Callable[..., Any]:
    def extreme(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        return value(x) if dim is None else (value(x, dim, keepdim), place(x, dim, keepdim))

    return extreme


def _nan_to_num(x: Tensor, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Tensor:
    most = torch.finfo(torch.float32).max
    x = torch.where(x == math.inf, most if posinf is None else posinf, x)
    x = torch.where(x == -math.inf, -most if neginf is None else neginf, x)
    return torch.where(x.isnan(), nan or 0.0, x)


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return scale * torch.where(x > 0, x, alpha * (x * input_scale).expm1())


def _truth(x: Tensor) -> Tensor:
    return x.bool().long()


IN_TORCH: dict[str, Callable[..., Any]] = {
    "rsub": lambda x, y: -x + y,
    "reciprocal": lambda x: torch.tensor(1.0) / x,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "log1p": lambda x: (1 + x).log(),
    "expm1": lambda x: x.exp() - 1,
    "hypot": lambda x, y: (x * x + y * y).sqrt(),
    "atan2": _atan2,
    "floor_divide": _floor_divide,
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, high: _clamp(x, None, high),
    "nan_to_num": _nan_to_num,
    "masked_fill": lambda x, mask, value: torch.where(mask, value, x),
    "ne": lambda x, y: ~(x == y),
    "isnan": lambda x: x != x,
    "isinf": lambda x: x.abs() == math.inf,
    "logical_and": lambda x, y: _truth(x) * _truth(y) > 0,
    "logical_or": lambda x, y: _truth(x) + _truth(y) > 0,
    "logical_xor": lambda x, y: _truth(x) + _truth(y) == 1,
    "logical_not": lambda x: x == 0,
    "any": lambda x, dim=(), keepdim=False: _truth(x).amax(dim, keepdim) > 0,
    "all": lambda x, dim=(), keepdim=False: _truth(x).amin(dim, keepdim) > 0,
    "mean": _mean,
    "var": _var,
    "std": lambda *arguments, **options: _var(*arguments, **options).sqrt(),
    "max": _extreme(torch.amax, torch.argmax),
    "min": _extreme(torch.amin, torch.argmin),
    "linalg_vector_norm": _norm,
    "linalg_cross": _cross,
    "addmm": lambda bias, x, y: bias + x @ y,
    "relu": lambda x: _clamp(x, 0),
    "leaky_relu": lambda x, slope=0.01: torch.where(x > 0, x, slope * x),
    "elu": _elu,
    "silu": lambda x: x * x.sigmoid(),
    "gelu": lambda x: x * (1 + (x * 0.5**0.5).erf()) / 2,
}
"""These are spelled out in simpler ones."""
