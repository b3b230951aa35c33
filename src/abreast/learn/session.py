"""Trains into a run folder, and never loses what it has learned."""

import os
import signal
import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence

from abreast import interrupts, storage
from abreast.learn import checkpoint, transfer
from abreast.learn.curves import Curves
from abreast.learn.distributed import DistributedTrainer
from abreast.learn.trainer import LearnerDivergedError, Trainer
from abreast.policy import Run
from abreast.policy.checkpoints import Score

SAVE_SECONDS = 5
_SCORED_ITERATIONS = 10


def train(
    trainer: Trainer | DistributedTrainer,
    run: Run,
    iterations: int,
    report: Callable[[dict[str, float]], None],
    checkpoint_every: int = 0,
    should_pause: Callable[[], bool] = lambda: False,
) -> None:
    """Carries on from the run's checkpoint, if any, up to `iterations` in all or until it `should_pause`.

    It keeps a numbered policy every `checkpoint_every` iterations, by default ten in all, and at the end.
    Ctrl-C or SIGTERM lets the iteration finish, saves, and then raises `KeyboardInterrupt`.
    A learner that diverges raises `LearnerDivergedError`, and the last checkpoint stays as it is.
    """
    path = run.folder / checkpoint.FILE
    folder = run.folder.stat()

    def check_folder() -> None:
        """A save must not make half a run in the place of a moved one, or overwrite a new one there."""
        if not ((run.folder / "run.json").is_file() and os.path.samestat(run.folder.stat(), folder)):
            raise FileNotFoundError(
                f"{run.folder} was moved or deleted during training. If it was moved, --resume it there"
            )

    def save() -> float:
        check_folder()
        checkpoint.write(path, trainer.state())
        run.save_policy(trainer.policy(), trainer.iteration * run.recipe.rollout_steps)
        return time.monotonic()

    with (
        storage.sole_writer(run.folder / ".lock", run.folder),
        interrupts.deferred(signal.SIGINT, signal.SIGTERM) as interrupted,
    ):
        for leftover in run.folder.glob(".partial-*.safetensors"):
            leftover.unlink()
        if path.exists():
            state = checkpoint.read(path)
            with storage.parsing(path):
                trainer.load_state(state)
        elif run.has_policy:
            raise FileNotFoundError(f"{path} is missing, and to start over would lose the policy beside it")
        elif (start := run.folder / transfer.FILE).exists():
            networks = checkpoint.read(start)
            trainer.load_state(transfer.applied(networks, trainer.state(), trainer.steps_an_iteration))
        run.save_iterations(max(iterations, trainer.iteration), trainer.learner)
        saved_at = save()
        saved_iteration = trainer.iteration
        curves = Curves(run.folder / "tensorboard", trainer.steps + 1)
        every = checkpoint_every or max(iterations // 10, 1)
        recent: deque[dict[str, float]] = deque(maxlen=_SCORED_ITERATIONS)
        while trainer.iteration < iterations and not interrupted.is_set():
            try:
                point = trainer.iterate()
            except LearnerDivergedError as error:
                kept = f"{run.folder} keeps its checkpoint of iteration {saved_iteration}"
                raise LearnerDivergedError(f"{error}. {kept}") from None
            check_folder()
            try:
                curves.add(point, trainer.steps)
                if "episode/return" in point:
                    recent.append(point)
                if trainer.iteration % every == 0 or trainer.iteration == iterations:
                    run.save_checkpoint(trainer.policy(), trainer.iteration, _score(recent))
                report(point)
            except OSError:
                save()
                raise
            if time.monotonic() - saved_at > SAVE_SECONDS:
                saved_at = save()
                saved_iteration = trainer.iteration
            if should_pause():
                break
        save()
    if interrupted.is_set():
        raise KeyboardInterrupt


def _score(points: Sequence[dict[str, float]]) -> Score:
    """Levels come first, since a harder one gives less return."""
    if not points:
        return ()
    levels = [value // 1 for name, value in points[-1].items() if name.startswith("curriculum/")]
    mean_return = statistics.fmean(point["episode/return"] for point in points)
    if mean_return >= 0:
        return (*levels, mean_return)
    mean_length = statistics.fmean(point["episode/length"] for point in points)
    # Rounded, so that where each step costs the same, all are equal and the latest is the best.
    return (*levels, float(f"{mean_return / mean_length:.4g}"))
