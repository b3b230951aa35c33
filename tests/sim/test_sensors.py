import functools

import numpy as np
import pytest
from oracle import assert_close, random_states, scene, stepped, stepped_on

import abreast

ROBOT = """
    <body name="base" pos="0 0 .08"><freejoint/>
      <geom name="hull" type="box" size=".12 .08 .05" pos=".01 .02 0" euler=".1 .2 .3"/>
      <site name="imu" pos=".03 .02 .01" euler=".3 .2 .1"/>
      <site name="box" type="box" size=".1 .2 .2" pos=".1 0 0"/>
      <site name="capsule" type="capsule" size=".1 .1" pos="-.1 0 0"/>
      <site name="cylinder" type="cylinder" size=".13 .1" pos="0 .05 0"/>
      <site name="ellipsoid" type="ellipsoid" size=".2 .1 .12" pos="0 .05 0"/>
      <body name="leg" pos=".15 0 0"><joint name="hip" axis="0 1 0" range="-.2 .2" armature=".01"/>
        <geom name="shin" type="capsule" size=".04" fromto="0 0 0 .2 0 -.05" condim="6"/>
        <body name="foot" pos=".2 0 -.05"><joint name="ankle" type="ball" armature=".01"/>
          <geom name="toe" size=".05" pos=".03 0 0"/><site name="sole" size=".09"/>
        </body>
      </body>
    </body>
    <body name="ball" pos="1 0 .1"><freejoint/><geom size=".1"/><site name="mark" pos=".05 0 0"/></body>"""
FRAMES = ["framepos", "framequat", "framexaxis", "frameyaxis", "framezaxis", "framelinvel", "frameangvel"]
ALL_DATA = 'data="found force torque dist pos normal tangent"'
SENSORS = [
    *(f'{kind} site="imu"' for kind in ("gyro", "velocimeter", "accelerometer", "magnetometer")),
    *(f'{kind} site="sole"' for kind in ("force", "torque")),
    *(f'tendon{kind} tendon="strap"' for kind in ("pos", "vel")),
    'gyro site="imu" cutoff=".5"',
    *(f'{kind} objtype="site" objname="sole"' for kind in [*FRAMES, "framelinacc", "frameangacc"]),
    *(f'{kind} objtype="geom" objname="shin" reftype="site" refname="mark"' for kind in FRAMES),
    *(f'framepos objtype="{type_}" objname="leg"' for type_ in ("body", "xbody")),
    *(
        f'joint{kind} joint="hip"'
        for kind in ("pos", "vel", "actuatorfrc", "limitpos", "limitvel", "limitfrc")
    ),
    *(f'ball{kind} joint="ankle"' for kind in ("quat", "angvel")),
    *(f'actuator{kind} actuator="servo"' for kind in ("pos", "vel", "frc")),
    *(f'subtree{kind} body="{body}"' for kind in ("com", "linvel", "angmom") for body in ("leg", "world")),
    *(f'touch site="{site}"' for site in ("sole", "box", "capsule", "cylinder", "ellipsoid")),
    f'contact geom1="shin" geom2="floor" num="2" {ALL_DATA}',
    f'contact geom1="floor" subtree2="base" num="3" {ALL_DATA}',
    f'contact body1="base" num="2" reduce="mindist" {ALL_DATA}',
    f'contact subtree1="base" reduce="maxforce" {ALL_DATA}',
    'contact subtree1="base" reduce="netforce" data="found force torque pos"',
    'contact site="box" data="found dist" reduce="mindist"',
]


@functools.cache
def readings(backend):
    sensors = "".join(f'<{sensor} name="s{i}"/>' for i, sensor in enumerate(SENSORS))
    rest = (
        f'<actuator><position name="servo" joint="hip" kp="5" gear="2"/></actuator><sensor>{sensors}</sensor>'
    )
    rest += '<tendon><fixed name="strap"><joint joint="hip" coef="2"/></fixed></tendon>'
    model = scene(ROBOT, option='tolerance="1e-12"', rest=rest)
    states = random_states(model, 120, spread=0.4)
    both = stepped_on(backend, model, states, 3)[2], stepped(model, states, 3)[2]
    return [np.split(values, model.sensor_adr[1:], axis=1) for values in both]


@pytest.mark.parametrize("sensor", SENSORS)
def test_a_sensor_matches_mujoco(backend, sensor):
    actual, expected = (columns[SENSORS.index(sensor)] for columns in readings(backend))
    reads = expected.any(axis=1) | actual.any(axis=1)
    assert reads.sum() >= 10
    assert_close(actual[reads], expected[reads], typical=5e-5)


def test_a_peak_and_a_mean_cover_every_substep(backend):
    ball = '<body pos="0 0 .103"><freejoint/><geom size=".1"/><site name="skin" size=".2"/></body>'
    rest = '<sensor><touch name="touch" site="skin"/><velocimeter name="speed" site="skin"/></sensor>'
    model = scene(ball, floor='priority="1" solref="-200000 0"', rest=rest)
    asked = [(name, over) for name in ("touch", "speed") for over in ("last", "peak", "mean")]
    with abreast.Sim(model, 1, backend, sensors=asked) as sim:
        sim.reset(None, qvel=[[0, 0, -1, 0, 0, 0]])
        singles = []
        for _ in range(12):
            sim.step()
            singles.append([sim.sensor("touch").item(), sim.sensor("speed")[0, 2].item()])
        sim.reset(None, qvel=[[0, 0, -1, 0, 0, 0]])
        sim.step(substeps=12)
        touches, speeds = np.transpose(singles)
        assert sim.sensor("touch") == 0 < touches.max() == pytest.approx(sim.sensor("touch", "peak").item())
        assert sim.sensor("touch", "mean").item() == pytest.approx(touches.mean())
        assert sim.sensor("speed", "peak")[0, 2].item() == pytest.approx(speeds[np.abs(speeds).argmax()])
        assert sim.sensor("speed", "mean")[0, 2].item() == pytest.approx(speeds.mean(), abs=1e-6)
