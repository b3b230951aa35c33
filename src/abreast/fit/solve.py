"""Finds the values that make a model follow a log, by MuJoCo's Levenberg-Marquardt, and how sure they are.

It minimises |errors / noise|² + |(values - guesses) / spreads|². Errors that follow each other are alike,
so the noise is their size times the root of how many it takes to get a new one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import minimize

from abreast.fit.log import Log
from abreast.fit.replay import Replay
from abreast.fit.unknowns import Unknown

_HELD_OUT = 5
"""One window in so many."""
_MOST_WINDOWS = 48
_STEP = 1e-3
"""Of a finite difference, in spreads."""
_BLOCKS = 4
"""Parts of a window, whose errors are taken to be independent."""
_ITERATIONS = (4, 8)
"""The noise is measured anew before each round."""
_LEAST_NOISE = 1e-5


class Estimate(NamedTuple):
    """What the log says of one value."""

    quantity: str
    of: str
    value: float
    uncertainty: float
    """Half the width of a 95% interval. It covers the log's noise, and not what the model lacks."""
    is_determined: bool
    """Whether the log has at least halved what was unsure beforehand."""


class Fit(NamedTuple):
    """The values, and the errors before and after, which are shaped (windows, rows, joints)."""

    estimates: list[Estimate]
    rows: np.ndarray
    """Of the log, shaped (windows, rows)."""
    is_held_out: np.ndarray
    """For each window."""
    before: np.ndarray
    after: np.ndarray

    def rms(self, errors: np.ndarray, held_out: bool) -> float:
        """Over the windows that were held out, or over the others."""
        return float(np.sqrt(np.mean(errors[self.is_held_out == held_out] ** 2)))


class _Problem:
    """The errors in some windows, as a function of the values in units of their spreads."""

    def __init__(
        self, replay: Replay, starts: np.ndarray, unknowns: Sequence[Unknown], trees: np.ndarray
    ) -> None:
        self._replay = replay
        self._starts = starts
        self.guesses = np.array([unknown.guess for unknown in unknowns])
        self.spreads = np.array([unknown.spread for unknown in unknowns])
        least, most = np.array([(unknown.least, unknown.most) for unknown in unknowns]).T
        self.bounds = [(bound - self.guesses) / self.spreads for bound in (least, most)]
        own = np.array([unknown.tree for unknown in unknowns])
        self._affects = (own[:, None] == trees) | (own[:, None] < 0)
        # Trees do not act on each other, so one candidate tries a value in each of them.
        ranks = np.array([(own[:i] == tree).sum() for i, tree in enumerate(own)])
        self._candidate_of = np.where(own < 0, ranks, ranks + (own < 0).sum())
        self._last: tuple[bytes, np.ndarray] | None = None

    def errors(self, x: np.ndarray) -> np.ndarray:
        """Shaped (windows, rows, joints)."""
        return self._replay.errors(self.guesses + self.spreads * x[None], self._starts)[0]

    def slopes(self, x: np.ndarray, step: float = _STEP) -> np.ndarray:
        """Of the errors, shaped (unknowns, windows, rows, joints)."""
        if self._last is None or self._last[0] != (x + step).tobytes():
            tried = np.tile(x, (self._candidate_of.max() + 2, 1))
            tried[1 + self._candidate_of, np.arange(len(x))] += step
            errors = self._replay.errors(self.guesses + self.spreads * tried, self._starts)
            changes = (errors[1:] - errors[0]) / step
            self._last = (x + step).tobytes(), changes[self._candidate_of] * self._affects[:, None, None]
        return self._last[1]

    def solved(self, x: np.ndarray, noise: np.ndarray, iterations: int) -> np.ndarray:
        """The best values that so many iterations find from `x`."""

        def residual(at: np.ndarray) -> np.ndarray:
            return np.append(self.errors(at[:, 0]) / noise, at)[:, None]

        def jacobian(at: np.ndarray, _: np.ndarray) -> np.ndarray:
            return np.hstack([(self.slopes(at[:, 0]) / noise).reshape(len(x), -1), np.eye(len(x))]).T

        # With the guesses in it, the Hessian is at least one, so less damping than that changes nothing.
        damping = {"mu_min": 1.0, "mu_factor": 10.0, "mu_max": 1e10}
        given = x, residual, self.bounds, jacobian
        return minimize.least_squares(*given, xtol=1e-3, max_iter=iterations, verbose=0, **damping)[0]


def fit(model: mujoco.MjModel, log: Log, unknowns: Sequence[Unknown], threads: int) -> Fit:
    """`model` is a rig, with the timestep of `timestep_for`. Every fifth second of the log is held out."""
    replay = Replay(model, log, unknowns, threads)
    numbers = np.arange(len(replay.starts))
    usable = numbers[numbers % _HELD_OUT != _HELD_OUT // 2]
    used = usable[np.unique(np.linspace(0, len(usable) - 1, _MOST_WINDOWS).round().astype(int))]
    trees = model.body_treeid[[model.joint(name).bodyid[0] for name in log.joints]]
    problem = _Problem(replay, replay.starts[used], unknowns, trees)

    x = np.zeros(len(unknowns))
    problem.slopes(x)  # All the values vary in this call, so the kernel that it compiles serves every other.
    for iterations in _ITERATIONS:
        x = problem.solved(x, _noise(problem.errors(x)), iterations)
    inside = np.clip(x, problem.bounds[0] + _STEP, problem.bounds[1] - _STEP)
    deviations = _deviations(problem.errors(x), problem.slopes(inside), problem.slopes(inside, -_STEP))

    values = problem.guesses + problem.spreads * x
    estimates = [
        Estimate(own.quantity, own.of, float(value), float(2 * deviation * own.spread), bool(deviation < 0.5))
        for own, value, deviation in zip(unknowns, values, deviations, strict=True)
    ]
    as_it_was = np.where([own.quantity == "delay" for own in unknowns], 0, problem.guesses)
    before, after = replay.errors(np.array([as_it_was, values]), replay.starts)
    return Fit(estimates, replay.rows(replay.starts), ~np.isin(numbers, used), before, after)


def _noise(errors: np.ndarray) -> np.ndarray:
    """For each joint, the white noise whose means over blocks would vary as much as those of its errors."""
    blocks = np.array_split(errors, _BLOCKS, axis=1)
    of_blocks = np.mean([own.sum(1) ** 2 / own.shape[1] for own in blocks], axis=(0, 1))
    return np.sqrt(np.maximum(of_blocks, np.mean(errors**2, axis=(0, 1)))) + _LEAST_NOISE


def _deviations(errors: np.ndarray, ahead: np.ndarray, behind: np.ndarray) -> np.ndarray:
    """Standard deviations, in spreads: by the curvature, or if that is more, by how the blocks disagree.

    Only what the slopes `ahead` and `behind` agree on counts. The square of either would take its own error
    for knowledge of values that make up for each other exactly.
    """
    noise, count = _noise(errors), len(ahead)
    agreed = (ahead / noise).reshape(count, -1) @ (behind / noise).reshape(count, -1).T
    curvatures, directions = np.linalg.eigh((agreed + agreed.T) / 2)
    covariance = directions / (1 + curvatures.clip(0)) @ directions.T
    pulls = ((ahead + behind) / 2 * errors / noise**2).sum(3)
    of_blocks = np.hstack([own.sum(2) for own in np.array_split(pulls, _BLOCKS, axis=2)])
    sandwich = covariance @ (of_blocks @ of_blocks.T + np.eye(count)) @ covariance
    return np.sqrt(np.maximum(covariance.diagonal(), sandwich.diagonal()))
