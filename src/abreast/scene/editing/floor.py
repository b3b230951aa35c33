"""A floor to stand on."""

import logging

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.editing.defaults import plain
from abreast.scene.editing.notes import listed

FLOOR = "floor"

log = logging.getLogger(__name__)


def add_floor(spec: mujoco.MjSpec) -> None:
    """Adds a plane named "floor" at height zero, with MuJoCo's default contype and conaffinity."""
    image = {"width": 64, "height": 64, "type": mujoco.mjtTexture.mjTEXTURE_2D}
    checker, name = mujoco.mjtBuiltin.mjBUILTIN_CHECKER, "abreast_floor"
    if spec.material(name) is None:
        spec.add_texture(
            name=name, builtin=checker, rgb1=(0.42, 0.48, 0.55), rgb2=(0.36, 0.42, 0.49), **image
        )
        material = spec.add_material(name=name, texrepeat=(2, 2), texuniform=True)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    spec.worldbody.add_geom(plain(spec), name=FLOOR, type=mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), material=name)
    add_light(spec)
    warn_of_what_falls_through(spec)


def warn_of_what_falls_through(spec: mujoco.MjSpec) -> None:
    """Logs the moving geoms that collide with something, but not with ground that has the default masks."""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    passing = [
        geom.name or f"a geom of {geom.parent.name or 'an unnamed body'}"
        for body in spec.bodies
        if body.joints
        for geom in body.find_all(mujoco.mjtObj.mjOBJ_GEOM)
        if (geom.contype or geom.conaffinity or geom.name in paired)
        and not (geom.contype | geom.conaffinity) & 1
    ]
    if passing:
        log.warning(
            "These pass through the ground, since neither their contype nor their conaffinity is odd: %s",
            listed(list(dict.fromkeys(passing))),
        )


def add_light(spec: mujoco.MjSpec) -> None:
    """Adds sunlight, if the scene has no light of its own."""
    if not spec.lights:
        spec.worldbody.add_light(
            pos=(0, 0, 4), dir=(0.3, 0.2, -1), type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        )


def undersides(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """The height of each geom's lowest point; for what is neither round nor a box, of its bounding box's."""
    up, (centres, halves) = data.geom_xmat[:, 6:], np.split(model.geom_aabb, 2, axis=1)
    radii, lengths, _ = model.geom_size.T
    depths = np.select(
        [model.geom_type == mjtGeom.mjGEOM_SPHERE.value, model.geom_type == mjtGeom.mjGEOM_CAPSULE.value],
        [radii, radii + lengths * np.abs(up[:, 2])],
        (np.abs(up) * halves - up * centres).sum(1),
    )
    return data.geom_xpos[:, 2] - depths


def lowest_point(model: mujoco.MjModel, data: mujoco.MjData) -> float:
    """The height of the lowest point of all that moves, or zero if that is lower."""
    return undersides(model, data)[model.body_treeid[model.geom_bodyid] >= 0].min(initial=0)
