"""Ground of your own, from a height image or a mesh."""

from __future__ import annotations

import logging
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

import mujoco
import numpy as np
from mujoco.batch import Batch

from abreast.scene.editing.floor import add_floor
from abreast.scene.terrain import TILE, add_height_field

if TYPE_CHECKING:
    from PIL.Image import Image

log = logging.getLogger(__name__)

MOST_POINTS = 2**22
"""Of the height field: a square of 100 m, at the usual pitch."""
MOST_BYTES = 2**28
MOST_PIXELS = 9000**2
_NO_DATA_TAG = 42113
"""In a GeoTIFF: the value that marks a place with no height."""
_MESHES = (".stl", ".obj", ".ply", ".glb", ".gltf", ".dae", ".off")
_FLOOR_GAP = 0.001
"""The ground lies so far above the floor, or both would be drawn and touched in its lowest places."""


@dataclass(frozen=True, eq=False)
class Landscape:
    """A height field around the origin, on a floor. It goes wherever a `Terrain` does, and has one level.

        Landscape.read("quarry.png", length=20, height=0.6).add_to(spec)

    `heights` are in metres, with a row for each y and a point every `pitch` metres.
    """

    heights: np.ndarray
    pitch: float = 0.05
    levels: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if self.heights.ndim != 2 or min(self.heights.shape) < 2 or not np.isfinite(self.heights).all():
            raise ValueError("a landscape's heights are finite numbers, in at least two rows and two columns")

    @staticmethod
    def read(
        path: str | os.PathLike[str],
        length: float | None = None,
        height: float | None = None,
        pitch: float = 0.05,
        up: Literal["y", "z"] | None = None,
    ) -> Landscape:
        """From an image, in which white is high and the top is +y, or from the top surface of a mesh.

        Args:
            path: An image such as a PNG or a TIFF, or a mesh such as an STL, an OBJ or a GLB.
            length: Its size along x, in metres. An image needs this. A mesh is otherwise in metres.
            height: From its lowest point to its highest. An image needs this, and a mesh is stretched to it.
            pitch: Between the points at which it is sampled. A wall becomes a slope of that width.
            up: A mesh's axis that points up. By default it is z, or y if the mesh measures less than half as
                much along y as along z. A warning names the guess, unless the mesh is that flat along z.
        """
        file = Path(path).expanduser()
        for name, size in {"length": length, "height": height, "pitch": pitch}.items():
            if size is not None and not 0 < size < math.inf:
                raise ValueError(f"a terrain's {name} must be above zero, not {size}")
        is_mesh = file.suffix.lower() in _MESHES
        if up is not None and not (is_mesh and up in ("y", "z")):
            raise ValueError(f'only a mesh has an axis that is up, "y" or "z", so {file} cannot take {up!r}')
        if file.stat().st_size > MOST_BYTES:
            raise ValueError(
                f"{file} is larger than the {MOST_BYTES // 2**20} MB that a terrain's file may be"
            )
        if is_mesh:
            heights = _from_mesh(file, length, pitch, up)
        elif length is None or height is None:
            raise ValueError(
                f"{file} is no mesh ({', '.join(_MESHES)}), and an image has no size: "
                "give the terrain's length and height in metres"
            )
        else:
            heights = _from_image(file, length, pitch)
        heights = heights - heights.min()
        if height is not None and heights.any():
            heights *= height / heights.max()
        ground = Landscape(heights, pitch)
        log.info("The terrain of %s is %.3g by %.3g m, and %.3g m high.", file, *ground._size, heights.max())
        return ground

    @property
    def middles(self) -> np.ndarray:
        """As `Terrain.middles`: those of as many tiles as fit, or of one, shaped (1, tiles, 2)."""
        counts = np.maximum(self._size // TILE, 1)
        places = (TILE * (np.arange(count) - (count - 1) / 2) for count in counts)
        return np.stack(np.meshgrid(*places), 2).reshape(1, -1, 2)

    def add_to(self, spec: mujoco.MjSpec) -> None:
        """Adds the ground to a scene."""
        add_height_field(spec, self.heights - self.heights.min() + _FLOOR_GAP, self.pitch, -self._size / 2)
        add_floor(spec)

    @property
    def _size(self) -> np.ndarray:
        return self.pitch * (np.array(self.heights.shape[::-1]) - 1)


def _grid(file: Path, size: np.ndarray, pitch: float) -> tuple[int, int]:
    """How many points there are along x and along y."""
    columns, rows = (round(float(side) / pitch) + 1 for side in size)
    if columns * rows > MOST_POINTS or min(columns, rows) < 2:
        raise ValueError(
            f"the terrain of {file} would be {size[0]:.4g} by {size[1]:.4g} m, and it may have from 4 to "
            f"{MOST_POINTS:,} points, one every {pitch:g} m: give a length in metres that fits"
        )
    return columns, rows


def _from_image(file: Path, length: float, pitch: float) -> np.ndarray:
    from PIL import Image, ImageOps

    try:
        # Given a path, Pillow scrambles a TIFF that is stored on its side.
        with file.open("rb") as stream, Image.open(stream) as image:
            if image.width * image.height > MOST_PIXELS:
                raise ValueError(f"it has more than {MOST_PIXELS:,} pixels, so scale it down")
            ImageOps.exif_transpose(image, in_place=True)
            values = _pixel_heights(image)
    except Image.UnidentifiedImageError:
        raise ValueError(f"{file} cannot be read as a height image: try a PNG or a TIFF") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"{file} cannot be read as a height image: {error}") from None
    points = _grid(file, length * np.array([1, values.height / values.width]), pitch)
    return np.asarray(values.resize(points, Image.Resampling.BILINEAR), float)[::-1]


