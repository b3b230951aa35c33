"""Keeps each environment's draws for the task's variations, and works out its parameters from them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import mujoco
import numpy as np
import torch
from torch import Tensor

from abreast.arena import nominal
from abreast.arena.implied import lacks_range
from abreast.env.inert_terms import check_terms
from abreast.env.random import Draw
from abreast.env.randomise import COMBINE, Change, Variation
from abreast.scene.actuators import other_force_limits
from abreast.scene.params import NOT_NEGATIVE

if TYPE_CHECKING:
    from abreast.env.env import Env

_LEAST_SHARE = 1e-3


class Parameters:
    """All parameters lie side by side in one row, as do all draws: a reset then takes few operations."""

    def __init__(self, env: Env, variations: Mapping[str, Variation]) -> None:
        model, self._variations = env.sim.model, variations
        changes = {name: variation.changes(model) for name, variation in variations.items()}
        every_change = list(itertools.chain(*changes.values()))
        own = {name: torch.tensor(_own_values(model, name, every_change)) for name in env.sim.params}
        self._columns, self._shapes = (
            _spans({n: x.numel() for n, x in own.items()}),
            {n: x.shape for n, x in own.items()},
        )
        self._nominal = torch.cat([torch.zeros(0), *(values.flatten() for values in own.values())])
        self._not_negative = torch.zeros(len(self._nominal), dtype=torch.bool)
        for name in own.keys() & NOT_NEGATIVE:
            self._not_negative[self._columns[name]] = True

        shapes = {name: variations[name].draw_shape(changes[name]) for name in variations}
        self._draws = _spans({name: math.prod(shape) for name, shape in shapes.items()})
        self._shares = env.buffer("randomise/shares", sum(map(math.prod, shapes.values())))
        changes = {name: [change for change in changes[name] if change.places.size] for name in changes}
        self._changes = [
            (name, shapes[name], change, torch.tensor(change.places + self._columns[change.param].start))
            for name in variations
            for change in changes[name]
        ]
        check_terms(env, own, changes, shapes)

    def restart(self, draw: Draw) -> dict[str, Tensor]:
        """The parameters for new episodes."""
        return self.redraw([n for n, v in self._variations.items() if v.when != "start"], draw)

    def redraw_all(self, draw: Draw) -> dict[str, Tensor]:
        return self.redraw(self._variations, draw)

    def redraw(self, names: Collection[str], draw: Draw) -> dict[str, Tensor]:
        """New draws for some variations, and the parameters that change with them."""
        if not names:
            return {}
        shares, fresh = self._shares.index_select(0, draw.ids), draw.shares(self._shares.shape[1])
        for name in names:
            shares[:, self._draws[name]] = fresh[:, self._draws[name]]
        self._shares.index_copy_(0, draw.ids, shares)

        values = self._nominal.repeat(len(shares), 1)
        for name, shape, change, places in self._changes:
            drawn = self._variations[name].values(shares[:, self._draws[name]].reshape(-1, *shape), change)
            values[:, places] = COMBINE[change.how](values[:, places], drawn.double())
        # A normal distribution's tail would otherwise, now and then, give a negative mass.
        values = torch.where((values < 0) & self._not_negative, _LEAST_SHARE * self._nominal, values)
        changed = dict.fromkeys(change.param for name, _, change, _ in self._changes if name in names)
        return {param: values[:, self._columns[param]].reshape(-1, *self._shapes[param]) for param in changed}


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
