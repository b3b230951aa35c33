"""The `abreast` command. Each subcommand is a module with a `main`, loaded only when it is run."""

import argparse
import gc
import importlib
import io
import logging
import sys
from types import ModuleType

from abreast import __version__, interrupts
from abreast.cli.errors import explain

COMMANDS = {
    "tasks": "list the tasks, or show one",
    "train": "train a policy for a task, given by its name or its Python file",
    "eval": "measure a trained policy",
    "compare": "set runs side by side: their options, curves and scores",
    "play": "watch a trained policy in a browser, or record a video",
    "export": "write a trained policy as one ONNX file",
    "excite": "write the sweep of targets to play on a real robot, for fit",
    "fit": "fit a robot's model to a log of the real one",
    "replay": "run a dump again, and show the first bad step",
    "episodes": "run an agent over a list of episodes, here or on Ray",
    "check": "show which engines cover a scene, and their error against MuJoCo",
    "compile": "compile a scene for lanes, for this CPU or for CUDA",
    "conform": "run the conformance suite on an engine",
    "bench": "measure speed",
}


def main(arguments: list[str] | None = None) -> None:
    """Runs the subcommand that `arguments` name. By default they are the command line's."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows has an 8-bit encoding, and a name that it lacks must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser("abreast", description="Thousands of robots, side by side.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1] or ["--help"]).command

    logging.basicConfig(format="%(message)s")
    logging.getLogger("abreast").setLevel(logging.INFO)
    try:
        import mujoco

        # Left to itself, MuJoCo writes its warnings to a file in the working folder.
        mujoco.set_mju_user_warning(logging.getLogger("mujoco").warning)
        with interrupts.unwinding():
            module = _load(command)
            from abreast.cli.progress import spinner
            from abreast.jit.building import display

            display.set(spinner)
            module.main(arguments[1:])
    except interrupts.Terminated as request:
        sys.exit(128 + request.args[0])
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        sys.exit(f"abreast {command}: {message}")


def _load(command: str) -> ModuleType:
    """Importing torch makes a million objects that all last, and to look for garbage in them takes long."""
    if "torch" in sys.modules:
        return importlib.import_module(f"abreast.cli.{command}")
    gc.disable()
    try:
        return importlib.import_module(f"abreast.cli.{command}")
    finally:
        gc.freeze()
        gc.enable()
