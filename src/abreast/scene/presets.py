"""Scenes of one layout, as values of parameters."""

import warnings
from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco import mjtEq, mjtObj, mjtSensor

from abreast.arena import initial_state, nominal
from abreast.arena.implied import free_poses
from abreast.scene.load import Scene, load_model
from abreast.scene.params import PARAMS
from abreast.scene.start import starting_poses

_SIZES = ("nbody", "njnt", "nq", "ngeom", "nsite", "nu", "nsensor")
# What variants may also differ in, since it follows from parameters, or is state, or is only for looks.
_IMMATERIAL_PREFIXES = ("bvh_", "key_", "name", "path", "cam_", "light_", "mat_", "tex_", "M_", "map")
_IMMATERIAL_SUFFIXES = (
    "invweight0", "subtreemass", "sameframe", "_M0", "acc0", "length0", "dof_length", "rbound", "aabb",
    "rgba", "matid", "geom_fluid", "site_size", "body_simple", "dof_simplenum",
)  # fmt: skip
_OF_VOLUMES = [
    mjtSensor.mjSENS_TOUCH.value,
    mjtSensor.mjSENS_CONTACT.value,
    mjtSensor.mjSENS_INSIDESITE.value,
]
_FLUID_COEFFICIENTS = slice(0, 6)
"""The rest of `geom_fluid` follows from a geom's size."""


def variants(scenes: Sequence[Scene]) -> dict[str, np.ndarray]:
    """Scenes of one layout as presets: each parameter that they differ in, with a row for each scene.

    A difference in anything that cannot vary is an error. One in the first keyframe, or in a sensor's
    volume or camera, gets a warning.
    """
    if not scenes:
        raise ValueError("variants needs at least one scene")
    first, *others = models = [load_model(scene, movable_inertia=True) for scene in scenes]
    for number, other in enumerate(others, 1):
        sizes = [size for size in _SIZES if getattr(first, size) != getattr(other, size)]
        if fixed := sizes or _differences(_fixed_fields(first), _fixed_fields(other)):
            raise ValueError(
                f"variant {number} differs from the first in {', '.join(fixed[:5])}, which cannot vary"
            )
        if lost := _differences(_lost_fields(first), _lost_fields(other)):
            warnings.warn(
                f"variant {number} differs from the first in {', '.join(lost)}, which cannot vary: "
                "every environment has that of the scene that is simulated",
                stacklevel=2,
            )
    presets = {name: np.array([nominal(model, name) for model in models]) for name in PARAMS}
    return {name: rows for name, rows in presets.items() if (rows != rows[0]).any()}


def _differences(first: dict[str, np.ndarray], second: dict[str, np.ndarray]) -> list[str]:
    return [name for name in first if not np.array_equal(first[name], second[name], equal_nan=True)]


def _fixed_fields(model: mujoco.MjModel) -> dict[str, np.ndarray]:
    """All that shapes the physics, and neither is a parameter nor follows from one."""
    fields = {name: x for name in dir(model) if isinstance(x := getattr(model, name), np.ndarray)}
    fields |= {name: getattr(model.opt, name) for name in dir(model.opt) if not name.startswith("_")}
    fields |= {name: fields[name].copy() for name in ("qpos0", "qpos_spring", "eq_data")}
    for _, _, columns in free_poses(model):
        fields["qpos0"][columns] = fields["qpos_spring"][columns] = 0
    of_bodies = model.eq_objtype == mjtObj.mjOBJ_BODY.value
    fields["eq_data"][of_bodies & (model.eq_type == mjtEq.mjEQ_CONNECT.value), 3:6] = 0
    has_no_relpose = (model.eq_type == mjtEq.mjEQ_WELD.value) & (model.eq_data[:, 11] != 0)
    fields["eq_data"][of_bodies & has_no_relpose, 3:10] = 0
    return {
        name: values
        for name, values in fields.items()
        if not (
            name in PARAMS or name.startswith(_IMMATERIAL_PREFIXES) or name.endswith(_IMMATERIAL_SUFFIXES)
        )
    }


def _lost_fields(model: mujoco.MjModel) -> dict[str, np.ndarray]:
    """What variants may differ in, although it bears on the start, on a sensor or on drag."""
    start = {name: values.flatten() for name, values in initial_state(model).items()}
    for pose in starting_poses(model, model):
        if not pose.is_keyed:
            start[pose.state][pose.columns] = np.nan
    inputs = [model.key_ctrl[0], model.key_act[0]] if model.nkey else [np.zeros(model.nu + model.na)]

    kinds = np.hstack([model.sensor_objtype, model.sensor_reftype])
    objects = np.hstack([model.sensor_objid, model.sensor_refid])
    volumes = objects[
        (kinds == mjtObj.mjOBJ_SITE.value) & np.isin(np.tile(model.sensor_type, 2), _OF_VOLUMES)
    ]
    cameras = objects[kinds == mjtObj.mjOBJ_CAMERA.value]
    return {
        "its first keyframe": np.hstack([*start.values(), *inputs]),
        "site_size": model.site_size[volumes],
        "cam_pos": model.cam_pos[cameras],
        "cam_quat": model.cam_quat[cameras],
        "geom_fluid": model.geom_fluid[:, _FLUID_COEFFICIENTS],
    }
