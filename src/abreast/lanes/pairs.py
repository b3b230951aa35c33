"""Which geoms may touch, and with what contact parameters."""

from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import mjtDisableBit as Flag
from mujoco import mjtFricMix, mjtSolMix

from abreast.lanes.jit.values import Array, Scalar, maximum, minimum, sqrt, where
from abreast.lanes.model import Model
from abreast.lanes.softness import Softness
from abreast.lanes.spatial import TINY, join, vector


@dataclass(frozen=True)
class Pair:
    """Two geoms in MuJoCo's order of geom types, so a plane comes first."""

    first: int
    second: int
    condim: int
    margin: float
    gap: float
    explicit: int | None = None


class Material(NamedTuple):
    friction: Array
    """Of two tangents, spin and two rolls, as far as `condim` has them."""
    softness: Softness
    friction_damper: Scalar


def collision_pairs(model: mujoco.MjModel) -> list[Pair]:
    """Every pair that MuJoCo's filters let through, in the order of its contacts."""
    if model.opt.disableflags & (Flag.mjDSBL_CONTACT.value | Flag.mjDSBL_CONSTRAINT.value):
        return []

    def ordered(*geoms: int) -> tuple[int, int]:
        first, second = sorted(map(int, geoms), key=lambda geom: (model.geom_type[geom], geom))
        return first, second

    pairs = []
    for i in range(model.npair):
        geoms = ordered(model.pair_geom1[i], model.pair_geom2[i])
        pairs.append(Pair(*geoms, int(model.pair_dim[i]), model.pair_margin[i], model.pair_gap[i], i))
    explicit = {(pair.first, pair.second) for pair in pairs}
    for first in np.flatnonzero(model.geom_contype | model.geom_conaffinity):
        for second in _partners(model, first):
            if (geoms := ordered(first, second)) not in explicit:
                both = list(geoms)
                condim = int(model.geom_condim[_deciding(model, *geoms)].max())
                pairs.append(Pair(*geoms, condim, model.geom_margin[both].sum(), model.geom_gap[both].sum()))

    def place(pair: Pair) -> tuple[list[int], bool, list[int]]:
        geoms = sorted([pair.first, pair.second])
        return list(model.geom_bodyid[geoms]), pair.explicit is None, geoms

    moves = model.body_treeid[model.geom_bodyid] >= 0
    return sorted((pair for pair in pairs if moves[pair.first] or moves[pair.second]), key=place)


def _partners(model: mujoco.MjModel, geom: int) -> Array:
    """The later geoms that pass the filters with `geom`."""
    types, affinities = model.geom_contype, model.geom_conaffinity
    bodies = model.geom_bodyid
    welds = model.body_weldid[bodies]
    allowed = ((types[geom] & affinities) | (types & affinities[geom])).astype(bool) & (welds != welds[geom])
    allowed &= ~np.isin((bodies[geom] << 16) + bodies, model.exclude_signature)
    if welds[geom] and not model.opt.disableflags & Flag.mjDSBL_FILTERPARENT.value:
        allowed &= model.body_weldid[model.body_parentid[welds]] != welds[geom]
    allowed[: geom + 1] = False
    return np.flatnonzero(allowed)


def _deciding(model: mujoco.MjModel, first: int, second: int) -> list[int]:
    """The geom of higher priority, or both."""
    highest = model.geom_priority[[first, second]].max()
    return [geom for geom in (first, second) if model.geom_priority[geom] == highest]


def material(model: Model, pair: Pair) -> Material:
    if pair.explicit is None:
        friction, solref, solimp = _mixed(model, _deciding(model.source, pair.first, pair.second))
        friction, friction_solref = friction[[0, 0, 1, 2, 2]], solref
    else:
        i = pair.explicit
        friction, solref, solimp = model.pair_friction[i], model.pair_solref[i], model.pair_solimp[i]
        own = model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC.value and model.pair_solreffriction[i].any()
        friction_solref = model.pair_solreffriction[i] if own else solref
    return Material(
        maximum(friction[: pair.condim - 1], mujoco.mjMINMU),
        Softness.of(model, solref, solimp),
        Softness.of(model, friction_solref, solimp).damper,
    )


def _mixed(model: Model, geoms: list[int]) -> tuple[Array, Array, Array]:
    """Friction, solref and solimp, by the scene's `fricmix` and `solmix` rules."""
    friction, solref, solimp = model.geom_friction[geoms], model.geom_solref[geoms], model.geom_solimp[geoms]
    if len(geoms) == 1:
        return friction[0], solref[0], solimp[0]
    mix_friction = {
        mjtFricMix.mjFRICMIX_MAX: maximum,
        mjtFricMix.mjFRICMIX_MIN: minimum,
        mjtFricMix.mjFRICMIX_GEOMETRIC: lambda a, b: sqrt(maximum(a, 0.0) * maximum(b, 0.0)),
    }[mjtFricMix(model.opt.fricmix)]
    both_standard = (solref[0, 0] > 0) & (solref[1, 0] > 0)
    mean_solimp = (solimp[0] + solimp[1]) / 2
    if model.opt.solmix == mjtSolMix.mjSOLMIX_AVERAGE.value:
        mean_solref = where(both_standard, (solref[0] + solref[1]) / 2, minimum(*solref))
        return mix_friction(*friction), mean_solref, mean_solimp
    impedances = _harmonic_mean(*maximum(solimp[:, :2], 0.0))
    stiffness, damping = _in_series(*solref)
    standard = vector(2.0, damping / 2) / maximum(vector(damping, sqrt(stiffness)), TINY)
    series_solref = where(both_standard, standard, vector(-stiffness, -damping))
    return mix_friction(*friction), series_solref, join(impedances, mean_solimp[2:])


def _in_series(first: Array, second: Array) -> tuple[Scalar, Scalar]:
    """The stiffness and damping of two surfaces pressed together, where the softer one dominates."""
    (k1, b1), (k2, b2) = _stiffness_and_damping(first), _stiffness_and_damping(second)
    stiffness = _harmonic_mean(k1, k2)
    ratio1, ratio2 = b1 / maximum(2 * sqrt(k1), TINY), b2 / maximum(2 * sqrt(k2), TINY)
    damping = 2 * sqrt(stiffness) * (k2 * ratio1 + k1 * ratio2) / maximum(k1 + k2, TINY)
    springless = where(k1 > 0, b2, where(k2 > 0, b1, _harmonic_mean(b1, b2)))
    return stiffness, where(stiffness > 0, damping, springless)


def _stiffness_and_damping(solref: Array) -> Array:
    time, ratio = maximum(solref, 1e-9)
    return where(solref[0] > 0, vector(1 / (time * time * ratio * ratio), 2 / time), abs(solref))


def _harmonic_mean(a: Array, b: Array) -> Array:
    return 2 * a * b / maximum(a + b, TINY)
