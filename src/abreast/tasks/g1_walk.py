"""The Unitree G1 walks."""

from abreast.env import Task
from abreast.scene import g1

# For programs written against version 0.1.
from abreast.tasks.version1.g1_walk import Stride  # noqa: F401
from abreast.tasks.walk import trotting


def task(lift: float = 0.045) -> Task:
    """A Unitree G1 humanoid follows velocity commands, with all 29 joints and self-collision.

    Args:
        lift: How high a foot should rise, in metres for each 0.426 m of the leg's length.
    """
    return trotting(g1.g1(), g1.WALKER, lift)
