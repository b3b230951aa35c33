"""A Go2 walks with no training, by MPPI: sample many futures, and average the best.

    python examples/plan.py [VIDEO.mp4]

With `from mujoco import rollout` it does the same, more slowly.
"""

import sys
import time
from pathlib import Path

import mujoco
import numpy as np

from abreast import rollout
from abreast.scene import load_model

SAMPLES, STEPS, KNOTS = 128, 32, 5
STEPS_A_PLAN = 2
NOISE = np.tile([0.06, 0.15, 0.2], 4)
TEMPERATURE = 0.1
SPEED, HEIGHT, LIFT, STRIDE_SECONDS = 0.5, 0.29, 0.08, 0.4
PHYSICS = mujoco.mjtState.mjSTATE_FULLPHYSICS


def costs(model, states, sensordata):
    """For each future: go ahead, level and tall, and lift the feet in a trot's rhythm."""
    times, pos, quat, velocity = states[..., :1], states[..., 1:4], states[..., 4:8], states[..., 20:26]
    feet = sensordata[..., [model.sensor(f"{leg}_foot_pos").adr[0] + 2 for leg in ("FL", "FR", "RL", "RR")]]
    lift = LIFT * np.maximum(np.sin(2 * np.pi * times / STRIDE_SECONDS) * [1, -1, -1, 1], 0)
    return (
        3 * np.square(velocity[..., :2] - [SPEED, 0]).sum(2)
        + 300 * np.square(pos[..., 2] - HEIGHT)
        + 100 * np.square(quat[..., 1:]).sum(2)
        + 500 * np.square(feet - 0.022 - lift).sum(2)
        + 1 * np.square(states[..., 8:20] - model.key_qpos[0, 7:]).sum(2)
    ).mean(1)


def walk(seconds, threads=2):
    """Gives the model, and the robot's `qpos` at each plan."""
    model, rng = load_model("go2"), np.random.default_rng(0)
    robot, *workers = (mujoco.MjData(model) for _ in range(1 + threads))
    mujoco.mj_resetDataKeyframe(model, robot, 0)
    state = np.empty(mujoco.mj_stateSize(model, PHYSICS))
    plan = np.tile(robot.ctrl, (STEPS, 1))
    # Noise is drawn at a few knots, and is linear between them.
    spline = np.array([np.interp(np.linspace(0, KNOTS - 1, STEPS), range(KNOTS), x) for x in np.eye(KNOTS)]).T
    poses = []
    with rollout.Rollout(nthread=threads) as pool:
        while robot.time < seconds:
            mujoco.mj_getState(model, robot, state, PHYSICS)
            controls = plan + spline @ (NOISE * rng.normal(size=(SAMPLES, KNOTS, model.nu)))
            cost = costs(model, *pool.rollout(model, workers, state, controls))
            weights = np.exp((cost.min() - cost) / (TEMPERATURE * cost.min()))
            plan = np.tensordot(weights / weights.sum(), controls, 1)
            for robot.ctrl in plan[:STEPS_A_PLAN]:
                mujoco.mj_step(model, robot)
            plan = np.vstack([plan[STEPS_A_PLAN:], np.tile(model.key_ctrl[0], (STEPS_A_PLAN, 1))])
            poses.append(robot.qpos.copy())
    return model, np.array(poses)


if __name__ == "__main__":
    began = time.perf_counter()
    model, poses = walk(seconds=5)
    print(f"It walked {poses[-1, 0]:.2f} m in 5 s, which took {time.perf_counter() - began:.1f} s to plan.")
    for video in sys.argv[1:]:
        from abreast.render import Camera, Renderer, State, write_video

        with Renderer(model, Camera()) as renderer:
            frames = (renderer.frame(State(pose[None], np.zeros((1, 0, 7)), {})) for pose in poses[::2])
            write_video(Path(video), frames, fps=25)
