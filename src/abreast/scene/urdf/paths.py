"""Finds the file that a URDF names, with or without ROS."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

_IN_PACKAGE = re.compile(r"(?:(?:package|model):/+|(?:file://)?\$\(find +)([^/)]+)\)?/+(.*)")


def locate(reference: str, urdf: Path, mesh_folder: str = "") -> Path:
    """The file that a mesh's `filename` means. If there is none, the error lists where it was sought."""
    plain = reference.strip().replace("\\", "/")
    places = dict.fromkeys(
        place for own in (urdf, urdf.resolve()) for place in _places(plain, own, mesh_folder)
    )
    for place in places:
        if place.is_file():
            return place
    raise FileNotFoundError(f"mesh {reference!r} is in none of: {', '.join(map(str, places))}")


def _places(reference: str, urdf: Path, mesh_folder: str) -> Iterator[Path]:
    if match := _IN_PACKAGE.fullmatch(reference):
        package, within = match.groups()
        roots = [*urdf.parents, *_listed("ROS_PACKAGE_PATH")]
        roots += [prefix / "share" for prefix in _listed("AMENT_PREFIX_PATH")]
        yield from (root / package / within for root in roots)
        # A downloaded package's folder often has another name than the package.
        yield from (folder / within for folder in urdf.parents[:3])
        # Or only one robot's folder was taken out of the package.
        for folder in urdf.parents[:3]:
            if rest := within.partition(f"/{folder.name}/")[2]:
                yield folder / rest
    else:
        path = unquote(reference.removeprefix("file://")) if reference.startswith("file://") else reference
        yield from (folder / path for folder in (urdf.parent / mesh_folder, *urdf.parents[:2]))
    if mesh_folder:
        yield urdf.parent / mesh_folder / Path(reference).name


def _listed(variable: str) -> list[Path]:
    return [Path(folder) for folder in os.environ.get(variable, "").split(os.pathsep) if folder]
