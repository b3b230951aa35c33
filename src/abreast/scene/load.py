"""Compiles a scene."""

import copy
import os
from pathlib import Path

import mujoco
import numpy as np

from abreast.scene.go2 import go2

Scene = str | os.PathLike[str] | mujoco.MjSpec | mujoco.MjModel

BUILT_IN = {"go2": go2}


def load_model(scene: Scene) -> mujoco.MjModel:
    """A model of our own: what the caller passed stays unchanged, and their later edits don't reach us."""
    if isinstance(scene, mujoco.MjModel):
        return copy.copy(scene)
    if isinstance(scene, mujoco.MjSpec):
        return scene.copy().compile()
    if not isinstance(scene, str | os.PathLike):
        raise TypeError(f"a scene is a path, an MjSpec or an MjModel, not {type(scene).__name__}")
    if scene in BUILT_IN:
        return BUILT_IN[str(scene)]().compile()
    if str(scene).lstrip().startswith("<"):
        raise ValueError("a scene's string is a path; for XML text, pass mujoco.MjSpec.from_string(text)")
    path = Path(scene).expanduser()
    if not path.is_file():
        raise FileNotFoundError(
            f"there is no scene file {path}; give a path or one of: {', '.join(BUILT_IN)}"
        )
    try:
        read = mujoco.MjModel.from_binary_path if path.suffix == ".mjb" else mujoco.MjModel.from_xml_path
        return read(str(path))
    except ValueError as error:
        raise ValueError(f"MuJoCo cannot load {path}: {' '.join(str(error).split())}") from None


def initial_state(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """`qpos` and `qvel` of the first keyframe, else of the model at rest."""
    return (model.key_qpos[0], model.key_qvel[0]) if model.nkey else (model.qpos0, np.zeros(model.nv))
