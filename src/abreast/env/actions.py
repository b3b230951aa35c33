"""From the policy's actions to the actuators' controls."""

import math

import mujoco
import torch
from torch import Tensor

from abreast.env.guard import bad_rows, sanitised
from abreast.env.signals import Channel
from abreast.env.task import Action
from abreast.terms.context import Context


class Controls:
    """The work of a step before the physics."""

    def __init__(self, env: Context, action: Action) -> None:
        self._env = env
        self._to_ctrl = action.to_ctrl
        self._limit = math.inf if action.clip is None else action.clip
        self.channel = Channel(env, "action", action, env.num_actions, zeros_before=True)
        self.given = env.buffers.result(env.num_actions)
        """This step's actions, as the caller gave them."""

        count = env.sim.model.nu
        if action.to_ctrl is None and env.num_actions != count:
            raise ValueError("an action with a size of its own needs Action.to_ctrl")
        with env.declaring("action"):
            if self._translated(env.actions).shape != (env.num_envs, count):
                raise ValueError(f"the action must give {count} controls for each environment: see to_ctrl")

    def apply(self, ids: Tensor) -> None:
        """Sets `env.actions` and `env.ctrl` from the actions given."""
        env = self._env
        actions = sanitised(self.given)
        env.previous_actions.copy_(env.actions)
        env.actions.copy_(actions.clamp(-self._limit, self._limit))
        arriving = self.channel.push(actions, env.draw(ids).uniforms(self.channel.noise_size))
        # Neither clipping nor a delay may hide a bad action from the engine.
        env.ctrl.copy_(torch.where(bad_rows([self.given])[:, None], math.nan, self._translated(arriving)))

    def names(self) -> list[str]:
        """Each actuator's name, or else that of its joint. Actions that `to_ctrl` translates are numbered."""
        model = self._env.sim.model
        if self._to_ctrl is not None or model.nu != model.nactuator:
            return [str(i) for i in range(self._env.num_actions)]
        on_joint = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT.value
        targets = zip(model.actuator_trnid[:, 0], on_joint, strict=True)
        joints = [model.joint(target).name if is_joint else "" for target, is_joint in targets]
        return [model.actuator(i).name or joint or str(i) for i, joint in enumerate(joints)]

    def _translated(self, actions: Tensor) -> Tensor:
        env = self._env
        return env.default_ctrl + actions if self._to_ctrl is None else self._to_ctrl(env, actions)
