"""Some slots in one process, each running an episode or none."""

import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from abreast.episodes.batch import Batch, Command
from abreast.episodes.parts import DT, Action, Observations, Progress
from abreast.episodes.resolve import Job
from abreast.episodes.results import FORMAT

RESULT = FORMAT.header
_FREE_SECONDS = 0.5
"""A touch is a new collision after this long without one, since a scrape is many touches."""
IDLE_MODELS = 8
"""How many models that no slot is using are kept."""


class Outcome(NamedTuple):
    """What one step gave in one slot."""

    observations: Observations | None
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    result: dict[str, Any] | None = None
    """In the step that ends the episode."""


def failure(job: Job, error: str) -> dict[str, Any]:
    """The result of an episode that could not run to its end."""
    return {**RESULT, "id": job.episode.id, "end": "error", "error": error, "metrics": {}}


class _Run:
    """One episode's score so far."""

    def __init__(self, job: Job, batch: Batch, row: int) -> None:
        self.job, self.batch, self._row, self._metrics = job, batch, row, copy.deepcopy(job.metrics)
        self._goals = {name: goal for name in batch.robots if (goal := job.episode.goal_of(name))}
        self._steps, self._touched = 0, dict.fromkeys(batch.robots, -math.inf)
        self._lengths, self._collisions = dict.fromkeys(batch.robots, 0.0), dict.fromkeys(batch.robots, 0)
        self.settle()
        self._shortest = {name: goal.shortest_path or self._gaps[name] for name, goal in self._goals.items()}

    def settle(self) -> None:
        """Takes where the robots are as the place to measure from."""
        self._places = {
            name: robots.pos[self._row, :2].tolist() for name, robots in self.batch.robots.items()
        }
        self._gaps = {
            n: max(0.0, math.dist(self._places[n], goal.pos[:2]) - goal.radius)
            for n, goal in self._goals.items()
        }

    def score(self, observations: Observations) -> Outcome:
        """The reward is the progress towards the goals in metres, and one more on success."""
        places, gaps, episode, fallen = self._places, self._gaps, self.job.episode, {}
        self.settle()
        self._steps += 1
        for name, robots in self.batch.robots.items():
            touching, fallen[name] = bool(robots.colliding[self._row]), bool(robots.up[self._row, 2] < 0.5)
            self._lengths[name] += math.dist(places[name], self._places[name])
            if touching:
                self._collisions[name] += self._steps - self._touched[name] > _FREE_SECONDS / DT
                self._touched[name] = self._steps
        ends = {
            "diverged": bool(self.batch.sim.diverged[self._row]),
            "fall": any(fallen.values()),
            "success": bool(gaps) and not any(self._gaps.values()),
            "time_limit": self._steps >= round(episode.time_limit / DT),
        }
        end = next((name for name, holds in ends.items() if holds), None)
        seconds, success = round(self._steps * DT, 9), end == "success"
        progress = Progress(
            episode, seconds, success, observations, self._lengths, self._shortest, self._collisions, fallen
        )
        for metric in self._metrics.values():
            metric.step(progress)
        reward = sum(gaps.values()) - sum(self._gaps.values()) + success
        if end is None:
            return Outcome(observations, reward)
        metrics = {name: float(metric.result(progress)) for name, metric in self._metrics.items()}
        result = {
            **RESULT,
            "id": episode.id,
            "end": end,
            "backend": self.batch.sim.backend,
            "metrics": metrics,
        }
        return Outcome(observations, reward, end != "time_limit", end == "time_limit", result)


class Slots:
    """`count` places for episodes. Those that share a model are stepped together, as one `Batch`."""

    def __init__(self, count: int, threads: int | None) -> None:
        self._count, self._threads = count, threads
        self.runs: dict[int, _Run] = {}
        self.batches: dict[tuple[str, str], Batch] = {}
        """The least recently used comes first."""

    def start(self, slot: int, job: Job | None) -> Observations | None:
        """Starts `job` in the slot, in the place of its episode, and gives the first observations."""
        if slot in self.runs:
            self.runs.pop(slot).batch.stop(slot)
        if job is None:
            return None
        key = job.setup.key, job.backend
        if key not in self.batches:
            self.batches[key] = Batch(job.setup, self._count, job.backend, self._threads)
        batch = self.batches[key] = self.batches.pop(key)
        batch.start(slot, job.episode)
        self.runs[slot] = _Run(job, batch, slot)
        for idle in [key for key, batch in self.batches.items() if not len(batch.rows)][:-IDLE_MODELS]:
            self.batches.pop(idle).close()
        return batch.observe(np.array([slot]))[0]

    def parse(self, actions: Mapping[int, Action | None]) -> dict[int, dict[str, Command]]:
        """Checks the running slots' actions, and gives their commands for `advance`."""
        commands = {}
        for slot, action in actions.items():
            if (run := self.runs.get(slot)) and action is not None:
                try:
                    commands[slot] = run.batch.parse(action)
                except (TypeError, ValueError) as error:
                    raise type(error)(f"episode {run.job.episode.id!r}: {error}") from None
        return commands

    def step(self, actions: Mapping[int, Action | None], scored: bool = True) -> dict[int, Outcome]:
        """`parse`, and then `advance`. Unless `scored`, the step counts towards neither time nor metrics."""
        return self.advance(self.parse(actions), scored)

    def advance(self, commands: Mapping[int, dict[str, Command]], scored: bool = True) -> dict[int, Outcome]:
        """Every running slot moves. One that finishes then stands still until its next `start`."""
        outcomes = {}
        for batch in dict.fromkeys(run.batch for run in self.runs.values()):
            rows = batch.rows
            batch.step({slot: commands.get(slot, {}) for slot in rows.tolist()})
            for slot, observations in zip(rows.tolist(), batch.observe(rows), strict=True):
                if not scored:
                    self.runs[slot].settle()
                outcomes[slot] = self.runs[slot].score(observations) if scored else Outcome(observations)
                if outcomes[slot].result:
                    self.start(slot, None)
        return outcomes

    def close(self) -> None:
        """Drops every episode, and frees the engines."""
        self.runs.clear()
        while self.batches:
            self.batches.popitem()[1].close()
