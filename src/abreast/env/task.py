"""A task: a scene, and plain functions of tensors that are written once for every engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from abreast.env.mirror import Mirror, Rule
from abreast.env.overlays import Overlay
from abreast.env.recipe import Recipe
from abreast.scene import Scene
from abreast.sim import SensorName
from abreast.terms.buffers import Term
from abreast.terms.commands import Command
from abreast.terms.curricula import Curriculum
from abreast.terms.events import Event, Every, Moment  # noqa: F401 (Programs import them from here.)
from abreast.terms.memory import Steps
from abreast.terms.random import Distribution
from abreast.terms.randomise import Variation
from abreast.terms.starts import Start


@dataclass(frozen=True, kw_only=True)
class Signal:
    """What happens to a value on its way to or from the policy, in this order."""

    noise: Distribution | None = None
    """Added anew at each step."""
    bias: Distribution | None = None
    """Drawn for each episode, and added."""
    clip: float | None = None
    """To this much on either side of zero."""
    scale: float | Sequence[float] = 1.0
    """A factor for all the values, or one for each."""
    delay: Steps = 0
    """In control steps. A pair such as (0, 2) is drawn for each episode."""


@dataclass(frozen=True)
class Observation(Signal):
    """A term as the policy sees it, such as `Observation(terms.joint_vel, noise=Normal(0, 0.1), delay=1)`."""

    term: Term
    history: int = field(default=1, kw_only=True)
    """How many steps' values are shown, the oldest first."""
    mirror: Rule | None = field(default=None, kw_only=True)
    """How it looks in the task's mirror, if there is one."""


@dataclass(frozen=True, kw_only=True)
class Action(Signal):
    """By default there is an action for each actuator, which is added to the first keyframe's control."""

    clip: float | None = 1.0
    to_ctrl: Callable[[Any, Tensor], Tensor] | None = None
    """From the environment and the scaled actions, to the actuators' controls in any other way."""
    size: int | None = None
    """How many actions `to_ctrl` takes."""
    mirror: Rule | None = None
    """How those look in the task's mirror, if there is one."""


@dataclass(frozen=True)
class Reward:
    """A step's reward is the sum of each term times its weight."""

    term: Term
    weight: float | Tensor | Term = 1.0
    """To change it while training, give a term such as `terms.ramp`, or a tensor that you write to."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """What an `Env` runs: a scene, what the policy sees and does, its rewards, and when an episode ends.

        Task(
            scene="go2",
            substeps=2,
            episode_seconds=5,
            observations={"actor": {"angles": terms.joint_pos}},
            rewards={"height": Reward(terms.base_height)},
        )

    It is only a description, which several environments can share. `dataclasses.replace` gives a variant.
    """

    scene: Scene
    observations: Mapping[str, Mapping[str, Term | Observation]]
    """Groups of terms. The policy sees "actor", and the critic sees "critic" if there is one."""
    rewards: Mapping[str, Reward]
    episode_seconds: float
    """The time limit."""
    substeps: int = 1
    """Physics steps in a control step."""
    action: Action = field(default_factory=Action)
    start: Start | None = None
    """`qpos` and `qvel` for new episodes. Without it they start at the scene's first keyframe."""
    terminations: Mapping[str, Term] = field(default_factory=dict)
    """Ends after which no more reward could have come, such as a fall."""
    truncations: Mapping[str, Term] = field(default_factory=dict)
    """Ends that only cut an episode short, as the time limit does."""
    commands: Mapping[str, Command] = field(default_factory=dict)
    randomise: Mapping[str, Variation | Event] = field(default_factory=dict)
    curricula: Mapping[str, Curriculum] = field(default_factory=dict)
    bodies: Sequence[str] = ()
    """Those that terms read with `env.sim.body`."""
    sensors: Sequence[SensorName] = ()
    """Those that terms read with `env.sim.sensor`."""
    contacts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Groups of contact or touch sensors, whose contact and air times are kept in `env.contacts`."""
    metrics: Mapping[str, Term] = field(default_factory=dict)
    """Reported as their mean over each episode."""
    success: Term | None = None
    """Asked as an episode ends."""
    mirror: Mirror | None = None
    overlays: Mapping[str, Callable[[Any], Overlay]] = field(default_factory=dict)
    """Drawn in playback."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Plain data that goes into the run folder and the exported policy."""
    recipe: Recipe = field(default_factory=Recipe)
    """How `abreast train` learns it, unless flags say otherwise."""
    pure: Sequence[Callable] | None = None
    """For programs written against version 0.1, where `pure=()` does what `Env(compile=False)` does."""

    def compiled(self) -> Task:
        """Undoes `pure=()`. A task is compiled without this."""
        return replace(self, pure=None)
