"""`abreast compile`."""

import time
from pathlib import Path
from typing import Literal

from abreast import storage
from abreast.arena import Request
from abreast.cli.flags import parse
from abreast.cli.output import say
from abreast.engines.registry import choose
from abreast.jit.codegen import Target
from abreast.jit.warps import WarpTarget
from abreast.lanes.build import step_kernel
from abreast.scene import load_model


def compile_(scene: str, /, target: Literal["cpu", "cuda"] = "cpu", out: Path | None = None) -> None:
    """Compile a scene for lanes, into the kernel cache.

    A Sim that asks for bodies, sensors or parameters has another kernel.

    Args:
        scene: An MJCF or URDF file, menagerie:NAME, or a built-in robot: go2, g1 or panda.
        target: This CPU, or any NVIDIA GPU. Compiling for a GPU needs none.
        out: Also write the kernel here: a .o file, or .ptx for a GPU.
    """
    if out is not None:
        storage.check_suffix(out, ".ptx" if target == "cuda" else ".o")
    model = load_model(scene)
    began = time.perf_counter()
    choose("lanes", model, Request())
    code = step_kernel(model, Request(), WarpTarget.cuda() if target == "cuda" else Target.host())
    if out is not None:
        storage.write_atomically(out.expanduser(), code)
    say(f"{scene}: {len(code) / 1e3:,.0f} kB of code for {target}, in {time.perf_counter() - began:.1f} s")


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(compile_, "compile", arguments)
