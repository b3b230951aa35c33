"""What a `Trainer` asks of a learner, and which one it gets."""

import dataclasses
import logging
from typing import Any, Literal, Protocol, get_args

from torch import Tensor

from abreast.env import Env, Recipe, Task
from abreast.learn.levels import NoteLevels
from abreast.policy import Policy

log = logging.getLogger(__name__)

LearnerName = Literal["compiled", "rsl_rl"]


class Learner(Protocol):
    """Networks, with a way to collect steps in an environment and to learn from them."""

    def collect(self, note_levels: NoteLevels) -> dict[str, float]:
        """Takes an iteration's steps, and gives their curves. It tells of each level that they reach."""

    def update(self, kl: float | None) -> tuple[dict[str, float], dict[str, float]]:
        """Learns from those steps, with a new `kl` to aim for if one is given.

        Gives the losses, and other figures such as the learning rate.
        """

    def diverged_part(self) -> str | None:
        """Which of "weights" and "actions" is no longer finite, if either."""

    def save(self) -> dict[str, Any]:
        """Its state, in RSL-RL's layout."""

    def load(self, state: dict[str, Any], /) -> None:
        """Takes a state. Raises `KeyError` or `RuntimeError` if that does not fit."""

    def memories(self) -> dict[str, Tensor]:
        """What its recurrent networks remember of the running episodes."""

    def remember(self, memories: dict[str, Tensor]) -> None:
        """Takes what `memories` gave. A network that is not among them forgets all."""

    def policy(self) -> Policy:
        """The actor as it is now, without exploration."""


def check_trainable(task: Task, recipe: Recipe, has_teacher: bool) -> None:
    """Refuses a task that lacks what the recipe's algorithm needs."""
    if "actor" not in task.observations:
        raise ValueError('to be trained, a task needs an observation group named "actor"')
    if (recipe.algo == "distill") != has_teacher:
        raise ValueError("the algorithm distill needs a teacher, and no other takes one")
    if recipe.algo == "distill" and "teacher" not in task.observations:
        raise ValueError('to distil, a task needs an observation group named "teacher"')
    if recipe.algo == "sac" and not task.action.clip:
        raise ValueError("SAC needs bounded actions: give the task's Action a clip")
    if recipe.algo == "sac" and task.network:
        raise ValueError("SAC cannot train a task's own network: use PPO")


def choose_learner(
    asked: LearnerName, recipe: Recipe, device_type: str, has_network: bool = False
) -> LearnerName:
    """The one that is asked for, unless only RSL-RL covers the case. Then a line in the log says so."""
    if asked not in get_args(LearnerName):
        raise ValueError(f"the learner must be one of {', '.join(get_args(LearnerName))}, not {asked!r}")
    cases = {
        "SAC": recipe.algo == "sac",
        "a student": recipe.algo == "distill",
        "a recurrent policy": recipe.memory,
        "the task's own network": has_network,
        f"on {device_type}": device_type != "cpu",
    }
    if asked == "compiled" and (case := next((case for case, holds in cases.items() if holds), None)):
        log.info(
            "Training %s with RSL-RL, since the compiled learner covers only plain PPO on the CPU.", case
        )
        return "rsl_rl"
    return asked


def with_symmetry_settled(recipe: Recipe, env: Env) -> Recipe:
    """Turns "auto" into what suits the task, and refuses a symmetry that the task cannot serve."""
    mirror = env.mirror
    if recipe.memory or recipe.algo == "distill":
        if recipe.symmetry not in ("auto", "off"):
            raise ValueError("a recurrent policy or a student cannot use symmetry: use --symmetry off")
        return dataclasses.replace(recipe, symmetry="off")
    if recipe.symmetry == "auto":
        is_exact = mirror is not None and mirror.is_exact
        if not is_exact and recipe.algo == "ppo":
            log.info("Training without symmetry, since the task has no exact mirror. It may need more steps.")
        return dataclasses.replace(recipe, symmetry="augment" if is_exact and recipe.algo == "ppo" else "off")
    if recipe.symmetry != "off":
        if mirror is None:
            raise ValueError("symmetry needs a task with a mirror: set Task.mirror, or use --symmetry off")
        mirror.require_rules()
    return recipe
