"""One face for the many kinds of vector environment."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from abreast.bench.report import sim_settings
from abreast.env import Env, Step


class Outcome(NamedTuple):
    """A step of any library's environment, with a row for each environment."""

    reward: np.ndarray
    """Summed over the agents."""
    done: np.ndarray
    """Where every agent is."""
    success: np.ndarray | None


class VectorEnv:
    """Gives one way to reset, act in and read a vector environment, whichever library it is from.

    It takes ours, Gymnasium's, Stable-Baselines3's, RSL-RL's, and Isaac Lab's with one agent or several.
    """

    def __init__(self, env: Any, substeps: int | None) -> None:
        self.env = env
        self._inner = getattr(env, "unwrapped", env)
        if not (hasattr(self._inner, "num_envs") and hasattr(env, "step")):
            raise TypeError(f"a vector environment has num_envs and step, which {type(env).__name__} lacks")
        self.num_envs = int(self._inner.num_envs)
        self.device = getattr(self._inner, "device", None)
        self.substeps = env.task.substeps if isinstance(env, Env) else substeps
        self.settings = (
            sim_settings(env.sim) if isinstance(env, Env) else {"device": str(self.device or "cpu")}
        )
        mode = getattr(env, "metadata", {}).get("autoreset_mode")
        self.resets_in_next_step = getattr(mode, "value", mode) == "NextStep"

    def reset(self, seed: int) -> Any:
        """Resets with the seed, in whichever way the library takes one, and gives the observations."""
        if not hasattr(self.env, "reset"):
            return self.env.get_observations()
        takes_seed = "seed" in inspect.signature(self.env.reset).parameters
        if not takes_seed and callable(getattr(self.env, "seed", None)):
            self.env.seed(seed)
        first = self.env.reset(seed=seed) if takes_seed else self.env.reset()
        return (
            first[0]
            if isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], Mapping)
            else first
        )

    def stagger(self) -> None:
        """Gives our episodes random ages as in training, so that timed steps have their share of resets."""
        if isinstance(self.env, Env):
            self.env.stagger()

    def random_policy(self, seed: int) -> Callable[[Any], Any]:
        """A policy that draws within each action space, or from -1 to 1 where there is none."""
        space = self._action_space()
        if space is None:
            rng = np.random.default_rng(seed)
            shape = (self.num_envs, self._inner.num_actions)
            reach = min(1, self.env.task.action.clip or 1) if isinstance(self.env, Env) else 1
            return lambda _: self._placed(rng.uniform(-reach, reach, shape).astype(np.float32))
        space.seed(seed)
        return lambda _: self._placed(space.sample())

    def outcome(self, step: tuple) -> Outcome:
        """Reads what the environment's `step` returned."""
        if isinstance(step, Step):
            episodes = step.info["episodes"]
            success = np.zeros(self.num_envs, bool)
            success[_array(episodes["ids"])] = _array(episodes.get("success", False))
            done = _array(step.terminated | step.truncated)
            return Outcome(_array(step.reward), done, success if "success" in episodes else None)
        if len(step) not in (4, 5):
            raise ValueError(f"a step gives four or five values, not {len(step)}")
        _, reward, *flags, info = step
        done = np.any([self._by_agent(flag) for flag in flags], 0).all(0)
        return Outcome(self._by_agent(reward).sum(0), done, _success(info))

    def _by_agent(self, values: Any) -> np.ndarray:
        parts = values.values() if isinstance(values, Mapping) else [values]
        return np.array([_array(part).reshape(self.num_envs) for part in parts])

    def _action_space(self) -> Any:
        """For all environments and agents at once. It is a copy, so seeding it leaves the original alone."""
        names = ("action_spaces", "single_action_space", "action_space")
        spaces = (getattr(env, name, None) for name in names for env in (self.env, self._inner))
        if (single := next((space for space in spaces if space is not None), None)) is None:
            return None
        import gymnasium

        single = gymnasium.spaces.Dict(single) if isinstance(single, dict) else single
        return gymnasium.vector.utils.batch_space(single, self.num_envs)

    def _placed(self, actions: Any) -> Any:
        """An environment that has a device takes tensors."""
        if isinstance(actions, dict):
            return {name: self._placed(part) for name, part in actions.items()}
        if isinstance(actions, tuple):
            return tuple(map(self._placed, actions))
        return actions if self.device is None else torch.as_tensor(actions, device=self.device)


def _array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if isinstance(values, torch.Tensor) else values)


def _success(info: Any) -> np.ndarray | None:
    """`info` has an array for each key, or else is a list with a dictionary for each environment."""
    for key in ("is_success", "success"):
        if isinstance(info, Mapping):
            if key in (final := info.get("final_info", info)):
                return _array(final[key]).astype(bool)
        elif any(key in own for own in info):
            return np.array([bool(own.get(key)) for own in info])
    return None
