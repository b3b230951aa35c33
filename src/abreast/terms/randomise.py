"""Domain randomisation: terms for `Task.randomise` that vary the model's parameters or disturb the robot."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

import mujoco
import numpy as np
import torch
from mujoco import mjtObj
from torch import Tensor

from abreast.arena import nominal
from abreast.scene import Scene, find, matching, variants
from abreast.scene.actuators import BIAS_BY_LENGTH, BIAS_BY_SPEED, GAIN, gain_columns
from abreast.scene.params import OWNERS, param_name
from abreast.terms.buffers import Term
from abreast.terms.context import Context
from abreast.terms.events import Event, Moment
from abreast.terms.random import Distribution, Draw, require_distribution

Target = str | tuple[str, int]
"""A parameter, or one of its columns."""

COMBINE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "set": lambda _, drawn: drawn,
    "add": torch.add,
    "scale": torch.mul,
}
"""For each way to use a draw: from a parameter's values and the drawn ones, its new values."""


class Change(NamedTuple):
    """How a variation's drawn values change one parameter."""

    param: str
    places: np.ndarray
    """In the flattened parameter. The drawn values broadcast to its shape."""
    how: str
    drawn: np.ndarray | None = None
    """A mask of the drawn elements that `places` has a row for, if the change may leave some out."""


@dataclass(frozen=True)
class Randomise:
    """Draws values for the elements whose names match. A list of targets all take the same draws.

    Values always start from the model's own, so nothing builds up. Terms on the same element apply in order.
    """

    target: Target | list[Target]
    how: Literal["set", "add", "scale"]
    distribution: Distribution
    names: str = ".*"
    _: KW_ONLY
    when: Moment = "reset"
    shared: bool = False
    """One draw for all the elements, in place of one each."""

    def __post_init__(self) -> None:
        if self.how not in COMBINE:
            raise ValueError(f"a draw can be used to 'set', 'add' or 'scale', not to {self.how!r}")
        require_distribution(f"what is drawn for {self.target}", self.distribution)

    @property
    def params(self) -> list[str]:
        """The fields of the model that it varies."""
        return [name for name, _ in self._targets()]

    def changes(self, model: mujoco.MjModel) -> list[Change]:
        """Where in those fields its draws go."""
        changes = []
        for name, column in self._targets():
            field = nominal(model, name)
            places = np.arange(field.size).reshape(1 if name == "gravity" else len(field), -1)
            if column is not None and not 0 <= column < places.shape[1]:
                raise ValueError(f"{name} has {places.shape[1]} columns, so none is number {column}")
            places = places[self._elements(model, name)]
            changes.append(Change(name, places if column is None else places[:, [column]], self.how))
        if len({len(change.places) for change in changes}) > 1:
            raise ValueError(f"{self.target} cannot share draws, since they are of different elements")
        return changes

    def draw_shape(self, changes: list[Change]) -> tuple[int, ...]:
        """The shape of the random numbers that it takes for an environment."""
        elements, columns = np.min([change.places.shape for change in changes], axis=0).tolist()
        return 1 if self.shared else elements, columns

    def values(self, uniforms: Tensor, change: Change) -> Tensor:
        """The drawn values for one change, from those random numbers."""
        return self.distribution.quantile(uniforms)

    def _targets(self) -> list[tuple[str, int | None]]:
        targets = self.target if isinstance(self.target, list) else [self.target]
        return [(param_name(t), None) if isinstance(t, str) else (param_name(t[0]), t[1]) for t in targets]

    def _elements(self, model: mujoco.MjModel, name: str) -> Sequence[int]:
        if name == "gravity":
            return [0]
        prefix = name.partition("_")[0]
        found = matching(model, OWNERS[prefix], self.names)
        # A pattern such as ".*" is not meant to move the world, or to put friction on a free joint.
        if prefix == "body":
            found = [body for body in found if body] or found
        if OWNERS[prefix] == mjtObj.mjOBJ_JOINT:
            found = [j for j in found if model.jnt_type[j] != mujoco.mjtJoint.mjJNT_FREE.value] or found
        return np.flatnonzero(np.isin(model.dof_jntid, found)).tolist() if prefix == "dof" else found


@dataclass(frozen=True, kw_only=True)
class ScaleGain(Randomise):
    """Scales actuators' kp or kd, in whichever columns each kind keeps it. `target` gives only the fields."""

    gain: Literal["kp", "kd"]

    def columns(self, model: mujoco.MjModel) -> dict[int, list[tuple[str, int]]]:
        """What to scale in each actuator that matches: nothing, in one that lacks the gain."""
        found = {a: gain_columns(model, a, self.gain) for a in self._elements(model, "actuator")}
        return {a: own if all(field in self.params for field, _ in own) else [] for a, own in found.items()}

    def changes(self, model: mujoco.MjModel) -> list[Change]:
        """Where in those fields its draws go."""
        columns = self.columns(model)
        actuators = np.array(list(columns))
        changes = []
        for field, column in sorted({GAIN}.union(*columns.values())):
            drawn = np.array([(field, column) in own for own in columns.values()])
            places = actuators[drawn, None] * nominal(model, field).shape[1] + column
            changes.append(Change(field, places, self.how, drawn))
        return changes

    def draw_shape(self, changes: list[Change]) -> tuple[int, ...]:
        """The shape of the random numbers that it takes for an environment."""
        return np.asarray(changes[0].drawn).size, 1

    def values(self, uniforms: Tensor, change: Change) -> Tensor:
        """The drawn values for one change, from those random numbers."""
        scales = super().values(uniforms, change)
        if change.drawn is None or change.drawn.all():
            return scales
        return scales[:, torch.tensor(np.flatnonzero(change.drawn))]


