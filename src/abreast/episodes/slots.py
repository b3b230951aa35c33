"""Some slots in one process, each running an episode or none."""

import copy
import functools
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from abreast.episodes.resolve import Job
from abreast.episodes.results import FORMAT
from abreast.trials.batch import Batch, Command
from abreast.trials.parts import DT, Action, Metric, Observations, Progress

RESULT = FORMAT.header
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
    """One episode in its row, with its own copies of the metrics."""

    def __init__(self, job: Job, batch: Batch, row: int) -> None:
        self.job = job
        self.batch = batch
        self._row = row
        self._metrics = copy.deepcopy(job.metrics)
        self.has_running_metrics = any(type(own).step is not Metric.step for own in self._metrics.values())

    @functools.cached_property
    def _geodesics(self) -> dict[str, float]:
        return self.batch.shortest_paths(self.job.episode)

    def observe(self) -> Observations:
        """Its latest observations."""
        return self.batch.observe(np.array([self._row]))[0]

    def score(self, end: str | None) -> dict[str, Any] | None:
        """Tells the metrics of a step. With an `end`, gives the result."""
        progress = self._progress(end == "success")
        for metric in self._metrics.values():
            metric.step(progress)
        if end is None:
            return None
        metrics = {
            name: self._number(name, metric.result(progress)) for name, metric in self._metrics.items()
        }
        result = {**RESULT, "id": self.job.episode.id, "end": end, "backend": self.batch.sim.backend}
        if unreachable := [name for name, length in self._geodesics.items() if length == math.inf]:
            result["unreachable"] = unreachable
        return result | {"metrics": metrics}

    def _number(self, metric: str, value: Any) -> float:
        try:
            return float(value)
        except (TypeError, ValueError):
            where = f"episode {self.job.episode.id!r}"
            raise TypeError(f"{where}: the metric {metric!r} must give one number, not {value!r}") from None

    def _progress(self, success: bool) -> Progress:
        episode = self.job.episode
        journey = self.batch.env.journey
        row = self._row

        def by_robot(values: Any) -> dict[str, Any]:
            return dict(zip(episode.robots, values[row].tolist(), strict=True))

        def straight(name: str) -> float:
            goal: Any = episode.goal_of(name)
            return math.dist(episode.robots[name].pos[:2], goal.pos[:2]) - goal.radius

        # A robot that gets there all the same has climbed or squeezed, and no way is shorter than the line.
        shortest = {name: x if x < math.inf else straight(name) for name, x in self._geodesics.items()}
        return Progress(
            episode=episode,
            seconds=round(int(journey.steps[row]) * DT, 9),
            success=success,
            observations=self.observe(),
            path_lengths=by_robot(journey.lengths),
            shortest_paths=shortest,
            collisions={name: int(count) for name, count in by_robot(journey.collisions).items()},
            fallen=by_robot(journey.fallen),
        )


class Slots:
    """`count` places for episodes. Those that share a model are stepped together, as one `Batch`."""

    def __init__(self, count: int, threads: int | None) -> None:
        self._count = count
        self._threads = threads
        self.runs: dict[int, _Run] = {}
        self.batches: dict[tuple[str, str], Batch] = {}
        """The least recently used comes first."""
        self._watched: set[int] = set()
        """The slots whose metrics look at every step."""

    def start(self, slot: int, job: Job | None) -> Observations | None:
        """Starts `job` in the slot, in the place of its episode, and gives the first observations."""
        self.fill({slot: job})
        return job and self.runs[slot].observe()

    def fill(self, jobs: Mapping[int, Job | None]) -> None:
        """Starts jobs in several slots, or with None empties them."""
        ending: dict[Batch, list[int]] = defaultdict(list)
        by_model: dict[tuple[str, str], dict[int, Job]] = defaultdict(dict)
        for slot, job in jobs.items():
            if slot in self.runs:
                ending[self.runs.pop(slot).batch].append(slot)
                self._watched.discard(slot)
            if job is not None:
                by_model[job.setup.key, job.backend][slot] = job
        for batch, slots in ending.items():
            batch.stop(slots)
        for key, own in by_model.items():
            if key not in self.batches:
                first = next(iter(own.values()))
                self.batches[key] = Batch(first.setup, self._count, first.backend, self._threads)
            batch = self.batches[key] = self.batches.pop(key)
            # Noted first, so that their rows can be stopped if a sensor raises as they start.
            self.runs |= {slot: _Run(job, batch, slot) for slot, job in own.items()}
            self._watched.update(slot for slot in own if self.runs[slot].has_running_metrics)
            batch.start({slot: job.episode for slot, job in own.items()})
        for idle in [key for key, batch in self.batches.items() if not len(batch.rows)][:-IDLE_MODELS]:
            self.batches.pop(idle).close()

    @property
    def running(self) -> list[Batch]:
        """The batches that have any episode."""
        return [batch for batch in self.batches.values() if len(batch.rows)]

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
        for slot, own in commands.items():
            self.runs[slot].batch.command(slot, own)
        outcomes = {}
        for batch in self.running:
            rows = batch.rows
            results = self.move(batch, scored)
            for slot, observations in zip(rows.tolist(), batch.observe(rows), strict=True):
                end = results[slot]["end"] if slot in results else None
                outcomes[slot] = Outcome(
                    observations,
                    reward=float(batch.rewards[slot]) * scored,
                    terminated=end not in (None, "time_limit"),
                    truncated=end == "time_limit",
                    result=results.get(slot),
                )
        return outcomes

    def move(self, batch: Batch, scored: bool = True) -> dict[int, dict[str, Any]]:
        """Steps one batch under the commands that it has. Gives the results of the episodes that end."""
        ends = batch.step(scored)
        for slot in self._watched - ends.keys():
            if scored and self.runs[slot].batch is batch:
                self.runs[slot].score(None)
        results: dict[int, Any] = {slot: self.runs[slot].score(end) for slot, end in ends.items()}
        if results:
            self.fill(dict.fromkeys(results))
        return results

    def close(self) -> None:
        """Drops every episode, and frees the engines."""
        self.runs.clear()
        while self.batches:
            self.batches.popitem()[1].close()
