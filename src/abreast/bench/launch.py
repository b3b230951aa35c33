"""How long a task takes to start, in a new process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

import torch

from abreast.bench.report import Report, new_report, sim_settings, spread
from abreast.bench.timing import timed, wait_for
from abreast.env import Env
from abreast.env.timing import Stopwatch
from abreast.fuse import compiler
from abreast.lanes import build
from abreast.scene import load_model
from abreast.sim import checks
from abreast.tasks import load_task

_CHILD = "import time; began = time.perf_counter(); from abreast.bench import launch; launch._measure(began)"


def startup(task: str, num_envs: int = 1024, repeats: int = 3, **options: Any) -> Report:
    """Times a new process from its imports to a task's first step, and gives a report.

    It runs once with an empty kernel cache, and then `repeats` times with what that left. `options` are
    `Env`'s.

    `compile` is not a further phase: it is the part of the last two that went into getting kernels.
    """
    load_task(task)
    with tempfile.TemporaryDirectory() as cache:
        given = json.dumps({"task": task, "num_envs": num_envs, **options})
        cold, *warm = (_launch(given, cache) for _ in range(1 + checks.count("repeats", repeats, 1, 100)))
    phases = {
        label: {name: spread([run["seconds"][name] for run in runs]) for name in cold["seconds"]}
        for label, runs in {"cold": [cold], "cached": warm}.items()
    }
    return new_report(
        "startup", {"task": task, "num_envs": num_envs, "config": cold["config"]}, startup_time_s=phases
    )


def _launch(given: str, cache: str) -> dict[str, Any]:
    environment = {**os.environ, "ABREAST_CACHE": cache}
    done = subprocess.run(
        [sys.executable, "-c", _CHILD, given], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise ValueError(f"the task did not start: {done.stderr.strip().rpartition(chr(10))[2]}")
    return json.loads(done.stdout.splitlines()[-1])


def _measure(began: float) -> None:
    imports = time.perf_counter() - began
    options = json.loads(sys.argv[1])
    watch = Stopwatch()
    with timed(build, "cached") as of_physics, timed(compiler, "assembled") as of_terms:
        task = load_task(options.pop("task"))
        load_model(task.scene)
        watch.lap("scene")
        with Env(task, **options) as env:
            watch.lap("env_creation")
            env.step(torch.zeros(env.num_envs, env.num_actions))
            wait_for(env.device)
            watch.lap("first_step")
    seconds = {"python_imports": imports, **watch.seconds, "compile": sum(of_physics + of_terms)}
    print(json.dumps({"seconds": seconds, "config": {**sim_settings(env.sim), "substeps": task.substeps}}))
