"""Evaluation over a queue of episodes, each with its own scene, robots and goal: here, or on Ray."""

from abreast.episodes.agents import head_for_goal
from abreast.episodes.data import Episode, Goal, Object, Robot
from abreast.episodes.env import EpisodeEnv
from abreast.episodes.parts import Controller, Metric, Progress, RobotType, Sensor
from abreast.episodes.reader import EpisodeList
from abreast.episodes.runner import run_episodes

__all__ = [
    "Controller",
    "Episode",
    "EpisodeEnv",
    "EpisodeList",
    "Goal",
    "Metric",
    "Object",
    "Progress",
    "Robot",
    "RobotType",
    "Sensor",
    "head_for_goal",
    "run_episodes",
]
