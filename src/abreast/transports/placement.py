"""Picks the transport for an engine, a device and a process."""

import logging
import sys
from typing import NamedTuple

import torch

from abreast.engines.contract import DeviceLostError, UnsupportedSceneError
from abreast.engines.registry import load_engine
from abreast.transports.bridge import Bridge
from abreast.transports.contract import Launch, Transport
from abreast.transports.local import LocalTransport
from abreast.transports.remote import RemoteTransport
from abreast.worker.cleanup import WorkerError
from abreast.worker.ipc import Driver

log = logging.getLogger(__name__)


class Placed(NamedTuple):
    """An engine that is running, and the way to reach it."""

    transport: Transport
    is_resident: bool
    """Whether the engine works on the caller's own tensors."""


def place(launch: Launch, device: torch.device, python: str | None, bridge: bool, insist: bool) -> Placed:
    """Starts an engine for a caller whose tensors are on `device`.

    Args:
        launch: The engine and its scene.
        device: Where the caller's view of the arena is.
        python: The Python that runs the engine in a worker, or None for this process.
        bridge: Keep the engine on the host, with an arena of its own.
        insist: If the engine's twin for GPUs cannot run, raise, where the bridge would otherwise be used.
    """
    if python is not None:
        check_workers_can_run()
    if launch.engine.on_cuda and is_gpu(device) and not bridge:
        try:
            twin = launch._replace(engine=load_engine(launch.engine.on_cuda))
            return Placed(_transport(twin, device, python), True)
        except (UnsupportedSceneError, ImportError, OSError, WorkerError) as refusal:
            if insist or isinstance(refusal, DeviceLostError):
                raise
            log.warning("The physics runs on the CPU, over the host bridge: %s", refusal)
    if bridge or (device.type != "cpu" and not launch.engine.on_device):
        return Placed(Bridge(_transport(launch, torch.device("cpu"), python), launch.layout, device), False)
    return Placed(_transport(launch, device, python), launch.engine.on_device)


def check_workers_can_run() -> None:
    """Refuses on Windows, where a process inherits neither a socket nor shared memory by its number."""
    if sys.platform == "win32":
        raise OSError(
            "an engine in a worker, a process of its own, needs Linux or macOS, and this is Windows: "
            'leave out the worker, and use a backend that needs none, such as "lanes" or "mujoco"'
        )


def is_gpu(device: torch.device) -> bool:
    """Whether an engine's twin for GPUs can use this device."""
    return device.type == "cuda"


def _transport(launch: Launch, home: torch.device, python: str | None) -> Transport:
    if python is None:
        return LocalTransport(launch, home)
    driver = ipc_driver(home)
    return RemoteTransport(launch, python, (driver, str(home)) if driver else None)


def ipc_driver(device: torch.device) -> type[Driver] | None:
    """What shares this device's memory with a worker, or None for the CPU, which has shared memory."""
    if device.type == "cpu":
        return None
    from abreast.worker.cuda import CudaDriver

    return CudaDriver
