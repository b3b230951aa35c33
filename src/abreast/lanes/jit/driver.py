"""Loads PTX and launches it, through CUDA's driver. This has not run on a GPU yet."""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from cuda.bindings import driver

from abreast.lanes.jit.warps import WARP

_WARPS_A_PROCESSOR = 16
"""More would not fit in its registers, and would only need scratch memory of their own."""


class Module:
    """In the GPU's primary context, which is the one that torch uses."""

    def __init__(self, ptx: bytes, device: torch.device) -> None:
        properties, self._device = torch.cuda.get_device_properties(device), device
        self.most_warps = _WARPS_A_PROCESSOR * properties.multi_processor_count
        _call("cuInit", 0)
        self.hardware = f"{properties.name}, CUDA {_call('cuDriverGetVersion')}"
        with contextlib.ExitStack() as undo:
            gpu = _call("cuDeviceGet", device.index)
            self._context = _call("cuDevicePrimaryCtxRetain", gpu)
            undo.callback(_call, "cuDevicePrimaryCtxRelease", gpu)
            with self._current():
                module = _call("cuModuleLoadData", ptx + b"\0")
                undo.callback(self._unload, module)
                self._function = _call("cuModuleGetFunction", module, b"run")
            self.close = undo.pop_all().close

    def launch(self, warps: int, arguments: Sequence[int]) -> None:
        """On torch's current stream, without waiting. Each argument is 64 bits wide."""
        values = (ctypes.c_uint64 * len(arguments))(*arguments)
        pointers = (ctypes.c_void_p * len(values))(
            *(ctypes.addressof(values) + 8 * i for i in range(len(values)))
        )
        shape, stream = (warps, 1, 1, WARP, 1, 1), torch.cuda.current_stream(self._device).cuda_stream
        with self._current():
            _call("cuLaunchKernel", self._function, *shape, 0, stream, ctypes.addressof(pointers), 0)

    def _unload(self, module: Any) -> None:
        with self._current():
            _call("cuCtxSynchronize")
            _call("cuModuleUnload", module)

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent")


def _call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(driver, name)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise OSError(f"{name} failed with {status.name}")
    return results[0] if results else None
