"""A scan reads the height at which a dropped ball rests, whatever the floor is made of."""

import mujoco
import numpy as np
import pytest
import torch

import abreast
from abreast.env import Randomise, Reward, Task, Uniform
from abreast.scan import HeightScan, Lidar
from abreast.scene.editing.floor import add_floor
from abreast.scene.terrain import Noise, Slopes, Stairs, Steps, Terrain, Waves

RADIUS = 0.002
PLACES = [(0.03, 0.02), (0.21, -0.13), (-0.33, 0.17), (2.9, 0.06)]
# A cup: its rim is at 0.3, and the middle of its top is dented down to 0.1.
ASSETS = """<asset>
  <mesh name="cup" vertex="-1 -1 .3  1 -1 .3  1 1 .3  -1 1 .3  0 0 .1  0 0 -.5"
    face="0 1 4  1 2 4  2 3 4  3 0 4  1 0 5  2 1 5  3 2 5  0 3 5"/>
  <hfield name="hills" nrow="3" ncol="3" size="1 1 .2 .1" elevation="0 .5 .2  .7 1 0  .1 .3 .9"/>
</asset>"""
SLAB = 'name="slab" type="box" size="1 1 .2"'


def world(ground, contact="", ball=""):
    """The ball can only fall, so it rests on a slope too."""
    return mujoco.MjSpec.from_string(f"""<mujoco><option timestep=".0005"/>{ASSETS}
      <default><geom condim="1" solref=".002 1"/></default><worldbody>
      <body name="ball" pos="0 0 1.5"><joint type="slide" axis="0 0 1" damping="9"/>
        <geom name="ball" size="{RADIUS}" mass="1" {ball}/></body>
      {ground}</worldbody><contact>{contact}</contact></mujoco>""")


def rests_at(model, place):
    model.body("ball").pos[:2] = place
    mujoco.mj_step(model, data := mujoco.MjData(model), 5000)
    return data.body("ball").xpos[2] - RADIUS


def assert_scan_reads_where_it_rests(spec):
    model = spec.compile()
    read = HeightScan(model, PLACES)(torch.zeros(3))
    np.testing.assert_allclose(read, [rests_at(model, place) for place in PLACES], atol=2e-3)
    return read


@pytest.mark.parametrize(
    ("ground", "contact"),
    [
        ('<geom type="sphere" size=".6"/><geom type="capsule" size=".2 .5" pos="3 0 0" euler="0 70 0"/>', ""),
        ('<geom type="ellipsoid" size="1 .7 .3" euler="9 0 30"/><geom type="cylinder" size=".3 .4"/>', ""),
        ('<geom type="mesh" mesh="cup"/>', ""),
        ('<body pos="0 .1 .2" euler="8 5 40"><geom type="mesh" mesh="cup" rgba="0 0 0 0"/></body>', ""),
        ('<geom type="hfield" hfield="hills" euler="0 0 25"/>', ""),
        ('<geom type="hfield" hfield="hills" euler="10 0 0"/>', ""),
        ('<geom type="plane" size=".1 .1 1" euler="0 -22 0"/><geom size=".1"/>', ""),
        (f'<body pos="0 0 .1" euler="0 12 0"><body euler="5 0 0"><geom {SLAB} group="4"/></body></body>', ""),
        (f'<body mocap="true" pos="0 0 .1"><geom {SLAB}/></body>', ""),
        (f'<geom {SLAB} contype="2" conaffinity="2"/>', ""),
        (f'<geom {SLAB} contype="0" conaffinity="0"/>', '<pair geom1="slab" geom2="ball"/>'),
        (f'<body name="table"><geom {SLAB}/></body>', '<exclude body1="table" body2="ball"/>'),
    ],
)
def test_any_geom_can_be_the_floor(ground, contact):
    assert_scan_reads_where_it_rests(
        world('<geom type="plane" size=".5 .5 1" pos="0 0 -.2"/>' + ground, contact)
    )


def heights_of(terrain, places):
    terrain.add_to(spec := mujoco.MjSpec())
    mujoco.mj_forward(model := spec.compile(), data := mujoco.MjData(model))
    return np.array(
        [9 - mujoco.mj_ray(model, data, [*at, 9], [0, 0, -1], None, 1, -1, None) for at in places]
    )


