"""`abreast export`."""

import logging
from pathlib import Path

from abreast import storage
from abreast.cli.flags import Checkpoint, parse
from abreast.cli.output import say
from abreast.policy import Run
from abreast.policy.controller import REPLAYED_STEPS, as_deployed, export_controller
from abreast.policy.export import export

log = logging.getLogger(__name__)


def export_(run: Path, /, out: Path | None = None, checkpoint: Checkpoint = "latest") -> None:
    """Write a run's controller.onnx, which goes from a robot's readings to its targets, and policy.onnx.

    policy.onnx is only the network, with its normaliser.

    Args:
        run: A folder that `abreast train` made, or go2-walk for the policy that comes with Abreast.
        out: Where the policy goes. By default that is policy.onnx in the run folder, or here for the policy
            that comes with Abreast. The controller goes beside it: that of NAME.onnx as NAME.controller.onnx.
    """
    opened = Run.open(run, checkpoint)
    path = out or (Path() if opened.ships_with_package else opened.folder) / "policy.onnx"
    storage.check_suffix(path, ".onnx")
    task = opened.task()
    policy = opened.policy(task)
    if opened.checkpoint is not None:
        say(f"This is {opened.name}.")
    with opened.make_env(1, task, backend="mujoco") as env:
        error = export(policy, env, path.expanduser())
    say(f"Wrote {path}. onnxruntime agrees with torch to {error:.0e}.")
    if task.action.to_ctrl is not None:
        say("The task turns actions into controls with its own to_ctrl, which is not in that file.")

    path = path.with_name("controller.onnx" if path.stem == "policy" else f"{path.stem}.controller.onnx")
    try:
        with opened.make_env(1, as_deployed(task), backend="mujoco", threads=1, compile=False) as env:
            exported = export_controller(policy, env, path.expanduser())
    except ValueError as error:
        # Exporting the policy alone has always been a success.
        stale = " The file that is there is an earlier one." * path.expanduser().exists()
        log.warning("%s was not written: %s.%s", path, error, stale)
        return
    say(f"Wrote {path}, with the inputs {', '.join(exported.inputs)}.")
    say(f"Over {REPLAYED_STEPS} steps it agrees with the environment to {exported.error:.0e}.")


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(export_, "export", arguments)