@dataclass(frozen=True)
class Variants:
    """Gives each environment one of some scenes of the task's own layout, such as with longer legs."""

    scenes: Sequence[Scene]
    when: Moment = "start"

    @functools.cached_property
    def presets(self) -> dict[str, np.ndarray]:
        """Each field in which the scenes differ, with a row for each scene."""
        return variants(self.scenes)

    @property
    def params(self) -> list[str]:
        """The fields of the model that it varies."""
        return list(self.presets)

    def changes(self, model: mujoco.MjModel) -> list[Change]:
        """Where in those fields its draws go."""
        if variants([model, self.scenes[0]]).keys() - self.presets.keys():
            raise ValueError("the task's scene should be one of its variants")
        # Only where a variant differs from the scene, so that other terms can still vary the rest.
        return [
            Change(name, np.flatnonzero((rows != nominal(model, name)).any(0)), "set")
            for name, rows in self.presets.items()
        ]

    def draw_shape(self, changes: list[Change]) -> tuple[int, ...]:
        """The shape of the random numbers that it takes for an environment."""
        return ()

    def values(self, uniforms: Tensor, change: Change) -> Tensor:
        """The drawn values for one change, from those random numbers."""
        chosen = (uniforms.double() * len(self.scenes)).long()
        of_each_scene = self.presets[change.param].reshape(len(self.scenes), -1)[:, change.places]
        return torch.tensor(of_each_scene)[chosen]


Variation = Randomise | Variants


def stiffness(scale: Distribution, actuators: str = ".*", when: Moment = "reset") -> Randomise:
    """Scales the kp of servos of any kind. An actuator that has none stays as it is, with a warning."""
    return ScaleGain([GAIN, BIAS_BY_LENGTH], "scale", scale, actuators, when=when, gain="kp")


def damping(scale: Distribution, actuators: str = ".*", when: Moment = "reset") -> Randomise:
    """Scales the kv of position servos. Velocity servos, dampers and DC motors need `pd_gains`."""
    return ScaleGain(BIAS_BY_SPEED, "scale", scale, actuators, when=when, gain="kd")


def pd_gains(
    kp: Distribution, kd: Distribution, actuators: str = ".*", when: Moment = "reset"
) -> dict[str, Randomise]:
    """Two terms to unpack into `Task.randomise`, which scale the kp and the kd of servos of any kind."""
    return {
        "kp": stiffness(kp, actuators, when),
        "kd": ScaleGain([GAIN, BIAS_BY_SPEED], "scale", kd, actuators, when=when, gain="kd"),
    }


def payload(kilograms: Distribution, body: str, when: Moment = "reset") -> Randomise:
    """Adds a point mass at a body's centre of mass."""
    return Randomise("body_mass", "add", kilograms, body, when=when)


def friction(coefficient: Distribution, geoms: str, when: Moment = "reset") -> Randomise:
    """Sets the sliding friction of some geoms, to one value for them all."""
    return Randomise(("geom_friction", 0), "set", coefficient, geoms, when=when, shared=True)


@dataclass(frozen=True, kw_only=True)
class Push(Event):
    """The event that `push` makes. It names its body, so that it can be checked before it happens."""

    body: str


@dataclass(frozen=True, kw_only=True)
class Kick(Event):
    """The event that `kick` makes. It names its body, so that it can be checked before it happens."""

    body: str


def push(force: Distribution, body: str, when: Moment, lasts: float) -> Event:
    """Holds a force on a body for `lasts` seconds. The draw has three parts: x, y and z in the world."""
    require_distribution("a push's force", force)
    apply = functools.partial(_apply_force, force=force, body=body)
    return Push(apply, when, functools.partial(_remove_force, body=body), lasts, body=body)


def _apply_force(env: Context, draw: Draw, force: Distribution, body: str) -> None:
    env.sim.set_wrench(body, torch.nn.functional.pad(draw(force, 3), (0, 3)), draw.ids)


def _remove_force(env: Context, ids: Tensor, body: str) -> None:
    env.sim.set_wrench(body, torch.zeros(len(ids), 6), ids)


def kick(velocity: Distribution, body: str, when: Moment, scale: Term | None = None) -> Event:
    """Adds to a free body's linear velocity. The draw has three parts: x, y and z in the world.

    A term for its `scale` makes it gentler in some environments.
    """
    require_distribution("a kick's velocity", velocity)
    return Kick(functools.partial(_add_velocity, velocity=velocity, body=body, scale=scale), when, body=body)


def _add_velocity(env: Context, draw: Draw, velocity: Distribution, body: str, scale: Term | None) -> None:
    first = first_free_dof(env.sim.model, body)
    qvel = env.sim.qvel[draw.ids]
    jump = draw(velocity, 3)
    qvel[:, first : first + 3] += jump if scale is None else jump * scale(env)[draw.ids, None]
    env.sim.set_state(draw.ids, qvel=qvel)


def first_free_dof(model: mujoco.MjModel, body: str) -> int:
    """Where the linear velocity of a body that is to be kicked lies in `qvel`."""
    index = find(model, mjtObj.mjOBJ_BODY, body)
    if model.body_jntnum[index] != 1 or model.body_dofnum[index] != 6:
        raise ValueError(f"body {body!r} cannot be kicked, since it has no free joint; push it")
    return int(model.body_dofadr[index])
