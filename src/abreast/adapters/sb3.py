"""An `Env` as a Stable-Baselines3 `VecEnv`."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from abreast.adapters.frames import Frames
from abreast.adapters.spaces import Groups, NumpyView, finished_episodes, warn_of_unused_options
from abreast.env import Env
from abreast.render import Camera

_OWN_ATTRIBUTES = ("spec", "metadata", "render_mode", "observation_space", "action_space")
"""What a Gymnasium environment has, and an `Env` lacks."""


class Sb3VecEnv(VecEnv):
    """All of an `Env`'s rows as one `VecEnv`, which is far faster than a `DummyVecEnv` of single ones.

        model = stable_baselines3.PPO("MlpPolicy", Sb3VecEnv(abreast.make("cartpole", 64)))

    The rows share one `Env`, so its attributes and methods answer for them all.

    Args:
        env: The environments. `close` closes them.
        groups: The group of observations to show as a `Box`, or several to show as a `Dict`.
        render_mode: "rgb_array" lets `render` give pictures.
        render_camera: Their size and point of view.
    """

    def __init__(
        self,
        env: Env,
        groups: Groups = "actor",
        render_mode: str | None = None,
        render_camera: Camera | None = None,
    ) -> None:
        self.env = env
        self.render_mode = render_mode
        self.spec = None
        self._view = NumpyView(env, groups)
        self._frames = Frames(render_mode, render_camera)
        super().__init__(env.num_envs, self._view.observation_space, self._view.finite_action_space())
        self.metadata: dict[str, Any] = {**self.metadata, "render_fps": 1 / env.dt}

    def reset(self) -> VecEnvObs:
        """Starts a new episode in every row, with the seed if `seed` was called since the last reset."""
        obs = self.env.reset(seed=self._seeds[0])
        warn_of_unused_options({name: x for options in self._options for name, x in options.items()})
        self._reset_seeds()
        self._reset_options()
        return self._view.observation(obs)

    def step_async(self, actions: np.ndarray) -> None:
        """Keeps the actions, of shape (num_envs, num_actions), for `step_wait`."""
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        """Steps, and gives `obs, rewards, dones, infos`. A row that ends restarts at once.

        Its info has the `terminal_observation`, and the `episode` statistics that a `Monitor` would add.
        """
        step = self.env.step(self._actions)
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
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

    def get_images(self) -> list[np.ndarray | None]:
        """An RGB array for each environment, which `render` and `VecVideoRecorder` set side by side."""
        return self._frames.of(self.env)

    def close(self) -> None:
        """Frees the engine and the renderer."""
        self._frames.close()
        self.env.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """An attribute of the `Env`, once for each of `indices`."""
        return self._for_each(getattr(self if attr_name in _OWN_ATTRIBUTES else self.env, attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Sets an attribute of the `Env`, and so of every row."""
        self._require_all(indices)
        setattr(self.env, attr_name, value)

    def env_method(
        self, method_name: str, *arguments: Any, indices: VecEnvIndices = None, **options: Any
    ) -> list[Any]:
        """Calls a method of the `Env` once, and gives its result for each row."""
        if method_name == "get_wrapper_attr":
            return self.get_attr(*arguments, indices=indices)  # type: ignore[misc]
        if method_name == "render":
            images = self.get_images()
            return [images[row] for row in self._get_indices(indices)]
        self._require_all(indices)
        return self._for_each(getattr(self.env, method_name)(*arguments, **options), indices)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """True only for `Monitor`, since episodes come with the statistics that it would add."""
        return self._for_each(wrapper_class.__name__ == "Monitor", indices)

    def _for_each(self, value: Any, indices: VecEnvIndices) -> list[Any]:
        return [value for _ in self._get_indices(indices)]

    def _require_all(self, indices: VecEnvIndices) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise ValueError("the rows share one Env, so this applies to all of them: leave out indices")
