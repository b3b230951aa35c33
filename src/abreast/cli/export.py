"""`abreast export`."""

from pathlib import Path

from abreast import storage
from abreast.cli.flags import parse
from abreast.cli.output import say
from abreast.policy import Run
from abreast.policy.export import export


def export_(run: Path, /, out: Path | None = None) -> None:
    """Write a policy as one ONNX file, with its normaliser and what it takes to deploy it.

    Args:
        run: A folder that `abreast train` made, or go2-walk for the policy that comes with Abreast.
        out: By default, policy.onnx in the run folder, or here for the policy that comes with Abreast.
    """
    opened = Run.open(run)
    path = out or (Path() if opened.ships_with_package else opened.folder) / "policy.onnx"
    storage.check_suffix(path, ".onnx")
    policy = opened.policy()
    with opened.make_env(1, backend="mujoco") as env:
        error = export(policy, env, path.expanduser())
    say(f"Wrote {path}. onnxruntime agrees with torch to {error:.0e}.")
    if env.task.action.to_ctrl is not None:
        say("The task turns actions into controls with its own to_ctrl, which is not in the file.")


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(export_, "export", arguments)
