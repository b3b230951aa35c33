"""A real robot's log of targets and positions, from a CSV file to an even grid of times."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from abreast.csv_table import read_table
from abreast.fit.rig import joint_ranges, scalar_joints
from abreast.scene.editing.notes import listed

logger = logging.getLogger(__name__)

MOST_BYTES = 2**28
MOST_SECONDS = 3600
SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_TIME_NAMES = re.compile(r"(?:t|time|timestamp|stamp)(s|ms|us|ns)?")
_SIGNALS = ("position", "target")
_SHORTEST_PERIOD = 2e-5
_LONGEST_PERIOD = 0.1
_GAP_PERIODS = 6
"""Rows that lie further apart have too much missing between them to fill in."""
_PAST_RANGE = 0.35
"""In radians or metres. An encoder's offset or a soft stop explains less."""


class Log(NamedTuple):
    """With a row every `period` seconds, and a column for each of `joints`."""

    joints: list[str]
    """By the scene's names, in the order of the file's columns."""
    period: float
    positions: np.ndarray
    targets: np.ndarray
    is_known: np.ndarray
    """False for the rows within a gap."""


def plain_name(name: str) -> str:
    """What is left of a name without its case, its punctuation and the word "joint"."""
    return "".join(word for word in re.findall(r"[^\W_]+", name.casefold()) if word != "joint")


