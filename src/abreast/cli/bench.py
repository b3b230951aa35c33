"""`abreast bench`."""

import argparse
import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import arg

from abreast import bench, storage
from abreast.bench.report import Report, leaves
from abreast.cli.flags import Backend, Device, NumEnvs, Seed, Threads, parse
from abreast.cli.output import check_can_plot, say, show_table
from abreast.env import Env
from abreast.learn.learner import LearnerName
from abreast.policy import Run
from abreast.sim import usable_cpus
from abreast.tasks import load_task, make

_MODES = {
    "host_return": "Timed until each call returns.",
    "serialized_synchronized": "Synchronised: steps and physics wait for the device, which lowers the rate.",
    "synchronized_blocks": "Timed in blocks, each of which waits for the device.",
}
_FIGURES = (
    "outside_simulation_step_fraction",
    "success_rate",
    "episodes_completed",
    "unfinished_envs",
    "total_wall_time_s",
    "time_to_score_s",
    "peak_ram_gb",
)
"""The single numbers of a report that are printed below its table."""

Out = Annotated[Path | None, arg(help="A JSON file for the report. It may replace only another report.")]
Synchronise = Annotated[
    bool, arg(help="Split each step into physics and the rest. This waits for the device.")
]


def runtime(
    task: str,
    /,
    num_envs: NumEnvs = 1024,
    backend: Backend = "auto",
    device: Device = "cpu",
    threads: Threads = None,
    steps: int = 200,
    warmup: int = 20,
    seed: Seed = 0,
    synchronise: Synchronise = False,
    out: Out = None,
) -> None:
    """Time an environment's steps under seeded random actions.

    Args:
        task: A task's name or file, or gym:ID for one of Gymnasium's environments.
        steps: How many to time.
        warmup: Steps that come first, and are not counted.
    """
    _check_out(out)
    if task.startswith("gym:"):
        env = _gymnasium_env(task.removeprefix("gym:"), num_envs)
    else:
        env = make(task, num_envs, backend, device, seed, threads)
    with contextlib.closing(env):
        _conclude(bench.runtime(env, steps, warmup, seed, synchronise, name=task), out)


def startup(
    task: str,
    /,
    num_envs: NumEnvs = 1024,
    backend: Backend = "auto",
    device: Device = "cpu",
    threads: Threads = None,
    repeats: int = 3,
    out: Out = None,
) -> None:
    """Time a task's start in a new process: with an empty kernel cache, and then with a full one.

    Args:
        task: A task's name or file.
        repeats: Starts with a full cache.
    """
    _check_out(out)
    _conclude(bench.startup(task, num_envs, repeats, backend=backend, device=device, threads=threads), out)


def play(
    run: Path,
    /,
    num_envs: NumEnvs = 1024,
    backend: Backend = "auto",
    device: Device = "cpu",
    threads: Threads = None,
    episodes: int = 1,
    steps: int = 10_000,
    seed: Seed = 0,
    synchronise: Synchronise = False,
    out: Out = None,
) -> None:
    """Time a trained policy and its environment, and judge its completed episodes.

    Args:
        run: A folder that `abreast train` made, or go2-walk for the policy that comes with Abreast.
        episodes: How many in each environment.
        steps: The most to take.
    """
    _check_out(out)
    opened = Run.open(run)
    with opened.make_env(num_envs, backend=backend, device=device, threads=threads) as env:
        policy = opened.policy().to(env.device)
        if env.task.curricula:
            say("These episodes start at the curriculum's initial level. abreast eval judges each level.")
        report = bench.play(env, policy, episodes, steps, seed=seed, synchronise=synchronise, name=str(run))
    _conclude(report, out)


def train(
    task: str,
    /,
    num_envs: int | None = None,
    backend: Backend = "auto",
    device: Device = "cpu",
    threads: Threads = None,
    iterations: int | None = None,
    seed: Seed = 0,
    score: float | None = None,
    curve: str = "step/reward",
    lower_is_better: bool = False,
    learner: LearnerName = "compiled",
    out: Out = None,
) -> None:
    """Time a task's training with its own recipe. No policy is kept.

    Args:
        task: A task's name or file.
        num_envs: By default, the recipe's.
        iterations: By default, the recipe's.
        score: Also report how long the curve takes to reach this.
        curve: Such as episode/success or metrics/speed_error.
        lower_is_better: The curve must fall to the score.
        learner: Abreast's own PPO, or RSL-RL's. SAC and CUDA always use RSL-RL.
    """
    _check_out(out)
    built = load_task(task)
    changes = {"num_envs": num_envs, "iterations": iterations}
    given: dict[str, Any] = {name: value for name, value in changes.items() if value is not None}
    recipe = dataclasses.replace(built.recipe, **given)
    with Env(built, recipe.num_envs, backend, device, seed, threads) as env:
        _conclude(bench.train(env, recipe, seed, score, curve, lower_is_better, task, learner), out)


