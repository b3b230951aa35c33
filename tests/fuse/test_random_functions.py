"""Chains of operations drawn at random, over every type, against torch."""

import functools
import math
import operator
import random

import pytest
import torch
from fusing import Compiled

TYPES = [torch.float32, torch.float64, torch.int64, torch.int32, torch.bool]
NUMBERS = [0, 1, -1, 2, 3, True, 0.0, -0.0, 0.5, -2.5, 1e-3, math.inf]
OF_ONE = "neg abs sign floor ceil round relu square isnan isfinite logical_not bitwise_not nan_to_num signbit"
OF_TWO = "add sub mul div remainder floor_divide maximum minimum lt le eq ne logical_and logical_xor"
OF_TWO += " bitwise_and bitwise_or clamp_min clamp_max"
ALONG = "sum amax amin any all argmax prod"


def inputs(seed):
    """Small halves, so that results are exact and ties are common, and the special values."""
    generator = torch.Generator().manual_seed(seed)
    halves = torch.randint(-6, 7, (len(TYPES), 40, 3), generator=generator) / 2
    tensors = [values.to(dtype) for values, dtype in zip(halves, TYPES, strict=True)]
    for floats in tensors[:2]:
        floats[torch.randperm(40, generator=generator)[:4], 0] = floats.new_tensor(
            [math.nan, math.inf, -math.inf, -0.0]
        )
    return tensors


def cast(x, dtype):
    """A float that no whole number can hold becomes whatever the CPU makes of it."""
    return (x.nan_to_num(0, 9, -9).clamp(-99, 99) if x.is_floating_point() else x).to(dtype)


def random_step(rng):
    other = operator.itemgetter(rng.randrange(len(TYPES)))
    one, two, along = (rng.choice(names.split()) for names in (OF_ONE, OF_TWO, ALONG))
    number, dtype = rng.choice(NUMBERS), rng.choice(TYPES)
    arithmetic = rng.choice([operator.add, operator.sub, operator.mul, operator.truediv, operator.gt])
    return rng.choice(
        [
            lambda x, given: getattr(torch, one)(x),
            lambda x, given: getattr(torch, two)(x, other(given)),
            lambda x, given: getattr(torch, two)(other(given), x),
            lambda x, given: getattr(x, two)(number),
            lambda x, given: getattr(x.clone(), f"{two}_")(other(given)),
            lambda x, given: getattr(x.clone(), f"{one}_")(),
            lambda x, given: arithmetic(number, x),
            lambda x, given: getattr(x, along)(1, keepdim=True).expand(-1, 3),
            lambda x, given: torch.where(other(given) > 0, x, number),
            lambda x, given: cast(x, dtype),
        ]
    )


def chain(first, steps, *given):
    return functools.reduce(lambda x, step: step(x, given), steps, given[first])


def random_function(rng):
    while True:
        function = functools.partial(chain, rng.randrange(len(TYPES)), [random_step(rng) for _ in range(3)])
        try:
            for seed in range(2):
                function(*inputs(seed))
            return function
        except (RuntimeError, TypeError, AttributeError):  # Torch has no such operation for these types.
            continue


@pytest.mark.parametrize("seed", range(4))
def test_each_gives_exactly_what_torch_does(seed):
    rng = random.Random(seed)
    functions = {f"function {i}": random_function(rng) for i in range(40)}
    kernels = {name: Compiled({name: function}, *inputs(0)) for name, function in functions.items()}
    for name, kernel in kernels.items():
        expected = {name: functions[name](*inputs(1))}
        torch.testing.assert_close(kernel(*inputs(1)), expected, rtol=1e-6, atol=0, equal_nan=True)
    assert sum(not kernel.obstacles for kernel in kernels.values()) >= 20
