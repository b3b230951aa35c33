"""An agent playing episodes in one process's slots. This is what a worker of `run_episodes` runs."""

import contextlib
import tempfile
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from abreast.env import Ball
from abreast.episodes.agents import Agent, Many, is_batched
from abreast.episodes.resolve import Job
from abreast.episodes.slots import Slots, failure
from abreast.render import Camera, Renderer, State, write_video
from abreast.sim.threads import one_torch_thread
from abreast.trials.batch import Batch
from abreast.trials.parts import DT

_MOST_MODELS = 32
"""How many models run at once. Each is an `Env`, with its own engine, kernels and threads."""
_TURN_SECONDS = 1.0
_STEPS_A_FRAME = 4


class Report(NamedTuple):
    """An episode that has ended: its result, and the bytes of an .mp4 if it was filmed."""

    result: dict[str, Any]
    video: bytes | None = None


class _Playing(NamedTuple):
    job: Job
    agent: Any
    states: list[State]


class Player:
    """Plays the episodes that it is given in `count` slots, asking `agent` for each action.

    An exception in an agent becomes the result of the episodes that it was asked about. The others go on.
    """

    def __init__(self, count: int, threads: int | None, agent: Agent, films: bool) -> None:
        self._count = count
        self._slots = Slots(count, threads)
        # A worker has set torch to its own share of the CPUs.
        self._torch_threads = one_torch_thread if threads is None else contextlib.nullcontext
        self._agent = agent
        self._films = films
        self._is_batched = is_batched(agent)
        self._waiting: deque[Job] = deque()
        self._playing: dict[int, _Playing] = {}
        self._reports: list[Report] = []

    def advance(self, jobs: list[Job]) -> list[Report]:
        """Takes more episodes, plays for a moment, and gives those that have ended."""
        self._waiting += jobs
        self._reports = []
        deadline = time.monotonic() + _TURN_SECONDS
        with self._torch_threads():
            while (self._playing or self._waiting) and time.monotonic() < deadline:
                if self._waiting and len(self._playing) < self._count:
                    self._start()
                for batch in self._slots.running:
                    self._step(batch)
                if self._reports and not self._waiting:
                    break
        return self._reports

    def close(self) -> None:
        """Frees the engines."""
        self._slots.close()

    def _start(self) -> None:
        by_model: dict[str, dict[int, Job]] = defaultdict(dict)
        models = {batch.setup.key for batch in self._slots.running}
        for slot in sorted(set(range(self._count)) - self._playing.keys())[: len(self._waiting)]:
            models.add(self._waiting[0].setup.key)
            if len(models) > _MOST_MODELS:
                break
            job = self._waiting.popleft()
            try:
                agent = self._agent() if isinstance(self._agent, type) else self._agent
                self._playing[slot] = _Playing(job, agent, [])
                by_model[job.setup.key][slot] = job
            except Exception as error:
                self._reports.append(_failure(job, error))
        for jobs in by_model.values():
            try:
                self._slots.fill(jobs)
            except Exception as error:
                self._fail(dict.fromkeys(jobs, error))

    def _step(self, batch: Batch) -> None:
        if self._films:
            rows = batch.rows
            for slot in rows[batch.steps[rows] % _STEPS_A_FRAME == 0].tolist():
                job, _, states = self._playing[slot]
                states.append(batch.state(slot)._replace(overlays=_goal_markers(job)))
        self._fail(self._ask_at_once(batch) if self._is_batched else self._ask_each(batch))
        if not len(batch.rows):
            return
        for slot, result in self._slots.move(batch).items():
            states = self._playing.pop(slot).states
            self._reports.append(Report(result, _film(batch.sim.model, states) if states else None))

    def _ask_each(self, batch: Batch) -> Mapping[int, BaseException]:
        errors = {}
        for slot, observations in zip(batch.rows.tolist(), batch.observe(batch.rows), strict=True):
            job, agent, _ = self._playing[slot]
            try:
                batch.command(slot, batch.parse(agent(observations, job.episode) or {}))
            except (Exception, SystemExit) as error:
                errors[slot] = error
        return errors

    def _ask_at_once(self, batch: Batch) -> Mapping[int, BaseException]:
        rows = batch.rows
        circles = batch.env.goals.numpy()[rows].astype(float)
        places = np.where(circles[..., 2:] > 0, circles[..., :2], np.nan)
        episodes = [self._playing[slot].job.episode for slot in rows.tolist()]
        goals = dict(zip(batch.robots, places.transpose(1, 0, 2), strict=True))
        many = Many(batch.observe_at_once(rows), episodes, goals, rows.copy(), batch.steps[rows])
        try:
            return batch.command_many(rows, self._agent.for_many(many) or {})  # type: ignore[union-attr]
        except (Exception, SystemExit) as error:
            return dict.fromkeys(rows.tolist(), error)

    def _fail(self, errors: Mapping[int, BaseException]) -> None:
        if errors:
            self._slots.fill(dict.fromkeys(errors))
            self._reports += [_failure(self._playing.pop(slot).job, error) for slot, error in errors.items()]


def _failure(job: Job, error: BaseException) -> Report:
    where = traceback.extract_tb(error.__traceback__)[-1]
    return Report(failure(job, f"{type(error).__name__}: {error} ({where.filename}, line {where.lineno})"))


def _goal_markers(job: Job) -> tuple[Any, ...]:
    goals = {goal for name in job.episode.robots if (goal := job.episode.goal_of(name))}
    return tuple(Ball(np.array([[*goal.pos[:2], 0]]), goal.radius, (0.2, 0.85, 0.4, 0.5)) for goal in goals)  # type: ignore[arg-type]


def _film(model: Any, states: list[State]) -> bytes:
    with (
        tempfile.TemporaryDirectory() as folder,
        Renderer(model, Camera(480, 360, distance=6, elevation=-40, shadows=False)) as renderer,
    ):
        write_video(path := Path(folder, "video.mp4"), map(renderer.frame, states), 1 / (_STEPS_A_FRAME * DT))
        return path.read_bytes()
