"""Where a policy breaks: on MuJoCo, with one thing at a time made worse than it should be."""

import dataclasses
import logging
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor

from abreast.env import Env, Motors, Observation, Randomise, Task, Uniform
from abreast.env.observations import Observations
from abreast.motion import playhead_of
from abreast.policy.run import Run
from abreast.policy.strain import Outcome, Record, base_body
from abreast.scene import load_model
from abreast.sim import checks
from abreast.terms.random import Distribution
from abreast.terms.servos import are_plain

log = logging.getLogger(__name__)

NOMINAL = "nominal"
PUSH_SECONDS = 3.0


class Sweep(NamedTuple):
    """A way in which things get worse."""

    unit: str
    nominal: float | None
    """None for whatever the scene has."""
    values: tuple[float, ...]
    """From mild to severe."""


SWEEPS = {
    "latency": Sweep("ms", 0, (10, 20, 30, 40, 60, 80)),
    "friction": Sweep("", None, (0.6, 0.4, 0.3, 0.2, 0.1)),
    "payload": Sweep("% of its mass", 0, (10, 25, 50, 75, 100)),
    "pushes": Sweep("m/s", 0, (0.5, 1, 1.5, 2, 2.5)),
    "strength": Sweep("%", 100, (85, 70, 55, 40, 25)),
    "noise": Sweep("times training's", 1, (2, 4, 8, 16)),
}


def stress_test(run: Run, task: Task | None = None, trials: int = 16, **options: Any) -> list[Outcome]:
    """Gives a run's policy `trials` episodes under each condition of `SWEEPS`, after some under none.

    The task's own randomisation is off meanwhile. If the run was trained around a fit, the robot has the
    fitted values, and latency and weakness come on top of those. `options` are those of `Env`.
    """
    checks.count("trials", trials, 1, 1000)
    task = task or run.task()
    model = load_model(task.scene)
    conditions = _conditions(task, model)
    levels = {name: _levels(name, conditions).repeat_interleave(trials) for name in SWEEPS}
    task = _without_randomisation(task, model)
    if fitted := run.fitted_file:
        task, delay = _as_fitted(task, fitted)
        levels["latency"] += 1000 * delay
    count = trials * len(conditions)
    options |= {"backend": "mujoco", "compile": False}
    with run.make_env(count, _under_stress(task, model, levels), **options) as env:
        if playhead := playhead_of(env):  # Every condition gets the same clips.
            playhead.cue(env, env.every_row % trials % len(playhead.reference.names))
        record = _play(env, run.policy(), levels)
    groups = torch.arange(count).view(-1, trials)
    return [record.outcome(*condition, rows) for condition, rows in zip(conditions, groups, strict=True)]


def breaking_points(outcomes: list[Outcome]) -> dict[str, float | None]:
    """For each sweep, the mildest value at which over a tenth more episodes fail than under no stress."""
    nominal, *others = outcomes
    points: dict[str, float | None] = dict.fromkeys(outcome.sweep for outcome in others)
    for outcome in reversed(others):
        if survival(outcome) < survival(nominal) - 0.1:
            points[outcome.sweep] = outcome.value
    return points


def survival(outcome: Outcome) -> float:
    """The share of episodes that succeeded, or for a task with no success, that did not end early."""
    return 1 - outcome.terminated if outcome.success is None else outcome.success


def _conditions(task: Task, model: mujoco.MjModel) -> list[tuple[str, float | None]]:
    if not are_plain(model).any():
        raise ValueError("a stress test needs motors or servos on joints, and this scene has none")
    values = {name: sweep.values for name, sweep in SWEEPS.items()}
    substep = 1000 * model.opt.timestep
    values["latency"] = tuple(sorted({round(x / substep) * substep for x in values["latency"]} - {0}))
    if base_body(model) is None:
        log.warning("The robot has no free base, so it gets no payload and no pushes.")
        del values["payload"], values["pushes"]
    if not any(getattr(term, "noise", None) for term in task.observations["actor"].values()):
        log.warning("The task's observations have no noise, so there is none to turn up.")
        del values["noise"]
    return [(NOMINAL, None), *((name, float(x)) for name, own in values.items() for x in own)]


def _levels(name: str, conditions: list[tuple[str, float | None]]) -> Tensor:
    """One sweep's value in each condition, with NaN for whatever the scene has."""
    values = [value if own == name else SWEEPS[name].nominal for own, value in conditions]
    return torch.from_numpy(np.array(values, np.float32))


class _Scaled(NamedTuple):
    """A distribution, times a factor for each environment."""

    distribution: Distribution
    factors: Tensor

    def quantile(self, share: Tensor) -> Tensor:
        return self.distribution.quantile(share) * self.factors.view(-1, *[1] * (share.dim() - 1))


