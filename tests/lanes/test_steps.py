"""Whole steps against MuJoCo."""

import dataclasses

import numpy as np
import pytest
from oracle import assert_close, random_states, scene, stepped, stepped_on
from random_models import random_model

from abreast.lanes.jit.codegen import Target
from abreast.scene import load_model

BOX = '<body pos="0 0 .1"><freejoint/><geom type="box" size=".1 .07 .05"/></body>'


def assert_steps_match(model, **options):
    states = random_states(model, 37, **options)
    expected, actual = stepped(model, states, 4), stepped_on("lanes", model, states, 4)
    assert_close(actual[0], expected[0], what="qpos")
    assert_close(actual[1], expected[1], what="qvel")


@pytest.mark.parametrize("seed", range(12))
def test_a_random_model(seed):
    assert_steps_match(random_model(seed))


def test_the_go2():
    assert_steps_match(load_model("go2"), spread=0.5)


@pytest.mark.parametrize("width", [4, 8, 16])
def test_every_vector_width(monkeypatch, width):
    target = dataclasses.replace(Target.host(), width=width)
    monkeypatch.setattr(Target, "host", lambda: target)
    assert_steps_match(scene(BOX))


def test_a_contact_too_stiff_for_single_precision():
    leg = """
        <body pos="0 0 .9"><freejoint/><geom size=".2" mass="40"/>
          <body pos="0 0 -.85"><joint axis="0 1 0"/><geom type="box" size=".05 .03 .01" mass=".02"/></body>
        </body>"""
    floor = 'priority="1" solimp=".9999 .9999 .001" solref=".004 1"'
    assert_steps_match(scene(leg, floor, 'cone="elliptic" impratio="100" tolerance="1e-14"'), spread=0.1)


def test_a_scene_in_which_nothing_moves():
    qpos, *_ = stepped_on("lanes", scene(), [np.zeros((3, 0))] * 3, 2)
    assert qpos.shape == (3, 0)
