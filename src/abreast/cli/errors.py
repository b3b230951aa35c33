"""One line for a user's mistake. Anything else is our bug, and keeps its traceback."""

import os
import re
import traceback

from abreast import shell
from abreast.user_code import is_users
from abreast.worker.cleanup import WorkerError

_EXTRAS = {
    **dict.fromkeys(["rsl_rl", "tensordict", "tensorboard"], "train"),
    **dict.fromkeys(["viser", "imageio_ffmpeg"], "view"),
    **dict.fromkeys(["onnx", "onnxruntime"], "export"),
    **dict.fromkeys(["warp", "mujoco_warp"], "warp"),
    "cuda": "cuda",
    "gymnasium": "gymnasium",
    "matplotlib": "bench",
    "pxr": "usd",
    "ray": "ray",
    "wandb": "wandb",
    "mujoco_menagerie": "menagerie",
}
_OUT_OF_MEMORY = ("can't allocate memory", "DefaultCPUAllocator: not enough memory", "CUDA out of memory")
"""What torch says on Linux and macOS, on Windows, and on a GPU."""


def explain(error: Exception) -> str | None:
    """The line to print for an error, or None if it is ours and needs its traceback."""
    if os.environ.get("ABREAST_TRACEBACK"):
        return None
    message = " ".join(str(error).split())
    if isinstance(error, ModuleNotFoundError) and (
        extra := _EXTRAS.get((error.name or "").partition(".")[0])
    ):
        return f"{message}. It is in Abreast's extra {extra!r}. Run: pip install {_requirements(extra)}"
    if any(words in message for words in _OUT_OF_MEMORY):
        return f"there is not enough memory: use fewer environments or steps, or smaller layers ({message})"
    if isinstance(error, RuntimeError) and message == "Could not determine home directory.":
        return "a path begins with ~ and the name of no user: your own home folder is ~/"
    # A worker that raised an exception has its traceback in the message, and that is worth showing whole.
    if isinstance(error, WorkerError) and "\n" not in str(error):
        return message
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: {error.msg}"
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_users(frame.f_globals):
            return f"{frame.f_code.co_filename}, line {line}: {type(error).__name__}: {message}"
    return (
        message if isinstance(error, ValueError | TypeError | OSError | MemoryError | ImportError) else None
    )


def _requirements(extra: str) -> str:
    """Spelled out, since that works however Abreast itself was installed."""
    from importlib.metadata import requires

    lines = [line for line in requires("abreast") or [] if re.search(f"extra == .{extra}.", line)]
    return shell.join(line.partition(";")[0] for line in lines)
