"""Keeps each environment's draws for the task's variations, and works out its parameters from them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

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
from abreast.terms.random import Draw, require_fit
from abreast.terms.randomise import COMBINE, Change, Randomise

_LEAST_SHARE = 1e-3


class _Placed(NamedTuple):
    """One change by one variation, and the columns that it sets in the row of values."""

    variation: str
    change: Change
    columns: Tensor


class Parameters:
    """The values that vary lie side by side in one row, as do all draws, so a reset takes few operations."""

    def __init__(self, env: Context, task: Task) -> None:
        model = env.sim.model
        self._sim = env.sim
        self._variations = {name: x for name, x in task.randomise.items() if not isinstance(x, Event)}
        self.uses = [variation.values for variation in self._variations.values()]
        """For a stage that draws any."""
        changes = {name: variation.changes(model) for name, variation in self._variations.items()}
        every_change = list(itertools.chain(*changes.values()))
        self._own = {name: torch.tensor(_own_values(model, name, every_change)) for name in env.sim.params}

        # The row of values. `places` says where each parameter varies, counted along its flattened values.
        places = {param: _varied_places(param, every_change) for param in self._own}
        self._places = {param: torch.tensor(own, dtype=torch.long) for param, own in places.items()}
        self._columns = _spans({param: len(own) for param, own in places.items()})
        varied = [self._own[param].flatten()[own] for param, own in self._places.items()]
        self._nominal = torch.cat([torch.zeros(0), *varied])
        self.size = len(self._nominal)
        self._not_negative = torch.zeros(self.size, dtype=torch.bool)
        for param in self._own.keys() & NOT_NEGATIVE:
            self._not_negative[self._columns[param]] = True
        self._least = _LEAST_SHARE * self._nominal

        # The row of draws.
        self._shapes = {name: x.draw_shape(changes[name]) for name, x in self._variations.items()}
        counts = {name: math.prod(shape) for name, shape in self._shapes.items()}
        self._draws = _spans(counts)
        self._uniforms = env.buffers.declare("randomise/shares", sum(counts.values()), when="start")

        changes = {name: [change for change in own if change.places.size] for name, own in changes.items()}
        self._placed: list[_Placed] = []
        for name, own in changes.items():
            for change in own:
                if isinstance(variation := self._variations[name], Randomise):
                    shape = np.maximum(self._shapes[name], change.places.shape)
                    halves = torch.full((env.num_envs, *shape), 0.5, device=env.device)
                    require_fit(f"randomise.{name}", variation.distribution, halves)
                within = np.searchsorted(places[change.param], change.places)
                columns = torch.tensor(self._columns[change.param].start + within)
                self._placed.append(_Placed(name, change, columns))
        check_terms(env, task.randomise, task.start is not None, self._own, changes, self._shapes)

    def due(self, is_seeded: bool) -> list[str]:
        """The variations that a reset draws anew."""
        return [name for name, x in self._variations.items() if is_seeded or x.when != "start"]

    def changed_by(self, names: Collection[str]) -> list[str]:
        """The parameters that some variations change."""
        return list(dict.fromkeys(x.change.param for x in self._placed if x.variation in names))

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
        for name, change, columns in self._placed:
            own = uniforms[:, self._draws[name]].reshape(-1, *self._shapes[name])
            drawn = self._variations[name].values(own, change)
            values[:, columns] = COMBINE[change.how](values[:, columns], drawn.double())
        # A normal distribution's tail would otherwise, now and then, give a negative mass.
        return torch.where((values < 0) & self._not_negative, self._least, values)

    def whole(self, params: Iterable[str], varied: Tensor) -> dict[str, Tensor]:
        """Some parameters as `Sim` takes them: the model's own values, but for those that vary."""
        whole = {name: self._own[name].expand(len(varied), *self._own[name].shape).clone() for name in params}
        for name, values in whole.items():
            values.flatten(1)[:, self._places[name]] = varied[:, self._columns[name]]
        return whole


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
