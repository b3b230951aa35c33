"""The flags and the last step that `play` and `replay` share."""

from dataclasses import dataclass
from pathlib import Path

from abreast.cli.output import say
from abreast.render import Camera
from abreast.render.video import check_video_path
from abreast.view import Player, record


@dataclass(frozen=True)
class Watching:
    """Whether to open the viewer or record a video."""

    video: Path | None = None
    """Record to this .mp4 or .gif, which needs no display, in place of opening the viewer."""
    fps: float = 25
    """Frames a second in the video."""
    host: str = "127.0.0.1"
    """Where the viewer listens. It has no password."""
    port: int = 8080
    """The viewer's port, or else the next free one."""

    def __post_init__(self) -> None:
        if self.video is not None:
            check_video_path(self.video)


def watch(player: Player, how: Watching, picture: Camera, seconds: float) -> None:
    """Records `seconds` of a player, or shows it in the viewer until Ctrl-C."""
    if how.video is not None:
        record(player, how.video.expanduser(), seconds, picture, how.fps)
        say(f"Wrote {how.video}")
        return
    from abreast.view.browser import Viewer

    with Viewer(player, how.host, how.port, picture.spacing) as viewer:
        say(f"Open {viewer.url} in a browser. Ctrl-C ends it.")
        viewer.run()
