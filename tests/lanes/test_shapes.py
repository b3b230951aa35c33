"""Every pair of shapes, in many poses, against MuJoCo."""

import itertools

import mujoco
import numpy as np
import pytest
from mujoco import rollout as theirs
from oracle import assert_close, errors, scene, stepped, stepped_on

from abreast import rollout as ours

FORMS = {
    "sphere": 'size=".1"',
    "capsule": 'size=".07 .1"',
    "ellipsoid": 'size=".14 .1 .07"',
    "cylinder": 'size=".1 .08"',
    "box": 'size=".12 .09 .07"',
    "mesh": 'mesh="stone"',
}
STONE = " ".join(map(str, np.random.default_rng(0).uniform(-0.13, 0.13, 60)))


@pytest.mark.parametrize("pair", list(itertools.combinations_with_replacement(FORMS, 2)), ids="-".join)
def test_two_shapes_push_each_other_as_in_mujoco(pair):
    geoms = [f'<geom type="{shape}" {FORMS[shape]} conaffinity="1"/>' for shape in pair]
    model = scene(
        f'<body pos="0 0 1">{geoms[0]}</body><body><freejoint/>{geoms[1]}</body>',
        option='gravity="0 0 0"',
        rest=f'<asset><mesh name="stone" vertex="{STONE}"/></asset>',
    )
    rng = np.random.default_rng(1)
    towards, quats = (
        x / np.linalg.norm(x, axis=1, keepdims=True) for x in (rng.normal(size=(96, n)) for n in (3, 4))
    )
    states = [
        np.hstack([[0, 0, 1] + rng.uniform(0.17, 0.23, (96, 1)) * towards, quats]),
        np.zeros((96, 6)),
        np.zeros((96, 0)),
    ]
    expected = stepped(model, states, 1)[1]
    actual, touching = stepped_on("lanes", model, states, 1)[1], expected.any(1)
    assert touching.sum() > 20 and errors(actual[~touching], expected[~touching]).max(initial=0) < 1e-2
    is_unique = not {"ellipsoid", "cylinder", "mesh"} & {*pair}
    assert_close(actual[touching], expected[touching], 1e-5 if is_unique else 1e-3)


@pytest.mark.parametrize(
    ("below", "above", "tilts"),
    [
        ('type="plane" size="1 1 1"', 'type="cylinder" size=".05 .05"', [1e-10, 1e-8, 5e-7]),
        ('type="cylinder" size=".2 .05" pos="0 0 -.05"', 'type="box" size=".05 .05 .05"', [0.0894, 0.0895]),
    ],
    ids=["a cylinder that stands almost upright", "the tilt at which a face stops lying flat"],
)
def test_contacts_change_at_the_same_tilt_as_in_mujoco(below, above, tilts):
    model = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody><geom {below}/><body><freejoint/><geom {above}/></body></worldbody></mujoco>"
    )
    model.opt.tolerance = 1e-14
    states = np.tile([0, 0, 0, 0.04, 0, 0, 0, 0, 0.3, 0, 0, 0, 0, 0], (len(tilts), 1))
    for state, tilt in zip(states, tilts, strict=True):
        mujoco.mju_axisAngle2Quat(state[4:8], np.array([0.8, 0.6, 0]), tilt)
    actual, expected = (x.rollout(model, mujoco.MjData(model), states, nstep=1)[0] for x in (ours, theirs))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)
