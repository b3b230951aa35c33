"""A URDF, as people have them, to a scene that MuJoCo can step."""

from abreast.scene.urdf.document import is_urdf
from abreast.scene.urdf.robot import from_urdf

__all__ = ["from_urdf", "is_urdf"]
