"""Makes a legged robot's model ready to learn to walk."""

from abreast.scene.legged.options import RobotOptions
from abreast.scene.legged.prepare import prepare

__all__ = ["RobotOptions", "prepare"]
