"""Domain randomisation: terms for `Task.randomise` that vary the model's parameters or disturb the robot."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import mujoco
import numpy as np
import torch
from mujoco import mjtObj
from torch import Tensor

from abreast.arena import nominal
from abreast.env.random import Distribution, Draw
from abreast.env.task import Event, Moment
from abreast.scene import Scene, find, matching, variants
from abreast.scene.params import param_name

if TYPE_CHECKING:
    from abreast.env.env import Env

Target = str | tuple[str, int]
"""A parameter, or one of its columns."""

_OWNERS = {
    "body": mjtObj.mjOBJ_BODY,
    "geom": mjtObj.mjOBJ_GEOM,
    "site": mjtObj.mjOBJ_SITE,
    "jnt": mjtObj.mjOBJ_JOINT,
    "dof": mjtObj.mjOBJ_JOINT,
    "actuator": mjtObj.mjOBJ_ACTUATOR,
}


class Change(NamedTuple):
    """How a variation's drawn values change one parameter."""

    param: str
    places: np.ndarray
    """In the flattened parameter. The drawn values broadcast to its shape."""
    how: str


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
        if self.how not in ("set", "add", "scale"):
            raise ValueError(f"a draw can be used to 'set', 'add' or 'scale', not to {self.how!r}")

    @property
    def params(self) -> list[str]:
        return [name for name, _ in self._targets()]

    def changes(self, model: mujoco.MjModel) -> list[Change]:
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
        elements, columns = np.min([change.places.shape for change in changes], axis=0).tolist()
        return 1 if self.shared else elements, columns

    def values(self, shares: Tensor, change: Change) -> Tensor:
        return self.distribution.quantile(shares)

    def _targets(self) -> list[tuple[str, int | None]]:
        targets = self.target if isinstance(self.target, list) else [self.target]
        return [(param_name(t), None) if isinstance(t, str) else (param_name(t[0]), t[1]) for t in targets]

    def _elements(self, model: mujoco.MjModel, name: str) -> Sequence[int]:
        if name == "gravity":
            return [0]
        prefix = name.partition("_")[0]
        found = matching(model, _OWNERS[prefix], self.names)
        # A pattern such as ".*" is not meant to move the world, or to put friction on a free joint.
        if prefix == "body":
            found = [body for body in found if body] or found
        if _OWNERS[prefix] == mjtObj.mjOBJ_JOINT:
            found = [j for j in found if model.jnt_type[j] != mujoco.mjtJoint.mjJNT_FREE.value] or found
        return np.flatnonzero(np.isin(model.dof_jntid, found)).tolist() if prefix == "dof" else found


@dataclass(frozen=True)
class Variants:
    """Gives each environment one of some scenes of the task's own layout, such as with longer legs."""

    scenes: Sequence[Scene]
    when: Moment = "start"

    @functools.cached_property
    def presets(self) -> dict[str, np.ndarray]:
        return variants(self.scenes)

    @property
    def params(self) -> list[str]:
        return list(self.presets)

    def changes(self, model: mujoco.MjModel) -> list[Change]:
        # Only where the variants differ, so that other terms can still vary the rest.
        if variants([model, self.scenes[0]]).keys() - self.presets.keys():
            raise ValueError("the task's scene should be one of its variants")
        return [
            Change(n, np.flatnonzero((rows != rows[0]).any(0)), "set") for n, rows in self.presets.items()
        ]

    def draw_shape(self, changes: list[Change]) -> tuple[int, ...]:
        return ()

    def values(self, shares: Tensor, change: Change) -> Tensor:
        chosen = (shares.double() * len(self.scenes)).long()
        return torch.tensor(self.presets[change.param].reshape(len(self.scenes), -1)[:, change.places])[
            chosen
        ]


Variation = Randomise | Variants


def stiffness(scale: Distribution, actuators: str = ".*", when: Moment = "reset") -> Randomise:
    """Scales the kp of position servos, which MuJoCo keeps in both a gain and a bias."""
    return Randomise([("actuator_gainprm", 0), ("actuator_biasprm", 1)], "scale", scale, actuators, when=when)


def damping(scale: Distribution, actuators: str = ".*", when: Moment = "reset") -> Randomise:
    """Scales the kv of position servos."""
    return Randomise(("actuator_biasprm", 2), "scale", scale, actuators, when=when)


def pd_gains(
    kp: Distribution, kd: Distribution, actuators: str = ".*", when: Moment = "reset"
) -> dict[str, Randomise]:
    """Both of the above, to unpack into `Task.randomise`."""
    return {"kp": stiffness(kp, actuators, when), "kd": damping(kd, actuators, when)}


def payload(kilograms: Distribution, body: str, when: Moment = "reset") -> Randomise:
    """Adds a point mass at a body's centre of mass."""
    return Randomise("body_mass", "add", kilograms, body, when=when)


def friction(coefficient: Distribution, geoms: str, when: Moment = "reset") -> Randomise:
    """Sets the sliding friction of some geoms, to one value for them all."""
    return Randomise(("geom_friction", 0), "set", coefficient, geoms, when=when, shared=True)


def push(force: Distribution, body: str, when: Moment, lasts: float) -> Event:
    """Holds a force on a body for `lasts` seconds. The draw has three parts: x, y and z in the world."""

    def apply(env: Env, draw: Draw) -> None:
        env.sim.set_wrench(body, torch.nn.functional.pad(draw(force, 3), (0, 3)), draw.ids)

    return Event(apply, when, lambda env, ids: env.sim.set_wrench(body, torch.zeros(len(ids), 6), ids), lasts)


def kick(velocity: Distribution, body: str, when: Moment) -> Event:
    """Adds to a free body's linear velocity. The draw has three parts: x, y and z in the world."""

    def apply(env: Env, draw: Draw) -> None:
        model = env.sim.model
        index = find(model, mjtObj.mjOBJ_BODY, body)
        if model.body_jntnum[index] != 1 or model.body_dofnum[index] != 6:
            raise ValueError(f"body {body!r} cannot be kicked, since it has no free joint; push it")
        qvel, first = env.sim.qvel[draw.ids], model.body_dofadr[index]
        qvel[:, first : first + 3] += draw(velocity, 3)
        env.sim.set_state(draw.ids, qvel=qvel)

    return Event(apply, when)
