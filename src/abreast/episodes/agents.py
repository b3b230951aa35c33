"""An agent is a function from one slot's observations and its episode to an action."""

from collections.abc import Callable

import numpy as np

from abreast.episodes.data import Episode
from abreast.episodes.parts import Action, Observations

Agent = Callable[[Observations, Episode], Action | None] | type
"""Or a class, of which each episode gets an instance of its own to call."""

_CLEARANCE, _HORIZON = 0.42, 1.3
_DETOURS = np.radians([0, *(sign * degrees for degrees in range(15, 136, 15) for sign in (1, -1))])


def head_for_goal(observations: Observations, episode: Episode) -> Action:
    """Sends each robot to its goal with `move_to`: around obstacles, if it has a `pose` and a `lidar`."""
    action = {}
    for name, sensed in observations.items():
        if goal := episode.goal_of(name):
            target = np.array(goal.pos[:2])
            if "pose" in sensed and "lidar" in sensed:
                target = _around(target, sensed["pose"], sensed["lidar"])
            action[name] = {"move_to": target}
    return action


def _around(goal: np.ndarray, pose: dict, lidar: dict) -> np.ndarray:
    """A point along the clear corridor that turns least from the goal, and from where the robot faces."""
    x, y = goal - pose["pos"][:2]
    ahead, headings = min(_HORIZON, np.hypot(x, y)), np.arctan2(y, x) + _DETOURS
    bearings = lidar["angles"] + pose["yaw"] - headings[:, None]
    along, across = lidar["ranges"] * np.cos(bearings), lidar["ranges"] * np.sin(bearings)
    is_blocked = ((along > 0) & (along < ahead) & (np.abs(across) < _CLEARANCE)).any(1)
    best = (10 * is_blocked + np.abs(_DETOURS) - 0.5 * np.cos(headings - pose["yaw"])).argmin()
    return pose["pos"][:2] + ahead * np.array([np.cos(headings[best]), np.sin(headings[best])])
