"""What `gymnasium.make` and `gymnasium.make_vec` build. Extra arguments go to `abreast.make`.

import abreast, gymnasium

envs = gymnasium.make_vec("abreast/cartpole", num_envs=64)
obs, infos = envs.reset(seed=0)
obs, rewards, terminated, truncated, infos = envs.step(envs.action_space.sample())
"""

import inspect
import itertools
import logging
import traceback
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import EzPickle
from gymnasium.vector import AutoresetMode, VectorEnv, VectorObservationWrapper, VectorWrapper
from gymnasium.vector.utils import batch_space

from abreast.adapters.frames import RENDER_MODES, Frames
from abreast.adapters.spaces import Groups, NumpyView, finished_episodes, warn_of_unused_options
from abreast.env import Env, Step, Task
from abreast.env.env import MAX_SEED
from abreast.render import Camera
from abreast.sim import checks
from abreast.tasks import make

log = logging.getLogger(__name__)


def _make(task: str | Task, num_envs: int, random: np.random.Generator, options: dict[str, Any]) -> Env:
    """As is usual in Gymnasium, an environment that is never given a seed takes one at random."""
    return make(task, num_envs, **{"seed": int(random.integers(MAX_SEED)), **options})


class GymEnv(gymnasium.Env, EzPickle):
    """One environment of a task, with NumPy arrays in and out. For speed, use `gymnasium.make_vec`.

    A copy or a pickle of it is a new environment with the same arguments, as for Gymnasium's own MuJoCo ones.

    Args:
        task: A task's name, its Python file, or the `Task`.
        groups: The group of observations to show as a `Box`, or several to show as a `Dict`.
        render_mode: "rgb_array" lets `render` give pictures.
        render_camera: Their size and point of view.
        options: For `abreast.make`, such as `backend`, or the task's own.
    """

    metadata = {"render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(
        self,
        task: str | Task,
        groups: Groups = "actor",
        render_mode: str | None = None,
        *,
        render_camera: Camera | None = None,
        **options: Any,
    ) -> None:
        EzPickle.__init__(self, task, groups, render_mode, render_camera=render_camera, **options)
        self._frames = Frames(render_mode, render_camera)
        self.env = _make(task, 1, self.np_random, options)
        self.env.autoreset = False
        self._view = NumpyView(self.env, groups)
        self.observation_space = self._view.observation_space
        self.action_space = self._view.finite_action_space()
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": 1 / self.env.dt}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Starts an episode, and gives its first observation and an empty info."""
        super().reset(seed=seed)
        warn_of_unused_options(options or {})
        return self._view.observation(self.env.reset(seed=seed), 0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Gives `obs, reward, terminated, truncated, info`. An episode's last info has its summary."""
        step = self.env.step(np.asarray(action)[None])
        obs = self._view.observation(step.obs, 0)
        info = finished_episodes(step).get(0, {})
        return obs, float(step.reward), bool(step.terminated), bool(step.truncated), info

    def render(self) -> Any:
        """An RGB array of shape (height, width, 3), or None without a `render_mode`."""
        return self._frames.of(self.env)[0]

    def close(self) -> None:
        """Frees the engine and the renderer."""
        self._frames.close()
        self.env.close()


class GymVectorEnv(VectorEnv):
    """Many environments of a task, stepped as one batch. The other arguments are `GymEnv`'s.

    Args:
        num_envs: How many.
        autoreset_mode: When a finished row restarts. With "SameStep", `step` gives the next episode's first
            observation at once. With "NextStep", the row spends the next step on restarting. With "Disabled"
            it stands still until its `reset`. The default is "SameStep", or "NextStep" under one of
            Gymnasium's observation wrappers, which take no other.
        max_episode_steps: A time limit in the place of the task's.
    """

    def __init__(
        self,
        task: str | Task,
        num_envs: int = 1,
        groups: Groups = "actor",
        autoreset_mode: AutoresetMode | str | None = None,
        render_mode: str | None = None,
        *,
        render_camera: Camera | None = None,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        self._mode = AutoresetMode(autoreset_mode or AutoresetMode.SAME_STEP)
        self._may_change_mode = autoreset_mode is None
        self._frames = Frames(render_mode, render_camera)
        self.env = _make(task, num_envs, self.np_random, options)
        self.env.autoreset = self._mode == AutoresetMode.SAME_STEP
        if max_episode_steps is not None:
            self.env.max_episode_steps = checks.count("max_episode_steps", max_episode_steps, 1, 2**62)
        self._view = NumpyView(self.env, groups)
        self._waiting = np.zeros(num_envs, bool)
        """The rows that restart in the next step."""

        self.num_envs = num_envs
        self.render_mode = render_mode
        self._metadata = {
            "autoreset_mode": self._mode,
            "render_modes": RENDER_MODES,
            "render_fps": 1 / self.env.dt,
        }
        self.single_observation_space = self._view.observation_space
        self.single_action_space = self._view.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    @property
    def metadata(self) -> dict[str, Any]:
        """Wrappers read the restart mode here, as they are made."""
        if self._may_change_mode and (wrapper := _wrapper_that_needs_next_step()) is not None:
            self._restart_in_next_step(wrapper.env)
        return self._metadata

    @metadata.setter
    def metadata(self, metadata: dict[str, Any]) -> None:
        self._metadata = metadata

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Starts new episodes in all rows, or in those of `options["reset_mask"]`.

        `seed` is one for all rows, or one for each. A row's episodes depend on its seed and its number.
        """
        unused = dict(options or {})
        rows = self._checked_mask(unused.pop("reset_mask", np.ones(self.num_envs, bool)))
        warn_of_unused_options(unused)
        seeds = self._seed_of_each_row(seed)
        if given := [each for each in seeds if each is not None]:
            super().reset(seed=given[0])
        rows_by_seed: dict[int | None, list[int]] = {}
        for row in np.flatnonzero(rows).tolist():
            rows_by_seed.setdefault(seeds[row], []).append(row)
        for each, ids in rows_by_seed.items():
            self.env.reset(ids, each)
        self._waiting[rows] = False
        return self._view.observation(self.env.observe()), {}

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Gives `obs, rewards, terminated, truncated, infos`, with a row for each environment.

        When episodes end, `infos["final_obs"]` has their last observations, `infos["final_info"]` their
        summaries, and `infos["_final_obs"]` is the mask of their rows.
        """
        self._may_change_mode = False
        step = self.env.step(actions)
        obs = step.obs
        terminated = step.terminated.cpu().numpy()
        truncated = step.truncated.cpu().numpy()
        if self._mode == AutoresetMode.NEXT_STEP:
            obs = self.env.reset(self._waiting)
            terminated[self._waiting] = truncated[self._waiting] = False
            self._waiting = terminated | truncated
        return (
            self._view.observation(obs),
            step.reward.cpu().numpy(),
            terminated,
            truncated,
            self._infos(step),
        )

    def render(self) -> tuple[Any, ...]:
        """An RGB array for each environment."""
        return tuple(self._frames.of(self.env))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """An attribute of the `Env`, once for each row, since they all share it."""
        return (getattr(self if name in _OWN_ATTRIBUTES else self.env, name),) * self.num_envs

    def set_attr(self, name: str, values: Any) -> None:
        """Sets an attribute of the `Env`: to one value, or to a list that has the same one for each row."""
        if isinstance(values, list | tuple):
            if len(values) != self.num_envs or not all(np.array_equal(x, values[0]) for x in values):
                raise ValueError(f"the rows share one Env, so all {self.num_envs} need the same {name}")
            values = values[0]
        setattr(self.env, name, values)

    def call(self, name: str, *arguments: Any, **options: Any) -> tuple[Any, ...]:
        """Calls a method of the `Env` once, and gives its result for each row. An attribute is just read."""
        if name == "render":
            return self.render()
        found = self.get_attr(name)[0]
        return (found(*arguments, **options) if callable(found) else found,) * self.num_envs

    def close_extras(self, **_: Any) -> None:
        """Frees the engine and the renderer. `close` calls it."""
        self._frames.close()
        self.env.close()

    def _restart_in_next_step(self, outermost: VectorEnv) -> None:
        """Programs rely on "SameStep" as the default, so it gives way only where it would be refused."""
        log.info("Finished rows restart in the next step, as Gymnasium's observation wrappers need.")
        self._may_change_mode = self.env.autoreset = False
        self._mode = self._metadata["autoreset_mode"] = AutoresetMode.NEXT_STEP
        while isinstance(outermost, VectorWrapper):  # Those in between have noted the old mode.
            noted = [name for name, x in vars(outermost).items() if x is AutoresetMode.SAME_STEP]
            vars(outermost).update(dict.fromkeys(noted, self._mode))
            outermost = outermost.env

    def _checked_mask(self, mask: Any) -> np.ndarray:
        """Row numbers are taken too."""
        rows = np.zeros(self.num_envs, bool)
        try:
            rows[mask] = True
        except IndexError:
            raise ValueError(f"reset_mask needs a boolean for each of the {self.num_envs} rows") from None
        return rows

    def _seed_of_each_row(self, seed: Any) -> list[int | None]:
        seeds = list(seed) if np.ndim(seed) else [seed] * self.num_envs
        if len(seeds) != self.num_envs:
            raise ValueError(f"give one seed, or one for each of the {self.num_envs} rows, not {len(seeds)}")
        return [None if each is None else checks.count("seed", each, 0, MAX_SEED) for each in seeds]

    def _infos(self, step: Step) -> dict[str, Any]:
        infos: dict[str, Any] = {}
        is_same_step = self._mode == AutoresetMode.SAME_STEP
        for row, summary in finished_episodes(step).items():
            info = {"final_obs": self._view.observation(step.final_obs, row), "final_info": summary}
            infos = self._add_info(infos, info if is_same_step else summary | info, row)
        if infos and not is_same_step and isinstance(self.single_observation_space, gymnasium.spaces.Box):
            # Gymnasium makes an array of objects, which its wrappers for torch and JAX cannot convert.
            infos["final_obs"] = self._view.observation(step.final_obs)
        return infos


_OWN_ATTRIBUTES = ("spec", "metadata", "render_mode")
_MOST_WRAPPERS = 32


def _wrapper_that_needs_next_step() -> VectorObservationWrapper | None:
    """One of Gymnasium's observation wrappers, if it is being made further up the stack."""
    frames = itertools.islice(traceback.walk_stack(inspect.currentframe()), _MOST_WRAPPERS)
    making = (frame.f_locals.get("self") for frame, _ in frames if frame.f_code.co_name == "__init__")
    return next((x for x in making if isinstance(x, VectorObservationWrapper)), None)
