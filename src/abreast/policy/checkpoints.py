"""The policies that a run has kept along the way, numbered by their iteration."""

import json
from pathlib import Path

import safetensors

FOLDER = "checkpoints"
Score = tuple[float, ...]
"""The whole levels of a task's curricula that training had reached, and then its mean return.

A return below zero is divided by the episodes' length, or else to fail sooner would score higher.
"""


def path_of(run: Path, iteration: int) -> Path:
    """Where a run has the checkpoint of that number."""
    return run / FOLDER / f"{iteration}.safetensors"


def numbers(run: Path) -> list[int]:
    """Those of a run's checkpoints, ascending."""
    return sorted(int(x.stem) for x in (run / FOLDER).glob("*.safetensors") if x.stem.isdecimal())


def chosen(run: Path, which: str | int) -> int | None:
    """The number that "best" or a number stands for. "latest" is None: that is the run's own policy."""
    if which == "latest":
        return None
    kept = numbers(run)
    if which == "best" and kept:
        return max(kept, key=lambda iteration: (_score(path_of(run, iteration)), iteration))
    if str(which).isdecimal() and int(which) in kept:
        return int(which)
    choices = ", ".join(["latest", *["best"] * bool(kept), *map(str, kept)])
    raise ValueError(f"{run} has no checkpoint {str(which)!r}; it has {choices}")


def metadata(path: Path) -> dict[str, str]:
    """That of a policy's file."""
    try:
        with safetensors.safe_open(path, "pt") as opened:
            return opened.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _score(path: Path) -> Score:
    return tuple(json.loads(metadata(path).get("score", "[]")))
