"""`abreast replay`."""

from pathlib import Path

from tyro.conf import OmitArgPrefixes

from abreast.cli.flags import parse
from abreast.cli.output import say, show_table
from abreast.cli.watching import Watching, watch
from abreast.env.dumps import Dump
from abreast.env.replay import replay
from abreast.render import Camera
from abreast.view import DumpPlayer


def replay_(
    dump: Path,
    /,
    watching: OmitArgPrefixes[Watching],
    picture: OmitArgPrefixes[Camera],
    backend: str | None = None,
    view: bool = False,
) -> None:
    """Run a dump again, and show the first bad step.

    Args:
        dump: A folder that the NaN guard wrote.
        backend: The physics engine. By default, the one that the dump came from.
        view: Then show the recorded steps in a browser.
    """
    opened = Dump.read(dump)
    facts = opened.facts
    backend = backend or opened.facts["backend"]
    last = facts["first_step"] + len(opened.steps["qpos"]) - 1
    say(f"Recorded on {facts['backend']}: in environment {facts['env']}, at step {last}, {facts['cause']}.\n")
    steps = list(replay(opened, backend))
    rows = [(str(s.number), f"{s.ctrl:.3g}", f"{s.speed:.3g}", s.fastest, s.fault or "") for s in steps]
    show_table(["step", "largest ctrl", "largest qvel before", "at", "fault"], rows)
    if steps[-1].fault:
        say(f"\nOn {backend}, the first bad step is {steps[-1].number}: {steps[-1].fault}.")
    else:
        say(f"\nOn {backend} the physics stays finite. As recorded, the first bad step is {last}.")
    if view or watching.video:
        watch(player := DumpPlayer(opened), watching, picture, player.seconds)


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(replay_, "replay", arguments)
