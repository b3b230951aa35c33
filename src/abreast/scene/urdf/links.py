"""A link's inertia and shapes."""

from collections import Counter
from xml.etree.ElementTree import Element

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.editing.floor import FLOOR
from abreast.scene.editing.notes import Notes
from abreast.scene.urdf.document import numbers
from abreast.scene.urdf.meshes import Meshes

COLLISION_GROUP = 3
"""Hidden by default, in MuJoCo's viewers and in ours."""

_GREY = [0.6, 0.62, 0.66, 1.0]
_SMALLEST_RADIUS = 1e-3


def placement(element: Element) -> dict[str, np.ndarray]:
    """The `pos` and `quat` that an element's <origin> gives."""
    origin = element.find("origin")
    quat = np.zeros(4)
    mujoco.mju_euler2Quat(quat, numbers(origin, "rpy", [0, 0, 0]), "XYZ")
    if origin is not None and "quat_xyzw" in origin.attrib:
        quat = np.roll(numbers(origin, "quat_xyzw", [0, 0, 0, 1]), 1)
        if "rpy" in origin.attrib or not quat.any():
            raise ValueError("an <origin> takes either rpy, or a quat_xyzw that is not zero")
        quat /= np.linalg.norm(quat)
    return {"pos": numbers(origin, "xyz", [0, 0, 0]), "quat": quat}


def named_colours(robot: Element) -> dict[str, Element]:
    """Each material's <color>. The robot's own materials come before those that a visual defines."""
    colours: dict[str, Element] = {}
    for material in [*robot.findall("material"), *robot.findall("link/visual/material")]:
        if (colour := material.find("color")) is not None:
            colours.setdefault(material.get("name", ""), colour)
    return colours


def set_inertia(body: mujoco.MjsBody, link: Element, notes: Notes) -> None:
    """The mass stays as given, and a link that has none gets none from its shapes."""
    inertial = link.find("inertial")
    if inertial is None:
        return
    if (mass := numbers(inertial.find("mass"), "value", [0])[0]) < 0:
        raise ValueError("its mass is negative")
    entries = [["ixx", "ixy", "ixz"], ["ixy", "iyy", "iyz"], ["ixz", "iyz", "izz"]]
    matrix = [[numbers(inertial.find("inertia"), name, [0])[0] for name in row] for row in entries]
    if not mass:
        if np.any(matrix):
            notes.add("left out the inertia of links that have no mass", body.name)
        return
    given, axes = np.linalg.eigh(matrix)
    moments = np.maximum(given, mass * _SMALLEST_RADIUS**2)
    # No body's largest moment exceeds the sum of the other two.
    moments[:2] += max(0, moments[2] * (1 + 1e-9) - moments[:2].sum()) / 2
    if not np.allclose(moments, given, rtol=1e-3, atol=0):
        notes.add("raised impossible or vanishing inertias until they are possible", body.name)

    frame, principal, body_quat = placement(inertial), np.zeros(4), np.zeros(4)
    mujoco.mju_mat2Quat(principal, (axes * np.linalg.det(axes)).ravel())
    mujoco.mju_mulQuat(body_quat, frame["quat"], principal)
    body.mass = mass
    body.inertia = moments
    body.ipos = frame["pos"]
    body.iquat = body_quat
    body.explicitinertial = True


def add_shapes(
    body: mujoco.MjsBody, link: Element, meshes: Meshes, colours: dict[str, Element], notes: Notes
) -> list[tuple[str, mujoco.MjsGeom]]:
    """Adds a link's geoms, and gives those that collide with the names that the URDF has for them.

    A link with nothing to show shows its collision shapes.
    """
    for visual in link.findall("visual"):
        colour = visual.find("material/color")
        material = visual.find("material[@name]")
        if colour is None and material is not None and (name := material.attrib["name"]):
            colour = colours.get(name)
            if colour is None:
                notes.add("found no colour for materials", name)
        try:
            for shape in _shapes(visual, meshes, body.name, notes):
                looks = {"rgba": numbers(colour, "rgba", _GREY), **shape}
                body.add_geom(contype=0, conaffinity=0, group=2, **placement(visual), **looks)
        except (ValueError, FileNotFoundError) as error:
            notes.add("left out visuals", str(error))
    group = COLLISION_GROUP if body.geoms else 0
    return [
        (
            collision.get("name", ""),
            body.add_geom(group=group, **placement(collision), **shape | {"rgba": _GREY}),
        )
        for collision in link.findall("collision")
        for shape in _shapes(collision, meshes, body.name, notes)
    ]


def name_geoms(geoms: list[tuple[str, mujoco.MjsGeom]]) -> None:
    """Names each geom as its <collision> was, where no other has that name: a URDF may repeat them."""
    counts = Counter(name for name, _ in geoms)
    for name, geom in geoms:
        if counts[name] == 1 and name != FLOOR:
            geom.name = name


def _shapes(element: Element, meshes: Meshes, link: str, notes: Notes) -> list[dict]:
    shape = element.find("geometry/*")
    if shape is None:
        notes.add(f"left out {element.tag} shapes that have no geometry or no size", link)
        return []
    if shape.tag == "mesh":
        scale = numbers(shape, "scale", [1, 1, 1])
        parts = meshes.add(shape.get("filename", ""), scale, collides=element.tag == "collision")
        return [
            {"type": mjtGeom.mjGEOM_MESH, "meshname": name, **({"rgba": rgba} if rgba else {})}
            for name, rgba in parts
        ]
    if shape.tag == "box":
        size = list(numbers(shape, "size", [0, 0, 0]) / 2)
    elif shape.tag == "sphere":
        size = list(numbers(shape, "radius", [0]))
    elif shape.tag in ("cylinder", "capsule"):
        size = [*numbers(shape, "radius", [0]), *numbers(shape, "length", [0]) / 2]
    else:
        raise ValueError(f"URDF has no geometry called <{shape.tag}>")
    # A shape of size zero is a common way to say that there is none.
    if min(size) <= 0:
        notes.add(f"left out {element.tag} shapes that have no geometry or no size", link)
        return []
    return [{"type": getattr(mjtGeom, f"mjGEOM_{shape.tag.upper()}"), "size": [*size, 0, 0][:3]}]
