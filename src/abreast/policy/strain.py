"""What one episode in each environment asked of the robot's motors, and how it ended."""

from collections import defaultdict
from typing import NamedTuple

import mujoco
import torch
from torch import Tensor

from abreast.env import Env, Step
from abreast.tasks.walk import MOST_ERROR
from abreast.terms.servos import Servos, are_plain

_TRACKING_ERRORS = ("speed_error", "turn_error")


class Outcome(NamedTuple):
    """How a policy did under one condition. The figures of its motion leave out episodes that ended early."""

    sweep: str
    value: float | None
    success: float | None
    """The share of episodes. None if the task has no success."""
    terminated: float
    """The share of episodes that ended early, as by a fall."""
    metrics: dict[str, float]
    peak_torque: float | None
    """In N m, of any joint in any substep."""
    peak_effort: float | None
    """Likewise, as a share of the joint's limit."""
    peak_speed: float | None
    """In rad/s, of any joint at the end of any step."""
    jitter: float | None
    """The root mean square of the controls' second differences. For position servos it is in radians."""
    cost_of_transport: float | None
    """The motors' positive work, for each newton of weight and each metre that the base goes."""


def base_body(model: mujoco.MjModel) -> int | None:
    """The free body that carries the actuators, unlike an object that a fixed arm moves."""
    root = model.body_rootid[model.jnt_bodyid[model.actuator_trnid[are_plain(model), 0][0]]]
    is_free = (
        model.body_jntnum[root] and model.jnt_type[model.body_jntadr[root]] == mujoco.mjtJoint.mjJNT_FREE
    )
    return int(root) if is_free else None


class Record:
    """Follows an environment that has motors and no autoreset, from a reset until each row's episode ends."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._servos = Servos(env, env.task.motors.joints if env.task.motors else None)
        self._base = base_body(env.sim.model)
        self._angles = self._servos.joint_state()[0].clone()
        self._controls: list[Tensor] = []
        self._figures: dict[str, Tensor] = defaultdict(lambda: torch.zeros(env.num_envs))
        self._metrics: dict[str, Tensor] = defaultdict(lambda: torch.zeros(env.num_envs))
        self.is_running = torch.ones(env.num_envs, dtype=torch.bool)

    def add(self, step: Step) -> None:
        """Takes in the step that the environment has just made."""
        self._add_motion()
        ended = step.info["episodes"]
        rows = ended["ids"]
        for name, values in ended["metrics"].items():
            self._metrics[name][rows] = values
        if "success" in ended:
            self._figures["success"][rows] = ended["success"].float()
        self._figures["terminated"][rows] = step.terminated[rows].float()
        self.is_running[rows] = False

    def outcome(self, sweep: str, value: float | None, rows: Tensor) -> Outcome:
        """Over some environments, once they have all ended."""
        figures = self._figures
        success = figures["success"].clone() if self._env.task.success is not None else None
        # Walking runs of version 0.1 take staying up for success.
        if success is not None and "robot" in self._env.task.metadata:
            for name in self._metrics.keys() & _TRACKING_ERRORS:
                success *= self._metrics[name] <= MOST_ERROR
        has_failed = figures["terminated"].bool()
        if success is not None:
            has_failed &= success == 0
        whole = rows[~has_failed[rows]]

        def peak(name: str) -> float | None:
            return figures[name][whole].max().item() if len(whole) else None

        def ratio(name: str, per: str) -> float | None:
            total = figures[per][whole].sum().item()
            return figures[name][whole].sum().item() / total if total else None

        squared_jitter = ratio("squared_jitter", "steps")
        return Outcome(
            sweep,
            value,
            success=None if success is None else success[rows].mean().item(),
            terminated=figures["terminated"][rows].mean().item(),
            metrics={name: values[rows].mean().item() for name, values in self._metrics.items()},
            peak_torque=peak("torque"),
            peak_effort=peak("effort") if self._servos.is_limited.any() else None,
            peak_speed=peak("speed"),
            jitter=squared_jitter and squared_jitter**0.5,
            cost_of_transport=ratio("work", "weight_times_distance"),
        )

    def _add_motion(self) -> None:
        env = self._env
        assert env.motors is not None
        angles, speeds = (each * self._servos.chosen for each in self._servos.joint_state())
        low, high = self._servos.limits()
        torques = env.motors.peak_torque
        efforts = torques / torch.maximum(-low, high)
        for name, values in {"torque": torques, "effort": efforts, "speed": speeds.abs()}.items():
            peaks = self._figures[name]
            peaks[self.is_running] = torch.maximum(peaks, values.amax(1))[self.is_running]

        sums = {"work": (env.motors.mean_torque * (angles - self._angles)).clamp(min=0).sum(1)}
        self._angles = angles
        self._controls = [*self._controls[-2:], env.ctrl.clone()]
        if len(self._controls) == 3:
            bends = torch.stack(self._controls).diff(2, 0)[0]
            sums |= {"squared_jitter": bends.square().mean(1), "steps": torch.ones(env.num_envs)}
        if self._base is not None:
            model = env.sim.model
            mass = env.sim.param("body_mass")[:, model.body_rootid == self._base].sum(1)
            speed = env.sim.qvel[:, model.body_dofadr[self._base] :][:, :2].norm(dim=1)
            sums["weight_times_distance"] = mass * abs(model.opt.gravity[2]) * speed * env.dt
        for name, values in sums.items():
            self._figures[name][self.is_running] += values[self.is_running]