class _Median(NamedTuple):
    """Always draws the middle of a distribution."""

    distribution: Distribution

    def quantile(self, share: Tensor) -> Tensor:
        return self.distribution.quantile(torch.full_like(share, 0.5))


def _without_randomisation(task: Task, model: mujoco.MjModel) -> Task:
    """And with motors, for the sweeps to act on."""
    plain = model.actuator_trnid[are_plain(model), 0]
    joints = None if len(plain) == model.nu else "|".join(re.escape(model.joint(x).name) for x in plain)
    motors = task.motors or Motors(joints=joints)
    ideal = dataclasses.replace(motors, encoder_offset=None, strength=None, noise=None)
    return dataclasses.replace(task, motors=ideal, randomise={})


def _as_fitted(task: Task, file: Path) -> tuple[Task, float]:
    """A task without randomisation, given the values that a fit determined. Also their delay, in seconds."""
    # Here, since `abreast train` imports this module, and should start without loading the fit.
    from abreast.fit.result import read_estimates
    from abreast.tasks.fitted import centred_on

    task = centred_on(file, task)
    values = {
        name: dataclasses.replace(term, distribution=_Median(term.distribution))
        for name, term in task.randomise.items()
        if isinstance(term, Randomise)
    }
    assert task.motors is not None
    motors = dataclasses.replace(
        task.motors,
        strength=task.motors.strength and _Median(task.motors.strength),
        encoder_offset=task.motors.encoder_offset and _Median(task.motors.encoder_offset),
    )
    delay = sum(x.value for x in read_estimates(file) if x.quantity == "delay" and x.is_determined)
    return dataclasses.replace(task, motors=motors, randomise=values), delay


def _under_stress(task: Task, model: mujoco.MjModel, levels: Mapping[str, Tensor]) -> Task:
    actor = {
        name: dataclasses.replace(term, noise=_Scaled(term.noise, levels["noise"]))
        if isinstance(term, Observation) and term.noise
        else term
        for name, term in task.observations["actor"].items()
    }
    assert task.motors is not None
    motors = dataclasses.replace(task.motors, delay=(0, int(_substeps(levels["latency"], model).max())))
    # These change nothing, and let each environment have values of its own.
    fields = ["geom_friction", "body_mass", *["pair_friction"] * bool(model.npair)]
    varied = {field: Randomise(field, "scale", Uniform(1, 1), when="start") for field in fields}
    observations = {**task.observations, "actor": actor}
    randomise = {**task.randomise, **varied}
    return dataclasses.replace(
        task, observations=observations, motors=motors, randomise=randomise, mirror=None
    )


def _substeps(milliseconds: Tensor, model: mujoco.MjModel) -> Tensor:
    return (milliseconds / (1000 * model.opt.timestep)).round().long()


def _hinder(env: Env, levels: Mapping[str, Tensor]) -> None:
    model = env.sim.model
    assert env.motors is not None
    env.motors.delay[:] = _substeps(levels["latency"], model)
    env.motors.strength.mul_(levels["strength"][:, None] / 100)
    params = {name: env.sim.param(name).clone() for name in env.sim.params}
    slippery = ~levels["friction"].isnan()
    params["geom_friction"][slippery, :, 0] = levels["friction"][slippery, None]
    if model.npair:
        params["pair_friction"][slippery, :, :2] = levels["friction"][slippery, None, None]
    if (base := base_body(model)) is not None:
        params["body_mass"][:, base] += levels["payload"] / 100 * model.body_subtreemass[base]
    env.sim.set_params(None, params)


def _push(env: Env, speeds: Tensor) -> None:
    """Each base's velocity jumps by so much, in any level direction."""
    angles = env.draw(env.every_row).uniform(0.0, math.tau)
    qvel = env.sim.qvel.clone()
    first = env.sim.model.body_dofadr[base_body(env.sim.model)]
    qvel[:, first : first + 2] += speeds[:, None] * torch.stack([angles.cos(), angles.sin()], 1)
    env.sim.set_state(None, qvel=qvel)


@torch.no_grad()
def _play(env: Env, policy: Callable[[Observations], Tensor], levels: Mapping[str, Tensor]) -> Record:
    env.autoreset = False
    obs = env.reset()
    _hinder(env, levels)
    record = Record(env)
    period = max(round(PUSH_SECONDS / env.dt), 1)
    for number in range(1, env.max_episode_steps + 1):
        if number % period == 0 and levels["pushes"].any():
            _push(env, levels["pushes"])
        step = env.step(policy(obs))
        record.add(step)
        obs = step.obs
        if not record.is_running.any():
            break
    return record
