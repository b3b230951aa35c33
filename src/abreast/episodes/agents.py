"""An agent is a function from one slot's observations and its episode to an action, or is `batched`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from abreast.trials.batch import stacked
from abreast.trials.data import Episode
from abreast.trials.parts import Action, Observations

Agent = Callable[[Observations, Episode], Action | None] | type
"""Or a class, of which each episode gets an instance of its own to call."""

_CLEARANCE, _HORIZON = 0.42, 1.3
_DETOURS = np.radians([0, *(sign * degrees for degrees in range(15, 136, 15) for sign in (1, -1))])


class Many(NamedTuple):
    """Some episodes with the same robots and sensors, for a `batched` agent. Arrays have a row for each."""

    observations: Observations
    """By robot, by sensor and by reading, as for one."""
    episodes: list[Episode]
    goals: dict[str, np.ndarray]
    """Each robot's x and y. They are NaN where it has none."""
    slots: np.ndarray
    """An episode keeps its slot, so an agent can keep its memory by these."""
    steps: np.ndarray
    """How many each has taken. At zero, it is new in its slot."""


def batched(act: Callable[[Many], Action | None]) -> Callable[[Observations, Episode], Action]:
    """Makes an agent of a function that acts in many episodes at once, as a neural network would.

        @batched
        def act(many):
            return {"rex": {"velocity": network(many.observations["rex"]["lidar"]["ranges"])}}

    A controller's arguments have an entry for each episode. With None for one, it keeps its command.
    The result can still be called for one slot, which it then takes to be slot 0 at its first step.
    """

    @functools.wraps(act)
    def for_one(observations: Observations, episode: Episode) -> Action:
        goals = {name: episode.goal_of(name) for name in observations}
        places = {name: np.array([goal.pos[:2] if goal else [np.nan] * 2]) for name, goal in goals.items()}
        many = Many(stacked([observations]), [episode], places, *np.zeros((2, 1), int))
        return {
            robot: {controller: given[0]}
            for robot, chosen in (act(many) or {}).items()
            for controller, given in chosen.items()
            if given[0] is not None
        }

    for_one.for_many = act  # type: ignore[attr-defined]
    return for_one


def is_batched(agent: Any) -> bool:
    """Whether `batched` made it. A decorator around such an agent copies `for_many`, but must be called."""
    return hasattr(agent, "for_many") and agent.for_many is getattr(agent, "__wrapped__", None)


@batched
def head_for_goal(many: Many) -> Action:
    """Sends each robot to its goal with `move_to`: around obstacles, if it has a `pose` and a `lidar`."""
    action: dict[str, Any] = {}
    for name, sensed in many.observations.items():
        targets: Any = many.goals[name]
        if (has_none := np.isnan(targets[:, 0])).all():
            continue
        if "pose" in sensed and "lidar" in sensed:
            targets = _around(targets, sensed["pose"], sensed["lidar"])
        if has_none.any():
            targets = [None if lacks else own for own, lacks in zip(targets, has_none, strict=True)]
        action[name] = {"move_to": targets}
    return action


def _around(goals: np.ndarray, pose: dict, lidar: dict) -> np.ndarray:
    """Points along the clear corridors that turn least from the goals, and from where the robots face."""
    place, yaw = pose["pos"][:, :2], pose["yaw"][:, None]
    x, y = (goals - place).T.copy()
    ahead = np.minimum(_HORIZON, np.hypot(x, y))[:, None]
    headings = np.arctan2(y, x)[:, None] + _DETOURS

    # Only a ray that ends nearby can block a corridor, and few do.
    rows, rays = np.nonzero(lidar["ranges"] < np.hypot(ahead, _CLEARANCE))
    bearings = (lidar["angles"][rows, rays][:, None] + yaw[rows] - headings[rows]).astype(np.float32)
    along, across = (lidar["ranges"][rows, rays][:, None] * side(bearings) for side in (np.cos, np.sin))
    hits, detours = np.nonzero((along > 0) & (along < ahead[rows]) & (np.abs(across) < _CLEARANCE))
    costs = np.abs(_DETOURS) - 0.5 * np.cos(headings - yaw)
    costs[rows[hits], detours] += 10

    best = np.take_along_axis(headings, costs.argmin(1)[:, None], 1)
    return place + ahead * np.hstack([np.cos(best), np.sin(best)])
