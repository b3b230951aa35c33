"""From a user's files to clips for one robot, at its control rate."""

import dataclasses
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from abreast.motion import faults, orders
from abreast.motion.array_files import read_npz, read_pickle
from abreast.motion.contents import MOST_BYTES, Contents, QuaternionOrder
from abreast.motion.csv_files import read_csv
from abreast.motion.poses import poses_of
from abreast.scene.editing.notes import Notes, listed
from abreast.terms.rotations import quat_inverse, quat_multiply, rotate, turn_about_vertical

MOST_SECONDS = 3 * 3600
"""Of all the clips together."""
_READERS = {".csv": read_csv, ".npz": read_npz, ".pkl": read_pickle, ".pickle": read_pickle}
_LONGEST_FLIGHT = 0.8
"""In seconds. A robot whose feet are off the floor for longer is taken to hover, and is lowered."""


class Clip(NamedTuple):
    """A motion of one robot. It starts at the origin, faces along x there, and has its feet on the floor."""

    name: str
    qpos: np.ndarray
    """A row for each control step."""


@dataclass(frozen=True)
class ClipOptions:
    """What to use in the place of the things that would be read or worked out from a file."""

    fps: float | None = None
    quaternion: QuaternionOrder | None = None
    joints: tuple[str, ...] = ()
    """The name of each of the file's joints, or "depth-first" or "breadth-first"."""


def read_clips(
    path: str | os.PathLike[str], model: mujoco.MjModel, dt: float, options: ClipOptions | None = None
) -> list[Clip]:
    """The clip in a file, or those in a folder by their names' order, with a frame every `dt` seconds.

    What was assumed is logged. A file that the robot could not follow raises a `ValueError`.
    """
    notes = Notes()
    clips = []
    path = Path(path).expanduser()
    options = options or ClipOptions()
    seconds_left: float = MOST_SECONDS
    for file in _files(path, notes):
        own = Notes()
        try:
            contents = _contents(file, options, own, is_alone=file == path)
            qpos = _frames(contents, model, dt, options.joints, seconds_left, own)
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from None
        seconds_left -= dt * (len(qpos) - 1)
        clips.append(Clip(file.stem, qpos))
        for line in own.lines():
            notes.add(line, *([] if file == path else [file.name]))
    count = f"{len(clips)} clips, " if len(clips) > 1 else ""
    notes.log(f"For {path} ({count}{MOST_SECONDS - seconds_left:.1f} s)")
    return clips


def _files(path: Path, notes: Notes) -> list[Path]:
    kinds = ", ".join(_READERS)
    if not path.exists():
        raise FileNotFoundError(f"there is no motion file or folder {path}")
    if not path.is_dir():
        if path.suffix.lower() not in _READERS:
            raise ValueError(f"{path}: a motion file must end in one of {kinds}")
        return [path]
    entries = sorted((x for x in path.iterdir() if not x.name.startswith(".")), key=lambda x: x.name)
    files = [file for file in entries if file.suffix.lower() in _READERS and file.is_file()]
    others = [entry.name for entry in entries if entry not in files]
    if not files:
        raise ValueError(f"{path} has no file that ends in one of {kinds}, but {listed(others) or 'nothing'}")
    if others:
        notes.add("passed over what is no motion file", *others)
    return files


def _contents(file: Path, options: ClipOptions, notes: Notes, is_alone: bool) -> Contents:
    """With the rate and the order that were asked for. In a folder, those are for files that lack one."""
    if file.stat().st_size > MOST_BYTES:
        raise ValueError(f"it is larger than {MOST_BYTES // 2**20} MB")
    contents = _READERS[file.suffix.lower()](file)
    notes.add(f"read as {contents.kind}")
    if contents.ignored:
        notes.add("left out", *contents.ignored)
    faults.check_whole(contents)

    fps = contents.fps
    if options.fps is not None and (is_alone or fps is None):
        fps = options.fps
    if fps is None:
        fps = contents.usual_fps
        notes.add(f"it has no rate, and is taken to be at {fps:g} Hz (--motion-fps overrides this)")
    else:
        notes.add(f"at {fps:g} Hz")
    if not 1 <= fps <= 10_000:
        raise ValueError(f"a rate must be from 1 to 10,000 frames a second, not {fps:g}: give --motion-fps")

    order = contents.quaternion
    if options.quaternion and order is None and (is_alone or contents.usual_quaternion is None):
        order = options.quaternion
    elif options.quaternion:
        notes.add("--quaternion plays no part, since the file settles that")
    return dataclasses.replace(contents, fps=fps, quaternion=order)


