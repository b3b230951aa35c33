"""An `Env` for RSL-RL's runners, and a PPO that values a cut-off episode rightly."""

from collections.abc import Mapping
from typing import Any

import rsl_rl.algorithms
import torch
from rsl_rl.env import VecEnv
from tensordict import TensorDict
from torch import Tensor

from abreast.adapters.logs import episode_log
from abreast.env import Env


class RslRlEnv(VecEnv):
    """An `Env` as RSL-RL's `VecEnv`. The runner may be on another device than the environment.

    runner = rsl_rl.runners.OnPolicyRunner(RslRlEnv(abreast.make("go2-walk", 4096)), config)
    """

    def __init__(self, env: Env) -> None:
        self.env = env
        self.cfg: dict[str, Any] = {}
        self.device = env.sim.device
        self.num_envs = env.num_envs
        self.num_actions = env.num_actions
        self.max_episode_length = env.max_episode_steps

    @property
    def episode_length_buf(self) -> Tensor:
        """The steps that each episode has taken, which is `Env.age`."""
        return self.env.age

    @episode_length_buf.setter
    def episode_length_buf(self, ages: Tensor) -> None:
        """A runner staggers the episodes by assigning to this."""
        self.env.age.copy_(ages)

    def get_observations(self) -> TensorDict:
        """The latest observation, with an entry for each of the task's groups."""
        return _batch(self.env.observe())

    def step(self, actions: Tensor) -> tuple[TensorDict, Tensor, Tensor, dict[str, Any]]:
        """Gives `obs, rewards, dones, extras`. The extras have `time_outs`, `final_obs` and the `log`."""
        step = self.env.step(actions)
        extras = {"time_outs": step.truncated, "final_obs": _batch(step.final_obs), "info": step.info}
        if len(step.info["episodes"]["ids"]):
            extras["log"] = episode_log(step.info)
        return _batch(step.obs), step.reward, step.terminated | step.truncated, extras


class PPO(rsl_rl.algorithms.PPO):
    """Bootstraps a time-out from the episode's last observation. RSL-RL's own takes the one before it."""

    def process_env_step(
        self, obs: TensorDict, rewards: Tensor, dones: Tensor, extras: dict[str, Any]
    ) -> Any:
        """Stores a step. Where an episode was cut off, the reward gains gamma * V(its last observation)."""
        # A runner moves the observations and the rewards to its own device, and leaves the extras.
        cut = extras["time_outs"].to(self.device)
        targets = rewards.clone()
        if cut.any():
            if self.critic.is_recurrent:
                raise ValueError("this PPO cannot bootstrap a recurrent critic; use RSL-RL's own")
            last = extras["final_obs"].to(self.device)[cut]
            targets[cut] += self.gamma * self.critic(last).detach()[:, 0]
        logged = super().process_env_step(
            obs, targets, dones, {k: v for k, v in extras.items() if k != "time_outs"}
        )
        return logged | {"Training/mean_reward": logged["Training/mean_reward"] - (targets - rewards)}


def with_mirrored(
    env: RslRlEnv, obs: TensorDict | None, actions: Tensor | None
) -> tuple[TensorDict | None, Tensor | None]:
    """RSL-RL's `data_augmentation_func`: each batch followed by its mirror image."""
    mirror = env.env.mirror
    if mirror is None:
        raise ValueError("symmetry needs a task with a mirror: set Task.mirror, or use --symmetry off")
    # The mirror is on the environment's device, and the runner may be on another.
    if obs is not None:
        images = mirror.observations(obs.to(env.device))
        obs = _batch({group: _followed_by(obs[group], image) for group, image in images.items()})
    if actions is not None:
        actions = _followed_by(actions, mirror.actions(actions.to(env.device)))
    return obs, actions


def _followed_by(values: Tensor, image: Tensor) -> Tensor:
    return torch.cat([values, image.to(values.device)])


def _batch(obs: Mapping[str, Tensor]) -> TensorDict:
    return TensorDict(obs, batch_size=[len(next(iter(obs.values())))])
