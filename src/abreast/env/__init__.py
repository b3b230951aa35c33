"""`Env`: the episode lifecycle, and the parts that tasks are made of."""

from abreast import terms
from abreast.env.dumps import Dumps
from abreast.env.env import Env, Step
from abreast.env.task import Action, Observation, Reward, Task
from abreast.terms import (
    Buffer,
    Command,
    Curriculum,
    Draw,
    Event,
    Every,
    LogUniform,
    Motors,
    Normal,
    Randomise,
    Stateful,
    Uniform,
    Variants,
    mirror,
    randomise,
)
from abreast.terms.mirror import Mirror
from abreast.terms.overlays import Arrow, Ball, Ghost
from abreast.terms.recipe import Recipe

__all__ = [
    "Action",
    "Arrow",
    "Ball",
    "Buffer",
    "Command",
    "Curriculum",
    "Draw",
    "Dumps",
    "Env",
    "Event",
    "Every",
    "Ghost",
    "LogUniform",
    "Mirror",
    "Motors",
    "Normal",
    "Observation",
    "Randomise",
    "Recipe",
    "Reward",
    "Stateful",
    "Step",
    "Task",
    "Uniform",
    "Variants",
    "mirror",
    "randomise",
    "terms",
]
