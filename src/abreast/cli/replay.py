from pathlib import Path

import tyro

from abreast.cli.output import say, show_table
from abreast.env.dumps import Dump
from abreast.env.replay import replay


def replay_(dump: Path, /, backend: str | None = None) -> None:
    """Run a dump again, and show the first bad step.

    Args:
        dump: A folder that the NaN guard wrote.
        backend: The physics engine. By default, the one that the dump came from.
    """
    opened = Dump.read(dump)
    facts, backend = opened.facts, backend or opened.facts["backend"]
    last = facts["first_step"] + len(opened.steps["qpos"]) - 1
    say(f"Recorded on {facts['backend']}: in environment {facts['env']}, at step {last}, {facts['cause']}.\n")
    steps = list(replay(opened, backend))
    rows = [(str(s.number), f"{s.ctrl:.3g}", f"{s.speed:.3g}", s.fastest, s.fault or "") for s in steps]
    show_table(["step", "largest ctrl", "largest qvel before", "at", "fault"], rows)
    if steps[-1].fault:
        say(f"\nOn {backend}, the first bad step is {steps[-1].number}: {steps[-1].fault}.")
    else:
        say(f"\nOn {backend} the physics stays finite. As recorded, the first bad step is {last}.")


def main(arguments: list[str]) -> None:
    tyro.cli(replay_, prog="abreast replay", args=arguments)
