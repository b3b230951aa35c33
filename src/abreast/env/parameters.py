"""Keeps each environment's draws for the task's variations, and works out its parameters from them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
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

if TYPE_CHECKING:
    from abreast.env.env import Env

_COMBINE = {"set": lambda _, drawn: drawn, "add": torch.add, "scale": torch.mul}
_LEAST_SHARE = 1e-3


class Parameters:
    def __init__(self, env: Env, variations: Mapping[str, Variation]) -> None:
        model = env.sim.model
        self._variations = variations
        self._nominal = {name: torch.tensor(nominal(model, name)) for name in env.sim.params}
        self._changes = {name: variation.changes(model) for name, variation in variations.items()}
        self.drawn: dict[str, Tensor] = {}
        for name, variation in variations.items():
            example = variation.sample(env.draw(torch.arange(1)), self._changes[name])
            self.drawn[name] = env.buffer(f"randomise/{name}", *example.shape[1:], dtype=example.dtype)
            if isinstance(variation, Randomise) and "geom_friction" in variation.params:
                _warn_if_masked(model, name, variation)

    def redraw(self, names: Iterable[str], draw: Draw) -> dict[str, Tensor]:
        """New draws for some variations, and the parameters that change with them."""
        changed = {}
        for name in names:
            self.drawn[name][draw.ids] = self._variations[name].sample(draw, self._changes[name])
            changed |= dict.fromkeys(self._variations[name].params)
        return {param: self._values(param, draw.ids) for param in changed}

    def _values(self, param: str, ids: Tensor) -> Tensor:
        own = self._nominal[param]
        values = own.flatten().repeat(len(ids), 1)
        for name, variation in self._variations.items():
            for change in self._changes[name]:
                if change.param == param:
                    drawn = variation.values(self.drawn[name][ids], change).double()
                    values[:, change.places] = _COMBINE[change.how](values[:, change.places], drawn)
        values = values.reshape(len(ids), *own.shape)
        # A normal distribution's tail would otherwise, now and then, give a negative mass.
        return values.maximum(_LEAST_SHARE * own * (values < 0)) if param in NOT_NEGATIVE else values


def _warn_if_masked(model: mujoco.MjModel, name: str, variation: Randomise) -> None:
    """A contact's friction comes from both geoms, so the other one can make a draw pointless."""
    [places] = (change.places for change in variation.changes(model) if change.param == "geom_friction")
    geoms, column = places[:, 0] // 3, places[0, 0] % 3
    extremes = variation.distribution.quantile(torch.tensor([[0.01], [0.99]]))[:, 0]
    for pair in collision_pairs(model):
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
