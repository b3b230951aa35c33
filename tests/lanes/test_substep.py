"""The physics, called from kernels other than the engine's."""

import mujoco
import numpy as np
from compiled import run_compiled
from oracle import assert_close, random_states, scene

from abreast.jit.flow import loop
from abreast.jit.memory import Variable
from abreast.lanes.core.spatial import join, zeros
from abreast.lanes.sensors.kinds import read_force_sensor
from abreast.lanes.substep import Inputs, Physics, State
from abreast.sim.sim import reading_of

HOPPER = """
    <body pos="0 0 .2"><freejoint/><geom size=".08"/>
      <body pos="0 0 -.05"><joint name="hip" axis="0 1 0" range="-30 30" armature=".01"/>
        <geom type="capsule" size=".03" fromto="0 0 0 .1 0 -.13"/><site name="foot" size=".3"/>
      </body>
    </body>"""
REST = """
    <actuator><general joint="hip" dyntype="filter" dynprm=".02"/></actuator>
    <sensor><touch site="foot"/></sensor>"""
STEPS = 12


def feedback(qpos, qvel):
    return -3 * qpos[7] - 0.1 * qvel[6]


def our_rollout(model, qpos, qvel, params=None):
    """Under a controller that runs in the kernel, between substeps."""
    physics = Physics(model, [reading_of(model, 0)], params)
    state = Variable(State(qpos, qvel, zeros(model.na), zeros(model.nv)))
    touch = Variable(zeros(1))

    def add_touch(found):
        touch.value += read_force_sensor(found, 0)

    with loop(STEPS):
        now = state.value
        state.value = physics.substep(now, Inputs(join(feedback(now.qpos, now.qvel))), add_touch)
    return state.value._asdict() | {"touch": touch.value}


def mujoco_rollout(model, qpos, qvel):
    data = mujoco.MjData(model)
    data.qpos = qpos
    data.qvel = qvel
    touch = np.zeros(1)
    for _ in range(STEPS):
        data.ctrl = feedback(data.qpos, data.qvel)
        mujoco.mj_step(model, data)
        touch += data.sensordata
    return {"qpos": data.qpos, "qvel": data.qvel, "act": data.act, "touch": touch}


def assert_rollouts_match(function, inputs, reference):
    expected = [mujoco_rollout(reference, *start) for start in zip(*inputs[:2], strict=True)]
    assert sum(row["touch"][0] > 0 for row in expected) > 10
    actual = run_compiled(function, inputs, {name: len(values) for name, values in expected[0].items()})
    for name, values in actual.items():
        assert_close(values, np.array([row[name] for row in expected]), what=name)


def test_a_kernel_of_ones_own_closes_the_loop_round_the_substep():
    model = scene(HOPPER, rest=REST)
    qpos, qvel, _ = random_states(model, 40, spread=0.3)
    assert_rollouts_match(lambda *start: our_rollout(model, *start), [qpos.astype(float), qvel], model)


def test_its_own_masses_act_as_in_a_model_compiled_with_them():
    model = scene(HOPPER, rest=REST)
    heavier = scene(HOPPER, rest=REST)
    heavier.body_mass[1] *= 5
    mujoco.mj_setConst(heavier, mujoco.MjData(heavier))
    qpos, qvel, _ = random_states(model, 40, spread=0.3)
    masses = np.tile(heavier.body_mass, (40, 1)).astype(np.float32)

    def rollout(qpos, qvel, masses):
        return our_rollout(model, qpos, qvel, {"body_mass": masses})

    assert_rollouts_match(rollout, [qpos.astype(float), qvel, masses], heavier)
