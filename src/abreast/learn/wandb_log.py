"""Sends a run's curves to Weights & Biases, which its own environment variables set up."""

import contextlib
import uuid
from collections.abc import Callable, Iterator, Mapping

from abreast.policy import Run


@contextlib.contextmanager
def wandb_log(project: str | None, run: Run) -> Iterator[Callable[[Mapping[str, float], int], None]]:
    """Gives a function that takes a point and its steps. With no `project`, that does nothing."""
    if project is None:
        yield lambda *_: None
        return
    import wandb

    # The same for a run that is resumed, even elsewhere, and another for a new run in its place.
    (mark := run.folder / "wandb" / "id").parent.mkdir(exist_ok=True)
    if not mark.exists():
        mark.write_text(uuid.uuid4().hex)
    config = {**run.options(), "seed": run.facts["seed"]}
    try:
        session = wandb.init(
            project=project,
            name=str(run.folder),
            id=mark.read_text(),
            resume="allow",
            dir=run.folder,
            config=config,
        )
    except wandb.errors.Error as error:
        raise OSError(
            f"Weights & Biases did not start: {error} (WANDB_MODE=offline needs no account)"
        ) from None
    with session:
        yield lambda point, steps: session.log(dict(point), step=steps)
