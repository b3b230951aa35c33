"""A task: plain functions of tensors, written once for every engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from torch import Tensor

from abreast.env.overlays import Overlay
from abreast.env.random import Distribution, Draw, Uniform
from abreast.env.recipe import Recipe

if TYPE_CHECKING:
    from abreast.env.env import Env
    from abreast.env.mirror import Mirror, Rule
    from abreast.env.randomise import Variation
    from abreast.scene import Scene
    from abreast.sim import SensorName

Term = Callable[["Env"], Tensor]
"""Gives a row for every environment. It may be called more than once a step, so it should change nothing."""

Steps = int | tuple[int, int]
"""A number of control steps, or the least and the most, drawn for each episode."""


@dataclass(frozen=True)
class Every:
    """Comes round after `seconds`, or after a time drawn anew between that and `up_to`."""

    seconds: float
    up_to: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.seconds <= (self.up_to or self.seconds):
            raise ValueError(f"{self} needs a time above zero, and an up_to that is no less")


Moment = Literal["start", "reset"] | Every
"""Once for each seed, as each episode begins, or at intervals within an episode."""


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
    delay: Steps = 0


@dataclass(frozen=True)
class Observation(Signal):
    term: Term
    history: int = field(default=1, kw_only=True)
    """How many steps' values are shown, the oldest first."""
    mirror: Rule | None = field(default=None, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class Action(Signal):
    """By default there is an action for each actuator, which is added to the first keyframe's control."""

    clip: float | None = 1.0
    to_ctrl: Callable[[Env, Tensor], Tensor] | None = None
    size: int | None = None
    mirror: Rule | None = None


@dataclass(frozen=True)
class Reward:
    """A step's reward is the sum of each term times its weight."""

    term: Term
    weight: float = 1.0


@dataclass(frozen=True)
class Command:
    """A goal for each environment, drawn as an episode begins and then `every` so often."""

    sample: Callable[[Env, Draw], Tensor]
    every: Every | None = None
    axes: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """A name and a range for each of its values, which make a joystick in the viewer."""

    @staticmethod
    def uniform(axes: Mapping[str, tuple[float, float]], every: Every | None = None) -> Command:
        distribution = Uniform(*zip(*axes.values(), strict=True))
        return Command(lambda _, draw: draw(distribution, len(axes)), every, axes)


@dataclass(frozen=True)
class Event:
    """Does something to the environments in `draw.ids`, and perhaps undoes it after `lasts` seconds."""

    apply: Callable[[Env, Draw], None]
    when: Moment
    undo: Callable[[Env, Tensor], None] | None = None
    lasts: float = 0.0


@dataclass(frozen=True)
class Curriculum:
    """A level for each environment, in `env.levels`. As an episode ends, `update` gives the next one."""

    update: Callable[[Env, Tensor], Tensor]
    """From the environment and the levels now, the new level of every row. Only finished rows take it."""
    initial: float = 0.0
    levels: Sequence[float] = ()
    """The levels at which `abreast eval` judges a policy. By default, those that its training visited."""


@dataclass(frozen=True, kw_only=True)
class Task:
    scene: Scene
    observations: Mapping[str, Mapping[str, Term | Observation]]
    """Groups of terms. The policy sees "actor", and the critic sees "critic" if there is one."""
    rewards: Mapping[str, Reward]
    episode_seconds: float
    substeps: int = 1
    action: Action = field(default_factory=Action)
    start: Callable[[Env, Draw], tuple[Tensor, Tensor]] | None = None
    """`qpos` and `qvel` for new episodes. Without it they start at the scene's first keyframe."""
    terminations: Mapping[str, Term] = field(default_factory=dict)
    """Ends after which no more reward could have come, such as a fall."""
    truncations: Mapping[str, Term] = field(default_factory=dict)
    """Ends that only cut an episode short, as the time limit does."""
    commands: Mapping[str, Command] = field(default_factory=dict)
    randomise: Mapping[str, Variation | Event] = field(default_factory=dict)
    curricula: Mapping[str, Curriculum] = field(default_factory=dict)
    bodies: Sequence[str] = ()
    sensors: Sequence[SensorName] = ()
    contacts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Groups of contact or touch sensors, whose contact and air times are kept in `env.contacts`."""
    metrics: Mapping[str, Term] = field(default_factory=dict)
    """Reported as their mean over each episode."""
    success: Term | None = None
    """Asked as an episode ends."""
    mirror: Mirror | None = None
    overlays: Mapping[str, Callable[[Env], Overlay]] = field(default_factory=dict)
    """Drawn in playback."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Plain data that goes into the run folder and the exported policy."""
    recipe: Recipe = field(default_factory=Recipe)
    """How `abreast train` learns it, unless flags say otherwise."""
    pure: Sequence[Callable] = ()
    """The functions that may be compiled. `compiled` fills it in."""

    def compiled(self) -> Task:
        """The same task, several times as fast on the CPU. Functions that are added later stay with torch.

        Each function that it has now is run once and compiled. So it must depend on nothing that changes
        but the `Sim`'s outputs and the environment's buffers: a Python variable keeps its first value.
        """
        observed = [term for group in self.observations.values() for term in group.values()]
        functions = [
            *(term.term if isinstance(term, Observation) else term for term in observed),
            *(reward.term for reward in self.rewards.values()),
            *(command.sample for command in self.commands.values()),
            *(
                term
                for group in (self.terminations, self.truncations, self.metrics)
                for term in group.values()
            ),
            *(curriculum.update for curriculum in self.curricula.values()),
            *(function for function in (self.start, self.action.to_ctrl, self.success) if function),
        ]
        return replace(self, pure=functions)
