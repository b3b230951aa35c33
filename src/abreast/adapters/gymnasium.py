"""What `gymnasium.make` and `gymnasium.make_vec` build. Extra arguments go to `abreast.make`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from abreast.adapters.spaces import Groups, NumpyView, finished_episodes
from abreast.env import Env, Task
from abreast.env.env import MAX_SEED
from abreast.tasks import make


class _Adapter:
    """Gymnasium's seeding: an environment that is never given a seed takes one at random."""

    np_random: np.random.Generator

    def _start(
        self, task: str | Task, num_envs: int, groups: Groups, render_mode: None, **options: Any
    ) -> None:
        if render_mode is not None:
            raise ValueError(f"render_mode={render_mode!r} is not supported")
        options.setdefault("seed", int(self.np_random.integers(MAX_SEED)))
        self.env: Env = make(task, num_envs, **options)
        self._view = NumpyView(self.env, groups)


class GymEnv(gymnasium.Env, _Adapter):
    """One environment. For speed, use `make_vec`."""

    def __init__(
        self, task: str | Task, groups: Groups = "actor", render_mode: None = None, **options: Any
    ) -> None:
        self._start(task, 1, groups, render_mode, **options)
        self.env.autoreset = False
        self.observation_space, self.action_space = self._view.observation_space, self._view.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._view.observation(self.env.reset(seed=seed), 0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self.env.step(np.asarray(action)[None])
        flags = bool(step.terminated), bool(step.truncated)
        return (
            self._view.observation(step.obs, 0),
            float(step.reward),
            *flags,
            finished_episodes(step).get(0, {}),
        )

    def close(self) -> None:
        self.env.close()


class GymVectorEnv(VectorEnv, _Adapter):
    def __init__(
        self,
        task: str | Task,
        num_envs: int = 1,
        groups: Groups = "actor",
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        render_mode: None = None,
        **options: Any,
    ) -> None:
        self._mode = AutoresetMode(autoreset_mode)
        self._start(task, num_envs, groups, render_mode, **options)
        self.env.autoreset = self._mode == AutoresetMode.SAME_STEP
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": self._mode, "render_modes": []}
        self.single_observation_space, self.single_action_space = (
            self._view.observation_space,
            self._view.action_space,
        )
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._waiting = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """`options["reset_mask"]` picks rows, as for Gymnasium's own vector environments."""
        super().reset(seed=seed)
        rows = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        obs = self.env.reset(rows, seed)
        self._waiting[rows] = False
        return self._view.observation(obs), {}

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        step, infos = self.env.step(actions), dict[str, Any]()
        obs, terminated, truncated = step.obs, step.terminated.cpu().numpy(), step.truncated.cpu().numpy()
        for row, info in finished_episodes(step).items():
            if self._mode == AutoresetMode.SAME_STEP:
                info = {"final_obs": self._view.observation(step.final_obs, row), "final_info": info}
            infos = self._add_info(infos, info, row)
        if self._mode == AutoresetMode.NEXT_STEP:
            obs = self.env.reset(self._waiting)
            terminated[self._waiting] = truncated[self._waiting] = False
            self._waiting = terminated | truncated
        return self._view.observation(obs), step.reward.cpu().numpy(), terminated, truncated, infos

    def close_extras(self, **_: Any) -> None:
        self.env.close()