def physics(
    scene: str,
    /,
    num_envs: NumEnvs = 1024,
    backend: tuple[str, ...] = ("lanes",),
    device: Device = "cpu",
    threads: Threads = None,
    steps: int = 25,
    blocks: int = 5,
    out: Out = None,
) -> None:
    """Time engines on a scene, under the same random controls and a converged solver.

    Args:
        scene: An MJCF or URDF file, menagerie:NAME, or a built-in robot: go2, g1 or panda.
        backend: The engines to set beside mujoco.
        steps: Control steps in a block.
        blocks: How often the engines take turns.
    """
    _check_out(out)
    report = bench.physics(scene, [*backend, "mujoco"], num_envs, threads, steps, blocks, device)
    rates = {name: engine["physics_step_fps"]["mean"] for name, engine in report["engines"].items()}
    _conclude(report, out)
    for name, reasons in report["refused"].items():
        say(f"{name} does not cover: {'; '.join(reasons)}")
    ratios = (f"{name} {rate / rates['mujoco']:.3g}x" for name, rate in rates.items())
    say(f"Against mujoco: {', '.join(ratios)}")


def sweep(
    subject: str,
    /,
    num_envs: tuple[int, ...] = (16, 64, 256, 1024, 4096),
    backend: tuple[str, ...] = ("lanes", "mujoco"),
    device: Device = "cpu",
    threads: tuple[int, ...] | None = None,
    steps: int = 25,
    plot: Path = Path("sweep.png"),
    out: Out = None,
) -> None:
    """Time a task or a scene at several batch sizes and thread counts, and draw a plot.

    Args:
        subject: A task, for its whole steps, or a scene, for its physics.
        num_envs: The batch sizes.
        backend: The physics engines.
        steps: How many to time at each point.
        threads: By default, one and every CPU that this process may use.
        plot: A PNG, SVG or PDF file to draw.
    """
    _check_out(out)
    check_can_plot(plot)
    report = bench.sweep(subject, num_envs, threads or sorted({1, usable_cpus()}), backend, steps, device)
    _conclude(report, out)
    bench.plot(report, plot)
    say(f"The plot is {plot}.")


def compare(first: Path, second: Path, /) -> None:
    """Show the second report's figures over the first's, with their noise."""
    ratios, differences = bench.compare(bench.read_report(first), bench.read_report(second))
    rows = []
    for name, (a, b, ratio, noise) in ratios.items():
        verdict = "one sample" if noise is None else f"± {noise:.2g}"
        if noise is not None and abs(ratio - 1) <= noise:
            verdict += ", within noise"
        rows.append((_short(name), _number(a), _number(b), f"{ratio:.3g}", verdict))
    show_table(["", "first", "second", "second / first", "95% noise"], rows)
    for name, (a, b) in differences.items():
        say(f"{name} differs: {a} and {b}")


def _check_out(out: Path | None) -> None:
    if out is not None:
        storage.check_suffix(out, ".json")
        if out.expanduser().exists():
            bench.read_report(out)


def _gymnasium_env(name: str, count: int) -> Any:
    import gymnasium

    try:
        return gymnasium.make_vec(name, count)
    except gymnasium.error.Error as error:
        raise ValueError(str(error)) from None


def _conclude(report: Report, out: Path | None) -> None:
    """Prints a report, and stores it if asked to."""
    facts = dict(leaves(report))
    by_name = {name.rpartition(".")[2]: value for name, value in facts.items()}
    shown = ("num_envs", "threads", "substeps", "instruction_set") if report["kind"] != "sweep" else ()
    say(
        ", ".join(
            [report["run"]["task"], *(f"{name} {by_name[name]}" for name in shown if by_name.get(name))]
        )
    )
    say(_MODES.get(by_name.get("measurement_mode", ""), "") + "\n")
    columns = ("mean", "std", "p50", "p99", "peak")
    spreads = {name: figure for name, figure in facts.items() if isinstance(figure, dict)}
    show_table(["", *columns], [(_short(n), *(_number(x[c]) for c in columns)) for n, x in spreads.items()])
    for name in _FIGURES:
        if by_name.get(name) is not None:
            say(f"{name}: {_number(by_name[name])}")
    if by_name.get("score") is not None and by_name["time_to_score_s"] is None:
        say(f"{by_name['curve']} never reached {by_name['score']:g}.")
    if out is not None:
        bench.write_report(out, report)


def _short(name: str) -> str:
    grouping = ("runtime", "environment_step_timing", "engines", "points")
    return " ".join(part for part in name.split(".") if part not in grouping)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def main(arguments: list[str]) -> None:
    """Runs the command."""
    commands: list[Callable[..., None]] = [runtime, startup, play, train, physics, sweep, compare]
    parser = argparse.ArgumentParser("abreast bench", description="Measure speed.")
    choices = parser.add_subparsers(required=True, metavar="WHAT")
    for command in commands:
        summary = (command.__doc__ or "").partition("\n")[0]
        choices.add_parser(command.__name__, help=summary).set_defaults(run=command)
    chosen = parser.parse_args(arguments[:1] or ["--help"]).run
    parse(chosen, f"bench {chosen.__name__}", arguments[1:])
