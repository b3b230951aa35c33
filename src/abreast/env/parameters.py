"""Keeps each environment's draws for the task's variations, and works out its parameters from them."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

import mujoco
import torch
from torch import Tensor

from abreast.arena import nominal
from abreast.env.random import Draw
from abreast.env.randomise import Randomise, Variation
from abreast.scene import describe
from abreast.scene.pairs import collision_pairs, deciding_geoms
from abreast.scene.params import NOT_NEGATIVE
from abreast.scene.scenery import scenery

if TYPE_CHECKING:
    from abreast.env.env import Env

_COMBINE: dict[str, Callable[..., Tensor]] = {
    "set": lambda _, drawn: drawn,
    "add": torch.add,
    "scale": torch.mul,
}
_LEAST_SHARE = 1e-3


class Parameters:
    """All parameters lie side by side in one row, as do all draws: a reset then takes few operations."""

    def __init__(self, env: Env, variations: Mapping[str, Variation]) -> None:
        model, self._variations = env.sim.model, variations
        own = {name: torch.tensor(nominal(model, name)) for name in env.sim.params}
        self._columns, self._shapes = (
            _spans({n: x.numel() for n, x in own.items()}),
            {n: x.shape for n, x in own.items()},
        )
        self._nominal = torch.cat([torch.zeros(0), *(values.flatten() for values in own.values())])
        self._not_negative = torch.zeros(len(self._nominal), dtype=torch.bool)
        for name in own.keys() & NOT_NEGATIVE:
            self._not_negative[self._columns[name]] = True

        changes = {name: variation.changes(model) for name, variation in variations.items()}
        shapes = {name: variations[name].draw_shape(changes[name]) for name in variations}
        self._draws = _spans({name: math.prod(shape) for name, shape in shapes.items()})
        self._shares = env.buffer("randomise/shares", sum(map(math.prod, shapes.values())))
        self._changes = [
            (name, shapes[name], change, torch.tensor(change.places + self._columns[change.param].start))
            for name in variations
            for change in changes[name]
        ]
        for name, variation in variations.items():
            if isinstance(variation, Randomise) and "geom_friction" in variation.params:
                _warn_if_masked(model, name, variation)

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
            values[:, places] = _COMBINE[change.how](values[:, places], drawn.double())
        # A normal distribution's tail would otherwise, now and then, give a negative mass.
        values = torch.where((values < 0) & self._not_negative, _LEAST_SHARE * self._nominal, values)
        changed = dict.fromkeys(change.param for name, _, change, _ in self._changes if name in names)
        return {param: values[:, self._columns[param]].reshape(-1, *self._shapes[param]) for param in changed}


def _spans(sizes: Mapping[str, int]) -> dict[str, slice]:
    ends = itertools.accumulate(sizes.values())
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}


def _warn_if_masked(model: mujoco.MjModel, name: str, variation: Randomise) -> None:
    """A contact's friction comes from both geoms, so the other one can make a draw pointless."""
    [places] = (change.places for change in variation.changes(model) if change.param == "geom_friction")
    geoms, column = places[:, 0] // 3, places[0, 0] % 3
    extremes = variation.distribution.quantile(torch.tensor([[0.01], [0.99]]))[:, 0]
    for pair in collision_pairs(model, scenery(model)):
        for geom, other in ((pair.first, pair.second), (pair.second, pair.first)):
            if geom not in geoms or (other in geoms and pair.explicit is None):
                continue
            low, high = _COMBINE[variation.how](torch.tensor(model.geom_friction[geom, column]), extremes)
            theirs, deciding = model.geom_friction[other, column], deciding_geoms(model, geom, other)
            outweighed = {
                mujoco.mjtFricMix.mjFRICMIX_MAX: low < theirs,
                mujoco.mjtFricMix.mjFRICMIX_MIN: high > theirs,
            }.get(mujoco.mjtFricMix(model.opt.fricmix), False)
            if pair.explicit is not None or geom not in deciding or (other in deciding and outweighed):
                ours, masking = (describe(model, mujoco.mjtObj.mjOBJ_GEOM, g) for g in (geom, other))
                fix = "give it the higher priority" if pair.explicit is None else "remove their <pair>"
                warnings.warn(
                    f"{name!r} varies the friction of {ours}, but {masking} masks it: {fix}", stacklevel=1
                )
                return
