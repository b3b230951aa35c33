"""An agent playing episodes in one process's slots. This is what a worker of `run_episodes` runs."""

import tempfile
import time
import traceback
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from abreast.env import Ball
from abreast.episodes.agents import Agent
from abreast.episodes.parts import DT, Observations
from abreast.episodes.resolve import Job
from abreast.episodes.slots import Slots, failure
from abreast.render import Camera, Renderer, State, write_video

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

    An exception in an episode's agent becomes that episode's result, and the others go on.
    """

    def __init__(self, count: int, threads: int | None, agent: Agent, films: bool) -> None:
        self._count, self._slots, self._agent, self._films = count, Slots(count, threads), agent, films
        self._waiting: deque[Job] = deque()
        self._playing: dict[int, _Playing] = {}
        self._observations: dict[int, Observations | None] = {}

    def advance(self, jobs: list[Job]) -> list[Report]:
        """Takes more episodes, plays for a moment, and gives those that have ended."""
        self._waiting += jobs
        reports: list[Report] = []
        deadline = time.monotonic() + _TURN_SECONDS
        while (self._playing or self._waiting) and time.monotonic() < deadline:
            for slot in range(self._count):
                if self._waiting and slot not in self._playing:
                    self._start(slot, self._waiting.popleft(), reports)
            self._step(reports)
            if reports and not self._waiting:
                break
        return reports

    def close(self) -> None:
        """Frees the engines."""
        self._slots.close()

    def _start(self, slot: int, job: Job, reports: list[Report]) -> None:
        try:
            agent = self._agent() if isinstance(self._agent, type) else self._agent
            self._observations[slot], self._playing[slot] = (
                self._slots.start(slot, job),
                _Playing(job, agent, []),
            )
        except Exception as error:
            self._fail(slot, job, error, reports)

    def _step(self, reports: list[Report]) -> None:
        actions = {}
        for slot, (job, agent, states) in list(self._playing.items()):
            batch = self._slots.runs[slot].batch
            if self._films and batch.steps[slot] % _STEPS_A_FRAME == 0:
                states.append(State.of(batch.sim, [slot])._replace(overlays=_goal_markers(job)))
            try:
                actions[slot] = batch.parse(agent(self._observations[slot], job.episode) or {})
            except Exception as error:
                self._fail(slot, job, error, reports)
        models = {slot: run.batch.sim.model for slot, run in self._slots.runs.items()}
        for slot, outcome in self._slots.advance(actions).items():
            self._observations[slot] = outcome.observations
            if outcome.result:
                states = self._playing.pop(slot).states
                reports.append(Report(outcome.result, _film(models[slot], states) if states else None))

    def _fail(self, slot: int, job: Job, error: Exception, reports: list[Report]) -> None:
        """One episode's mistake does not end the others."""
        self._slots.start(slot, None)
        self._playing.pop(slot, None)
        where = traceback.extract_tb(error.__traceback__)[-1]
        reports.append(
            Report(failure(job, f"{type(error).__name__}: {error} ({where.filename}, line {where.lineno})"))
        )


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
