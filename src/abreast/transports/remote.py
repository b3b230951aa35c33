"""The engine runs in a worker, on an arena that both processes see: in shared memory, or on a GPU."""

import importlib.metadata
import logging
import mmap
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from abreast.engines.mujoco import MujocoEngine
from abreast.engines.serial import SerialEngine
from abreast.scene.plain import binary
from abreast.transports.contract import Launch, TransferStats
from abreast.transports.process import Process
from abreast.worker.cleanup import Cleanup
from abreast.worker.ipc import Driver

log = logging.getLogger(__name__)

SHARED_FOLDER = "/dev/shm" if Path("/dev/shm").is_dir() else tempfile.gettempdir()


class RemoteTransport:
    """A `Transport` to an engine in a worker. Only short messages cross, since both see the arena."""

    def __init__(self, launch: Launch, python: str, gpu: tuple[type[Driver], str] | None = None) -> None:
        """`gpu` is a driver and its device, for an arena that lives there."""
        self.stats = TransferStats()
        self._cleanup = Cleanup()
        nbytes = launch.layout.nbytes
        try:
            self._ipc = _Owner(*gpu, nbytes, self._cleanup) if gpu else None
            with _shared_file(0 if gpu else nbytes) as file:
                # The tensor keeps the memory, so it stays readable after `close`.
                self.buffer = (
                    self._ipc.buffer
                    if self._ipc
                    else torch.frombuffer(mmap.mmap(file.fileno(), nbytes), dtype=torch.uint8)
                )
                self.process = Process(python, file.fileno())
            self._cleanup.add(self.process.close)
            self._start(launch, python)
        except BaseException:
            self.close()
            raise

    def step(self, substeps: int, last_input: str) -> float:
        """Waits for the worker to step, and gives the seconds that it took there."""
        return self._call("step", substeps=substeps)[0]["seconds"]

    def set_rows(self, rows: torch.Tensor, fields: Sequence[str], restart: bool) -> None:
        """Has the worker take the arena's reset block, which holds the rows' numbers too."""
        self._call("set_rows", count=len(rows), fields=fields, restart=restart)

    def save(self) -> dict[str, np.ndarray]:
        """The engine's private state, which comes through the socket."""
        return self._call("save")[1]

    def load(self, saved: Mapping[str, np.ndarray]) -> None:
        """Sends the engine what `save` gave."""
        self._call("load", saved)

    def close(self) -> None:
        """Ends the worker. The arena stays readable."""
        self._cleanup.run()

    def _start(self, launch: Launch, python: str) -> None:
        hello, _ = self.process.call(
            "hello", path=[os.fspath(entry) for entry in sys.path] if python == sys.executable else []
        )
        theirs = hello["mujoco"]
        ours = importlib.metadata.version("mujoco")
        if launch.engine.takes == "MjModel" and (theirs != ours or hello["python"] < [3, 11]):
            if launch.engine is not MujocoEngine or theirs is None:
                has = "Python {}.{} and MuJoCo {}".format(*hello["python"], theirs or "not at all")
                raise ValueError(
                    f"this engine needs Python 3.11 and MuJoCo {ours} in its worker, but {python} has {has}"
                )
            log.info("The worker has MuJoCo %s, which it steps one environment at a time.", theirs)
            launch = launch._replace(engine=SerialEngine)
        self._call(
            "start",
            {"binary": binary(launch.model)} if launch.engine.takes == "MjModel" else launch.plain_arrays(),
            engine=_whereabouts(launch.engine),
            layout=launch.layout.to_json(),
            request=launch.request,
            threads=launch.threads,
            ipc=self._ipc and self._ipc.invitation,
        )

    def _call(
        self, verb: str, arrays: Mapping[str, np.ndarray] | None = None, **arguments: Any
    ) -> tuple[dict, dict]:
        if self._ipc is None or self.process.fault:
            return self.process.call(verb, arrays, **arguments)
        self._ipc.driver.record(self._ipc.ready)
        try:
            return self.process.call(verb, arrays, **arguments)
        finally:
            if not self.process.fault:
                self._ipc.driver.wait(self._ipc.done)


class _Owner:
    """The parent's side of CUDA IPC. The memory goes with the last tensor, which is after the worker has."""

    def __init__(self, driver_type: type[Driver], device: str, nbytes: int, cleanup: Cleanup) -> None:
        self.driver = driver = driver_type(device)
        address, memory = driver.allocate(nbytes)
        lease = _Lease()
        weakref.finalize(lease, driver.free, address).atexit = False
        self.buffer = driver.tensor(address, nbytes, lease).zero_()
        self.ready, ready = driver.create_event()
        cleanup.add(driver.destroy_event, self.ready)
        self.done, done = driver.create_event()
        cleanup.add(driver.destroy_event, self.done)
        handles = {"uuid": driver.uuid(), "memory": memory, "ready": ready, "done": done}
        self.invitation = {"driver": _whereabouts(driver_type), "device": device, **handles}


class _Lease:
    """Tensors keep it alive, and the memory is freed as it goes."""


def _whereabouts(class_: type) -> list[str]:
    """What a worker needs to import a class, even where its package is not installed."""
    return [
        class_.__module__,
        class_.__name__,
        sys.modules[class_.__module__.partition(".")[0]].__file__ or "",
    ]


def _shared_file(nbytes: int) -> IO[bytes]:
    """It has no name, so it goes with its last user, however that ends."""
    if (free := shutil.disk_usage(SHARED_FOLDER).free) < nbytes:
        raise MemoryError(
            f"the arena needs {nbytes / 1e6:,.1f} MB of shared memory, and {SHARED_FOLDER} has "
            f"{free / 1e6:,.1f} MB free: use fewer environments, or give it more room (Docker: --shm-size)"
        )
    file = tempfile.TemporaryFile(dir=SHARED_FOLDER)  # noqa: SIM115 (the caller closes it)
    file.truncate(nbytes)
    # Pages that are only promised would crash their first user once the folder has filled up.
    if nbytes and hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, nbytes)
    return file
