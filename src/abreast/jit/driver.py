"""Loads PTX and launches it, through CUDA's driver. This has not run on a GPU yet."""

import contextlib
import ctypes
import logging
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from cuda.bindings import driver

from abreast.jit.warps import WARP

log = logging.getLogger(__name__)

_WARPS_A_PROCESSOR = 16
"""At 255 registers a thread only half of these fit at once. More would only need more scratch memory."""


class Module:
    """A kernel's PTX, loaded into the GPU's primary context, which is the one that torch uses."""

    def __init__(self, ptx: bytes, device: torch.device) -> None:
        properties = torch.cuda.get_device_properties(device)
        self._device = device
        self.most_warps = _WARPS_A_PROCESSOR * properties.multi_processor_count
        self._most_threads = properties.max_threads_per_multi_processor * properties.multi_processor_count
        _call("cuInit", 0)
        self.hardware = f"{properties.name}, CUDA {_call('cuDriverGetVersion')}"
        with contextlib.ExitStack() as undo:
            gpu = _call("cuDeviceGet", device.index)
            self._context = _call("cuDevicePrimaryCtxRetain", gpu)
            undo.callback(_call, "cuDevicePrimaryCtxRelease", gpu)
            with _current(self._context):
                module = _call("cuModuleLoadData", ptx + b"\0")
                undo.callback(_unload, self._context, module)
                self._function = _call("cuModuleGetFunction", module, b"run")
            self.close = weakref.finalize(self, undo.pop_all().close)
        self.close.atexit = False

    def reserve_stack(self) -> None:
        """Takes the memory for the kernel's stack, which the first launch would otherwise fail for want of.

        The driver keeps a stack for every thread that the GPU can hold, however few are launched.
        """
        limit = driver.CUlimit.CU_LIMIT_STACK_SIZE
        local_size = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES
        with _current(self._context):
            needed = _call("cuFuncGetAttribute", local_size, self._function)
            if needed <= _call("cuCtxGetLimit", limit):
                return
            gigabytes = needed * self._most_threads / 1e9
            # The driver cannot use what torch keeps in reserve.
            torch.cuda.empty_cache()
            try:
                _call("cuCtxSetLimit", limit, needed)
            except OSError as error:
                free = torch.cuda.mem_get_info(self._device)[0] / 1e9
                raise OSError(
                    f"the kernel's stack needs {gigabytes:.1f} GB, and {free:.1f} GB are free ({error})"
                ) from None
        log.info("The kernel's stack takes %.1f GB of %s.", gigabytes, self._device)

    def launch(self, warps: int, arguments: Sequence[int]) -> None:
        """Starts the kernel on torch's current stream, without waiting. Each argument is 64 bits wide."""
        values = (ctypes.c_uint64 * len(arguments))(*arguments)
        pointers = (ctypes.c_void_p * len(values))(
            *(ctypes.addressof(values) + 8 * i for i in range(len(values)))
        )
        shape = warps, 1, 1, WARP, 1, 1
        stream = torch.cuda.current_stream(self._device).cuda_stream
        with _current(self._context):
            _call("cuLaunchKernel", self._function, *shape, 0, stream, ctypes.addressof(pointers), 0)


def _unload(context: Any, module: Any) -> None:
    with _current(context):
        _call("cuCtxSynchronize")
        _call("cuModuleUnload", module)


@contextlib.contextmanager
def _current(context: Any) -> Iterator[None]:
    _call("cuCtxPushCurrent", context)
    try:
        yield
    finally:
        _call("cuCtxPopCurrent")


def _call(name: str, *arguments: Any) -> Any:
    try:
        status, *results = getattr(driver, name)(*arguments)
    except RuntimeError as error:
        raise OSError(f"CUDA's driver is not there: {str(error).partition(chr(10))[0]}") from error
    if status != driver.CUresult.CUDA_SUCCESS:
        raise OSError(f"{name} failed with {status.name}")
    return results[0] if results else None
