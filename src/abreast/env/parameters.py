"""Keeps each environment's draws for the task's variations, and works out its parameters from them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Mapping

import mujoco
import numpy as np
import torch
from torch import Tensor

from abreast.arena import nominal
from abreast.arena.implied import lacks_range
from abreast.env.task import Event, Task
from abreast.scene.actuators import other_force_limits
from abreast.scene.params import NOT_NEGATIVE
from abreast.terms.context import Context
from abreast.terms.inert import check_terms
from abreast.terms.random import Draw
from abreast.terms.randomise import COMBINE, Change

_LEAST_SHARE = 1e-3


class Parameters:
    """The values that vary lie side by side in one row, as do all draws, so a reset takes few operations."""

    def __init__(self, env: Context, task: Task) -> None:
        model = env.sim.model
        self._sim = env.sim
        self.variations = {name: term for name, term in task.randomise.items() if not isinstance(term, Event)}
        self.uses = [variation.values for variation in self.variations.values()]
        """For a stage that draws any."""
        changes = {name: variation.changes(model) for name, variation in self.variations.items()}
        every_change = list(itertools.chain(*changes.values()))
        self._own = {name: torch.tensor(_own_values(model, name, every_change)) for name in env.sim.params}
        self.places = {name: _varied_places(name, every_change) for name in self._own}
        """Where each parameter varies, counted along its flattened values."""
        self.columns = _spans({name: len(places) for name, places in self.places.items()})
        """Where the values for those places lie in the row."""
        self._indices = {name: torch.tensor(places, dtype=torch.long) for name, places in self.places.items()}
        varied = [self._own[name].flatten()[indices] for name, indices in self._indices.items()]
        self._nominal = torch.cat([torch.zeros(0), *varied])
        self.size = len(self._nominal)
        self._not_negative = torch.zeros(self.size, dtype=torch.bool)
        for name in self._own.keys() & NOT_NEGATIVE:
            self._not_negative[self.columns[name]] = True
        self._least = _LEAST_SHARE * self._nominal

        shapes = {name: variation.draw_shape(changes[name]) for name, variation in self.variations.items()}
        self._draws = _spans({name: math.prod(shape) for name, shape in shapes.items()})
        count = sum(map(math.prod, shapes.values()))
        self._uniforms = env.buffers.declare("randomise/shares", count, when="start")
        changes = {name: [change for change in changes[name] if change.places.size] for name in changes}
        self._changes = [
            (name, shapes[name], change, self._columns_of(change))
            for name in changes
            for change in changes[name]
        ]
        check_terms(env, task.randomise, task.start is not None, self._own, changes, shapes)

    def due(self, is_seeded: bool) -> list[str]:
        """The variations that a reset draws anew."""
        return [name for name, variation in self.variations.items() if is_seeded or variation.when != "start"]

    def changed_by(self, names: Collection[str]) -> list[str]:
        """The parameters that some variations change."""
        return list(dict.fromkeys(change.param for name, _, change, _ in self._changes if name in names))

    def vary(self, name: str, draw: Draw) -> None:
        """Draws one variation anew in mid-episode."""
        self._sim.set_params(draw.ids, self.whole(self.changed_by([name]), self.redraw([name], draw)))

    def redraw(self, names: Collection[str], draw: Draw) -> Tensor:
        """New draws for some variations, and then the row of all values that vary."""
        uniforms = self._uniforms.index_select(0, draw.ids)
        fresh = draw.uniforms(uniforms.shape[1])
        for name in names:
            uniforms[:, self._draws[name]] = fresh[:, self._draws[name]]
        self._uniforms.index_copy_(0, draw.ids, uniforms)

        values = self._nominal.repeat(len(uniforms), 1)
        for name, shape, change, columns in self._changes:
            drawn = self.variations[name].values(uniforms[:, self._draws[name]].reshape(-1, *shape), change)
            values[:, columns] = COMBINE[change.how](values[:, columns], drawn.double())
        # A normal distribution's tail would otherwise, now and then, give a negative mass.
        return torch.where((values < 0) & self._not_negative, self._least, values)

    def whole(self, params: Iterable[str], varied: Tensor) -> dict[str, Tensor]:
        """Some parameters as `Sim` takes them: the model's own values, but for those that vary."""
        whole = {name: self._own[name].expand(len(varied), *self._own[name].shape).clone() for name in params}
        for name, values in whole.items():
            values.flatten(1)[:, self._indices[name]] = varied[:, self.columns[name]]
        return whole

    def _columns_of(self, change: Change) -> Tensor:
        within = np.searchsorted(self.places[change.param], change.places)
        return torch.tensor(self.columns[change.param].start + within)


def _varied_places(param: str, changes: list[Change]) -> list[int]:
    return sorted({int(place) for x in changes if x.param == param for place in x.places.flat})


def _spans(sizes: Mapping[str, int]) -> dict[str, slice]:
    ends = itertools.accumulate(sizes.values())
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}


def _own_values(model: mujoco.MjModel, param: str, changes: list[Change]) -> np.ndarray:
    """What draws start from. An actuator with no `forcerange` starts from the limit that it does have."""
    own = nominal(model, param).copy()
    if param == "actuator_forcerange":
        limits = other_force_limits(model)
        for change in changes:
            if change.param == param and change.how != "set":
                actuators = change.places[:, 0] // 2
                actuators = actuators[(lacks_range(model) & np.isfinite(limits).all(1))[actuators]]
                own[actuators] = limits[actuators]
    return own
