"""The compiled kernel for a model, from the cache if it is there."""

import contextlib
import functools
import hashlib
from pathlib import Path

import mujoco

from abreast.arena import Request
from abreast.jit.building import compiling
from abreast.jit.cache import cached
from abreast.jit.codegen import Program, Target
from abreast.lanes.program import step_program
from abreast.scene.plain import binary

_SOURCES = ("jit/*.py", "lanes/**/*.py", "arena/*.py", "scan/*.py", "scene/*.py")


def for_request(target: Target, request: Request) -> Target:
    """The target in the precision that was asked for."""
    return target.in_double() if request.precision == "double" and target.real != "double" else target


def step_kernel(model: mujoco.MjModel, request: Request, target: Target, precise: bool = False) -> bytes:
    """The object code of `step_program`. `precise` asks for double precision, whatever the model needs."""
    program = functools.partial(step_program, model, request, precise)
    return compiled(program, model, (request, precise), for_request(target, request), "this scene for lanes")


def compiled(
    program: Program, model: mujoco.MjModel, settings: object, target: Target, what: str | None = None
) -> bytes:
    """The object code of a program on a model. The `repr` of `settings` must hold all else that shapes it.

    If it is slow to compile, give `what` to name it to the user.
    """

    def build() -> bytes:
        with compiling(what) if what else contextlib.nullcontext():
            return target.compile(program)

    return cached(_key(model, settings, target), build)


def _key(model: mujoco.MjModel, settings: object, target: Target) -> str:
    """Covers all that shapes a kernel: the model, the outputs, the CPU and the compiler itself."""
    digest = hashlib.sha256(binary(model).data)
    digest.update(repr((settings, target.signature, mujoco.__version__)).encode())
    package = Path(__file__).parent.parent
    for source in sorted(path for pattern in _SOURCES for path in package.glob(pattern)):
        digest.update(source.read_bytes())
    return digest.hexdigest()
