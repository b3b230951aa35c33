"""Evaluation over a queue of episodes, each with its own scene, robots and goal: here, or on Ray."""

from abreast.episodes.agents import Many, batched, head_for_goal
from abreast.episodes.env import EpisodeEnv
from abreast.episodes.reader import EpisodeList
from abreast.episodes.runner import run_episodes
from abreast.trials.data import Episode, Goal, Object, Robot
from abreast.trials.parts import Controller, Metric, Progress, RobotType, Sensor, TermController, TermSensor
from abreast.trials.robots import Trained

__all__ = [
    "Controller",
    "Episode",
    "EpisodeEnv",
    "EpisodeList",
    "Goal",
    "Many",
    "Metric",
    "Object",
    "Progress",
    "Robot",
    "RobotType",
    "Sensor",
    "TermController",
    "TermSensor",
    "Trained",
    "batched",
    "head_for_goal",
    "run_episodes",
]
