"""What a motion file holds, whatever its format."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

QuaternionOrder = Literal["wxyz", "xyzw"]

MOST_BYTES = 2**30
"""Of one file, unpacked."""


@dataclass(frozen=True, kw_only=True)
class Contents:
    """Each array has a row for each frame, in metres and radians. What the file does not tell is None.

    What is `usual` holds for most files of its kind.
    """

    kind: str
    """The format, as a user would name it."""
    base_pos: np.ndarray
    base_quat: np.ndarray
    joint_pos: np.ndarray
    quaternion: QuaternionOrder | None = None
    """The order of `base_quat`, where the file leaves no doubt of it."""
    usual_quaternion: QuaternionOrder | None = None
    fps: float | None = None
    usual_fps: float = 30
    joint_names: list[str] | None = None
    body_pos: np.ndarray | None = None
    """Of any bodies of the robot, in any order. They show what order the joints are in."""
    ignored: tuple[str, ...] = ()
    """The names of further things in the file, which a reference has no use for."""
