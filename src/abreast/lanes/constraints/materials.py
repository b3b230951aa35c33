"""A contact's parameters, from those of its two geoms."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco import mjtFricMix, mjtSolMix

from abreast.jit.values import Array, Scalar, maximum, minimum, sqrt, where
from abreast.lanes.constraints.softness import Softness
from abreast.lanes.core.model import Model
from abreast.lanes.core.spatial import TINY, join, vector
from abreast.scene.pairs import Pair, deciding_geoms


class Material(NamedTuple):
    """A contact's friction and softness."""

    friction: Array
    """Of two tangents, spin and two rolls, as far as `condim` has them."""
    softness: Softness
    friction_damper: Scalar


SURFACE_FIELDS = ("geom_friction", "geom_solref", "geom_solimp")


def material(model: Model, pair: Pair) -> Material:
    """The material of a pair's contacts: its own if the pair is explicit, else a mix of its geoms'."""
    if (i := pair.explicit) is None:
        return mixed_material(model, pair.condim, deciding_geoms(model.source, pair.first, pair.second))
    own = model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC.value and model.pair_solreffriction[i].any()
    solrefs = model.pair_solref[i], (model.pair_solreffriction if own else model.pair_solref)[i]
    return _material(model, model.pair_friction[i, : pair.condim - 1], *solrefs, model.pair_solimp[i])


def mixed_material(model: Model, condim: int, geoms: Iterable[Scalar]) -> Material:
    """The material mixed from the deciding `geoms`, whose ids may be known only at run time."""
    surfaces = (np.array([model.row_of(field, geom) for geom in geoms]) for field in SURFACE_FIELDS)
    friction, solref, solimp = _mixed(model, *surfaces)
    return _material(model, friction[[0, 0, 1, 2, 2]][: condim - 1], solref, solref, solimp)


def _material(
    model: Model, friction: Array, solref: Array, friction_solref: Array, solimp: Array
) -> Material:
    damper = Softness.of(model, friction_solref, solimp).damper
    return Material(maximum(friction, mujoco.mjMINMU), Softness.of(model, solref, solimp), damper)


def _mixed(model: Model, friction: Array, solref: Array, solimp: Array) -> tuple[Array, Array, Array]:
    """Of one geom or two, by the scene's `fricmix` and `solmix` rules."""
    if len(friction) == 1:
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


def _harmonic_mean(a: Any, b: Any) -> Any:
    return 2 * a * b / maximum(a + b, TINY)
