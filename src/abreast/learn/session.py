"""Trains into a run folder, and never loses what it has learned."""

import signal
import time
from collections.abc import Callable

from torch.utils.tensorboard import SummaryWriter

from abreast import interrupts, storage
from abreast.learn import checkpoint
from abreast.learn.distributed import DistributedTrainer
from abreast.learn.trainer import Trainer
from abreast.policy import Run

SAVE_SECONDS = 5


def train(
    trainer: Trainer | DistributedTrainer,
    run: Run,
    iterations: int,
    report: Callable[[dict[str, float]], None],
) -> None:
    """Carries on from the run's checkpoint, if it has one, up to `iterations` in all.

    Ctrl-C or SIGTERM lets the iteration finish, saves, and then raises `KeyboardInterrupt`.
    """
    path = run.folder / checkpoint.FILE

    def save() -> float:
        checkpoint.write(path, trainer.state())
        run.save_policy(trainer.policy())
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
        run.save_iterations(iterations)
        # Points past the checkpoint, from a run that was killed, are dropped from the curves.
        with SummaryWriter(run.folder / "tensorboard", purge_step=trainer.steps + 1) as curves:
            saved = save()
            while trainer.iteration < iterations and not interrupted.is_set():
                point = trainer.iterate()
                for name, value in point.items():
                    curves.add_scalar(name, value, trainer.steps)
                report(point)
                if time.monotonic() - saved > SAVE_SECONDS:
                    saved = save()
            save()
    if interrupted.is_set():
        raise KeyboardInterrupt
