"""Compiled sines, logarithms and their kin against torch, over every size of number and every special one."""

import itertools
import math
import platform

import numpy as np
import pytest
import torch
from fusing import Compiled

from abreast.jit.codegen import Target

OF_ONE = ["exp", "expm1", "tanh", "log", "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "floor"]
FUNCTIONS = {
    **{name: lambda x, y, name=name: getattr(torch, name)(x) for name in OF_ONE},
    "atan2": torch.atan2,
    "hypot": torch.hypot,
}
POWERS = {"pow": torch.pow, "x ** 2.5": lambda x, y: x**2.5, "2 ** x": lambda x, y: 2**x}
SPECIAL = [0, 1e-320, 1e-42, 0.5, 1, 2, 3, math.pi / 2, math.pi, 88.7, 709.7, 745, 2**20, 2**24 - 1, 2**53]
SPECIAL += [3.4e38, 1.7e308, math.inf, math.nan]


@pytest.fixture(params=["this CPU", "SSE2 alone"])
def target(request, monkeypatch):
    if request.param == "SSE2 alone":
        if platform.machine() not in ("x86_64", "AMD64"):
            pytest.skip("SSE2 is x86's")
        oldest = Target(Target.host().triple, "x86-64", "+sse2", 4)
        monkeypatch.setattr(Target, "host", lambda: oldest)


def pairs(dtype):
    random = np.random.default_rng(0)
    largest = math.log10(torch.finfo(dtype).max)
    drawn = [10 ** random.uniform(-span, span, (3000, 2)) for span in (1, 3, 9, largest)]
    drawn.append(1 + random.normal(size=(1000, 2)) * 10 ** random.uniform(-16, 0, (1000, 2)))
    signed = np.concatenate(drawn) * random.choice([-1, 1], (13000, 2))
    special = [sign * float(x) for x in SPECIAL for sign in (1, -1)]
    both = np.concatenate([list(itertools.product(special, special)), signed])
    return torch.tensor(both).to(dtype).T.contiguous()


def compiled(functions, x, y):
    kernel = Compiled(functions, x, y)
    results = kernel(x, y)
    assert not kernel.obstacles
    return results


def assert_equal_to_rounding(actual, expected, name, ulps):
    limits = torch.finfo(actual.dtype)
    tolerances = {"rtol": ulps * limits.eps, "atol": ulps * limits.eps * limits.tiny}
    torch.testing.assert_close(actual, expected, equal_nan=True, msg=lambda x: f"{name}: {x}", **tolerances)
    assert torch.equal(actual.signbit()[expected == 0], expected.signbit()[expected == 0]), name


def test_single_precision_is_correct_to_the_last_place(target):
    x, y = pairs(torch.float32)
    functions = FUNCTIONS | POWERS
    for name, actual in compiled(functions, x, y).items():
        assert_equal_to_rounding(actual, functions[name](x.double(), y.double()).float(), name, ulps=1)


def test_double_precision_is_correct_to_a_few_places(target):
    x, y = pairs(torch.float64)
    for name, actual in compiled(FUNCTIONS, x, y).items():
        assert_equal_to_rounding(actual, FUNCTIONS[name](x, y), name, ulps=4)


def test_the_double_nearest_to_any_right_angle_keeps_thirteen_digits():
    x = torch.tensor([6381956970095103 * 2.0**797], dtype=torch.float64)
    actual = compiled({"cos": FUNCTIONS["cos"]}, x, x)["cos"]
    assert actual.item() == pytest.approx(-4.687165924254628e-19, rel=1e-13, abs=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_remainder_is_exact(target, dtype):
    x, y = pairs(dtype)
    divisors = {str(divisor): divisor for divisor in (1.0, 0.3, math.tau, 1e-30, 1e30)}
    functions = {name: lambda x, y, divisor=divisor: x % divisor for name, divisor in divisors.items()}
    for name, actual in compiled(functions, x, y).items():
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(actual, np.remainder(x.numpy(), divisors[name]))


def test_powers_that_torch_takes_for_roots_and_reciprocals():
    x, y = pairs(torch.float64)
    functions = {str(n): lambda x, y, n=n: x**n for n in (0.5, -0.5, -1, -2)}
    for name, actual in compiled(functions, x, y).items():
        assert_equal_to_rounding(actual, functions[name](x, y), name, ulps=2)


def test_any_other_power_in_double_precision_stays_with_torch():
    x = torch.arange(2.0, 5.0, dtype=torch.float64)
    kernel = Compiled({"power": lambda x: x**1.5}, x)
    assert torch.equal(kernel(x)["power"], x**1.5)
    assert "double precision" in kernel.obstacles["power"]
