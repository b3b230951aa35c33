"""Runs an agent over a list of episodes, here or in Ray workers, and reports each exactly once."""

import contextlib
import hashlib
import itertools
import logging
from collections import Counter, deque
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from abreast import storage
from abreast.cluster import Call, Cluster, WorkerLostError, dismiss, first_to_end, wait_for_room
from abreast.episodes.agents import Agent, head_for_goal
from abreast.episodes.env import MAX_SLOTS
from abreast.episodes.player import Player, Report
from abreast.episodes.reader import EpisodeList, Episodes
from abreast.episodes.resolve import Job
from abreast.episodes.shard import DEATHS_ALONE
from abreast.episodes.slots import failure
from abreast.sim import checks

log = logging.getLogger(__name__)

SLOTS = 1024
_DEATHS_IN_COMPANY = 2
"""After this many, an episode runs alone, so that no other is blamed for it."""
_FALSE_STARTS = 3
"""For each worker, how many in a row may die before their first answer."""


class _PlayerArguments(NamedTuple):
    slots: int
    threads: int | None
    agent: Agent
    films: bool


def run_episodes(
    episodes: Episodes | EpisodeList,
    agent: Agent = head_for_goal,
    slots: int = SLOTS,
    cluster: Cluster | None = None,
    skip: Container[str | int] = (),
    videos: Path | None = None,
) -> Iterator[dict[str, Any]]:
    """Runs an agent over the episodes, and yields each one's result as it ends.

    A result has the `id`, the `metrics`, and the `end`: success, fall, time_limit, diverged or error.

    Args:
        episodes: A file of JSON Lines or YAML, or `Episode`s or dictionaries.
        agent: A function from one slot's observations and its episode to an action, or a `batched` one.
        slots: The most episodes that each worker runs at once.
        cluster: The Ray workers. By default, all runs in this process.
        skip: The ids of episodes to leave out.
        videos: A folder that gets an .mp4 of each episode.
    """
    listed = episodes if isinstance(episodes, EpisodeList) else EpisodeList(episodes)
    cluster = cluster or Cluster()
    jobs = (job for job in listed.jobs() if job.episode.id not in skip)
    share = -(-sum(id_ not in skip for id_ in listed.digests) // max(cluster.workers, 1))
    player = _PlayerArguments(
        slots=min(checks.count("slots", slots, 1, MAX_SLOTS), max(share, 1)),
        threads=cluster.threads if cluster.workers else None,
        agent=agent,
        films=videos is not None,
    )
    for result, video in _on_ray(jobs, player, cluster, share) if cluster.workers else _here(jobs, player):
        if videos is not None and video is not None:
            path = videos / _video_name(result["id"])
            storage.write_atomically(path, video)
            result["video"] = str(path)
        yield result


def _video_name(id_: str | int) -> str:
    """A hash tells apart what a file system would not: long ids, 1 and "1", and on macOS a and A."""
    text = str(id_)
    name = quote(text, safe="")
    if len(name) > 100 or text != text.lower() or (isinstance(id_, str) and id_.lstrip("-").isdigit()):
        name = f"{name[:100]}-{hashlib.sha256(repr(id_).encode()).hexdigest()[:8]}"
    return f"{name}.mp4"


def _here(jobs: Iterator[Job], arguments: _PlayerArguments) -> Iterator[Report]:
    held = 0
    with contextlib.closing(Player(*arguments)) as player:
        while (more := list(itertools.islice(jobs, 2 * arguments.slots - held))) or held:
            reports = player.advance(more)
            held += len(more) - len(reports)
            yield from reports


@dataclass(eq=False)
class _Worker:
    actor: Any
    held: dict[str | int, Job] = field(default_factory=dict)
    is_up: bool = False


class _Queue:
    """What is left to hand out: episodes whose worker died, and then those that have not begun."""

    def __init__(self, jobs: Iterator[Job]) -> None:
        self._jobs = jobs
        self._again = deque[Job]()
        self._deaths = Counter[str | int]()
        self._next = next(jobs, None)

    def __bool__(self) -> bool:
        return bool(self._again or self._next)

    def take(self, held: dict[str | int, Job], room: int) -> list[Job]:
        taken: list[Job] = []
        if any(self._runs_alone(job) for job in held.values()):
            return taken
        while self and len(taken) < room:
            if self._again and self._runs_alone(self._again[0]):
                return taken if held or taken else [self._again.popleft()]
            if self._again:
                taken.append(self._again.popleft())
            elif self._next:
                taken.append(self._next)
                self._next = next(self._jobs, None)
        return taken

    def put_back(self, jobs: list[Job]) -> Iterator[Report]:
        """Gives the failures."""
        for job in jobs:
            self._deaths[job.episode.id] += 1
            if self._deaths[job.episode.id] < _DEATHS_IN_COMPANY + DEATHS_ALONE:
                self._again.append(job)
            else:
                yield Report(failure(job, "it keeps killing its worker"))

    def _runs_alone(self, job: Job) -> bool:
        return self._deaths[job.episode.id] >= _DEATHS_IN_COMPANY


def _on_ray(
    jobs: Iterator[Job], arguments: _PlayerArguments, cluster: Cluster, share: int
) -> Iterator[Report]:
    """Each worker has one call under way. A result exists only in the answer to one, so none comes twice.

    No worker holds more than its `share` of all the episodes, or the first to start would take a short list.
    """
    queue = _Queue(jobs)
    busy = dict[Call, _Worker]()
    idle = list[_Worker]()
    false_starts = 0
    if not queue:
        return
    with cluster.connected():

        def add_worker() -> None:
            """It gets no episodes until it has answered: after a node's loss there may be no room for it."""
            worker = _Worker(cluster.spawn(Player, *arguments))
            busy[Call(worker.actor, "advance", [])] = worker

        for _ in range(cluster.workers):
            add_worker()
        while queue or any(worker.held for worker in busy.values()):
            if not any(worker.is_up for worker in busy.values()):
                wait_for_room(*(worker.actor for worker in busy.values()))
            call = first_to_end(busy)
            worker = busy.pop(call)
            try:
                reports = call.answer()
                worker.is_up = True
                false_starts = 0
                for report in reports:
                    del worker.held[report.result["id"]]
                idle.append(worker)
            except WorkerLostError as loss:
                false_starts += not worker.is_up
                if false_starts > _FALSE_STARTS * cluster.workers:
                    raise
                log.warning("A worker was lost (%s). Its %d episodes will run again.", loss, len(worker.held))
                dismiss(worker.actor)
                reports = list(queue.put_back(list(worker.held.values())))
                add_worker()
            for worker in idle[:]:
                more = queue.take(worker.held, min(2 * arguments.slots, share) - len(worker.held))
                worker.held |= {job.episode.id: job for job in more}
                if worker.held:
                    idle.remove(worker)
                    busy[Call(worker.actor, "advance", more, seconds=cluster.deadline)] = worker
            yield from reports
