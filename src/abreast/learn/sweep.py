"""Trains many runs at once on Ray: a worker takes a whole run, and sends its folder back as it goes.

The workers need no access to this machine's files, since a run holds all that it is made from.
"""

import contextlib
import logging
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from abreast import storage
from abreast.cluster import Call, Cluster, WorkerLostError, dismiss, first_to_end, wait_for_room
from abreast.learn import checkpoint
from abreast.learn.learner import LearnerName
from abreast.learn.session import train
from abreast.learn.teaching import teacher_of
from abreast.learn.trainer import Trainer
from abreast.policy import Run

log = logging.getLogger(__name__)

SLICE_SECONDS = 30
"""How much training is lost, at most, if a worker is."""
_RESTARTS = 3
"""Of one run, with no progress in between."""

Files = dict[str, bytes]
"""By their paths within a run's folder."""
Job = tuple[Run, int, LearnerName]
"""A run, the iterations that it is to reach, and its learner."""


class _Worker:
    """Trains one run in a folder of its own."""

    def __init__(
        self, files: Files, folders: list[str], learner: LearnerName, options: dict[str, Any]
    ) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        folder = Path(self._scratch.name)
        for name in folders:
            (folder / name).mkdir(parents=True, exist_ok=True)
        _write(folder, files)
        self._sent = files
        self._run = run = Run.open(folder)
        env = run.make_env(run.recipe.num_envs, seed=run.facts["seed"], **options)
        self._trainer = Trainer(env, run.recipe, run.facts["seed"], learner=learner, teacher=teacher_of(run))
        if self._trainer.learner == "compiled":
            torch.set_num_threads(1)

    def advance(self, iterations: int, every: int, seconds: float) -> tuple[int, Files]:
        """Trains for about so long. Gives the iteration that it has got to, and the files that changed."""
        end = time.monotonic() + seconds
        train(self._trainer, self._run, iterations, lambda _: None, every, lambda: time.monotonic() > end)
        before, self._sent = self._sent, _read(self._run.folder)
        return self._trainer.iteration, {name: x for name, x in self._sent.items() if before.get(name) != x}

    def close(self) -> None:
        self._scratch.cleanup()


def train_apart(
    cluster: Cluster,
    jobs: Sequence[Job],
    report: Callable[[Run, int, int], None],
    checkpoint_every: int = 0,
    **options: Any,
) -> dict[Path, Exception]:
    """Trains each run up to its iterations, on a connected cluster. `options` are `Env`'s.

    `report` is told of each run's iterations so far, and in all. Gives why any run has failed.
    """
    waiting = list(jobs)
    running: dict[Call, tuple[Any, Job]] = {}
    losses: dict[Path, int] = {}
    failures: dict[Path, Exception] = {}

    def go_on(actor: Any, job: Job) -> None:
        _, iterations, _ = job
        seconds = SLICE_SECONDS + cluster.deadline
        call = Call(actor, "advance", iterations, checkpoint_every, SLICE_SECONDS, seconds=seconds)
        running[call] = actor, job

    with contextlib.ExitStack() as stack:
        for run, *_ in jobs:
            stack.enter_context(storage.sole_writer(run.folder / ".lock", run.folder))
        while waiting or running:
            while waiting and len(running) < cluster.workers:
                run, _, learner = job = waiting.pop(0)
                folders = [x.relative_to(run.folder).as_posix() for x in run.folder.rglob("*") if x.is_dir()]
                own = options | {"threads": cluster.threads}
                actor = cluster.spawn(_Worker, _read(run.folder), folders, learner, own)
                stack.callback(dismiss, actor)
                wait_for_room(actor)
                go_on(actor, job)
            call = first_to_end(running)
            actor, job = running.pop(call)
            run, iterations, _ = job
            try:
                reached, files = call.answer()
                _write(run.folder, files)
                losses[run.folder] = 0
                report(run, reached, iterations)
                if reached < iterations:
                    go_on(actor, job)
                    continue
                Call(actor, "close", seconds=cluster.deadline).answer()
            except WorkerLostError as loss:
                losses[run.folder] = losses.get(run.folder, 0) + 1
                if losses[run.folder] > _RESTARTS:
                    raise
                log.warning("The worker of %s was lost (%s). Another goes on with it.", run.folder, loss)
                waiting.insert(0, job)
            except ValueError as error:
                failures[run.folder] = error
            dismiss(actor)
    return failures


def _read(folder: Path) -> Files:
    files = (x for x in folder.rglob("*") if x.is_file() and not x.name.startswith("."))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def _write(folder: Path, files: Files) -> None:
    """A run with a policy and no checkpoint could not go on, so that comes first."""
    for name in sorted(files, key=lambda name: name != checkpoint.FILE):
        storage.write_atomically(folder / name, files[name])