def _pixel_heights(image: Image) -> Image:
    """As floats, if every pixel has a height."""
    from PIL import Image

    if image.has_transparency_data and np.asarray(image.convert("RGBA"))[..., 3].min() < 255:
        raise ValueError("some of it is transparent, and so has no height")
    if image.mode not in ("L", "F", "I") and not image.mode.startswith("I;"):
        colours = np.array(image.convert("RGB").split())
        if np.ptp(colours, axis=0).max() > 16:
            raise ValueError("it is in colour, and only a grey says how high a place is")
        return Image.fromarray(colours.mean(0, np.float32))
    values = np.asarray(image, np.float32)
    no_data = float(getattr(image, "tag_v2", {}).get(_NO_DATA_TAG, "nan"))
    # With no tag, such places often hold the lowest float.
    if (values == no_data).any() or not (abs(values) < 1e30).all():
        raise ValueError("some of its heights are not finite, or are marked as no data: fill or crop those")
    return Image.fromarray(values)


def _from_mesh(file: Path, length: float | None, pitch: float, up: str | None) -> np.ndarray:
    """Where no part of the mesh lies, the ground is as low as its lowest surface."""
    from abreast.scene.editing.meshes import load_mesh_file

    try:
        mesh = load_mesh_file(file, skip_materials=True).to_mesh()
    except Exception as error:  # Each format's reader has errors of its own.
        raise ValueError(f"{file} cannot be read as a mesh: {error!r}") from None
    if not len(mesh.faces):
        raise ValueError(f"{file} has no triangles")
    corners = np.asarray(mesh.triangles) - mesh.bounds[0]
    if (up or _guess_up(file, mesh.extents)) == "y":
        corners = corners[..., [0, 2, 1]] * [1, -1, 1] + [0, mesh.extents[2], 0]
    if length is not None and corners[..., 0].any():
        corners *= length / corners[..., 0].max()
    return _top_surface(corners, *_grid(file, corners.max((0, 1))[:2], pitch))


def _guess_up(file: Path, size: np.ndarray) -> str:
    """Most ground is far wider than it is high, but a flight of stairs need not be."""
    _, along_y, along_z = size
    up, other = ("y", "z") if along_y < along_z / 2 else ("z", "y")
    if along_z > along_y / 2:
        log.warning(
            f"{file} measures {along_y:.3g} along y and {along_z:.3g} along z, and {up} is taken to be up. "
            f'If {other} is, give --terrain-up {other}, or up="{other}" to Landscape.read.'
        )
    return up


def _top_surface(corners: np.ndarray, columns: int, rows: int) -> np.ndarray:
    """The heights, but for an offset, at which rays from above meet triangles that start at the origin."""
    size = corners.max((0, 1))
    spec = mujoco.MjSpec()
    # A speck below the rest, since MuJoCo takes no mesh that is flat.
    vertices = np.vstack([corners.reshape(-1, 3), -1e-3 * np.eye(3) - [1e-3, 1e-3, 1]])
    spec.add_mesh(
        name="ground",
        uservert=vertices.ravel(),
        userface=np.arange(len(vertices)),
        inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
    )
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="ground", contype=0, conaffinity=0)
    places = np.meshgrid(np.linspace(1e-4, size[0] - 1e-4, columns), np.linspace(1e-4, size[1] - 1e-4, rows))
    origins = np.stack([*places, np.full((rows, columns), size[2] + 1)], 2).reshape(1, -1, 3)
    depths = Batch(spec.compile(), 1, 1).ray(origins, [0.0, 0, -1])[0].reshape(rows, columns)
    return -np.where(depths < 0, depths.max(), depths)