@pytest.mark.parametrize(
    ("kind", "place", "height"),
    [
        (Slopes(grade=(-0.3, 0)), (1.43, 0.02), -0.3 * 0.53),
        (Waves(height=(-0.1, 0)), (1.0001, 1.0002), -0.1),
        (Noise(height=(0, 0.1)), (1.43, 0.02), 0),
        (Stairs(rise=(0, 0.1)), (2, 0), 0),
        (Stairs(rise=(0.2, 0), tread=0.3875), (3.99, 0), 0.2),
        (Steps(height=(0.004, 0), width=4), (1, 1), 0.004),
    ],
)
def test_a_tile_is_as_asked_at_the_ends_of_its_options_and_leaves_its_neighbour_alone(kind, place, height):
    terrain = Terrain([kind, Waves(height=(0.2, 0.2))], levels=2)
    own, next_ = terrain.middles[0]
    places = np.add([own, next_, next_], [place, (1.0001, 1.0002), (0.0001, 0.0002)])
    np.testing.assert_allclose(heights_of(terrain, places), [height, 0.2, 0], atol=1e-4)


def test_a_ball_rests_in_ground_that_dips_where_the_scan_says():
    Terrain([Noise(height=(-0.03, 0))], levels=1).add_to(spec := world(""))
    assert (assert_scan_reads_where_it_rests(spec) < 0).all()


class Boxes:
    def __init__(self, *corners):
        self.corners = corners

    def boxes(self, difficulty, rng):
        return np.array([self.corners])


class Pit(Boxes):
    def heights(self, x, y, difficulty, rng):
        return np.where(abs(x) < 2, self.corners[2], 0)


def test_a_kind_may_have_both_heights_and_boxes():
    terrain = Terrain([Pit(0, 0, -0.4, 1, 1, -0.1)], levels=1)
    np.testing.assert_allclose(heights_of(terrain, [(0.52, 0.53), (-0.52, 0.53)]), [-0.1, -0.4], atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (lambda: Slopes(grade=0.2), "two numbers"),
        (lambda: Noise(height=(0, np.nan)), "two numbers"),
        (lambda: Waves(length=0.1), "0.2 m or more"),
        (lambda: Stairs(rise=(-0.1, 0.1)), "negative"),
        (lambda: Stairs(tread=0.5), "does not fit its tile"),
        (lambda: Steps(width=5), "at most 4 m"),
        (lambda: Boxes(0, 0, -0.3, 1, 1, -0.1), "buried"),
        (lambda: Boxes(1, 0, 0, 0, 1, 1), "lowest corner"),
        (lambda: Pit(0, 0, np.nan, 1, 1, 1), "not all finite"),
    ],
)
def test_ground_that_cannot_be_built_is_refused(kind, cause):
    with pytest.raises(ValueError, match=cause):
        Terrain([kind()], levels=2).add_to(mujoco.MjSpec())


def test_ground_that_comes_out_otherwise_is_reported(caplog):
    Terrain([Waves(height=(-0.1, 0), length=0.3)], levels=1).add_to(
        world('<geom type="plane" size="0 0 1"/>')
    )
    assert "only 56% of their height" in caplog.text and "plane may cover it" in caplog.text


@pytest.mark.parametrize("add", [add_floor, *(Terrain([kind], 1).add_to for kind in (Slopes(), Stairs()))])
@pytest.mark.parametrize(("contype", "conaffinity"), [(1, 0), (0, 1), (2, 3), (2, 2)])
def test_our_ground_holds_what_mujocos_floor_does_and_names_the_rest(add, contype, conaffinity, caplog):
    add(spec := world("", ball=f'contype="{contype}" conaffinity="{conaffinity}"'))
    has_landed = abs(rests_at(spec.compile(), PLACES[0])) < 2e-3
    assert has_landed == ((contype, conaffinity) != (2, 2)) == ("is odd: ball" not in caplog.text)


def test_bodies_that_land_on_different_ground_are_told_apart(caplog):
    ghost = '<body name="ghost"><freejoint/><geom size=".1" contype="2" conaffinity="2"/></body>'
    spec = world(f'<geom type="plane" size="0 0 1" conaffinity="3"/><geom {SLAB}/>{ghost}')
    own = [HeightScan(spec, [(0, 0)], body=body)(torch.zeros(3)).item() for body in ("ball", "ghost")]
    assert own == pytest.approx([0.2, 0]) and not caplog.text
    HeightScan(spec, [(0, 0)])
    assert "'slab', which only some bodies can land on" in caplog.text


