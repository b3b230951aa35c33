import numpy as np
import pytest
from compiled import run_compiled

from abreast.jit.flow import leave_unless, loop
from abreast.jit.functions import acute_angle, power, sincos
from abreast.jit.memory import Variable
from abreast.jit.values import where


def compute(function, inputs, size=1, width=None):
    return run_compiled(lambda x: {"y": function(*x)}, [inputs], {"y": size}, width)["y"]


def test_sine_and_cosine_hold_after_many_turns():
    angles = np.random.default_rng(0).uniform(-1e5, 1e5, (999, 1))
    np.testing.assert_allclose(
        compute(sincos, angles, 2), np.hstack([np.sin(angles), np.cos(angles)]), atol=1e-6
    )


def test_the_angle_of_two_sides():
    sides = np.random.default_rng(0).uniform(0, 1, (999, 2)).astype(np.float32)
    np.testing.assert_allclose(compute(acute_angle, sides)[:, 0], np.arctan2(*sides.T), atol=1e-6)


def test_a_power_with_a_run_time_exponent():
    pairs = np.random.default_rng(0).uniform([0, 1], [1, 6], (999, 2)).astype(np.float32)
    np.testing.assert_allclose(compute(power, pairs)[:, 0], np.power(*pairs.T), atol=1e-6)


@pytest.mark.parametrize("width", [4, 8, 16])
def test_each_lane_loops_as_long_as_it_needs(width):
    def halvings(x):
        value, count = Variable(x), Variable(0.0)
        with loop(100):
            leave_unless(large := value.value > 1)
            value.value, count.value = (
                where(large, value.value / 2, value.value),
                count.value + where(large, 1.0, 0.0),
            )
        return count.value

    exponents = np.random.default_rng(0).permutation(21)[:, None]
    np.testing.assert_array_equal(compute(halvings, 2.0**exponents, width=width), exponents)


def test_python_cannot_branch_on_a_lane():
    with pytest.raises(TypeError, match="unknown at compile time"):
        compute(lambda x: 1.0 if x > 0 else 0.0, np.zeros((1, 1)))
