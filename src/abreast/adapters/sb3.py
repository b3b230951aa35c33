"""An `Env` as a Stable-Baselines3 `VecEnv`."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from abreast.adapters.spaces import Groups, NumpyView, finished_episodes
from abreast.env import Env


class Sb3VecEnv(VecEnv):
    """The rows share one `Env`, so its attributes and methods answer for them all."""

    def __init__(self, env: Env, groups: Groups = "actor") -> None:
        self.env, self._view = env, NumpyView(env, groups)
        super().__init__(env.num_envs, self._view.observation_space, self._view.action_space)

    def reset(self) -> VecEnvObs:
        obs = self.env.reset(seed=self._seeds[0])
        self._reset_seeds()
        return self._view.observation(obs)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        step, infos = self.env.step(self._actions), [dict[str, Any]() for _ in range(self.num_envs)]
        episodes = step.info["episodes"]
        for i, (row, info) in enumerate(finished_episodes(step).items()):
            infos[row] = info | {
                "terminal_observation": self._view.observation(step.final_obs, row),
                "TimeLimit.truncated": bool(step.truncated[row]),
                "episode": {"r": episodes["return"][i].item(), "l": episodes["length"][i].item()},
            }
        return (
            self._view.observation(step.obs),
            step.reward.cpu().numpy(),
            (step.terminated | step.truncated).cpu().numpy(),
            infos,
        )

    def close(self) -> None:
        self.env.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._for_each(None if attr_name == "render_mode" else getattr(self.env, attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._require_all(indices)
        setattr(self.env, attr_name, value)

    def env_method(
        self, method_name: str, *arguments: Any, indices: VecEnvIndices = None, **options: Any
    ) -> list[Any]:
        self._require_all(indices)
        return self._for_each(getattr(self.env, method_name)(*arguments, **options), indices)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        # Episodes come with the statistics that a Monitor would add.
        return self._for_each(wrapper_class.__name__ == "Monitor", indices)

    def _for_each(self, value: Any, indices: VecEnvIndices) -> list[Any]:
        return [value for _ in self._get_indices(indices)]

    def _require_all(self, indices: VecEnvIndices) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise ValueError("the rows share one Env, so this applies to all of them: leave out indices")
