"""Runs a dump again, on any engine."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from abreast.arena import MAX_VALUE
from abreast.env.dumps import Dump
from abreast.scene import describe, load_model
from abreast.sim import Sim


class ReplayedStep(NamedTuple):
    """One step of a dump, run again."""

    number: int
    """In its episode, from one."""
    speed: float
    """The largest of `qvel` going into the step."""
    fastest: str
    """The joint that has it."""
    ctrl: float
    """The largest control."""
    fault: str | None


def replay(dump: Dump, backend: str) -> Iterator[ReplayedStep]:
    """Up to the first bad step. Each starts from its recorded state, so that engines cannot drift apart."""
    model = load_model(dump.scene, movable_inertia=True)
    with Sim(model, 1, backend, params=dump.params) as sim:
        sim.reset(params={name: values[None] for name, values in dump.params.items()})
        for i in range(len(dump.steps["qpos"])):
            step = {name: values[i : i + 1] for name, values in dump.steps.items()}
            sim.set_state(None, step["qpos"], step["qvel"])
            for body in range(model.nbody):
                sim.set_wrench(body, step["wrench"][:, body])
                if (mocap := model.body_mocapid[body]) >= 0:
                    sim.set_mocap(body, *step["mocap"][:, mocap].split([3, 4], 1))
            sim.step(step["ctrl"], dump.facts["substeps"])

            speeds, controls = (np.abs(step[name][0].numpy()) for name in ("qvel", "ctrl"))
            fault = _fault(step["actions"][0].numpy(), controls) if sim.diverged[0] else None
            joint = (
                describe(model, mujoco.mjtObj.mjOBJ_JOINT, model.dof_jntid[speeds.argmax()])
                if model.nv
                else ""
            )
            yield ReplayedStep(
                dump.facts["first_step"] + i, speeds.max(initial=0), joint, controls.max(initial=0), fault
            )
            if fault:
                return


def _fault(actions: np.ndarray, controls: np.ndarray) -> str:
    for what, values in {"action": actions, "control": controls}.items():
        if len(bad := np.flatnonzero(~(np.abs(values) <= MAX_VALUE))):
            return f"{what} {bad[0]} is {values[bad[0]]:g}"
    return "the state exploded"
