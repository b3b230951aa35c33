"""An OpenGL context with no display."""

import functools
import importlib
import os
import subprocess
import sys
from typing import Any

import mujoco


def new_context(width: int, height: int) -> Any:
    """A context for pictures of this size, made current. Raises `OSError` if there is no OpenGL."""
    context = _context_type()(width, height)
    context.make_current()
    return context


@functools.cache
def _context_type() -> Any:
    """PyOpenGL can load only one platform, and a bad one may crash, so each is tried in its own process."""
    asked = os.environ.get("MUJOCO_GL", "").lower()
    if sys.platform != "linux" or asked in ("glfw", "glx"):
        return mujoco.GLContext
    for platform in [asked] if asked in ("egl", "osmesa") else ["egl", "osmesa"]:
        trial = [sys.executable, "-c", "import mujoco; mujoco.GLContext(1, 1).make_current()"]
        chosen = {"MUJOCO_GL": platform, "PYOPENGL_PLATFORM": platform}
        if not subprocess.run(trial, env=os.environ | chosen, capture_output=True, check=False).returncode:
            os.environ["PYOPENGL_PLATFORM"] = platform
            return importlib.import_module(f"mujoco.{platform}").GLContext
    raise OSError(
        "rendering needs OpenGL through EGL or OSMesa, and neither works here. "
        "On Debian or Ubuntu: sudo apt install libosmesa6"
    )
