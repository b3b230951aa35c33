"""Tells the user where a height scan may not read the ground that a robot stands on."""

import logging
import weakref

import mujoco
import numpy as np
from mujoco import mjtObj

from abreast.arena import nominal
from abreast.scan.caster import shaping_params
from abreast.scene import describe
from abreast.scene.ground import ground_by_root, ground_geoms
from abreast.scene.scenery import is_fixed
from abreast.sim.sim import OPEN, Sim

log = logging.getLogger(__name__)

_NOTABLE_MARGIN = 0.002
_FOLLOW = "To read each row's own ground, call it with sim=env.sim."


def warn_of_unclear_ground(model: mujoco.MjModel, geoms: np.ndarray, has_body: bool) -> None:
    """Logs what keeps the top of `geoms` from being the one height that things rest at."""
    if not len(geoms):
        log.warning("A height scan finds no ground to land on: see the geoms' contype and conaffinity.")
    grounds = set() if has_body else set(ground_by_root(model).values())
    if len(grounds) > 1:
        log.warning(
            "A height scan reads %s, which only some bodies can land on. Say whose ground with body=.",
            _named(model, min(frozenset.union(*grounds) - frozenset.intersection(*grounds))),
        )
    margins = np.zeros(model.ngeom)
    margins[geoms] = model.geom_margin[geoms]
    for paired in (model.pair_geom1, model.pair_geom2):
        np.maximum.at(margins, paired, model.pair_margin * np.isin(paired, geoms))
    if margins.max(initial=0) > _NOTABLE_MARGIN:
        log.warning(
            "A height scan reads the surface of %s, but its margin holds things up to %g m above that.",
            _named(model, int(margins.argmax())),
            margins.max(),
        )


class VariedGroundWatch:
    """For a scan that reads its scene's ground: logs once if the ground in a running `Sim` may differ."""

    def __init__(self, model: mujoco.MjModel, geoms: np.ndarray) -> None:
        self._model = model
        self._geoms = geoms
        self._on_mocap = geoms[~is_fixed(model)[geoms]]
        self._twins: weakref.WeakKeyDictionary[Sim, np.ndarray] = weakref.WeakKeyDictionary()
        self._has_warned = False

    def check(self) -> None:
        """Looks at each open `Sim` that has this ground, and parameters that could change it."""
        if not self._has_warned and (doubt := self._doubt()):
            self._has_warned = True
            log.warning("A height scan reads the ground as its scene has it, but %s. %s", doubt, _FOLLOW)

    def _doubt(self) -> str | None:
        if len(self._on_mocap):
            return f"a mocap body may move {_named(self._model, self._on_mocap[0])}"
        for sim in list(OPEN):
            for name in sorted(set(shaping_params(sim)) - {"jnt_pos"}):
                if sim not in self._twins:
                    self._twins[sim] = self._same_geoms(sim.model)
                if (geom := _first_varied(sim, name, self._twins[sim])) is not None:
                    return f"a Sim varies the {name} of {_named(sim.model, geom)}"
        return None

    def _same_geoms(self, model: mujoco.MjModel) -> np.ndarray:
        """Those of another model's ground that are the scan's too. Their ids may differ."""
        own = {_outline(self._model, geom) for geom in self._geoms}
        return np.array([geom for geom in ground_geoms(model) if _outline(model, geom) in own], int)


def _outline(model: mujoco.MjModel, geom: int) -> tuple[float, ...]:
    return model.geom_type[geom], *model.geom_size[geom], *model.geom_pos[geom], *model.geom_quat[geom]


def _first_varied(sim: Sim, name: str, geoms: np.ndarray) -> int | None:
    """The first of `geoms` that parameter `name` moves or resizes in some row."""
    model = sim.model
    is_varied = ~np.isclose(sim.param(name).cpu().numpy(), nominal(model, name), atol=1e-6).all((0, 2))
    if name.startswith("body"):
        for body in range(1, model.nbody):
            is_varied[body] |= is_varied[model.body_parentid[body]]
        is_varied = is_varied[model.geom_bodyid]
    return next(iter(geoms[is_varied[geoms]].tolist()), None)


def _named(model: mujoco.MjModel, geom: int) -> str:
    return describe(model, mjtObj.mjOBJ_GEOM, geom)
