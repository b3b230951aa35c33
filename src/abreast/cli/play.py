from pathlib import Path

from tyro.conf import OmitArgPrefixes

from abreast.cli.flags import Backend, Seed, Threads, parse
from abreast.cli.watching import Watching, watch
from abreast.policy import Run
from abreast.render import Camera
from abreast.render.stage import MAX_SHOWN
from abreast.sim import checks
from abreast.tasks import load_task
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
) -> None:
    """Watch a trained policy in a browser, or record it.

    Args:
        run: A folder that `abreast train` made, or go2-walk for the policy that comes with Abreast.
        num_envs: How many robots.
        seconds: The length of the video.
        command: Hold every robot at this command, such as 0.8 0 0 for a walk straight ahead.
        task: Another task that the policy fits.
    """
    checks.count("num_envs", num_envs, 1, MAX_SHOWN)
    player = PolicyPlayer(
        Run.open(run),
        num_envs,
        load_task(task) if task else None,
        backend=backend,
        seed=seed,
        threads=threads,
    )
    with player.env:
        if command:
            name, axes = next(iter(player.axes.items()), ("", {}))
            if len(axes) != len(command):
                raise ValueError(f"this task's command takes {len(axes)} values: {', '.join(axes) or 'none'}")
            player.drive({name: command})
        watch(player, watching, picture, seconds)


def main(arguments: list[str]) -> None:
    parse(play, "play", arguments)
