"""`abreast play`."""

from collections import Counter
from pathlib import Path

import numpy as np
from tyro.conf import OmitArgPrefixes

from abreast.cli.eval import level_names
from abreast.cli.flags import Backend, Levels, Overrides, Seed, Threads, parse, parse_levels, parse_overrides
from abreast.cli.output import say
from abreast.cli.watching import Watching, watch
from abreast.learn.levels import levels_to_judge
from abreast.policy import Run
from abreast.render import Camera
from abreast.render.stage import MAX_SHOWN
from abreast.sim import checks
from abreast.tasks import load_task
from abreast.tasks.settings import with_settings
from abreast.view import PolicyPlayer


def play(
    run: Path,
    /,
    watching: OmitArgPrefixes[Watching],
    picture: OmitArgPrefixes[Camera],
    num_envs: int = 9,
    seconds: float = 8,
    command: tuple[float, ...] = (),
    task: str | None = None,
    backend: Backend = "auto",
    seed: Seed = 0,
    threads: Threads = None,
    levels: Levels = (),
    set: Overrides = [],  # noqa: B006
) -> None:
    """Watch a trained policy in a browser, or record it.

    The robots are spread over the levels of a curriculum, and stay there.

    Args:
        run: A folder that `abreast train` made, or go2-walk for the policy that comes with Abreast.
        num_envs: How many robots.
        seconds: The length of the video.
        command: Hold every robot at this command, such as 0.8 0 0 for a walk straight ahead.
        task: Another task that the policy fits.
    """
    checks.count("num_envs", num_envs, 1, MAX_SHOWN)
    opened = Run.open(run)
    built = with_settings(load_task(task) if task else opened.task(), parse_overrides(set))
    shown = levels_to_judge(opened, built, parse_levels(levels))
    if shown:
        # From the furthest level down, so that a lone robot is at the furthest.
        shown = [shown[round(i)] for i in np.linspace(len(shown) - 1, 0, num_envs)]
    player = PolicyPlayer(opened, num_envs, built, shown, backend=backend, seed=seed, threads=threads)
    with player.env:
        for name, count in Counter(map(level_names, shown)).items():
            say(f"{count} robot{'s' * (count > 1)} at {name}")
        if command:
            name, axes = next(iter(player.axes.items()), ("", {}))
            if len(axes) != len(command):
                raise ValueError(f"this task's command takes {len(axes)} values: {', '.join(axes) or 'none'}")
            player.drive({name: command})
            if others := [other for other in built.commands if other != name]:
                say(f"--command holds {name}. The task still draws {', '.join(others)}.")
        watch(player, watching, picture, seconds)


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(play, "play", arguments)
