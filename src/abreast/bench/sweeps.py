"""Speed over batch sizes and threads, and a plot of it."""

import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from abreast import storage
from abreast.bench.engines import physics
from abreast.bench.report import Report, new_report
from abreast.bench.stepping import runtime
from abreast.tasks.registry import is_task_file, make, task_entries


def sweep(
    subject: str,
    num_envs: Sequence[int],
    threads: Sequence[int],
    backends: Sequence[str] = ("lanes", "mujoco"),
    steps: int = 25,
    device: str = "cpu",
) -> Report:
    """Measures steps a second for each engine, number of environments and of threads, and gives a report.

    `subject` is a task, whose whole steps are timed, or a scene, whose physics is.
    """
    if not (len(num_envs) and len(threads) and len(backends)):
        raise ValueError("a sweep needs at least one each of num_envs, threads and backends")
    points = {}
    is_task = is_task_file(subject) or subject in task_entries()
    for count, own_threads in itertools.product(num_envs, threads):
        if is_task:
            figures = {}
            for backend in backends:
                with make(subject, count, backend, device, threads=own_threads) as env:
                    report = runtime(env, steps)
                figures[backend] = {**report["runtime"]["environment_step_timing"], **report["run"]}
        else:
            figures = physics(subject, backends, count, own_threads, steps, 3, device)["engines"]
        for backend, own in figures.items():
            kept = {name: own[name] for name in ("config", "environment_step_fps", "physics_step_fps")}
            points[f"{backend}/{own_threads}/{count}"] = {"num_envs": count, **kept}
    mode = "host_return" if is_task else "synchronized_blocks"
    return new_report("sweep", {"task": subject, "config": {"measurement_mode": mode}}, points=points)


def plot(report: Report, path: str | os.PathLike[str]) -> None:
    """Draws a report from `sweep` into a file, whose suffix picks the kind of picture."""
    from matplotlib.figure import Figure

    lines = defaultdict(list)
    for point in report["points"].values():
        config = point["config"]
        lines[config["physics_backend"], config["threads"]].append(
            (point["num_envs"], point["physics_step_fps"]["mean"])
        )
    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    backends = list(dict.fromkeys(backend for backend, _ in lines))
    styles = dict(
        zip(sorted({count for _, count in lines}, reverse=True), itertools.cycle(["-", "--", ":", "-."]))
    )
    for (backend, count), line in sorted(lines.items()):
        label = f"{backend}, {count} thread{'s' * (count > 1)}"
        colour = f"C{backends.index(backend)}"
        axes.loglog(*zip(*sorted(line), strict=True), styles[count], color=colour, marker="o", label=label)
    sizes = sorted({point["num_envs"] for point in report["points"].values()})
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.set_xticks([], minor=True)
    axes.set(xlabel="environments", ylabel="physics steps a second")
    axes.set_title(
        f"{Path(report['run']['task']).name} on {report['hardware']['instruction_set']}", parse_math=False
    )
    axes.grid(alpha=0.3, which="both")
    figure.legend(loc="outside right center", frameon=False)
    with storage.new_file(Path(path).expanduser()) as partial:
        figure.savefig(partial, dpi=120)
