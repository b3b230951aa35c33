"""Compiles a scene."""

import copy
import os
from pathlib import Path
from typing import TypeAlias

import mujoco

from abreast.scene.editing.notes import about
from abreast.scene.g1 import g1
from abreast.scene.go2 import go2
from abreast.scene.panda import panda
from abreast.scene.urdf import from_urdf, is_urdf
from abreast.scene.usd import from_usd, is_usd

Source: TypeAlias = mujoco.MjSpec | mujoco.MjModel
Scene: TypeAlias = str | os.PathLike[str] | Source

BUILT_IN = {"go2": go2, "g1": g1, "panda": panda}
_MENAGERIE = "menagerie:"


def load_model(scene: Scene, movable_inertia: bool = False) -> mujoco.MjModel:
    """A model of our own: what the caller passed stays unchanged, and their later edits don't reach us.

    MuJoCo gives a body whose inertia is centred on its joint a mass matrix that cannot take any other
    inertial frame. `movable_inertia` keeps it from doing so, unless the scene is compiled already.
    """
    return compiled(read_scene(scene), scene, movable_inertia)


def compiled(source: Source, scene: Scene, movable_inertia: bool = False) -> mujoco.MjModel:
    """The model of `source`, which is what `read_scene` made of `scene`. An error names the scene."""
    if isinstance(source, mujoco.MjModel):
        return source
    if movable_inertia:
        for body in source.bodies:
            body.simple = False
    with about(f"MuJoCo cannot load {'the MjSpec' if isinstance(scene, mujoco.MjSpec) else scene}"):
        return source.compile()


def read_scene(scene: Scene) -> Source:
    """A copy of the scene, uncompiled if it came so."""
    if isinstance(scene, mujoco.MjModel):
        return copy.copy(scene)
    if isinstance(scene, mujoco.MjSpec):
        return scene.copy()
    if not isinstance(scene, str | os.PathLike):
        raise TypeError(f"a scene is a path, an MjSpec or an MjModel, not {type(scene).__name__}")
    if scene in BUILT_IN:
        return BUILT_IN[str(scene)]()
    if isinstance(scene, str) and scene.startswith(_MENAGERIE):
        scene = _from_menagerie(scene.removeprefix(_MENAGERIE))
    if str(scene).lstrip().startswith("<"):
        raise ValueError("a scene's string is a path; for XML text, pass mujoco.MjSpec.from_string(text)")
    path = Path(scene).expanduser()
    if not path.is_file():
        raise FileNotFoundError(
            f"there is no scene file {path}; give a path or one of: {', '.join(BUILT_IN)}"
        )
    if is_usd(path):
        return from_usd(path)
    if is_urdf(path):
        return from_urdf(path)
    with about(f"MuJoCo cannot load {scene}"):
        return _read_file(path.resolve())


def _read_file(path: Path) -> Source:
    if path.suffix.lower() == ".mjb":
        return mujoco.MjModel.from_binary_path(str(path))
    if path.suffix.lower() in (".mjcf", ".xml", "") and path.suffix != ".xml":
        # MuJoCo takes a file for MJCF only if its name ends in exactly .xml.
        alias = f"{path}.xml"
        return mujoco.MjSpec.from_file(alias, include={alias: path.read_bytes()})
    return mujoco.MjSpec.from_file(str(path))


def _from_menagerie(name: str) -> Path:
    """A robot's default scene, or with "robot/entry" another. It is downloaded on first use."""
    import mujoco_menagerie

    robot, _, entry = name.partition("/")
    try:
        return mujoco_menagerie.get(robot).xml(entry or None)
    except mujoco_menagerie.MenagerieError as error:
        raise ValueError(f"{_MENAGERIE}{name} cannot be had: {error}") from None
