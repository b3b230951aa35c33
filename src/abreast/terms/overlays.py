"""What a task draws over its scene in playback. Each tensor has a row for every environment."""

from typing import NamedTuple

from torch import Tensor

Colour = tuple[float, float, float, float]


class Arrow(NamedTuple):
    """An arrow from `start` along `vector`, both in the world's frame."""

    start: Tensor
    vector: Tensor
    radius: float = 0.012
    rgba: Colour = (0.2, 0.85, 0.4, 1)


class Ball(NamedTuple):
    """A ball that marks a point in the world."""

    centre: Tensor
    radius: float = 0.05
    rgba: Colour = (1, 0.35, 0.25, 0.6)


class Ghost(NamedTuple):
    """All that moves in the scene once more, in another pose and in one colour."""

    qpos: Tensor
    rgba: Colour = (0.35, 0.85, 0.55, 0.55)


Overlay = Arrow | Ball | Ghost
