"""A scene inside a folder that must open on another machine, such as a run or a dump."""

from pathlib import Path

import mujoco

from abreast.scene.load import Source
from abreast.scene.plain import binary

_ARCHIVE = "scene.mjz"


def _compiled_name() -> str:
    return f"scene-mujoco-{mujoco.__version__}.mjb"


def save_scene(source: Source, model: mujoco.MjModel, folder: Path) -> None:
    """Writes a compiled model, which is exact, and an archive, which a later MuJoCo can read too."""
    # MuJoCo's own writing says nothing of a full disk.
    (folder / _compiled_name()).write_bytes(binary(model).data)
    if isinstance(source, mujoco.MjSpec):
        source.encode(str(folder / _ARCHIVE), model)


def saved_scene(folder: Path) -> Path:
    """The file that `save_scene` wrote: the compiled model if this MuJoCo reads it, else the archive."""
    for name in (_compiled_name(), _ARCHIVE):
        if (folder / name).is_file():
            return folder / name
    raise FileNotFoundError(f"{folder} holds no scene that MuJoCo {mujoco.__version__} can read")
