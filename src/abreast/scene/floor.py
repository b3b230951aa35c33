"""A floor to stand on."""

import mujoco
import numpy as np
from mujoco import mjtGeom

from abreast.scene.defaults import plain

FLOOR = "floor"


def add_floor(spec: mujoco.MjSpec) -> None:
    image = {"width": 64, "height": 64, "type": mujoco.mjtTexture.mjTEXTURE_2D}
    checker, name = mujoco.mjtBuiltin.mjBUILTIN_CHECKER, "abreast_floor"
    if spec.material(name) is None:
        spec.add_texture(
            name=name, builtin=checker, rgb1=(0.42, 0.48, 0.55), rgb2=(0.36, 0.42, 0.49), **image
        )
        material = spec.add_material(name=name, texrepeat=(2, 2), texuniform=True)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    spec.worldbody.add_geom(
        plain(spec), name=FLOOR, type=mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), material=name, contype=0
    )
    add_light(spec)


def add_light(spec: mujoco.MjSpec) -> None:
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
    """Of all that moves."""
    return undersides(model, data)[model.body_treeid[model.geom_bodyid] >= 0].min(initial=0)
