"""What every report holds. Where Isaac Lab's benchmarks have a name for a field, it is theirs."""

import datetime
import os
import platform
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypedDict

import msgspec
import mujoco
import numpy as np
import torch
from numpy.typing import ArrayLike

from abreast import __version__, storage
from abreast.jit.codegen import Target
from abreast.scene.names import word
from abreast.sim import Sim, usable_cpus
from abreast.sim.checks import total_memory


class _Spread(TypedDict):
    mean: float
    stderr: float | None
    count: int


class _Facts(TypedDict):
    kind: str
    run: dict[str, Any]
    hardware: dict[str, Any]
    versions: dict[str, Any]


FORMAT = storage.Format("benchmark", 1, _Facts)
Report = dict[str, Any]
Spread = dict[str, Any]

_BLOCKS = 10
_INSTRUCTION_SETS = {"+avx512f": "AVX-512", "+avx2": "AVX2", "+avx": "AVX", "+sse2": "SSE2"}


def spread(samples: ArrayLike) -> Spread | None:
    """The mean, deviation, percentiles and peak of some samples, or None if there are none.

    `stderr` is the mean's. It comes from blocks of samples, since a busy machine slows many in a row.
    """
    values = np.asarray(samples, float)
    if not values.size:
        return None
    blocks = [block.mean() for block in np.array_split(values, min(_BLOCKS, len(values)))]
    return {
        "mean": float(values.mean()),
        "std": float(values.std()),
        "stderr": float(np.std(blocks, ddof=1) / len(blocks) ** 0.5) if len(blocks) > 1 else None,
        **{f"p{share}": float(np.percentile(values, share)) for share in (50, 90, 99)},
        "peak": float(values.max()),
        "count": len(values),
    }


def rate(work: float, seconds: ArrayLike) -> Spread | None:
    """The `spread` of `work` a second, if it took each of these times. The mean is all work over all time."""
    times = spread(seconds)
    rates = spread(work / np.asarray(seconds, float))
    if times is None or rates is None:
        return None
    mean = work / times["mean"]
    return rates | {"mean": mean, "stderr": times["stderr"] and mean * times["stderr"] / times["mean"]}


def sim_settings(sim: Sim) -> dict[str, Any]:
    """The engine, device, threads and solver options, which a figure means little without."""
    options = sim.model.opt
    return {
        "physics_backend": sim.backend,
        "device": str(sim.device),
        "threads": sim.threads,
        "timestep": options.timestep,
        "integrator": word(mujoco.mjtIntegrator(options.integrator)),
        "solver": word(mujoco.mjtSolver(options.solver)),
        "cone": word(mujoco.mjtCone(options.cone)),
        **{name: getattr(options, name) for name in ("iterations", "ls_iterations", "tolerance")},
    }


def new_report(kind: str, run: dict[str, Any], **results: Any) -> Report:
    """A report of these results, with the hardware and versions. Make it once the measuring is done.

    The peak memory is that of the process's whole life.
    """
    target = Target.host()
    gpus = range(torch.cuda.device_count())
    features = target.features.split(",")
    return {
        **FORMAT.header,
        "kind": kind,
        "run": {**run, "end_time_utc": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")},
        **results,
        "resources": {
            "peak_ram_gb": _peak_bytes() / 1e9,
            "peak_gpu_mem_gb": torch.cuda.max_memory_allocated() / 1e9
            if torch.cuda.is_initialized()
            else None,
        },
        "hardware": {
            "system": f"{platform.system()} {platform.machine()}",
            "cpu_name": target.cpu,
            "cpu_count": usable_cpus(),
            "instruction_set": next(
                (name for flag, name in _INSTRUCTION_SETS.items() if flag in features), "NEON"
            ),
            "lanes": target.width,
            "torch_threads": torch.get_num_threads(),
            "ram_gb": total_memory() / 1e9,
            "gpu_devices": [torch.cuda.get_device_name(gpu) for gpu in gpus],
        },
        "versions": {
            "python": platform.python_version(),
            "abreast": __version__,
            **{name: version(name) for name in ("mujoco", "llvmlite", "torch", "numpy")},
        },
    }


def _peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def write_report(path: str | os.PathLike[str], report: Report) -> None:
    """Stores a report as JSON. The file appears only once it is whole."""
    FORMAT.write_file(Path(path).expanduser(), report)


def read_report(path: str | os.PathLike[str]) -> Report:
    """What `write_report` stored. A file that is no report raises `ValueError`."""
    report = FORMAT.read_file(path := Path(path).expanduser())
    with storage.parsing(path):
        msgspec.convert([x for _, x in leaves(report) if isinstance(x, dict)], list[_Spread])
    return report


def leaves(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in nested dictionaries, with its dotted name. A mean with its spread is one value."""
    for name, value in tree.items():
        if isinstance(value, dict) and "mean" not in value:
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
