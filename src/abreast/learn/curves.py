"""A run's curves, as TensorBoard reads them."""

import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from abreast import storage


class Curves:
    """Writes in the caller's thread. `SummaryWriter` has a thread of its own, which dies on a full disk."""

    def __init__(self, folder: Path, first_step: int) -> None:
        """Starts a file in `folder`, and drops the points from `first_step` on that a killed run left."""
        folder.mkdir(exist_ok=True)
        # TensorBoard reads the files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        self._path = folder / f"events.out.tfevents.{seconds}.{nanoseconds:09}.{uuid.uuid4().hex[:8]}"
        self._append(file_version="brain.Event:2")
        self._append(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def add(self, point: Mapping[str, float], step: int) -> None:
        """Adds a value to each of the named curves."""
        values = [Summary.Value(tag=name, simple_value=value) for name, value in point.items()]
        self._append(step=step, summary=Summary(value=values))

    def _append(self, **fields: Any) -> None:
        with storage.writing(self._path), self._path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
