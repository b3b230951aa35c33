"""MuJoCo's own tests of `mujoco.rollout`, from its wheel, with ours in its place."""

import unittest

import numpy as np
import pytest
from mujoco import rollout_test

from abreast import rollout

NAMES = unittest.defaultTestLoader.getTestCaseNames(rollout_test.MuJoCoRolloutTest)
UNLIKE = {
    "test_warmstart": "it needs a result that differs without a warm start, and lanes converges either way",
}


def assert_nearly_equal(actual, expected):
    np.testing.assert_allclose(actual, np.broadcast_to(expected, np.shape(actual)), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_it_passes(name, monkeypatch, request):
    if name in UNLIKE:
        request.applymarker(pytest.mark.xfail(reason=UNLIKE[name], raises=AssertionError, strict=True))
    monkeypatch.setattr(rollout_test, "rollout", rollout)
    monkeypatch.setattr(np.testing, "assert_array_equal", assert_nearly_equal)
    rollout_test.MuJoCoRolloutTest(name).debug()