def _frames(
    contents: Contents,
    model: mujoco.MjModel,
    dt: float,
    joints: Sequence[str],
    seconds_left: float,
    notes: Notes,
) -> np.ndarray:
    fps = contents.fps
    assert fps
    if (seconds := (len(contents.base_pos) - 1) / fps) > seconds_left:
        raise ValueError(f"with it, the clips last more than {MOST_SECONDS // 3600} hours")
    if seconds < 2 * dt:
        raise ValueError(f"it lasts only {seconds:.2g} s")

    angles = faults.within_limits(model, orders.joints_in_order(contents, model, joints, notes), notes)
    quats = contents.base_quat / np.linalg.norm(contents.base_quat, axis=1, keepdims=True)
    faults.check_smooth(model, np.hstack([contents.base_pos, quats, angles]), fps)
    if not (order := contents.quaternion):
        order = orders.quaternion_order(contents, angles, model, fps)
        if order != contents.usual_quaternion:
            notes.add(f"its quaternions are {order}, as its feet show (--quaternion overrides this)")
    qpos = _resampled(np.hstack([contents.base_pos, orders.as_wxyz(quats, order), angles]), fps * dt)
    return _on_the_floor(model, _from_the_origin(model, qpos), dt, notes)


def _resampled(qpos: np.ndarray, stride: float) -> np.ndarray:
    """A frame for every `stride` of the old ones, between which it goes in straight lines."""
    # A quaternion and its negative are one rotation, and the line between them is none.
    flips = np.where((qpos[1:, 3:7] * qpos[:-1, 3:7]).sum(1) < 0, -1, 1)
    qpos[1:, 3:7] *= flips.cumprod()[:, None]
    places = stride * np.arange(math.floor((len(qpos) - 1) / stride + 1e-6) + 1)
    frames = np.column_stack([np.interp(places, np.arange(len(qpos)), column) for column in qpos.T])
    frames[:, 3:7] /= np.linalg.norm(frames[:, 3:7], axis=1, keepdims=True)
    return frames


def _from_the_origin(model: mujoco.MjModel, qpos: np.ndarray) -> np.ndarray:
    pos, quat, joints = torch.from_numpy(qpos).split([3, 4, qpos.shape[1] - 7], 1)
    upright = torch.from_numpy(model.qpos0[3:7])
    back = turn_about_vertical(quat[0], upright)
    quat = quat_multiply(back, quat)
    # Of the two quaternions of a rotation, the one near the model's own.
    quat *= torch.where(quat_multiply(quat[0], quat_inverse(upright))[0] < 0, -1, 1)
    return torch.cat([rotate(back, pos - pos[0] * torch.tensor([1, 1, 0])), quat, joints], 1).numpy()


def _on_the_floor(model: mujoco.MjModel, qpos: np.ndarray, dt: float, notes: Notes) -> np.ndarray:
    """Raised or lowered by an amount that changes slowly, so that jumps stay, and nothing is below zero."""
    half = round(_LONGEST_FLIGHT / dt / 2)

    def around_each(values: np.ndarray) -> np.ndarray:
        return sliding_window_view(np.pad(values, half, "edge"), 2 * half + 1)

    floor = around_each(around_each(poses_of(model, qpos, []).lowest).min(1)).mean(1)
    frame = np.abs(floor).argmax()
    if abs(floor[frame]) > 2:
        raise ValueError(f"at {frame * dt:.1f} s it is {floor[frame]:.3g} m off the floor: is it in metres?")
    if abs(floor[frame]) >= 0.005:
        way = "down" if floor[frame] > 0 else "up"
        notes.add(f"moved {way} by at most {abs(floor[frame]):.2f} m, to the floor")
    if np.ptp(floor) > 0.15:
        notes.add(
            f"its ground is not level near {frame * dt:.1f} s, and the robot's is, so it may fall there"
        )
    qpos[:, 2] -= floor
    return qpos
