"""Whole steps against MuJoCo."""

import dataclasses

import numpy as np
import pytest
from oracle import assert_close, random_states, scene, stepped, stepped_on
from random_models import EVERY, EXACT, ROUND, random_model

from abreast.arena import Request
from abreast.jit.codegen import Target
from abreast.lanes.build import step_kernel
from abreast.scene import load_model

BOX = '<body pos="0 0 .1"><freejoint/><geom type="box" size=".1 .07 .05"/></body>'


def assert_steps_match(model, **options):
    states = random_states(model, 37, **options)
    expected, actual = stepped(model, states, 4), stepped_on("lanes", model, states, 4)
    assert_close(actual[0], expected[0], what="qpos")
    assert_close(actual[1], expected[1], what="qvel")


@pytest.mark.parametrize("seed", range(8))
def test_a_random_model(seed):
    assert_steps_match(random_model(seed))


@pytest.mark.parametrize(
    ("seed", "shapes"), [(100, ROUND), (101, ROUND), (102, ROUND), (200, EXACT), (201, EXACT)]
)
def test_a_random_model_whose_bodies_collide(seed, shapes):
    assert_steps_match(random_model(seed, shapes))


@pytest.mark.parametrize(
    ("seed", "ground"), [(300, "plane"), (301, "plane"), (500, "boxes"), (701, "hfield")]
)
def test_a_random_model_of_every_shape(seed, ground):
    """Where cylinders, ellipsoids and meshes touch is not unique, so these get the convex bounds."""
    model = random_model(seed, EVERY, ground)
    states = random_states(model, 64)
    assert_close(stepped_on("lanes", model, states, 4)[1], stepped(model, states, 4)[1], typical=1e-4)


def test_more_couplings_than_the_low_rank_step_takes():
    beads = "".join(f'<geom size=".05" pos="{x / 10} 0 0" conaffinity="1"/>' for x in range(6))
    rows = "".join(f'<body pos="0 0 {height}"><freejoint/>{beads}</body>' for height in (0.045, 0.13))
    assert_steps_match(scene(rows), spread=0.03, settle=4)


def pair_of_rods(second):
    rod = '<freejoint/><geom type="capsule" size=".05 .2" zaxis="1 0 0" conaffinity="1" name="{}"/>'
    sensors = "".join(
        f'<contact name="{i}" {which} num="2" data="found force dist pos normal tangent"/>'
        for i, which in enumerate(
            ['geom1="a" geom2="b"', 'geom1="b" geom2="a"', 'geom1="rock"', 'geom1="b" geom2="rock"']
        )
    )
    rock = '<geom name="rock" size=".05" pos=".15 .05 1.16" conaffinity="1"/>'
    bodies = f'<body pos="0 0 1">{rod.format("a")}</body><body pos="{second}">{rod.format("b")}</body>{rock}'
    return scene(bodies, rest=f"<sensor>{sensors}</sensor>")


@pytest.mark.parametrize("spread", [0, 0.5])
def test_sensors_see_contacts_between_bodies_from_either_side(spread):
    """Without any spread the rods are parallel, and touch at two points."""
    model = pair_of_rods(".1 0 1.09")
    states = random_states(model, 40, spread=spread, settle=3)
    if not spread:
        states[0][:] = model.qpos0
    expected, actual = stepped(model, states, 1)[2], stepped_on("lanes", model, states, 1)[2]
    assert np.median(expected[:, 0]) == (1 if spread else 2)
    assert_close(actual, expected, typical=5e-5)


def test_a_row_is_the_same_whether_or_not_its_neighbours_need_the_dense_solve():
    model = random_model(101, ROUND)
    states = random_states(model, 24)
    together = stepped_on("lanes", model, states, 8)[1]
    alone = [stepped_on("lanes", model, [x[[row]] for x in states], 8)[1][0] for row in range(24)]
    np.testing.assert_array_equal(alone, together)


def test_a_row_is_the_same_however_many_couplings_its_neighbours_have():
    ball = '<body pos="{} 0 .1"><freejoint/><geom size=".1" conaffinity="1" condim="1"/></body>'
    model = scene("".join(ball.format(0.19 * i) for i in range(4)))
    states = random_states(model, 32, spread=0.5, settle=3)
    together = stepped_on("lanes", model, states, 20)[1]
    alone = [stepped_on("lanes", model, [x[[row]] for x in states], 20)[1][0] for row in range(32)]
    np.testing.assert_array_equal(alone, together)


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


@pytest.mark.parametrize(
    ("triple", "magic"), [("aarch64-linux-gnu", b"\x7fELF"), ("arm64-apple-macosx", b"\xcf\xfa\xed\xfe")]
)
def test_a_kernel_cross_compiles_for_aarch64(triple, magic):
    code = step_kernel(random_model(701, EXACT, "hfield"), Request(), Target(triple, "generic", "+neon", 4))
    processor = code[18] == 183 if magic == b"\x7fELF" else code[4:8] == b"\x0c\0\0\x01"
    assert code.startswith(magic) and processor
