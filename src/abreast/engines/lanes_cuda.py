"""Lanes with its state on a GPU, where no call waits. This has not run on a GPU yet.

On CPU tensors it runs the same program one thread at a time, which is how it is tested.
"""

import contextlib
import hashlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
import torch

from abreast.arena import Arena, Request, initial_activation, initial_state, nominal, plan
from abreast.engines.contract import DeviceLostError, Engine, UnsupportedSceneError
from abreast.engines.device_rows import DeviceRows, set_rows
from abreast.engines.lanes import LanesEngine, tell_if_precise, warn_if_cut_short, with_demand
from abreast.engines.lanes_inline import InlineLanes
from abreast.engines.trial import difference
from abreast.jit.cache import cache_folder, cached
from abreast.jit.warp_kernel import WarpKernel, target_for
from abreast.lanes import precision
from abreast.lanes.build import step_kernel
from abreast.lanes.core.params import ParamLayout
from abreast.lanes.program import Arrays, FlagArrays, private_columns, private_dtype

log = logging.getLogger(__name__)

_TRIAL_ENVS = 72
"""Two warps and a part of one."""
_PASSED = b"passed"


class CudaLanesEngine(Engine):
    """Runs the kernel of lanes with a GPU thread for each row, once it has passed a trial against the CPU."""

    on_device = bit_exact = True

    def __init__(
        self,
        model: mujoco.MjModel,
        request: Request,
        arena: Any,
        threads: int,
        kernel: WarpKernel | None = None,
    ) -> None:
        self._arena, device = arena, arena["qpos"].device
        self._kernel = kernel or _trusted_kernel(model, request, device, threads, arena.num_envs)
        self._state = {}
        for name, columns in private_columns(model, request).items():
            # Column by column, so that a warp's threads read side by side.
            dtype = getattr(torch, private_dtype(name, request))
            self._state[name] = torch.zeros(columns, arena.num_envs, dtype=dtype, device=device).T
        self._model = model
        self._request = request
        self._flags = FlagArrays(arena["diverged"], *(torch.zeros_like(arena["diverged"]) for _ in range(3)))
        self._arrays = [*({**arena, **self._state}[name] for name in Arrays._fields), *self._flags]
        self._params = ParamLayout(model, request.params).views(self._state["params"])
        for name, values in self._params.items():
            values.copy_(torch.tensor(nominal(model, name)))
        initial = initial_state(model) | {"activation": initial_activation(model)}
        self._initial = {name: torch.tensor(values, device=device) for name, values in initial.items()}
        self._watches_demand = request.precision == "single" and precision.varies_by_row(
            model, request.params
        )
        self._largest_demand = torch.zeros(1, pin_memory=device.type == "cuda")

    unsupported = staticmethod(LanesEngine.unsupported)

    def step(self, substeps: int) -> None:
        """Launches the kernel on the rows that are not paused, and does not wait for it."""
        self.run_where(~self._arena["paused"], substeps)

    def set_rows(self, count: int, fields: Sequence[str], restart: bool) -> None:
        """Takes the reset rows by mask, and runs the kernel for no substeps to report them."""
        arena = self._arena
        state = self._state
        rows = DeviceRows(self._arena, count, fields, self._initial)
        for name, values in rows.state.items():
            set_rows(state["position" if name == "qpos" else "velocity"], rows.chosen, values)
        for name, values in rows.params.items():
            set_rows(self._params[name], rows.chosen & ~rows.bad, values)
            arena[name].copy_(self._params[name])
        if restart:
            for name in ("warmstart", "diverged", "activation"):
                set_rows(state[name], rows.chosen, self._initial.get(name, 0.0))
        set_rows(state["diverged"], rows.bad, 1.0)
        self._flags.is_restarted.copy_(rows.chosen & restart)
        self.run_where(rows.chosen, 0)

    def inline(self, arena: Arena) -> InlineLanes:
        """The engine for other kernels to drive."""
        return InlineLanes(self._model, self._request, arena, self._state, self._flags, self)

    def save(self) -> dict[str, np.ndarray]:
        """A copy on the host of the kernel's private state."""
        return {name: values.cpu().numpy().copy() for name, values in self._state.items()}

    def load(self, saved: Mapping[str, np.ndarray]) -> None:
        """Copies a saved state back to the device."""
        for name, values in self._state.items():
            values.copy_(torch.tensor(with_demand(saved)[name]))

    def close(self) -> None:
        """Unloads the kernel."""
        self._kernel.close()

    def run_where(self, mask: torch.Tensor, substeps: int) -> None:
        """Launches the kernel on the rows of a mask."""
        self._kernel(self._arrays, mask, substeps)
        if self._watches_demand:
            self._watch_demand()

    def _watch_demand(self) -> None:
        """Warns once of rows that need double precision. Nothing waits, so that may be a few calls late."""
        self._largest_demand.copy_(self._state["demand"].amax(0), non_blocking=True)
        if self._largest_demand.numpy()[0] > 1:
            self._watches_demand = False
            log.warning(
                "The masses or distances in some environments are too far apart for float32, so their "
                "results on this device will be off. With bridge=True (--bridge) they get double precision."
            )


