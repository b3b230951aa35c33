"""Real motors, between a task's controls and the scene's actuators. They act anew at every substep.

A motor works out its torque, and then hands the engine the control at which the scene's own actuator gives
just that. So every engine gets the same torques, and still integrates a servo's damping implicitly.
"""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from abreast.scene.editing.top_speed import top_speeds
from abreast.terms.context import Context
from abreast.terms.memory import Steps
from abreast.terms.random import Distribution, require_distribution
from abreast.terms.servos import Servos

log = logging.getLogger(__name__)

MOST_SUBSTEPS_KEPT = 200


class MotorInput(NamedTuple):
    """What a function of your own makes a torque from. Each is shaped (num_envs, actuators, ...)."""

    torque: Tensor
    """What the scene's own actuator would give, before its limits."""
    error: Tensor
    """A servo's target less its encoder's reading, for `Motors.history` substeps with the newest first."""
    speed: Tensor
    """The joint's velocity, likewise."""


@dataclass(frozen=True, kw_only=True)
class Motors:
    """Says how a task's motors fall short of the scene's ideal actuators, as `Task.motors`.

        Motors(delay=(0, 3), strength=Uniform(0.8, 1), noise=Normal(0, 0.2), encoder_offset=Normal(0, 0.01))

    Args:
        delay: How late a control arrives, in substeps. A pair is drawn for each episode.
        encoder_offset: A distribution for each encoder's error, which is drawn for each episode. The servos
            go by their encoders, and so does `terms.encoder_pos`.
        torque: `torque(env, given)` gives each joint's torque from a `MotorInput`, in the place of the
            actuator's own. It may be a small network.
        history: How many substeps of errors and speeds that is given.
        top_speed: The joints' speed at which a motor has no torque left to drive with: one, or one for each
            actuator. By default the scene's, such as a URDF's velocity limits. Braking is not weakened.
        full_torque_until: The share of `top_speed` up to which a motor has its full torque.
        strength: A distribution for a factor on each motor's torque, which is drawn for each episode.
        noise: A distribution for a torque that is added anew at each substep.
        joints: A regular expression for the joints that have such motors. Other actuators get only the delay.
    """

    delay: Steps = 0
    encoder_offset: Distribution | None = None
    torque: Callable[[Any, MotorInput], Tensor] | None = None
    history: int = 1
    top_speed: float | Sequence[float] | None = None
    full_torque_until: float = 0.5
    strength: Distribution | None = None
    noise: Distribution | None = None
    joints: str | None = None

    def __post_init__(self) -> None:
        least, most = self.delays
        if not all(isinstance(count, int) for count in (least, most, self.history)):
            raise TypeError("the motors' delay and history are counted in whole substeps")
        if not (0 <= least <= most <= MOST_SUBSTEPS_KEPT and 1 <= self.history <= MOST_SUBSTEPS_KEPT):
            raise ValueError(
                f"the motors' delay is from 0, and their history from 1, to {MOST_SUBSTEPS_KEPT} substeps"
            )
        if not 0 <= self.full_torque_until < 1:
            raise ValueError(f"full_torque_until is a share below one, not {self.full_torque_until}")
        if self.top_speed is not None and not np.all(np.greater(self.top_speed, 0)):
            raise ValueError(f"the motors' top_speed must be above zero, not {self.top_speed}")
        for name in ("encoder_offset", "strength", "noise"):
            if (distribution := getattr(self, name)) is not None:
                require_distribution(f"motors.{name}", distribution)

    @property
    def delays(self) -> tuple[int, int]:
        """The least and the most."""
        return self.delay if isinstance(self.delay, tuple) else (self.delay, self.delay)


