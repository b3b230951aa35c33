"""Picks the transport for an engine, a device and a process."""

import torch

from abreast.transports.bridge import Bridge
from abreast.transports.contract import Launch, Transport
from abreast.transports.local import LocalTransport
from abreast.transports.remote import RemoteTransport
from abreast.worker.ipc import Driver


def place(launch: Launch, device: torch.device, python: str | None, bridge: bool) -> Transport:
    """`python` runs a worker. With `bridge` the engine stays on the host, with an arena of its own."""
    is_bridged = bridge or (device.type != "cpu" and not launch.engine.on_device)
    home = torch.device("cpu") if is_bridged else device
    transport: Transport
    if python is None:
        transport = LocalTransport(launch, home)
    else:
        driver = ipc_driver(home)
        transport = RemoteTransport(launch, python, (driver, str(home)) if driver else None)
    return Bridge(transport, launch.layout, device) if is_bridged else transport


def ipc_driver(device: torch.device) -> type[Driver] | None:
    if device.type == "cpu":
        return None
    from abreast.worker.cuda import CudaDriver

    return CudaDriver
