"""Which geoms may touch."""

from collections.abc import Mapping
from dataclasses import dataclass

import mujoco
import numpy as np
from mujoco import mjtDisableBit as Flag


@dataclass(frozen=True)
class Pair:
    """Two geoms in MuJoCo's order of geom types, so a plane comes first."""

    first: int
    second: int
    condim: int
    margin: float
    gap: float
    explicit: int | None = None


def moves(model: mujoco.MjModel) -> np.ndarray:
    """Which geoms a joint moves."""
    return model.body_treeid[model.geom_bodyid] >= 0


def has_masks(model: mujoco.MjModel) -> np.ndarray:
    """Which geoms have a contype or a conaffinity."""
    return (model.geom_contype | model.geom_conaffinity) != 0


def collides(model: mujoco.MjModel) -> np.ndarray:
    """Which geoms have a contype or a conaffinity, or are in an explicit pair."""
    return has_masks(model) | np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])


def has_contacts(model: mujoco.MjModel) -> bool:
    """Whether the scene's flags leave contacts on."""
    return not model.opt.disableflags & (Flag.mjDSBL_CONTACT.value | Flag.mjDSBL_CONSTRAINT.value)


def collision_pairs(model: mujoco.MjModel, alike: Mapping[int, np.ndarray] | None = None) -> list[Pair]:
    """Every pair that MuJoCo's filters let through, in the order of its contacts.

    In `alike`, a geom stands for several, and the others are left out.
    """
    if not has_contacts(model):
        return []

    def ordered(*geoms: int) -> tuple[int, int]:
        first, second = sorted(map(int, geoms), key=lambda geom: (model.geom_type[geom], geom))
        return first, second

    pairs = []
    for i in range(model.npair):
        geoms = ordered(model.pair_geom1[i], model.pair_geom2[i])
        pairs.append(Pair(*geoms, int(model.pair_dim[i]), model.pair_margin[i], model.pair_gap[i], i))
    explicit = {(pair.first, pair.second) for pair in pairs}
    included = has_masks(model)
    for geom, members in (alike or {}).items():
        included[members] = members == geom
    for first in np.flatnonzero(included).tolist():
        for second in np.flatnonzero(included & _partners(model, first)).tolist():
            if (geoms := ordered(first, second)) not in explicit:
                both = list(geoms)
                condim = int(model.geom_condim[deciding_geoms(model, *geoms)].max())
                pairs.append(Pair(*geoms, condim, model.geom_margin[both].sum(), model.geom_gap[both].sum()))

    def place(pair: Pair) -> tuple[list[int], bool, list[int]]:
        geoms = sorted([pair.first, pair.second])
        return list(model.geom_bodyid[geoms]), pair.explicit is None, geoms

    moving = moves(model)
    return sorted((pair for pair in pairs if moving[pair.first] or moving[pair.second]), key=place)


def _partners(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Which later geoms pass the filters with `geom`."""
    types, affinities = model.geom_contype, model.geom_conaffinity
    bodies = model.geom_bodyid
    welds = model.body_weldid[bodies]
    allowed = ((types[geom] & affinities) | (types & affinities[geom])).astype(bool) & (welds != welds[geom])
    allowed &= ~np.isin((bodies[geom] << 16) + bodies, model.exclude_signature)
    if welds[geom] and not model.opt.disableflags & Flag.mjDSBL_FILTERPARENT.value:
        parents = model.body_weldid[model.body_parentid[welds]]
        # The later geom may be on the parent too, by way of a body that is welded to that.
        allowed &= (parents != welds[geom]) & ((welds != parents[geom]) | (welds == 0))
    allowed[: geom + 1] = False
    return allowed


def deciding_geoms(model: mujoco.MjModel, first: int, second: int) -> list[int]:
    """Whose parameters make the contact's: those of the geom with the higher priority, or of both."""
    highest = model.geom_priority[[first, second]].max()
    return [geom for geom in (first, second) if model.geom_priority[geom] == highest]
