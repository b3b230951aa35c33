"""`ipc.Driver` on CUDA's runtime. This has not run on a GPU yet."""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

import torch
from cuda.bindings import runtime

_HANDLE_BYTES = 64
_BLOCK = 2 * 2**20
"""CUDA shares whole blocks of this size, so a smaller allocation would share its neighbours too."""


class CudaDriver:
    """Shares memory and events on one GPU. A call that fails raises `OSError` with CUDA's name for why."""

    def __init__(self, device: str) -> None:
        self._device = torch.device(device)

    def uuid(self) -> str:
        """What tells this GPU from others, whatever its number in each process."""
        return self._call("cudaGetDeviceProperties", self._device.index).uuid.bytes.hex()

    def allocate(self, nbytes: int) -> tuple[int, str]:
        """Memory in whole blocks: its address, and the handle by which another process opens it."""
        address = self._call("cudaMalloc", -(-nbytes // _BLOCK) * _BLOCK)
        try:
            return address, _to_text(self._call("cudaIpcGetMemHandle", address))
        except OSError:
            self.free(address)
            raise

    def free(self, address: int) -> None:
        """Frees what `allocate` gave, once the GPU has finished with it."""
        self._call("cudaDeviceSynchronize")
        self._call("cudaFree", address)

    def open_memory(self, handle: str) -> int:
        """Maps another process's allocation, and gives its address in this one."""
        # The worker's own torch and engine are to use this GPU too.
        torch.cuda.set_device(self._device)
        filled = _from_text(runtime.cudaIpcMemHandle_t(), handle)
        return self._call("cudaIpcOpenMemHandle", filled, runtime.cudaIpcMemLazyEnablePeerAccess)

    def close_memory(self, address: int) -> None:
        """Unmaps what `open_memory` gave."""
        self._call("cudaIpcCloseMemHandle", address)

    def tensor(self, address: int, nbytes: int, owner: object) -> torch.Tensor:
        """A view of the bytes at `address`, which keeps `owner` alive."""
        # Torch holds on to the object that it takes the interface from.
        interface = {"shape": (nbytes,), "typestr": "|u1", "data": (address, False), "version": 2}
        return torch.as_tensor(
            SimpleNamespace(__cuda_array_interface__=interface, owner=owner), device=self._device
        )

    def create_event(self) -> tuple[int, str]:
        """A new event, and the handle by which another process opens it."""
        event = self._call(
            "cudaEventCreateWithFlags", runtime.cudaEventDisableTiming | runtime.cudaEventInterprocess
        )
        return int(event), _to_text(self._call("cudaIpcGetEventHandle", event))

    def open_event(self, handle: str) -> int:
        """Another process's event, by its handle."""
        return int(self._call("cudaIpcOpenEventHandle", _from_text(runtime.cudaIpcEventHandle_t(), handle)))

    def destroy_event(self, event: int) -> None:
        """Lets go of an event that was created or opened."""
        self._call("cudaEventDestroy", event)

    def record(self, event: int) -> None:
        """Has the event happen once the stream's work so far is done."""
        self._call("cudaEventRecord", event, self._stream())

    def wait(self, event: int) -> None:
        """Has the stream's later work wait for the event's latest record."""
        self._call("cudaStreamWaitEvent", self._stream(), event, runtime.cudaEventWaitDefault)

    def synchronise(self) -> None:
        """Blocks this process until the stream's work is done."""
        self._call("cudaStreamSynchronize", self._stream())

    def _stream(self) -> int:
        return torch.cuda.current_stream(self._device).cuda_stream

    def _call(self, name: str, *arguments: Any) -> Any:
        """In this GPU's primary context, which is the one that torch uses."""
        with torch.cuda.device(self._device):
            for function, given in (("cudaSetDevice", (self._device.index,)), (name, arguments)):
                status, *results = getattr(runtime, function)(*given)
                if status != runtime.cudaError_t.cudaSuccess:
                    is_old = status == runtime.cudaError_t.cudaErrorInsufficientDriver
                    hint = ': for a driver before 580, pip install "cuda-bindings<13"' * is_old
                    raise OSError(f"{function} failed with {status.name}{hint}")
        return results[0] if results else None


def _to_text(handle: Any) -> str:
    return ctypes.string_at(handle.getPtr(), _HANDLE_BYTES).hex()


def _from_text(handle: Any, text: str) -> Any:
    ctypes.memmove(handle.getPtr(), bytes.fromhex(text), _HANDLE_BYTES)
    return handle
