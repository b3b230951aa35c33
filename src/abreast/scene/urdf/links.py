"""A link's inertia and shapes."""

from xml.etree.ElementTree import Element

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.notes import Notes
from abreast.scene.urdf.document import numbers
from abreast.scene.urdf.meshes import Meshes

COLLISION_GROUP = 3
"""Hidden by default, in MuJoCo's viewers and in ours."""

_GREY = [0.6, 0.62, 0.66, 1.0]
_SMALLEST_RADIUS = 1e-3


def placement(element: Element) -> dict[str, np.ndarray]:
    origin, quat = element.find("origin"), np.zeros(4)
    mujoco.mju_euler2Quat(quat, numbers(origin, "rpy", [0, 0, 0]), "XYZ")
    return {"pos": numbers(origin, "xyz", [0, 0, 0]), "quat": quat}


def set_inertia(body: mujoco.MjsBody, link: Element, notes: Notes) -> None:
    """The mass stays as given, and a link that has none gets none from its shapes."""
    inertial = link.find("inertial")
    if inertial is None or not (mass := numbers(inertial.find("mass"), "value", [0])[0]):
        return
    if mass < 0:
        raise ValueError("its mass is negative")
    entries = [["ixx", "ixy", "ixz"], ["ixy", "iyy", "iyz"], ["ixz", "iyz", "izz"]]
    matrix = [[numbers(inertial.find("inertia"), name, [0])[0] for name in row] for row in entries]
    given, axes = np.linalg.eigh(matrix)
    moments = np.maximum(given, mass * _SMALLEST_RADIUS**2)
    # No body's largest moment exceeds the sum of the other two.
    moments[:2] += max(0, moments[2] * (1 + 1e-9) - moments[:2].sum()) / 2
    if not np.allclose(moments, given, rtol=1e-3, atol=0):
        notes.add("raised impossible or vanishing inertias until they are possible", body.name)

    frame, principal, body_quat = placement(inertial), np.zeros(4), np.zeros(4)
    mujoco.mju_mat2Quat(principal, (axes * np.linalg.det(axes)).ravel())
    mujoco.mju_mulQuat(body_quat, frame["quat"], principal)
    body.mass, body.inertia, body.ipos, body.iquat = mass, moments, frame["pos"], body_quat
    body.explicitinertial = True


def add_shapes(
    body: mujoco.MjsBody, link: Element, meshes: Meshes, materials: dict[str, Element], notes: Notes
) -> None:
    """A link with nothing to show shows its collision shapes."""
    for visual in link.findall("visual"):
        own = visual.find("material")
        colour = None if own is None else own.find("color")
        if own is not None and colour is None and own.get("name") in materials:
            colour = materials[own.attrib["name"]].find("color")
        try:
            for shape in _shapes(visual, meshes):
                looks = {"rgba": numbers(colour, "rgba", _GREY), **shape}
                body.add_geom(contype=0, conaffinity=0, group=2, **placement(visual), **looks)
        except (ValueError, FileNotFoundError) as error:
            notes.add("left out visuals", str(error))
    group = COLLISION_GROUP if body.geoms else 0
    for collision in link.findall("collision"):
        for shape in _shapes(collision, meshes):
            body.add_geom(group=group, **placement(collision), **{**shape, "rgba": _GREY})


def _shapes(element: Element, meshes: Meshes) -> list[dict]:
    shape = element.find("geometry/*")
    if shape is None:
        return []
    if shape.tag == "mesh":
        parts = meshes.add(shape.get("filename", ""), numbers(shape, "scale", [1, 1, 1]))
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
    type_ = getattr(mjtGeom, f"mjGEOM_{shape.tag.upper()}")
    return [{"type": type_, "size": [*size, 0, 0][:3]}] if min(size) > 0 else []
