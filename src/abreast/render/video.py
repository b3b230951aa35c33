"""Frames to a file."""

import contextlib
import itertools
import subprocess
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from abreast import storage

_ENCODINGS = {
    # Players want even sizes and this pixel format.
    ".mp4": "-vcodec libx264 -crf 18 -pix_fmt yuv420p",
    ".gif": "-vf split[a][b];[a]palettegen=96[p];[b][p]paletteuse=dither=none",
}


def check_video_path(path: Path) -> None:
    """Raises `ValueError` unless the path ends in .mp4 or .gif."""
    storage.check_suffix(path, *_ENCODINGS)


def write_video(path: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    """Encodes RGB frames of bytes, all of one size, as an .mp4 or a .gif. It appears only once it is whole.

    It runs ffmpeg itself, since imageio-ffmpeg's own writer would not notice if that failed.
    """
    import imageio_ffmpeg

    check_video_path(path)
    frames = iter(frames)
    suffix = path.suffix.lower()
    if (first := next(frames, None)) is None:
        raise ValueError("a video needs at least one frame")
    height, width = first.shape[:2]
    if suffix == ".mp4" and (width % 2 or height % 2):
        raise ValueError("an .mp4 needs an even width and height")
    options = f"-v error -f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {fps} -i - {_ENCODINGS[suffix]}"
    with storage.new_file(path) as partial:
        # Absolute, so that ffmpeg reads no option or protocol into it.
        command = [imageio_ffmpeg.get_ffmpeg_exe(), *options.split(), partial.absolute()]
        ffmpeg = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
        assert ffmpeg.stdin
        try:
            with contextlib.suppress(BrokenPipeError):
                for frame in itertools.chain([first], frames):
                    if frame.shape != (height, width, 3) or frame.dtype != np.uint8:
                        raise ValueError(
                            f"each frame must be uint8 of shape {(height, width, 3)}, "
                            f"and one is {frame.dtype} of shape {frame.shape}"
                        )
                    ffmpeg.stdin.write(frame.tobytes())
        except BaseException:
            # The file will be thrown away, so ffmpeg need not finish it.
            ffmpeg.kill()
            raise
        finally:
            complaint = ffmpeg.communicate()[1].decode(errors="replace").strip()
        if ffmpeg.returncode or complaint:
            raise OSError(
                f"ffmpeg could not write {path}: {complaint or f'it ended with {ffmpeg.returncode}'}"
            )
