"""A model's textures, on the meshes that a browser draws."""

import mujoco
import numpy as np
import trimesh
from PIL import Image
from trimesh.visual import TextureVisuals
from trimesh.visual.material import PBRMaterial

_CUBE_AXES = np.array(
    [
        [[0, 0, -1], [0, -1, 0]], [[0, 0, 1], [0, -1, 0]], [[1, 0, 0], [0, 0, 1]],
        [[1, 0, 0], [0, 0, -1]], [[1, 0, 0], [0, -1, 0]], [[-1, 0, 0], [0, -1, 0]],
    ]
)  # fmt: skip
"""For OpenGL's faces of a cube, from +x to -z: the ways that an image's columns and rows run."""


def texture_of(model: mujoco.MjModel, geom: int) -> int:
    """The id of the texture that colours a geom, or -1."""
    material = model.geom_matid[geom]
    return int(model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]) if material >= 0 else -1


def textured(model: mujoco.MjModel, geom: int, mesh: trimesh.Trimesh, rgba: np.ndarray) -> trimesh.Trimesh:
    """A geom's mesh, at its full size, with its texture laid on much as MuJoCo lays it."""
    texture = texture_of(model, geom)
    shape = model.tex_height[texture], model.tex_width[texture], model.tex_nchannel[texture]
    pixels = model.tex_data[model.tex_adr[texture] :][: np.prod(shape)].reshape(shape)
    image = Image.fromarray(pixels[..., :3] if shape[2] >= 3 else pixels[..., 0])
    corners = np.asarray(mesh.triangles)
    if model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D.value:
        across = _on_sheet(model, geom, corners)
    else:
        across = _on_cube(corners, sides=shape[0] // shape[1])
    material = PBRMaterial(
        baseColorTexture=image, baseColorFactor=rgba, metallicFactor=0, roughnessFactor=0.9
    )
    # MuJoCo counts an image's rows from the top, and trimesh from the bottom.
    visual = TextureVisuals(uv=across.reshape(-1, 2) * [1, -1] + [0, 1], material=material)
    faces = np.arange(3 * len(corners)).reshape(-1, 3)
    return trimesh.Trimesh(corners.reshape(-1, 3), faces, visual=visual, process=False)


def _on_sheet(model: mujoco.MjModel, geom: int, corners: np.ndarray) -> np.ndarray:
    """Each corner's place on a flat texture: a mesh's own if it has any, and else as seen from above."""
    mesh = model.geom_dataid[geom]
    material = model.geom_matid[geom]
    if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH.value and model.mesh_texcoordadr[mesh] >= 0:
        own = model.mesh_facetexcoord[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        return model.mesh_texcoord[model.mesh_texcoordadr[mesh] + own]
    half = np.where(model.geom_size[geom, :2] > 0, abs(corners[..., :2]).max((0, 1)), 1)
    repeats = model.mat_texrepeat[material] / (1 if model.mat_texuniform[material] else half)
    return 0.5 * corners[..., :2] * repeats * [1, -1] - 0.5


def _on_cube(corners: np.ndarray, sides: int) -> np.ndarray:
    """Each triangle takes the side that it lies towards. An image has six from top to bottom, or one."""
    corners = corners / abs(corners).max((0, 1)).clip(min=1e-9)
    middles = corners.mean(1)
    axes = abs(middles).argmax(1)
    faces = 2 * axes + (middles[np.arange(len(axes)), axes] < 0)
    depths = abs(np.take_along_axis(corners, axes[:, None, None], 2)).clip(min=1e-9)
    across = (0.5 + 0.5 * np.einsum("tcx,tax->tca", corners / depths, _CUBE_AXES[faces])).clip(0.002, 0.998)
    across[..., 1] = (across[..., 1] + faces[:, None] % sides) / sides
    return across
