"""Frames to a file."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from abreast import storage

_CODECS: dict[str, dict[str, Any]] = {
    # Players want even sizes and this pixel format.
    ".mp4": {"codec": "libx264", "quality": 7, "macro_block_size": 2},
    ".gif": {
        "codec": "gif",
        "quality": None,
        "macro_block_size": 1,
        "pix_fmt_out": "pal8",
        "output_params": ["-vf", "split[a][b];[a]palettegen=96[p];[b][p]paletteuse=dither=none"],
    },
}


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in _CODECS:
        raise ValueError(f"a video's name ends in {' or '.join(_CODECS)}, and {path.name} does not")


def write_video(path: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    """The file appears once it is whole."""
    import imageio_ffmpeg

    check_video_path(path)
    frames = iter(frames)
    first = next(frames)
    if path.suffix.lower() == ".mp4" and (first.shape[0] % 2 or first.shape[1] % 2):
        raise ValueError("an .mp4 needs an even width and height")
    with storage.new_file(path) as partial:
        codec = _CODECS[path.suffix.lower()]
        # Absolute, so that ffmpeg reads no option or protocol into it.
        writer = imageio_ffmpeg.write_frames(
            partial.absolute(), first.shape[1::-1], fps=fps, ffmpeg_log_level="error", **codec
        )
        writer.send(None)
        try:
            for frame in itertools.chain([first], frames):
                writer.send(frame)
        finally:
            writer.close()
