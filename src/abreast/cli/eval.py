"""`abreast eval`."""

import logging
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from json import dumps
from pathlib import Path
from typing import Any

from abreast import storage
from abreast.cli.flags import (
    Bridge,
    Checkpoint,
    Device,
    Levels,
    NumEnvs,
    Overrides,
    Seed,
    Threads,
    parse_levels,
    parse_overrides,
    subcommand,
)
from abreast.cli.output import say, show_table
from abreast.cli.performances import show_performances
from abreast.cli.stress import plot_outcomes, show_outcomes
from abreast.env import Task
from abreast.learn.levels import levels_to_judge
from abreast.motion import playhead_of
from abreast.policy import Run
from abreast.policy.evaluate import SHARES, Estimate, Evaluation, evaluate_levels
from abreast.policy.performances import performances
from abreast.policy.stress import breaking_points, stress_test
from abreast.tasks import load_task
from abreast.tasks.settings import with_settings

log = logging.getLogger(__name__)

VERSION = 1

_Figures = Mapping[str, Mapping[str, Estimate]]
"""By engine, and then by name."""


@subcommand("eval")
def main(
    run: Path,
    /,
    backend: tuple[str, ...] = ("auto",),
    num_envs: NumEnvs = 128,
    episodes: int = 1,
    task: str | None = None,
    seed: Seed = 1000,
    threads: Threads = None,
    device: Device = "cpu",
    json: bool = False,
    levels: Levels = (),
    bridge: Bridge = False,
    set: Overrides = [],  # noqa: B006
    stress: bool = False,
    trials: int = 16,
    plot: Path | None = None,
    checkpoint: Checkpoint = "latest",
) -> None:
    """Measure a trained policy, over the same number of episodes in each environment.

    A task with a curriculum is judged at each of its levels, and one with motion clips on each of those.

    Args:
        run: A folder that `abreast train` made, or go2-walk for the policy that comes with Abreast.
        backend: One physics engine, or several to set side by side.
        episodes: How many episodes in each environment.
        task: Another task that the policy fits.
        json: Print JSON in place of a table.
        stress: Find where it breaks, on MuJoCo: under latency, low friction, payloads, pushes, weak motors
            and sensor noise.
        trials: With --stress, how many episodes under each condition.
        plot: With --stress, where the plot goes. By default that is stress.png in the run folder.
    """
    opened = Run.open(run, checkpoint)
    built = with_settings(
        opened.with_own_eyes(load_task(task)) if task else opened.task(), parse_overrides(set)
    )
    policy = opened.policy(None if task else built)
    if opened.checkpoint is not None:
        log.info("This is %s.", opened.name)
    if stress:
        unused = {
            "--backend": backend not in (("auto",), ("mujoco",)),
            "--levels": levels,
            "--bridge": bridge,
        }
        unused |= {"--num-envs": num_envs != 128, "--episodes": episodes != 1, "--device": device != "cpu"}
        if flag := next((flag for flag, is_given in unused.items() if is_given), None):
            raise ValueError(
                f"--stress runs --trials episodes of each condition on MuJoCo, and takes no {flag}"
            )
        _stress(opened, built, trials, plot, json, seed=seed, threads=threads)
        return
    if plot or trials != 16:
        raise ValueError("--plot and --trials go with --stress")
    judged = levels_to_judge(opened, built, parse_levels(levels))
    options: dict[str, Any] = {"device": device, "seed": seed, "threads": threads, "bridge": bridge}
    results = {}
    clips = {}
    for name in backend or ["auto"]:
        with opened.make_env(num_envs, built, backend=name, **options) as env:
            results[env.sim.backend] = evaluate_levels(env, policy.to(env.device), judged, episodes, seed)
            if playhead := playhead_of(env):
                clips[env.sim.backend] = performances(env, policy.to(env.device), playhead, episodes)
    if json:
        facts = {"run": str(run), "num_envs": num_envs, "episodes": episodes, "seed": seed, "dt": env.dt}
        facts |= {"set": set} if set else {}
        facts |= {} if opened.checkpoint is None else {"checkpoint": opened.checkpoint}
        if clips:
            facts["clips"] = {engine: [clip._asdict() for clip in own] for engine, own in clips.items()}
        say(dumps({"format": "abreast-eval", "version": VERSION, **facts, **_plain(results)}, indent=2))
    else:
        show_results(results, num_envs * episodes, env.max_episode_steps)
        for engine, own in clips.items():
            show_performances(engine, own)


def _stress(run: Run, task: Task, trials: int, picture: Path | None, json: bool, **options: Any) -> None:
    can_plot = picture or find_spec("matplotlib")
    picture = (picture or (Path() if run.ships_with_package else run.folder) / "stress.png").expanduser()
    if can_plot:
        import_module("matplotlib")  # If it is missing, say so before measuring.
        storage.check_suffix(picture, ".png", ".svg", ".pdf")
    outcomes = stress_test(run, task, trials, **options)
    if json:
        facts = {"format": "abreast-stress", "version": 1, "run": str(run.folder), "trials": trials}
        results = {"breaks_at": breaking_points(outcomes), "outcomes": [x._asdict() for x in outcomes]}
        say(dumps({**facts, "seed": options["seed"], **results}, indent=2))
    else:
        show_outcomes(outcomes, trials)
    if not can_plot:
        log.warning('For a plot as well: pip install "abreast[bench]"')
        return
    plot_outcomes(outcomes, picture)
    if not json:
        say(f"Wrote {picture}.")


def show_results(results: Mapping[str, Evaluation], episodes: int, steps: int) -> None:
    """Prints each engine's evaluation. `episodes` is how many there were at one level."""
    count = len(next(iter(results.values())).by_level)
    where = f", at each of {count} level{'s' * (count > 1)}" if count else ""
    say(f"\nMeans and 95% intervals over {episodes:,} episodes of up to {steps:,} steps{where}:")
    for levels, figures in _by_level(results):
        say("\n" + level_names(levels))
        _show_figures(figures)
    if count > 1:
        say("\nAll these levels together")
    if count != 1:
        _show_figures({engine: own.overall for engine, own in results.items()})


def level_names(levels: Mapping[str, float]) -> str:
    """Such as "terrain level 3, wind level 0.5"."""
    return ", ".join(f"{name} level {level:g}" for name, level in levels.items())


def _by_level(results: Mapping[str, Evaluation]) -> list[tuple[dict[str, float], _Figures]]:
    first = next(iter(results.values()))
    return [
        (levels, {engine: own.by_level[i][1] for engine, own in results.items()})
        for i, (levels, _) in enumerate(first.by_level)
    ]


def _plain(results: Mapping[str, Evaluation]) -> dict[str, Any]:
    def plain(figures: _Figures) -> dict[str, Any]:
        return {engine: {name: x._asdict() for name, x in own.items()} for engine, own in figures.items()}

    facts: dict[str, Any] = {"results": plain({engine: own.overall for engine, own in results.items()})}
    if by_level := _by_level(results):
        facts["by_level"] = [{"levels": levels, "results": plain(figures)} for levels, figures in by_level]
    return facts


def _show_figures(figures: _Figures) -> None:
    names = next(iter(figures.values()))
    show_table(
        ["", *figures],
        [[name, *(estimate_text(name, own[name]) for own in figures.values())] for name in names],
    )


def estimate_text(name: str, estimate: Estimate) -> str:
    """Such as "0.13 (0.12 to 0.14)"."""
    mean, low, high = (x is not None and format(x, ".1%" if name in SHARES else ".4g") for x in estimate)
    return f"{mean} ({low} to {high})" if low else f"{mean}"
