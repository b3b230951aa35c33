"""The built-in tasks as version 0.1 had them. Never change what these do.

That version's run folders hold no copy of a built-in task, so they run on these. Programs written against it
also get `Trot` and `walking` from here. Later run folders have their own copies.
"""

from collections.abc import Callable

from abreast.env import Task
from abreast.scene import Scene, go2
from abreast.tasks.version1 import arm_lift, cartpole, g1_walk, go2_rough, walk

TASKS: dict[str, Callable[[Scene], Task]] = {
    "arm-lift": arm_lift.task,
    "cartpole": cartpole.task,
    "g1-walk": g1_walk.task,
    "go2-rough": go2_rough.task,
    "go2-stairs": go2_rough.stairs_task,
    "go2-walk": lambda scene: walk.walking(scene, go2.WALKER),
    "go2-walk-robust": lambda scene: walk.made_robust(walk.walking(scene, go2.WALKER)),
}
"""Each from the scene that a run has stored. "walk" is `walk.walking`, with the run's robot."""
