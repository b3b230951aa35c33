"""`abreast play`."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from tyro.conf import OmitArgPrefixes

from abreast.cli.eval import level_names, task_for
from abreast.cli.flags import Backend, Checkpoint, Levels, Overrides, Seed, Threads, parse, parse_levels
from abreast.cli.output import counted, say
from abreast.cli.watching import Watching, watch
from abreast.learn.levels import levels_to_judge
from abreast.motion import ClipOptions, read_clips
from abreast.policy import Run
from abreast.render import Camera
from abreast.render.stage import MAX_SHOWN
from abreast.scene import load_model
from abreast.scene.legged import RobotOptions, prepare
from abreast.sim import checks
from abreast.tasks import g1_walk
from abreast.tasks.walk import CONTROL_SECONDS
from abreast.view import ClipPlayer, PolicyPlayer

_LONGEST_FILM = 60
"""In seconds."""


@dataclass(frozen=True)
class ClipFlags:
    """To watch a motion clip as training would read it, in the place of a run."""

    motion: Path | None = None
    """A CSV, npz or pickle file, or a folder of them."""
    robot: str | None = None
    """The MJCF or URDF file of the robot that it is for, if that is not the G1."""
    motion_fps: float | None = None
    """The file's frames a second."""
    quaternion: Literal["wxyz", "xyzw"] | None = None
    """The order of a quaternion's parts in the file, where its values do not show that."""
    joints: tuple[str, ...] = ()
    """The order of the file's joints: depth-first, breadth-first, or all their names."""

    def player(self) -> ClipPlayer:
        """Reads the clips."""
        if self.motion is None:
            raise ValueError("give a run to play, such as go2-walk, or --motion with a clip")
        model = load_model(prepare(RobotOptions(self.robot))[0] if self.robot else g1_walk.scene())
        options = ClipOptions(self.motion_fps, self.quaternion, self.joints)
        return ClipPlayer(model, read_clips(self.motion, model, CONTROL_SECONDS, options), CONTROL_SECONDS)


def play(
    run: Path | None = None,
    /,
    watching: OmitArgPrefixes[Watching] = Watching(),  # noqa: B008
    picture: OmitArgPrefixes[Camera] = Camera(),  # noqa: B008
    num_envs: int | None = None,
    seconds: float | None = None,
    command: tuple[float, ...] = (),
    task: str | None = None,
    backend: Backend = "auto",
    seed: Seed = 0,
    threads: Threads = None,
    levels: Levels = (),
    set: Overrides = [],  # noqa: B006
    clip: int | None = None,
    checkpoint: Checkpoint = "latest",
    file: OmitArgPrefixes[ClipFlags] = ClipFlags(),
) -> None:
    """Watch a trained policy or a motion clip in a browser, or record it.

    The robots are spread over the levels of a curriculum, and stay there.

    Args:
        run: A folder that `abreast train` made, or go2-walk for the policy that comes with Abreast.
        num_envs: How many robots. By default 9, or one for each motion clip.
        seconds: The length of the video. By default 8, or that of a motion clip, up to a minute.
        command: Hold every robot at this command, such as 0.8 0 0 for a walk straight ahead.
        task: Another task that the policy fits.
        clip: Which of several motion clips to begin with, by its number from 0.
    """
    if run is None:
        if num_envs or command or task or levels or set or backend != "auto" or checkpoint != "latest":
            raise ValueError("a clip alone is shown with no task and no physics: those flags need a run")
        clips = file.player()
        _begin_with(clips, clip)
        whole = min(sum(own for _, own in clips.clips), _LONGEST_FILM)
        watch(clips, watching, picture, whole if seconds is None else seconds)
        return
    if file != ClipFlags():
        raise ValueError("a run plays the clips that it was trained on: give the run or --motion, not both")
    opened = Run.open(run, checkpoint)
    built = task_for(opened, task, set)
    if num_envs is None:
        num_envs = min(len(built.metadata.get("clips", ())) or 9, 9)
    checks.count("num_envs", num_envs, 1, MAX_SHOWN)
    shown = levels_to_judge(opened, built, parse_levels(levels))
    if shown:
        # From the furthest level down, so that a lone robot is at the furthest.
        shown = [shown[round(i)] for i in np.linspace(len(shown) - 1, 0, num_envs)]
    player = PolicyPlayer(opened, num_envs, built, shown, backend=backend, seed=seed, threads=threads)
    with player.env:
        for name, count in Counter(map(level_names, shown)).items():
            say(f"{counted(count, 'robot')} at {name}")
        if command:
            name, axes = next(iter(player.axes.items()), ("", {}))
            if len(axes) != len(command):
                raise ValueError(f"this task's command takes {len(axes)} values: {', '.join(axes) or 'none'}")
            player.drive({name: command})
            if others := [other for other in built.commands if other != name]:
                say(f"--command holds {name}. The task still draws {', '.join(others)}.")
        _begin_with(player, clip)
        longest = min(max((own for _, own in player.clips), default=8), _LONGEST_FILM)
        watch(player, watching, picture, longest if seconds is None else seconds)


def _begin_with(player: ClipPlayer | PolicyPlayer, clip: int | None) -> None:
    if clip is None:
        return
    if not player.clips:
        raise ValueError("--clip is for a task that follows motion clips")
    player.seek(checks.count("clip", clip, 0, len(player.clips) - 1), 0)


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(play, "play", arguments)
