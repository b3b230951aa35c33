"""What a task's cameras see, as pictures."""

import numpy as np

from abreast.env import Env
from abreast.scan import Pinhole
from abreast.terms import Depth, Segmentation

_MARGIN = 6
_COLOURS = np.random.default_rng(0).integers(60, 256, (256, 3), np.uint8)


def camera_pictures(env: Env, rows: slice | list[int]) -> tuple[np.ndarray, ...]:
    """For each camera, RGB of shape (rows, height, width, 3). Near is bright, or each geom has a colour."""
    pictures = []
    for own in env.term_states.values():
        if not (isinstance(own.term, Depth) and isinstance(camera := own.term.sensor, Pinhole)):
            continue
        values = own.value()[rows].cpu().numpy()
        if isinstance(own.term, Segmentation):
            pictures.append(_COLOURS[values % len(_COLOURS)] * (values >= 0)[..., None])
        else:
            # By the root, since what is near matters most.
            share = ((values - camera.near) / (camera.far - camera.near)).clip(0, 1)
            pictures.append((255 * (1 - np.sqrt(share))).astype(np.uint8)[..., None].repeat(3, 3))
    return tuple(pictures)


def enlarged(picture: np.ndarray, height: int) -> np.ndarray:
    """The picture scaled to that height, with no smoothing."""
    scale = len(picture) / height
    rows, columns = (
        ((np.arange(max(round(n / scale), 1)) + 0.5) * scale).astype(int) for n in picture.shape[:2]
    )
    return picture[rows][:, columns.clip(max=picture.shape[1] - 1)]


def inset(frame: np.ndarray, pictures: tuple[np.ndarray, ...]) -> None:
    """Draws the first environment's pictures along a frame's top, as far as there is room."""
    left = _MARGIN
    for own in pictures:
        picture = enlarged(own[0], max(len(frame) // 4, 1))
        room = frame[_MARGIN:, left:][: len(picture), : picture.shape[1]]
        room[:] = picture[: len(room), : room.shape[1]]
        left += picture.shape[1] + _MARGIN
