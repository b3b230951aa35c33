"""Runs a program of the CUDA target on torch tensors: on their GPU, or else one thread at a time."""

import ctypes
import importlib.util
from collections.abc import Sequence

import torch
from torch import Tensor

from abreast.jit.codegen import load
from abreast.jit.warps import WARP, WarpTarget, split

_MOST_SCRATCH_BYTES = 2**31


def target_for(device: torch.device) -> WarpTarget:
    """The CUDA target for a GPU, and its emulation for any other device."""
    return WarpTarget.cuda() if device.type == "cuda" else WarpTarget.emulated()


def obstacle_on(device: torch.device) -> str | None:
    """Why no kernel can run on a device, if none can."""
    if device.type == "cpu":
        return None
    if device.type != "cuda":
        return f"there is no compiler for {device}"
    if not (importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings")):
        return 'kernels for CUDA need pip install "abreast[cuda]"'
    return "this GPU is older than Turing" if torch.cuda.get_device_capability(device) < (7, 5) else None


class WarpKernel:
    """What a `WarpTarget` compiled, loaded on `device`, with its scratch memory."""

    def __init__(self, compiled: bytes, device: torch.device) -> None:
        self._scratch_bytes, code = split(compiled)
        if device.type == "cuda":
            from abreast.jit.driver import Module

            self.module: Module | _Emulation = Module(code, device)
        else:
            self.module = _Emulation(code)
        self._scratch = torch.zeros(0, dtype=torch.uint8, device=device)

    def reserve(self, rows: int) -> None:
        """Takes all the memory that a call with this many rows needs, or raises why it cannot."""
        self.module.reserve_stack()
        self._warps_with_scratch(rows)

    def __call__(self, arrays: Sequence[Tensor], wanted: Tensor, argument: int) -> None:
        """For the rows of the mask `wanted`. It neither waits for the GPU nor copies anything."""
        if warps := self._warps_with_scratch(len(wanted)):
            fixed = (wanted.data_ptr(), len(wanted), argument, self._scratch.data_ptr())
            self.module.launch(warps, [*fixed, *(array.data_ptr() for array in arrays)])

    def close(self) -> None:
        """Unloads the code."""
        self.module.close()

    def _warps_with_scratch(self, rows: int) -> int:
        """How many warps to launch for this many rows. Each has its scratch memory afterwards."""
        affordable = max(1, _MOST_SCRATCH_BYTES // max(1, self._scratch_bytes))
        warps = min(-(-rows // WARP), self.module.most_warps, affordable)
        if len(self._scratch) < warps * self._scratch_bytes:
            self._scratch = self._scratch.new_zeros(warps * self._scratch_bytes)
        return warps


class BoundWarpKernel:
    """A `WarpKernel` together with its arrays, which makes it run as a `Kernel` does."""

    def __init__(self, kernel: WarpKernel, arrays: Sequence[Tensor]) -> None:
        self._kernel = kernel
        self._arrays = arrays

    def run_where(self, mask: Tensor, argument: int) -> None:
        """Launches the program for the rows of a mask."""
        self._kernel(self._arrays, mask, argument)

    def close(self) -> None:
        """Unloads the code."""
        self._kernel.close()


class _Emulation:
    most_warps = 2
    hardware = "the CPU"

    def __init__(self, code: bytes) -> None:
        self._library = load(code, WarpTarget.emulated())
        self._become = ctypes.CFUNCTYPE(None, *[ctypes.c_int32] * 3)(
            self._library.get_function_address("become")
        )

    def reserve_stack(self) -> None:
        pass

    def launch(self, warps: int, arguments: Sequence[int]) -> None:
        run = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * len(arguments))(
            self._library.get_function_address("run")
        )
        for thread in range(warps * WARP):
            self._become(thread % WARP, thread // WARP, warps)
            run(*arguments)

    def close(self) -> None:
        pass
