"""Features together: random scenes from all that lanes accepts, and mixtures that once went wrong."""

import fuzz
import numpy as np
import pytest
from oracle import assert_close, random_states, scene, stepped, stepped_on

from abreast.lanes import precision


def assert_agrees(seed):
    rows, differences = fuzz.compare(seed)
    assert not differences
    assert rows > fuzz.ROWS / 2


@pytest.mark.parametrize("seed", [*range(2, 7), *range(8, 13)])
def test_a_random_mixture_of_features_matches_mujoco(seed):
    assert_agrees(seed)


@pytest.mark.parametrize("seed", range(14, 17))
def test_a_random_mixture_in_double_precision(seed, monkeypatch, tmp_path):
    monkeypatch.setattr(precision, "always_needs_double", lambda _: True)
    monkeypatch.setenv("ABREAST_CACHE", str(tmp_path))
    assert_agrees(seed)


def assert_steps_and_sensors_match(model):
    states = random_states(model, 16, settle=5)
    _, qvel, sensors = stepped(model, states, 2)
    _, our_qvel, our_sensors = stepped_on("lanes", model, states, 2)
    assert np.abs(sensors).max() > 0.1
    assert_close(our_qvel, qvel)
    assert_close(our_sensors, sensors)


def test_an_actuators_sensors_with_actuation_disabled():
    rest = """<actuator><motor name="m" joint="j"/></actuator>
        <sensor><actuatorpos name="pos" actuator="m"/><actuatorvel name="vel" actuator="m"/></sensor>"""
    arm = '<body pos="0 0 1"><joint name="j"/><geom size=".1"/></body>'
    assert_steps_and_sensors_match(scene(arm, rest=rest, flags='actuation="disable"'))


@pytest.mark.parametrize("second", ["{}", "<body>{}</body>"], ids=["same body", "welded body"])
def test_a_pair_on_one_rigid_body_is_listed_and_pushes_nothing(second):
    geoms = '<geom name="a" size=".1"/>' + second.format('<geom name="b" size=".1" pos=".15 0 0"/>')
    rest = """<contact><pair geom1="a" geom2="b"/></contact>
        <sensor><contact name="pair" geom1="a" geom2="b" data="found force"/></sensor>"""
    assert_steps_and_sensors_match(scene(f'<body pos="0 0 .09"><freejoint/>{geoms}</body>', rest=rest))
