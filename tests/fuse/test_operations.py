"""Each compiled function against torch itself."""

import math
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from fusing import Compiled

from abreast import fuse

TABLE = torch.arange(24.0).view(3, 4, 2)
NORTHINGS = torch.tensor([5400000.1, 5400000.2, 5400000.3, 5400000.4], dtype=torch.float64)
PER_ROW = torch.arange(84.0).view(21, 4)
EDGES = torch.tensor([-1.0, 0.0, 0.0, 2.0])
COLUMNS = torch.tensor([3, 0])


def written_into_a_constant(x, n):
    result = torch.ones(len(x), 6)
    result[:, 1:3], result[:, COLUMNS + 2] = x[:, :2], x[:, 2:] + n[:, None]
    return result.mul_(2)


def written_under_a_mask(x, n):
    whole, column = x.clone(), x[:, 1].clone()
    whole[whole < 0] = 0
    whole[n > 2] = 7
    column[column < 0] = 0
    return whole + column[:, None]


def written_into_a_ring(x, n):
    rows, flat, pairs = torch.arange(len(x)), x.clone(), x.view(-1, 2, 2).clone()
    flat[rows, n % 4] = x[:, 1] + 1
    flat[rows, n % 3 - 3] = 5
    pairs[rows, n % 2] = x[:, 2:] * 2
    return torch.cat([flat, pairs.flatten(1), pairs[rows, (n // 2) % 2], x[rows, n % 8 - 4, None]], 1)


def losses(x, n):
    pair = {"input": x, "target": x.flip(1), "reduction": "none"}
    smooth = [F.smooth_l1_loss(**pair, beta=beta) for beta in (0.0, 0.5, 1.0)]
    return torch.cat([*smooth, F.huber_loss(**pair), F.huber_loss(**pair, delta=2.0), F.mse_loss(**pair)], 1)


def with_a_fallback(x, n):
    try:
        return x.cumsum(0)
    except BaseException:
        return x


FUNCTIONS = {
    "arithmetic": lambda x, n: (2 - x) * x[:, :1] / (x.abs() + 1) - 1 / (x.square() + 2) + -(x**3),
    "library": lambda x, n: x.sin() + x.exp().log1p() + x.tanh().acos() + x.atan2(x[:, :1]) + x.abs() ** 1.5,
    "wholes": lambda x, n: torch.stack([n % 3, (n * 2**62) >> 7, n ^ 5, ~n, n.abs(), n.clamp(0, 2)], 1),
    "casts": lambda x, n: (
        n[:, None] * 0.5 + torch.where(x.isfinite(), 3 * x, 0).long().double() + x.floor() % 2
    ),
    "truths": lambda x, n: ((x > 0) ^ (x[:, :1] <= 0.5)) | ~(x != x) & (n == 1)[:, None] & x.isfinite(),
    "nan": lambda x, n: torch.stack([x.amax(1), x.amin(1), x.clamp(-1, 1)[:, 0], x[:, 0].maximum(n)], 1),
    "sums": lambda x, n: x.view(-1, 2, 2).sum((1, 2)) + x.mean(-1) + x.norm(dim=1) + (x > 0).sum(1),
    "any": lambda x, n: torch.stack([(x > 0).any(1), (x > -1).all(1), (x[:, :0] > 0).any(1)], 1),
    "products": lambda x, n: torch.linalg.cross(x[:, 1:], x[:, :3])[:, :2] + x @ (TABLE[0] + 1),
    "choice": lambda x, n: torch.where(x > 0, x, 0.0).masked_fill(n[:, None] > 0, 7),
    "columns": lambda x, n: torch.cat([x[:, COLUMNS], x.view(-1, 2, 2).transpose(1, 2).flatten(1)], 1),
    "table": lambda x, n: TABLE[n % 3, n % 4 - 2] + x.take_along_dim(n[:, None] % 4, 1),
    "overflow": lambda x, n: n.int() * 2**30 > 0,
    "rounding": lambda x, n: (
        (3 * x).round() + x.ceil() + x.sign() + x.nan_to_num(1, 2, 3) + (n // 3)[:, None]
    ),
    "networks": lambda x, n: x.relu() + x.sigmoid() + x.lerp(x.flip(1), 0.8) + x.abs().rsqrt(),
    "running": lambda x, n: x.cumsum(1) + x.roll(1, 1) + x.prod(1, True) + x.var(1, keepdim=True),
    "extremes": lambda x, n: torch.stack([*x.max(1), *x.min(1), x.argmax(1), x.norm(1, 1)], 1),
    "matrices": lambda x, n: x.view(-1, 2, 2) @ x.view(-1, 2, 2).mT,
    "padding": lambda x, n: F.pad(x, (1, 2), value=0.5).repeat(1, 2),
    "doubles": lambda x, n: NORTHINGS[n % 4] - 5400000 + (x[:, 0].double() + 1e-9 - x[:, 0]).nan_to_num(),
    "signed zero": lambda x, n: torch.atan2(0 - (n % 2).float(), -1 - n.abs()),
    "logic in place": lambda x, n: (n % 3).logical_not_(),
    "a table of rows": lambda x, n: x + PER_ROW,
    "writes": written_into_a_constant,
    "masks": written_under_a_mask,
    "rings": written_into_a_ring,
    "losses": losses,
    "one hot": lambda x, n: F.one_hot(n % 3, 3) + F.one_hot((x > 0).long(), num_classes=3).sum(1),
    "buckets": lambda x, n: (
        torch.bucketize(x, EDGES)
        + 5 * torch.bucketize(x.round(), COLUMNS.flip(0), right=True)
        + 25 * torch.bucketize(n, EDGES + 0.5, out_int32=True)[:, None]
    ),
    "shifts": lambda x, n: torch.stack([n << 2, 1 << n, n << (n * 16), n.int() << 30, n << 64], 1),
    "shifts to the right": lambda x, n: torch.stack([n >> 1, 99 >> n, n >> (n * 16), n.int() >> 40], 1),
    "sorting": lambda x, n: torch.cat(
        [*x.sort(1), *x.round().sort(descending=True, stable=True), (x > 0).long().argsort(stable=True)], 1
    ),
}
ACROSS_ROWS = {
    "mean": lambda x, n: x - x.mean(0),
    "first row": lambda x, n: x - x[:1],
    "transposed": lambda x, n: x.T + 1,
    "along columns": lambda x, n: x + n,
    "rolled": lambda x, n: x[n % 4],
    "branch": lambda x, n: x if n.sum() > 0 else -x,
    "through NumPy": lambda x, n: torch.tensor(x.numpy() * 2),
    "through a list": lambda x, n: x * torch.tensor([x[0, 0], 1, 1, 1]),
    "row by row": lambda x, n: torch.FloatTensor([row[0] for row in x]),
    "a mean loss": lambda x, n: x + F.huber_loss(x, x.flip(1)),
    "sorted rows": lambda x, n: x.sort(0).values,
    "columns of other rows": lambda x, n: x[torch.arange(4).flip(0), n % 4],
    "caught": with_a_fallback,
    "other state": lambda x, n: x + torch.arange(16.0).view(4, 4),
    "unknown option": lambda x, n: torch.div(x, 0.3, rounding_mode="floor"),
}


def inputs(count, seed):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(count, 4, generator=generator)
    x[4:7, 0] = torch.tensor([math.nan, math.inf, -math.inf])[: max(0, count - 4)]
    return x, torch.randint(-5, 6, (count,), generator=generator)


def checked(functions, count):
    kernel = Compiled(functions, *inputs(count, 0), threads=2)
    for seed in range(3):
        given = inputs(count, seed)
        expected = {name: function(*given) for name, function in functions.items()}
        torch.testing.assert_close(kernel(*given), expected, equal_nan=True)
    return kernel


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_compiled_and_gives_what_torch_does(name):
    assert not checked({name: FUNCTIONS[name]}, 21).obstacles


def test_a_ring_is_compiled_for_a_single_row():
    assert not checked({"rings": written_into_a_ring}, 1).obstacles


@pytest.mark.parametrize("name", ACROSS_ROWS)
def test_what_one_row_cannot_stand_for_stays_with_torch(name):
    """With as many environments as columns, where shapes alone would not tell."""
    assert checked({name: ACROSS_ROWS[name]}, 4).obstacles


@pytest.mark.parametrize("draw", [random.random, np.random.rand, lambda: torch.rand(())])
def test_a_draw_from_another_generator_is_not_frozen(draw):
    kernel = Compiled({"drawn": lambda x: x * draw()}, x := torch.ones(3))
    assert kernel(x)["drawn"][1] != kernel(x)["drawn"][1]


def test_the_normal_quantile_is_torchs():
    uniforms = torch.cat([torch.logspace(-7.2, -0.3, 500), 1 - torch.logspace(-7.2, -0.3, 500)])
    kernel = Compiled({"normal": torch.special.ndtri}, uniforms)
    expected = torch.special.ndtri(uniforms.double()).float()
    torch.testing.assert_close(kernel(uniforms)["normal"], expected, rtol=1e-5, atol=1e-6)
    assert not kernel.obstacles


def test_state_changes_once_and_only_in_the_rows_of_the_mask():
    counts = torch.zeros(11, 2, dtype=torch.int32)

    def count(ids):
        counts[ids] = counts[ids] + torch.tensor([1, 10], dtype=torch.int32)

    compiler = fuse.Compiler(fuse.Memory(rows := torch.arange(11), lambda: [counts]), 1, fuse.Scope())
    phase = compiler.phase([fuse.Stage("count", count)], is_masked=True)
    phase((rows == 2) | (rows == 9))
    phase(rows == 9)
    assert counts[:, 1].tolist() == [0, 0, 10, 0, 0, 0, 0, 0, 0, 20, 0] and not compiler.left_to_torch
