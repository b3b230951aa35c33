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
    transport: Transport
    is_resident: bool
    """Whether the engine works on the caller's own tensors."""


def place(launch: Launch, device: torch.device, python: str | None, bridge: bool, insist: bool) -> Placed:
    """`python` runs a worker. With `bridge` the engine stays on the host, with an arena of its own.

    It stays there too if its twin for GPUs cannot run, unless the caller does `insist`.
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
    return device.type == "cuda"


def _transport(launch: Launch, home: torch.device, python: str | None) -> Transport:
    if python is None:
        return LocalTransport(launch, home)
    driver = ipc_driver(home)
    return RemoteTransport(launch, python, (driver, str(home)) if driver else None)


def ipc_driver(device: torch.device) -> type[Driver] | None:
    if device.type == "cpu":
        return None
    from abreast.worker.cuda import CudaDriver

    return CudaDriver
