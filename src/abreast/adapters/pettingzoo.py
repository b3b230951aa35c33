"""Episodes as a PettingZoo parallel environment, whose agents are the robots."""

import copy
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from abreast.episodes.reader import EpisodeList, Episodes
from abreast.episodes.resolve import Job
from abreast.episodes.slots import Slots

_ARGUMENTS = {"velocity": spaces.Box(-1, 1, (3,)), "move_to": spaces.Box(-np.inf, np.inf, (2,))}


class ParallelEpisodeEnv(ParallelEnv):
    """Each reset takes the next episode, and the list goes round. A seed starts the list over."""

    metadata: ClassVar[dict[str, Any]] = {"name": "abreast_episodes", "render_modes": []}

    def __init__(
        self, episodes: Episodes, controller: str = "velocity", action_space: spaces.Space | None = None
    ) -> None:
        """An action is the arguments of `controller`. One of your own needs an `action_space`."""
        self._list = EpisodeList(episodes)
        self._slots = Slots(1, threads=1)
        self._controller = controller
        self._jobs = self._list.jobs()
        self.observation_spaces = dict[str, spaces.Space]()
        self.action_spaces = dict[str, spaces.Space]()
        seen: set[tuple[str, str]] = set()
        for job in self._list.jobs():
            if new := {(name, robot.key) for name, robot in job.setup.robots.items()} - seen:
                seen |= new
                for name, sensed in (self._slots.start(0, job) or {}).items():
                    self._add_spaces(job, name, sensed, action_space)
        if not seen:
            raise ValueError("there are no episodes")
        self.possible_agents = list(self.observation_spaces)
        self.agents = list[str]()

    def _add_spaces(self, job: Job, name: str, sensed: Any, actions: spaces.Space | None) -> None:
        """A robot must have the same spaces in every episode."""
        targets = spaces.Box(-np.inf, np.inf, self._slots.runs[0].batch.robots[name].rest.shape)
        if actions is None:
            actions = {**_ARGUMENTS, "joint_targets": targets}.get(self._controller)
        if actions is None or self._controller not in job.setup.robots[name].offered:
            raise ValueError(f"robot {name!r} needs the controller {self._controller!r}, and a space for it")
        for known, space in ((self.observation_spaces, _space_of(sensed)), (self.action_spaces, actions)):
            if known.setdefault(name, copy.deepcopy(space)) != space:
                raise ValueError(f"robot {name!r} has other sensors or joints in episode {job.episode.id!r}")

    def observation_space(self, agent: str) -> spaces.Space:
        """A `Dict` with an entry for each of this robot's sensors."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        """The space of the arguments of this robot's controller."""
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict | None = None
    ) -> tuple[dict[str, Any], dict[str, dict]]:
        """Starts the next episode, and gives each robot's observations, and an info with the `episode`."""
        if seed is not None or (job := next(self._jobs, None)) is None:
            self._jobs = self._list.jobs()
            job = next(self._jobs)
        self.agents = list(job.episode.robots)
        return _arrays(self._slots.start(0, job)), {name: {"episode": job.episode} for name in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        """The robots share the reward, and end together."""
        if not (agents := self.agents):
            return {}, {}, {}, {}, {}
        action = {name: {self._controller: given} for name, given in actions.items()}
        outcome = self._slots.step({0: action})[0]
        self.agents = [] if outcome.result else agents
        return (
            _arrays(outcome.observations),
            dict.fromkeys(agents, outcome.reward),
            dict.fromkeys(agents, outcome.terminated),
            dict.fromkeys(agents, outcome.truncated),
            {name: dict(outcome.result or {}) for name in agents},
        )

    def close(self) -> None:
        """Frees the engines."""
        self._slots.close()


def _arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _arrays(item) for name, item in value.items()}
    return np.asarray(value)


def _space_of(value: Any) -> spaces.Space:
    if isinstance(value, dict):
        return spaces.Dict({name: _space_of(item) for name, item in value.items()})
    array = np.asarray(value)
    low, high = {"b": (0, 1), "u": (0, 255)}.get(array.dtype.kind, (-np.inf, np.inf))
    return spaces.Box(low, high, array.shape, array.dtype.type)
