"""Checks on the values given for a parameter."""

import warnings
from collections.abc import Collection, Mapping

import mujoco
import numpy as np
import torch

from abreast.arena import nominal
from abreast.scene import describe
from abreast.scene.caveats import Caveat, caveats
from abreast.scene.load import Source
from abreast.scene.params import INERTIAL_FRAME, NOT_NEGATIVE, QUATERNIONS
from abreast.sim.checks import Values
from abreast.sim.selection import DeviceMask, Selection


def checked(model: mujoco.MjModel, name: str, values: Values, selection: Selection) -> torch.Tensor:
    """A parameter's values for the selected rows, with its quaternions made unit. Bad ones raise."""
    rows = selection.take(name, values, nominal(model, name).shape)
    if name in QUATERNIONS:
        rows = selection.unit_quaternions(name, rows)
    if name in NOT_NEGATIVE:
        selection.require_within(rows, 0, f"{name} is negative")
    if name == "actuator_forcerange":
        selection.require(rows[..., 0] <= rows[..., 1], f"{name} has its bounds the wrong way round")
    if name in INERTIAL_FRAME:
        for body in np.flatnonzero(model.body_simple * model.body_dofnum).tolist():
            # As Python numbers, since a tensor's copy to a GPU would wait for it.
            own = nominal(model, name)[body].tolist()
            same = torch.stack([rows[:, body, i] == x for i, x in enumerate(own)], 1)
            what = describe(model, mujoco.mjtObj.mjOBJ_BODY, body)
            selection.require(same, f'{name} needs simple="false" on {what} to differ from the model')
    return rows


class Caveats:
    """Warns, once each, of the caveats that the values given to a `Sim` run into."""

    def __init__(self, source: Source, model: mujoco.MjModel, params: Collection[str]) -> None:
        self._model = model
        self._untold = {name: caveats(source, model, name, params) for name in params}

    def take(self) -> dict[str, list[Caveat]]:
        """Hands each parameter's caveats to a caller that will warn of them in its own words."""
        untold = self._untold
        self._untold = {}
        return untold

    def warn(self, params: Mapping[str, torch.Tensor], selection: Selection) -> None:
        """Looks at the values for some rows, unless that would make a GPU's caller wait."""
        for name, rows in params.items():
            if not self._untold.get(name) or isinstance(selection, DeviceMask):
                continue
            own = nominal(self._model, name)
            # The model's own values come back rounded, by way of `Sim.param`.
            differs = ~np.isclose(rows.cpu().numpy(), own, rtol=1e-6, atol=1e-9)
            changed = differs.any(0).reshape(len(own), -1).any(1)
            met = [caveat for caveat in self._untold[name] if (changed & caveat.places).any()]
            self._untold[name] = [c for c in self._untold[name] if not (changed & c.places).any()]
            for caveat in met:
                told = caveat.told(self._model, name, changed & caveat.places)
                warnings.warn(f"this call varies {told}", stacklevel=4)
