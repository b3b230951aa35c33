"""Rangefinders against MuJoCo's, among every kind of geom."""

import numpy as np
import pytest
from oracle import scene, stepped, stepped_on

STONE = " ".join(map(str, np.random.default_rng(0).uniform(-0.6, 0.6, 60)))
HILLS = " ".join(map(str, np.random.default_rng(1).uniform(0, 1, 30)))
ASSETS = f"""<asset><mesh name="stone" vertex="{STONE}"/>
    <hfield name="hills" nrow="5" ncol="6" size=".8 .7 .3 .2" elevation="{HILLS}"/></asset>"""
TARGETS = {
    "plane": 'size=".8 .6 1"',
    "sphere": 'size=".5"',
    "capsule": 'size=".4 .3"',
    "ellipsoid": 'size=".7 .5 .4"',
    "cylinder": 'size=".5 .3"',
    "box": 'size=".6 .4 .3"',
    "mesh": 'mesh="stone"',
    "hfield": 'hfield="hills"',
}
GHOST = 'contype="0" conaffinity="0"'
SCANNER = f"""<body><freejoint/><geom size=".1" {GHOST}/>
    <site name="ahead"/><site name="aside" pos=".02 0 0" euler="1 .5 0"/></body>"""


def scanned(target, data="dist"):
    """Our readings and MuJoCo's, from poses around and inside a target that is well above the floor."""
    sensors = "".join(
        f'<rangefinder name="{site}" site="{site}" data="{data}"/>' for site in ("ahead", "aside")
    )
    model = scene(
        SCANNER + target,
        option='gravity="0 0 0"',
        floor='rgba="0 0 0 0"',
        rest=f"{ASSETS}<sensor>{sensors}</sensor>",
    )
    rng, qpos = np.random.default_rng(2), np.tile(model.qpos0, (256, 1))
    quats = rng.normal(size=(256, 4))
    qpos[:, :3] = rng.normal([0, 0, 3], 0.4, (256, 3))
    qpos[:, 3:7] = quats / np.linalg.norm(quats, axis=1, keepdims=True)
    states = [qpos.astype(np.float32), np.zeros((256, model.nv)), np.zeros((256, 0))]
    return stepped_on("lanes", model, states, 1)[2], stepped(model, states, 1)[2]


@pytest.mark.parametrize("type_", TARGETS)
def test_a_ray_meets_a_shape_where_it_does_in_mujoco(type_):
    actual, expected = scanned(
        f'<geom type="{type_}" {TARGETS[type_]} pos="0 0 3" euler=".3 .2 .1" {GHOST}/>'
    )
    assert (expected > 0).sum() > 40 and (expected == -1).sum() > 40
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_the_nearest_of_several_moving_shapes_is_read_with_every_field():
    moving = "".join(
        f'<body pos="{x} 0 3"><freejoint/><geom type="{type_}" {TARGETS[type_]} {GHOST}/></body>'
        for x, type_ in ((-0.5, "mesh"), (0, "capsule"), (0.5, "box"), (0.9, "box"))
    )
    np.testing.assert_allclose(*scanned(moving, "dist dir origin point depth"), atol=1e-4)