def test_a_margin_that_holds_things_up_is_reported(caplog):
    model = world(f'<geom {SLAB} margin=".05"/>').compile()
    HeightScan(model, [(0, 0)])
    assert rests_at(model, (0, 0)) == pytest.approx(0.25, abs=2e-3) and "0.05 m above" in caplog.text


@pytest.mark.parametrize("shape", ['type="box" size="1 1 .3"', 'type="mesh" mesh="cup"'])
@pytest.mark.parametrize("param", ["geom_pos", "body_pos", "mocap"])
def test_with_a_sim_each_row_reads_its_own_ground(shape, param, caplog):
    spec = world(
        f'<body name="lift" mocap="{str(param == "mocap").lower()}"><body><geom {shape}/></body></body>'
    )
    scan = HeightScan(spec, [(0, 0), (5, 0)])
    with abreast.Sim(spec, 2, "mujoco", threads=1, params={param} - {"mocap"}) as sim:
        if param == "mocap":
            sim.set_mocap("lift", [[0, 0, 0.25]], ids=[1])
        else:
            values = sim.param(param).clone()
            values[1, -1 if param == "geom_pos" else -2, 2] += 0.25
            sim.reset(params={param: values})
        read = scan(torch.zeros(2, 3), sim=sim)
        np.testing.assert_allclose(read, [[0.3, -1], [0.55, -1]], atol=1e-6)
        assert not caplog.text
        scan(torch.zeros(2, 3))
        assert "sim=env.sim" in caplog.text


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("varied", "follows"), [("slab", True), ("slab", False), ("ball", False)])
def test_a_task_follows_randomised_ground_or_is_told(compiled, varied, follows, caplog):
    spec = world(f"<geom {SLAB}/>")
    scan = HeightScan(spec, [(0, 0)])
    spec.joints[0].name = "fall"
    spec.add_actuator(target="fall", trntype=mujoco.mjtTrn.mjTRN_JOINT)

    def ground(env):
        return scan(env.sim.qpos.repeat(1, 3), sim=env.sim if follows else None)

    task = Task(
        scene=spec,
        substeps=1,
        episode_seconds=1,
        observations={"actor": {"ground": ground}},
        rewards={"height": Reward(lambda env: env.sim.qpos[:, 0])},
        randomise={
            "size": Randomise(("geom_size", 2 * (varied == "slab")), "set", Uniform(0.3, 0.5), varied)
        },
    )
    with abreast.make(task.compiled() if compiled else task, 3, "mujoco", threads=1) as env:
        read = env.step(torch.zeros(3, 1)).obs["actor"][:, 0]
        tops = env.sim.param("geom_size")[:, env.sim.model.geom("slab").id, 2]
    is_told = "varies the geom_size of geom 'slab'" in caplog.text
    assert is_told == (varied == "slab" and not follows) != torch.allclose(read, tops)


@pytest.mark.parametrize(
    ("looks", "is_seen"),
    [
        ('group="2" contype="0" conaffinity="0"', True),
        ('group="3"', False),
        ('rgba="1 1 1 0"', False),
        ('material="glass"', False),
        ('material="glass" rgba="1 0 0 1"', True),
        ('material="paint" rgba="1 0 0 0"', False),
    ],
)
def test_a_lidar_sees_what_mujoco_draws(looks, is_seen):
    model = mujoco.MjModel.from_xml_string(f"""<mujoco>
      <asset><material name="glass" rgba="1 1 1 0"/><material name="paint"/></asset><worldbody>
      <geom size=".5" pos="2 0 0" {looks}/><body name="eye"><freejoint/><geom size=".1"/></body>
      </worldbody></mujoco>""")
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    drawn = mujoco.MjvScene(model, 9)
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, mujoco.MjvCamera(), 1, drawn)
    assert any(geom.rgba[3] for geom in drawn.geoms[: drawn.ngeom]) == is_seen
    with abreast.Sim(model, 1, "mujoco", threads=1, bodies=["eye"]) as sim:
        assert Lidar(sim, "eye", [(1, 0, 0)], reach=4)().item() == pytest.approx(1.5 if is_seen else 4)
