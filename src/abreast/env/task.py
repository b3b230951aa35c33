"""A task: a scene, and plain functions of tensors that are written once for every engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor, nn

from abreast.scene import Scene
from abreast.sim import SensorName
from abreast.terms.buffers import Term
from abreast.terms.commands import Command
from abreast.terms.curricula import Curriculum
from abreast.terms.events import Event, Every, Moment  # noqa: F401 (Programs import them from here.)
from abreast.terms.memory import Steps
from abreast.terms.mirror import Mirror, Rule
from abreast.terms.motors import Motors
from abreast.terms.overlays import Overlay
from abreast.terms.random import Distribution
from abreast.terms.randomise import Variation
from abreast.terms.recipe import Recipe
from abreast.terms.starts import Start


@dataclass(frozen=True, kw_only=True)
class Signal:
    """What happens to a value on its way to or from the policy. `Observation` describes the fields."""

    noise: Distribution | None = None
    bias: Distribution | None = None
    clip: float | None = None
    scale: float | Sequence[float] = 1.0
    delay: Steps = 0


@dataclass(frozen=True)
class Observation(Signal):
    """A term as the policy sees it, such as `Observation(terms.joint_vel, noise=Normal(0, 0.1), delay=1)`.

    Args:
        term: A function from the environment to its values. The next five act on those, in this order.
        noise: A distribution, whose draw is added anew at each step.
        bias: A distribution, whose draw is added throughout an episode.
        clip: The most that a value may be, on either side of zero.
        scale: A factor for all the values, or a list with one for each.
        delay: In control steps. A pair such as (0, 2) is drawn for each episode.
        history: How many steps' values are shown, the oldest first.
        mirror: How it looks in the task's mirror, such as `mirror.joints`. Training with symmetry needs it.
    """

    term: Term
    history: int = field(default=1, kw_only=True)
    mirror: Rule | None = field(default=None, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class Action(Signal):
    """By default there is an action for each actuator, which is added to the first keyframe's control.

    First `noise`, `bias`, `clip`, `scale` and `delay` act on it, as they do on an `Observation`.

    Args:
        to_ctrl: A function from the environment and the scaled actions to the controls, in any other way.
        size: How many actions `to_ctrl` takes.
        mirror: How those look in the task's mirror. Training with symmetry needs it.
    """

    clip: float | None = 1.0
    to_ctrl: Callable[[Any, Tensor], Tensor] | None = None
    size: int | None = None
    mirror: Rule | None = None


@dataclass(frozen=True)
class Reward:
    """A step's reward is the sum of each term times its weight.

    Args:
        term: A function from the environment to a value for each row.
        weight: A number. To change it while training, give a term such as `terms.ramp`, or a tensor that
            you write to.
    """

    term: Term
    weight: float | Tensor | Term = 1.0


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

    Args:
        scene: A path, an `MjSpec`, an `MjModel` or the name of a built-in robot.
        observations: Groups of terms or `Observation`s, by name. The policy sees the group "actor", and the
            critic sees "critic" if there is one.
        rewards: Each `Reward`, by name.
        episode_seconds: The time limit.
        substeps: How many physics steps make a control step.
        action: How the policy's actions become the actuators' controls.
        motors: How real motors fall short of the scene's actuators, at every substep: see `Motors`.
        start: `start(env, draw)` gives `(qpos, qvel)` for the new episodes in `draw.ids`. Without it they
            start at the scene's first keyframe.
        terminations: Terms for ends after which no more reward could have come, such as a fall.
        truncations: Terms for ends that only cut an episode short, as the time limit does.
        commands: Each `Command`, by the name that it has in `env.commands`.
        randomise: What varies or happens, by name: a `Randomise`, `Variants` or an `Event`.
        curricula: Each `Curriculum`, by the name that its level has in `env.levels`.
        bodies: The names of those that terms read with `env.sim.body`.
        sensors: The names of those that terms read with `env.sim.sensor`.
        params: Fields of the model that get a value for each row, besides those that are randomised. They
            are yours to set, with `env.sim.set_params`.
        contacts: Groups of contact or touch sensors, whose contact and air times are in `env.contacts`.
        metrics: Terms that are reported as their mean over each episode.
        success: A term that is asked as an episode ends.
        mirror: The robot's left-right symmetry, if it has one.
        overlays: Functions from the environment to an `Arrow`, a `Ball` or a `Ghost`, which playback draws.
        metadata: Plain data that goes into the run folder and the exported policy.
        recipe: How `abreast train` learns it, unless flags say otherwise.
        network: Your own policy network, in the place of the recipe's layers: `network(inputs, actions)`
            gives a torch module from so many normalised observations to so many actions.
        teacher: For a recipe that distils: the name of the task to train first, if no teacher is given. The
            teacher sees the group "teacher".
        pure: For programs written against version 0.1, where `pure=()` does what `Env(compile=False)` does.
    """

    scene: Scene
    observations: Mapping[str, Mapping[str, Term | Observation]]
    rewards: Mapping[str, Reward]
    episode_seconds: float
    substeps: int = 1
    action: Action = field(default_factory=Action)
    motors: Motors | None = None
    start: Start | None = None
    terminations: Mapping[str, Term] = field(default_factory=dict)
    truncations: Mapping[str, Term] = field(default_factory=dict)
    commands: Mapping[str, Command] = field(default_factory=dict)
    randomise: Mapping[str, Variation | Event] = field(default_factory=dict)
    curricula: Mapping[str, Curriculum] = field(default_factory=dict)
    bodies: Sequence[str] = ()
    sensors: Sequence[SensorName] = ()
    contacts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    metrics: Mapping[str, Term] = field(default_factory=dict)
    success: Term | None = None
    mirror: Mirror | None = None
    overlays: Mapping[str, Callable[[Any], Overlay]] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    recipe: Recipe = field(default_factory=Recipe)
    network: Callable[[int, int], nn.Module] | None = None
    teacher: str | None = None
    params: Sequence[str] = ()
    pure: Sequence[Callable] | None = None

    def every_sensor(self) -> list[SensorName]:
        """`sensors`, and the peak of each that is in a group of `contacts`."""
        return [*self.sensors, *((name, "peak") for group in self.contacts.values() for name in group)]

    def compiled(self) -> Task:
        """Undoes `pure=()`. A task is compiled without this."""
        return replace(self, pure=None)
