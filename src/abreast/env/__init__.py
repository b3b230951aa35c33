"""`Env`: the episode lifecycle, and the parts that tasks are made of."""

from abreast.env import mirror, randomise, terms
from abreast.env.dumps import Dumps
from abreast.env.env import Env, Step
from abreast.env.mirror import Mirror
from abreast.env.overlays import Arrow, Ball
from abreast.env.random import Draw, LogUniform, Normal, Uniform
from abreast.env.randomise import Randomise, Variants
from abreast.env.recipe import Recipe
from abreast.env.task import Action, Command, Curriculum, Event, Every, Observation, Reward, Task

__all__ = [
    "Action",
    "Arrow",
    "Ball",
    "Command",
    "Curriculum",
    "Draw",
    "Dumps",
    "Env",
    "Event",
    "Every",
    "LogUniform",
    "Mirror",
    "Normal",
    "Observation",
    "Randomise",
    "Recipe",
    "Reward",
    "Step",
    "Task",
    "Uniform",
    "Variants",
    "mirror",
    "randomise",
    "terms",
]
