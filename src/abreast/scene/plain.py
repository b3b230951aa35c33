"""A model as the named arrays that `PlainModel` reads."""

import tempfile
import zipfile
from pathlib import Path

import mujoco
import numpy as np
from mujoco import mjtObj

from abreast.arena.model import VERSION
from abreast.scene.load import Source
from abreast.scene.names import names, word
from abreast.scene.pairs import collision_pairs

_KINDS = {
    "jnt_kind": ("jnt_type", mujoco.mjtJoint),
    "geom_kind": ("geom_type", mujoco.mjtGeom),
    "site_kind": ("site_type", mujoco.mjtGeom),
    "sensor_kind": ("sensor_type", mujoco.mjtSensor),
    "sensor_objkind": ("sensor_objtype", mjtObj),
    "sensor_refkind": ("sensor_reftype", mjtObj),
}
_NAMED = {"body": "BODY", "jnt": "JOINT", "geom": "GEOM", "actuator": "ACTUATOR", "sensor": "SENSOR"}
_BULK = ("_", "bvh_", "oct_", "tex_", "mesh_poly", "mesh_normal", "mesh_texcoord", "signature")


def plain_arrays(model: mujoco.MjModel) -> dict[str, np.ndarray]:
    """The model's sizes, arrays and options by name, without bulky ones such as textures."""
    arrays = {
        "version": VERSION,
        "pairs": np.reshape([(p.first, p.second) for p in collision_pairs(model)], (-1, 2)),
    }
    for prefix, holder in {"": model, "opt/": model.opt}.items():
        fields = {name: getattr(holder, name) for name in dir(holder) if not name.startswith(_BULK)}
        arrays |= {prefix + name: x for name, x in fields.items() if isinstance(x, np.ndarray | int | float)}
    for name, (field, enum) in _KINDS.items():
        arrays[name] = np.array([word(enum(value)) for value in getattr(model, field)], str)
    for prefix, kind in _NAMED.items():
        arrays[f"{prefix}_names"] = np.array(names(model, getattr(mjtObj, f"mjOBJ_{kind}")), str)
    return {name: np.asarray(values) for name, values in arrays.items()}


def mjcf_arrays(source: Source, model: mujoco.MjModel) -> dict[str, np.ndarray]:
    """The scene's MJCF and assets as arrays, for an engine that compiles it itself."""
    if not isinstance(source, mujoco.MjSpec):
        raise ValueError("this engine compiles the scene itself: give it a file or an MjSpec, not an MjModel")
    with tempfile.TemporaryDirectory() as folder:
        source.encode(str(path := Path(folder, "scene.mjz")), model)
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    mjcf = files.pop(next(name for name in files if name.endswith(".xml"))).decode()
    return {
        "mjcf": np.array(mjcf),
        **{f"assets/{name}": np.frombuffer(x, np.uint8) for name, x in files.items()},
    }


def binary(model: mujoco.MjModel) -> np.ndarray:
    """The bytes of the model's MJB: exact, and readable by this version of MuJoCo alone."""
    saved = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, saved)
    return saved