def read_log(
    path: Path,
    model: mujoco.MjModel,
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    degrees: bool = False,
) -> Log:
    """Reads a file with the columns `time`, `JOINT.position` and `JOINT.target`, in any order.

    Args:
        path: A CSV file.
        model: The robot, for its joints' names and ranges.
        columns: The file's own names for any of those columns. For "position" and "target" it is a pattern,
            with {joint} for the joint's name or {index} for its number in the scene.
        time_unit: One of `SECONDS_IN`. By default the name of the column says, or else it is seconds.
        degrees: Whether the angles are.
    """
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is larger than the {MOST_BYTES // 2**20} MB that a log may be")
    try:
        table = read_table(path, least_columns=3, allows_gaps=True)
        time, unit, places = _find_columns(table.header, scalar_joints(model), dict(columns or {}))
        values = np.where(np.isfinite(table.values), table.values, np.nan)
        values = values[~np.isnan(values[:, time])]
        times = _seconds(values[:, time], SECONDS_IN[time_unit or unit])
        log = _resampled(times, values, places)
        if degrees:
            scale = np.where(_is_hinge(model, log.joints), np.pi / 180, 1)
            log = log._replace(positions=log.positions * scale, targets=log.targets * scale)
        _check_fits(log, model)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return log


def _is_hinge(model: mujoco.MjModel, joints: Sequence[str]) -> np.ndarray:
    return np.array([model.joint(name).type[0] == mujoco.mjtJoint.mjJNT_HINGE.value for name in joints])


def _find_columns(
    header: list[str], joints: list[str], names: dict[str, str]
) -> tuple[int, str, dict[str, list[int]]]:
    """The column of the times, their unit, and each logged joint's columns of positions and of targets."""
    if not header:
        raise ValueError("it needs a line with the names of its columns")
    known = {"time", *_SIGNALS, *(f"{joint}.{signal}" for joint in joints for signal in _SIGNALS)}
    if unknown := names.keys() - known:
        raise ValueError(f"--columns takes time, position, target or JOINT.position, not {min(unknown)}")
    plain = list(map(plain_name, header))

    def place(name: str) -> int | None:
        found = [i for i, own in enumerate(header) if own == name]
        found = found or [i for i, own in enumerate(plain) if own == plain_name(name)]
        if len(found) > 1:
            raise ValueError(f"it has {len(found)} columns named {name}")
        return found[0] if found else None

    def name_of(joint: str, signal: str) -> str:
        pattern = names.get(signal, f"{{joint}}.{signal}").replace("{index}", str(joints.index(joint)))
        return names.get(f"{joint}.{signal}", pattern.replace("{joint}", joint))

    shown = f"its columns are {listed(header)}. --columns gives other names"
    times = (
        [names["time"]] if "time" in names else [x for x in header if _TIME_NAMES.fullmatch(plain_name(x))]
    )
    if len(times) != 1 or (time := place(times[0])) is None:
        raise ValueError(f"it needs one column named {names.get('time', 'time')}; {shown}")
    suffix = _TIME_NAMES.fullmatch(plain[time])

    places = {}
    for joint in joints:
        found = {signal: place(name_of(joint, signal)) for signal in _SIGNALS}
        if any(found[x] is not None or f"{joint}.{x}" in names for x in _SIGNALS):
            if absent := [signal for signal in _SIGNALS if found[signal] is None]:
                raise ValueError(f"it has no column {name_of(joint, absent[0])} with numbers; {shown}")
            places[joint] = [column for column in found.values() if column is not None]
    used = [column for own in places.values() for column in own]
    strangers = [x for i, x in enumerate(header) if x.casefold().endswith(".target") and i not in used]
    if strangers or not places:
        raise ValueError(
            f"it seems to be of another robot: the scene has the joints {listed(joints)}, and the log has "
            f"{listed(strangers or header)}. If only the names differ, --columns maps them"
        )
    if len(set(used)) < len(used):
        raise ValueError("--columns gives one column for several: its patterns need {joint} or {index}")
    return time, (suffix and suffix[1]) or "s", dict(sorted(places.items(), key=lambda item: item[1]))


def _seconds(stamps: np.ndarray, unit: float) -> np.ndarray:
    """Each row's time since the earliest. Times that no log could have are refused."""
    times = (stamps - stamps.min(initial=np.inf)) * unit
    steps = np.diff(np.unique(times))
    if not len(steps):
        raise ValueError("it has fewer than two different times")
    usual = np.median(steps)
    # Columns that were logged apart may come in bursts, so the median could be tiny in a sound log.
    if usual > _LONGEST_PERIOD or steps.mean() < _SHORTEST_PERIOD:
        raise ValueError(f"its rows are {usual:.3g} s apart. Give the unit of its times with --time-unit")
    if times.max() > MOST_SECONDS:
        raise ValueError(f"it lasts {times.max():.6g} s, and a log may last {MOST_SECONDS}")
    if (jumps := np.diff(times)).min() < -0.5 and jumps.max() > 0:
        row = int(jumps.argmin())
        raise ValueError(f"its time goes back from {stamps[row]:g} to {stamps[row + 1]:g}: it holds two logs")
    return times


def _period(steps: np.ndarray) -> float:
    """The logger's own, from the steps between rows. Those that span a dropped row do not count."""
    period = max(float(steps[steps < 1.75 * np.median(steps)].mean()), 5e-4)
    # A logger's own rate is a round number.
    rounded = float(f"{period:.2g}")
    return rounded if abs(rounded / period - 1) < 0.02 else period


def _resampled(times: np.ndarray, values: np.ndarray, places: dict[str, list[int]]) -> Log:
    """Rows that have the same time count as their mean, and missing ones are filled in linearly."""
    period = _period(np.diff(np.unique(times)))
    grid = period * np.arange(int(times.max() / period + 1e-6) + 1)
    is_known = np.ones(len(grid), bool)
    signals = np.empty((len(_SIGNALS), len(grid), len(places)))
    for joint, (name, columns) in enumerate(places.items()):
        for signal, column in enumerate(columns):
            has_value = ~np.isnan(values[:, column])
            logged, which, counts = np.unique(times[has_value], return_inverse=True, return_counts=True)
            if len(logged) < 2:
                raise ValueError(f"it has no {_SIGNALS[signal]}s for {name}")
            means = np.bincount(which, values[has_value, column]) / counts
            signals[signal, :, joint] = np.interp(grid, logged, means)
            spans = np.diff(logged, prepend=-np.inf, append=np.inf)[np.searchsorted(logged, grid)]
            is_known &= spans <= _GAP_PERIODS * np.median(np.diff(logged))
    # No row comes before the first, which would make that one part of a gap.
    is_known[0] = is_known[1:2].all()
    if (missing := period * (~is_known).sum()) > _GAP_PERIODS * period:
        logger.warning("The log has gaps, of %.2f s in all. They are left out.", missing)
    return Log(list(places), period, signals[0], signals[1], is_known)


def _check_fits(log: Log, model: mujoco.MjModel) -> None:
    is_hinge = _is_hinge(model, log.joints)
    low, high = joint_ranges(model, log.joints)

    def excess(values: np.ndarray) -> np.ndarray:
        """How far each joint goes past its range, or jumps from row to row as no motor could."""
        least, most = np.percentile(values, [1, 99], axis=0)
        jump = np.percentile(np.abs(np.diff(values, axis=0)), 90, axis=0) - 40 * log.period
        return np.max([low - least, most - high, jump + _PAST_RANGE], axis=0)

    if (past := excess(log.positions)).max() > _PAST_RANGE:
        if excess(np.where(is_hinge, np.radians(log.positions), log.positions)).max() <= _PAST_RANGE:
            raise ValueError("its angles seem to be in degrees, and not radians: give --degrees")
        joint = int(past.argmax())
        raise ValueError(
            f"it seems to be of another robot, or to count its angles another way: {log.joints[joint]} goes "
            f"from {log.positions[:, joint].min():.3g} to {log.positions[:, joint].max():.3g}, and the "
            f"scene lets it go from {low[joint]:.3g} to {high[joint]:.3g}"
        )
    lags = np.median(np.abs(log.targets - log.positions), axis=0)
    if lags.max() > 1:
        raise ValueError(
            f"the targets of {log.joints[lags.argmax()]} are typically {lags.max():.3g} from its positions. "
            "Both must be in the same unit, and of the same joint"
        )
    if not np.ptp(log.targets, axis=0).any():
        raise ValueError("its targets never change. `abreast excite` writes some to play")
