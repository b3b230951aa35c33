"""Frames, timing and starting states."""

import math

import mujoco
import numpy as np

from abreast.conformance.scenes import WEIGHTLESS, box, scene
from abreast.conformance.subject import Subject, array, controls, near, outputs, run

_HALF = math.sqrt(0.5)


def bodies_are_current_right_after_a_reset(subject: Subject) -> None:
    arm = '<body pos="0 0 1"><joint axis="0 0 1"/><geom size=".1"/><body name="tip" pos="1 0 0"/></body>'
    sim = subject.sim(scene(arm), bodies=["tip"])
    sim.reset([0], [[math.pi / 2]], [[2]])
    near(array(*sim.body("tip")), [[0, 1, 1, _HALF, 0, 0, _HALF, -2, 0, 0, 0, 0, 2]], 1e-6)


def state_and_bodies_describe_the_same_instant(subject: Subject) -> None:
    sim = subject.sim(box(WEIGHTLESS, height=1), bodies=["box"])
    sim.reset(None, qvel=[[1, 0, 0, 0, 0, 0]])
    sim.step(substeps=4)
    near(array(sim.qpos[:, 0], sim.body("box").pos[:, 0]), [0.04, 0.04], 1e-6)


def force_sensors_read_the_weight_and_zero_after_a_reset(subject: Subject) -> None:
    sim = subject.sim(box(), 3, sensors=["touch", "accelerometer"])
    sim.step(substeps=200)
    sim.reset([1], [[0, 0, 1.1, 1, 0, 0, 0]])
    for _ in range(2):
        readings = array(sim.sensor("touch"), sim.sensor("accelerometer"))
        near(readings[1], 0, 1e-4)
        near(readings[[0, 2]], [[9.81, 0, 0, 9.81]] * 2, 0.02)
        sim.step()


def angular_velocity_is_local_in_qvel_and_global_in_a_body(subject: Subject) -> None:
    sim = subject.sim(box(WEIGHTLESS), bodies=["box"], sensors=["gyro"])
    sim.reset(None, [[0, 0, 1, _HALF, 0, 0, _HALF]], [[0, 0, 0, 0, -1, 0]])
    for _ in range(2):
        near(
            array(sim.qvel[:, 3:], sim.sensor("gyro"), sim.body("box").ang_vel),
            [[0, -1, 0, 0, -1, 0, 1, 0, 0]],
            1e-5,
        )
        sim.step()


def linear_velocity_is_that_of_the_bodys_origin(subject: Subject) -> None:
    sim = subject.sim(
        scene('<body pos="0 0 2"><freejoint/><geom size=".1" pos="1 0 0"/></body>', option='gravity="0 0 0"')
    )
    # It turns about its centre of mass, which stays at x = 1.
    sim.reset(None, qvel=[[0, -1, 0, 0, 0, 1]])
    sim.step(substeps=250)
    near(
        array(sim.qpos[:, :2], sim.qvel[:, :2]),
        [[1 - math.cos(0.5), -math.sin(0.5), math.sin(0.5), -math.cos(0.5)]],
        2e-3,
    )


def a_state_read_and_written_back_stays_the_same(subject: Subject) -> None:
    link, rng = '<geom size=".1" pos=".1 .2 0"/>', np.random.default_rng(0)
    for second in ('<joint axis="1 0 0"/>', "<freejoint/>"):
        bodies = f'<body pos="0 0 1"><joint/>{link}</body><body name="b" pos="1 0 1">{second}{link}</body>'
        sim = subject.sim(scene(bodies), 3, bodies=["b"])
        sim.reset(None, qvel=rng.normal(size=sim.qvel.shape))
        sim.step(substeps=20)
        before = array(sim.qpos, sim.qvel, *sim.body("b"))
        sim.reset(None, sim.qpos, sim.qvel)
        near(array(sim.qpos, sim.qvel, *sim.body("b")), before, 2e-6)


def a_branching_robot_moves_as_in_mujoco(subject: Subject) -> None:
    """Joint order, anchors, references, several joints on a body, and actuators in another order."""
    link = '<geom type="capsule" size=".03" fromto="0 0 0 .2 .05 0"/>'
    spec = scene(
        f"""<body pos="0 0 3" euler=".1 .2 .3"><freejoint/><geom size=".1" pos=".05 0 0"/>
              <body pos=".2 0 0" euler="0 .5 0"><joint name="a" axis="0 1 0" pos="0 0 .1" ref=".3"/>{link}
                <body pos=".2 0 0"><joint name="b" axis="1 0 1" armature=".01"/>
                  <joint type="slide" stiffness="9"/>{link}
                  <body name="tip" pos=".2 0 0">{link}</body></body></body>
              <body pos="-.2 0 0"><joint name="c" damping=".02"/>{link}</body></body>""",
        option='timestep=".001"',
        rest='<actuator><motor joint="c" gear=".05"/><position joint="a" kp="2" kv=".1"/></actuator>',
    )
    sim = subject.sim(spec, bodies=["tip"])
    data = mujoco.MjData(sim.model)
    data.qvel, data.ctrl = np.random.default_rng(0).normal(size=sim.model.nv), [1, 0.8]
    sim.reset(None, qvel=data.qvel[None])
    sim.step(data.ctrl[None], 200)
    mujoco.mj_step(sim.model, data, 200)
    mujoco.mj_kinematics(sim.model, data)
    near(array(sim.qpos, sim.body("tip").pos)[0], [*data.qpos, *data.body("tip").xpos], 5e-3)


def the_first_keyframe_is_the_start(subject: Subject) -> None:
    slider = '<body><joint type="slide"/><geom size=".1" contype="0"/></body>'
    sim = subject.sim(scene(slider, rest='<keyframe><key qpos="3" qvel="2"/><key qpos="4"/></keyframe>'), 2)
    sim.step()
    sim.reset([1])
    near(array(sim.qpos, sim.qvel), [[3.004, 1.98], [3, 2]], 1e-3)


def writing_to_a_view_changes_nothing(subject: Subject) -> None:
    plain, scribbled = (subject.hoppers(params=["body_mass"]) for _ in range(2))
    for ctrl in controls(5, 4):
        for view in (scribbled.qpos, scribbled.qvel, scribbled.diverged, scribbled.param("body_mass")):
            view.fill_(1)
        scribbled.step(ctrl, 2)
    subject.same(outputs(scribbled), run(plain, controls(5, 4)))
    near(scribbled.diverged, False, 0)


def a_peak_and_a_mean_cover_every_substep(subject: Subject) -> None:
    asked = [(name, over) for name in ("touch", "gyro") for over in ("peak", "mean")]
    sim, singles = subject.sim(box(height=0.11), sensors=[*asked, "touch", "gyro"]), []
    sim.reset(None, qvel=(thrown := [[0, 0, -1, 0, 1, 0]]))
    for _ in range(12):
        sim.step()
        singles.append(array(sim.sensor("touch"), sim.sensor("gyro"))[0])
    sim.reset(None, qvel=thrown)
    sim.step(substeps=12)
    steps = np.array(singles)
    near([steps[0, 0], steps[:, 0].any()], [0, True], 0)
    for over, expected in {"peak": steps[np.abs(steps).argmax(0), range(4)], "mean": steps.mean(0)}.items():
        np.testing.assert_allclose(
            array(sim.sensor("touch", over), sim.sensor("gyro", over))[0], expected, 0.02, 1e-3
        )
