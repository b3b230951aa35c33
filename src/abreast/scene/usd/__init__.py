"""A USD stage with UsdPhysics, to a scene that MuJoCo can step. It needs the extra `usd`.

`stage` opens the file and settles its units, `shapes` and `rooms` make the geoms, `joints` the tree and the
drives, and `assembly` puts them together.
"""

import os
from pathlib import Path

import mujoco

from abreast.scene.editing.notes import Notes, about

SUFFIXES = (".usd", ".usda", ".usdc", ".usdz")


def is_usd(path: Path) -> bool:
    """By its name."""
    return path.suffix.lower() in SUFFIXES


def from_usd(path: str | os.PathLike[str]) -> mujoco.MjSpec:
    """The scene, in metres and kilograms, with z up. What had to be assumed or left out is logged.

    Its keyframe has the pose that the file has. If things are free and nothing is fixed, it gets a floor.
    """
    from abreast.scene.usd.assembly import Assembly

    notes = Notes()
    with about(path):
        spec = Assembly(Path(path).expanduser(), notes).build()
    if notes.lines():
        notes.log(f"For {path}")
    return spec
