"""Pictures from states. They need no engine, so they work for every one."""

from abreast.render.camera import Camera, Renderer
from abreast.render.stage import Stage, State
from abreast.render.video import write_video

__all__ = ["Camera", "Renderer", "Stage", "State", "write_video"]