class Drives:
    """A task's `Motors` in one environment, as `env.motors`. Its tensors have a column for each actuator."""

    def __init__(self, env: Context, motors: Motors, substeps: int) -> None:
        self._env = env
        self._motors = motors
        self._substeps = substeps
        self._servos = Servos(env, motors.joints)
        self._top_speed = self._top_speeds()
        if motors.torque is not None and self._servos.have_bounded_targets:
            log.warning("A servo's ctrlrange also bounds what motors.torque can give near its ends.")

        buffers = env.buffers
        count = env.sim.model.nu
        self.ctrl = buffers.result(count)
        """What the engine is given in this substep."""
        self.torque = buffers.declare("motors/torque", count)
        """Of the latest substep."""
        self.mean_torque = buffers.declare("motors/mean_torque", count)
        """Over this step's substeps."""
        self.peak_torque = buffers.declare("motors/peak_torque", count)
        """The largest size of any substep's in this step."""
        self.delay = buffers.declare("motors/delay", dtype=torch.long)
        """This episode's, in substeps, with no columns."""
        self.encoder_offset = buffers.declare("motors/encoder_offset", count)
        self.strength = buffers.declare("motors/strength", count, fill=1)
        self._sent = buffers.declare("motors/sent", math.ceil(motors.delays[1] / substeps) + 1, count)
        """The controls of this step and of those before it."""
        self._substep = buffers.result(dtype=torch.long)
        if motors.torque is not None:
            self._errors = buffers.declare("motors/errors", count, motors.history)
            self._speeds = buffers.declare("motors/speeds", count, motors.history)
            self._own_torque(self.torque, self.torque, self.torque)

    def restart(self, ids: Tensor) -> None:
        """Draws the motors of new episodes. Until a first control arrives, they hold the keyframe's."""
        motors = self._motors
        draw = self._env.draw(ids)
        count = self.torque.shape[1]
        self.delay[ids] = draw.integers(*motors.delays)
        self._sent[ids] = self._env.default_ctrl
        if motors.encoder_offset is not None:
            self.encoder_offset[ids] = draw(motors.encoder_offset, count) * self._servos.chosen
        if motors.strength is not None:
            self.strength[ids] = draw(motors.strength, count)

    def send(self, _: Tensor) -> None:
        """A step begins, with `env.ctrl` on its way."""
        self._sent.copy_(torch.cat([self._env.ctrl[:, None], self._sent[:, :-1]], 1))
        self._substep.zero_()
        self.mean_torque.zero_()
        self.peak_torque.zero_()

    def drive(self, ids: Tensor) -> None:
        """Sets `ctrl` for the next substep."""
        env = self._env
        motors = self._motors
        servos = self._servos
        arrived = self._arrived()
        position, speed = servos.joint_state()
        reading = position + self.encoder_offset

        torque = servos.torque(arrived, reading, speed)
        if motors.torque is not None:
            torque = self._own_torque(torque, servos.target(arrived) - reading, speed)
        low, high = servos.limits()
        torque = torque.clamp(low, high)
        if self._top_speed is not None:
            left = ((1 - speed.abs() / self._top_speed) / (1 - motors.full_torque_until)).clamp(0, 1)
            most = torch.where(speed > 0, high * left, high)
            least = torch.where(speed < 0, low * left, low)
            torque = torque.clamp(least, most)
        torque = torque * self.strength
        if motors.noise is not None:
            torque = torque + env.draw(ids)(motors.noise, torque.shape[1])

        ctrl = torch.where(servos.chosen, servos.ctrl_for(torque, position, speed), arrived)
        # A delay must not hide a bad action from the engine.
        self.ctrl.copy_(torch.where(env.ctrl.isnan(), math.nan, ctrl))
        self.torque.copy_(servos.torque(ctrl, position, speed).clamp(low, high) * servos.chosen)
        self.mean_torque.add_(self.torque / self._substeps)
        self.peak_torque.copy_(torch.maximum(self.peak_torque, self.torque.abs()))
        self._substep.add_(1)

    def _arrived(self) -> Tensor:
        """The latest control that has had the time to arrive."""
        arrived = self._sent[:, 0]
        for steps_ago in range(1, self._sent.shape[1]):
            is_older = self.delay > self._substep + (steps_ago - 1) * self._substeps
            arrived = torch.where(is_older[:, None], self._sent[:, steps_ago], arrived)
        return arrived

    def _own_torque(self, torque: Tensor, error: Tensor, speed: Tensor) -> Tensor:
        assert self._motors.torque is not None
        for past, newest in ((self._errors, error), (self._speeds, speed)):
            past.copy_(torch.cat([newest[..., None], past[..., :-1]], 2))
        own = self._motors.torque(self._env, MotorInput(torque, self._errors.clone(), self._speeds.clone()))
        if not isinstance(own, Tensor) or own.shape != torque.shape:
            given = tuple(own.shape) if isinstance(own, Tensor) else type(own).__name__
            raise ValueError(f"motors.torque must give shape (num_envs, {torque.shape[1]}), not {given}")
        return own

    def _top_speeds(self) -> Tensor | None:
        """Infinite for a motor whose torque does not fall with its speed, and None if that holds for all."""
        model = self._env.sim.model
        given = self._motors.top_speed
        if np.shape(given) not in ((), (model.nu,)):  # type: ignore[arg-type]
            raise ValueError(f"motors.top_speed takes one value or {model.nu}, not {np.size(given)}")  # type: ignore[arg-type]
        speeds = top_speeds(model) if given is None else np.broadcast_to(given, model.nu)
        has_top = np.isfinite(speeds) & self._servos.chosen.cpu().numpy()
        if (unlimited := has_top & ~self._servos.is_limited).any():
            names = ", ".join(model.joint(joint).name for joint in model.actuator_trnid[unlimited, 0])
            log.warning("These have a top speed, which needs a torque limit to have an effect: %s.", names)
        has_top &= ~unlimited
        return self._env.constant(np.where(has_top, speeds, np.inf)) if has_top.any() else None
