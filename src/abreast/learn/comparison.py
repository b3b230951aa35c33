"""Runs side by side. Those that differ only in their seeds are taken together."""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from abreast.learn.curves import read_curves
from abreast.policy import Run
from abreast.policy.evaluate import SHARES, Estimate

_STUDENTS_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)
"""The half-width of a 95% interval, in standard errors, for two samples and up."""
_POINTS = 100


class Group(NamedTuple):
    """Runs with the same options."""

    options: dict[str, Any]
    """Only those in which it differs from another group."""
    runs: list[Run]


class Band(NamedTuple):
    """One curve of a group: over its seeds, the mean, the least and the most."""

    steps: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def grouped(runs: Sequence[Run]) -> list[Group]:
    """In the order of their first runs. Between different tasks, their many settings are left out."""
    options = [run.options() for run in runs]
    shown = _differing(options)
    groups: dict[str, Group] = {}
    for run, own in zip(runs, options, strict=True):
        group = Group({name: own.get(name) for name in shown}, [])
        groups.setdefault(json.dumps(own, sort_keys=True), group).runs.append(run)
    return list(groups.values())


def _differing(options: list[dict[str, Any]]) -> list[str]:
    """Their "task", if they have several, and each option in which two runs of one task differ."""
    of_task = {own["task"]: own for own in options}
    shown = ["task"] if len(of_task) > 1 else []
    for name in dict.fromkeys(name for own in options for name in own):
        if any(own.get(name) != of_task[own["task"]].get(name) for own in options):
            shown.append(name)
    return shown


def over_seeds(figures: Sequence[dict[str, Estimate]]) -> dict[str, Estimate]:
    """Each figure's mean over some runs, with an interval that is no narrower than their episodes allow."""
    count = len(figures)
    if count == 1:
        return figures[0]
    width = _STUDENTS_T[count - 2] if count - 2 < len(_STUDENTS_T) else 1.96 + 2.7 / (count - 1)
    combined = {}
    for name in figures[0]:
        means, lows, highs = np.array([own[name] for own in figures], float).T
        mean = means.mean()
        reach = width * means.std(ddof=1) / math.sqrt(count)
        below, above = (np.fmax(reach, np.linalg.norm(ends - means) / count) for ends in (lows, highs))
        least, most = (0, 1) if name in SHARES else (-math.inf, math.inf)
        combined[name] = Estimate(
            float(mean), float(max(mean - below, least)), float(min(mean + above, most))
        )
    return combined


def bands(runs: Sequence[Run]) -> dict[str, Band]:
    """The curves that all of some runs have, smoothed, as far as the shortest goes."""
    curves = [read_curves(run.folder / "tensorboard") for run in runs]
    found = {}
    for name in (name for name in curves[0] if all(name in own for own in curves)):
        steps = np.linspace(
            max(min(own[name]) for own in curves), min(max(own[name]) for own in curves), _POINTS
        )
        values = np.array([np.interp(steps, *_smoothed(own[name])) for own in curves])
        found[name] = Band(steps, values.mean(0), values.min(0), values.max(0))
    return found


def _smoothed(curve: dict[int, float]) -> np.ndarray:
    """The steps and the values, each as its mean over a fiftieth of the points."""
    points = np.array(sorted(curve.items()))
    return np.array([part.mean(0) for part in np.array_split(points, min(len(points), _POINTS // 2))]).T