def _trusted_kernel(
    model: mujoco.MjModel, request: Request, device: torch.device, threads: int, num_envs: int
) -> WarpKernel:
    """At its first use on a kind of GPU and driver, a kernel must take some steps as the CPU's does.

    It takes its memory here too, while the caller can still fall back to the CPU.
    """

    def refusal(cause: object) -> UnsupportedSceneError:
        return UnsupportedSceneError(
            f"lanes cannot run this scene on {device}: {cause}. Its physics runs on the CPU with the backend "
            "auto, or with bridge=True (--bridge)."
        )

    def trial() -> bytes:
        """Gives the verdict to keep. A fault is kept, since only the next process can act on it."""
        try:
            compare()
        except (OSError, RuntimeError) as error:
            if _is_usable(device):
                raise
            return _first_line(error).encode()
        return _PASSED

    def compare() -> None:
        log.info("Checking this scene's kernel on %s against the CPU's.", kernel.module.hardware)
        kernel.reserve(_TRIAL_ENVS)
        layout = plan(model, request, _TRIAL_ENVS)
        ours, theirs = (
            Arena(layout, torch.zeros(layout.nbytes, dtype=torch.uint8, device=d)) for d in (device, "cpu")
        )
        reference = LanesEngine(model, request, Arena(layout, theirs.buffer.numpy()), threads)
        if found := difference(
            model, (CudaLanesEngine(model, request, ours, 1, kernel), ours), (reference, theirs)
        ):
            raise refusal(f"its {found} from the CPU's")

    warn_if_cut_short(model)
    tell_if_precise(model, request)
    code = step_kernel(model, request, target_for(device))
    with contextlib.ExitStack() as undo:
        try:
            kernel = WarpKernel(code, device)
            undo.callback(_close_quietly, kernel)
            key = hashlib.sha256(code + kernel.module.hardware.encode()).hexdigest()
            verdict = cached(key, trial)
            if verdict == _PASSED:
                kernel.reserve(num_envs)
        # Torch reports CUDA's errors, a lack of memory among them, as RuntimeError.
        except (OSError, RuntimeError) as error:
            raise refusal(_first_line(error)) from error
        if verdict != _PASSED:
            fault = f"its kernel faulted in a trial ({verdict.decode()})"
            if _is_usable(device):
                raise refusal(f"{fault}, as {cache_folder() / key}.kernel records")
            raise DeviceLostError(
                f"lanes cannot run this scene on {device}: {fault}, and CUDA now needs a new process. "
                "Run it again with the backend auto, or with bridge=True (--bridge), for physics on the CPU."
            )
        undo.pop_all()
    return kernel


def _is_usable(device: torch.device) -> bool:
    """After a kernel's fault, every call to CUDA in the process fails."""
    try:
        torch.zeros((), device=device).item()
    except RuntimeError as error:
        return isinstance(error, torch.OutOfMemoryError)
    return True


def _close_quietly(kernel: WarpKernel) -> None:
    """A second error would hide the first."""
    with contextlib.suppress(OSError):
        kernel.close()


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
