"""`abreast eval`."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from abreast.cli.flags import (
    Bridge,
    Checkpoint,
    Device,
    Levels,
    NumEnvs,
    Overrides,
    Seed,
    Threads,
    parse,
    parse_levels,
    parse_overrides,
)
from abreast.cli.output import counted, say, say_json, show_table
from abreast.cli.stress import report_stress_test
from abreast.env import Task
from abreast.learn.levels import levels_to_judge
from abreast.motion import playhead_of
from abreast.policy import Run
from abreast.policy.evaluate import SHARES, Estimate, Evaluation, evaluate_levels
from abreast.policy.performances import Performance, performances
from abreast.tasks import load_task
from abreast.tasks.settings import with_settings

log = logging.getLogger(__name__)

VERSION = 1
_FALLS_SHOWN = 3

_Figures = Mapping[str, Mapping[str, Estimate]]
"""By engine, and then by name."""


def eval_(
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
    built = task_for(opened, task, set)
    policy = opened.policy(None if task else built)
    if opened.checkpoint is not None:
        log.info("This is %s.", opened.name)
    if stress:
        unused = {
            "--backend": backend not in (("auto",), ("mujoco",)),
            "--levels": levels,
            "--bridge": bridge,
            "--num-envs": num_envs != 128,
            "--episodes": episodes != 1,
            "--device": device != "cpu",
        }
        if flag := next((flag for flag, is_given in unused.items() if is_given), None):
            raise ValueError(
                f"--stress runs --trials episodes of each condition on MuJoCo, and takes no {flag}"
            )
        report_stress_test(opened, built, trials, plot, json, seed, threads)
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
        facts |= {"clips": clips} if clips else {}
        facts["results"] = _overall(results)
        if judged:
            facts["by_level"] = [{"levels": held, "results": figures} for held, figures in _by_level(results)]
        say_json("eval", VERSION, facts)
    else:
        show_results(results, num_envs * episodes, env.max_episode_steps)
        for engine, own in clips.items():
            show_performances(engine, own)


def task_for(run: Run, other_task: str | None, overrides: Sequence[str] = ()) -> Task:
    """The task to try a run's policy in: its own or that of --task, changed as --set says."""
    task = run.with_own_eyes(load_task(other_task)) if other_task else run.task()
    return with_settings(task, parse_overrides(overrides))


def show_results(results: Mapping[str, Evaluation], episodes: int, steps: int) -> None:
    """Prints each engine's evaluation. `episodes` is how many there were at one level."""
    count = len(next(iter(results.values())).by_level)
    where = f", at each of {counted(count, 'level')}" if count else ""
    say(f"\nMeans and 95% intervals over {episodes:,} episodes of up to {steps:,} steps{where}:")
    for levels, figures in _by_level(results):
        say("\n" + level_names(levels))
        _show_figures(figures)
    if count > 1:
        say("\nAll these levels together")
    if count != 1:
        _show_figures(_overall(results))


def level_names(levels: Mapping[str, float]) -> str:
    """Such as "terrain level 3, wind level 0.5"."""
    return ", ".join(f"{name} level {level:g}" for name, level in levels.items())


def _by_level(results: Mapping[str, Evaluation]) -> list[tuple[dict[str, float], _Figures]]:
    first = next(iter(results.values()))
    return [
        (levels, {engine: own.by_level[i][1] for engine, own in results.items()})
        for i, (levels, _) in enumerate(first.by_level)
    ]


def _overall(results: Mapping[str, Evaluation]) -> _Figures:
    return {engine: evaluation.overall for engine, evaluation in results.items()}


def _show_figures(figures: _Figures) -> None:
    names = next(iter(figures.values()))
    show_table(
        ["", *figures],
        [[name, *(estimate_text(name, own[name]) for own in figures.values())] for name in names],
    )


def estimate_text(name: str, estimate: Estimate) -> str:
    """Such as "0.13 (0.12 to 0.14)"."""
    style = ".1%" if name in SHARES else ".4g"
    if estimate.low is None:
        return f"{estimate.mean:{style}}"
    return f"{estimate.mean:{style}} ({estimate.low:{style}} to {estimate.high:{style}})"


def show_performances(engine: str, clips: Sequence[Performance]) -> None:
    """Prints a row for each clip of a tracking task."""
    say(f"\nEach clip from its first frame, on {engine}:")
    show_table(
        ["clip", "seconds", "completed", *clips[0].metrics, "fell"],
        [
            [
                clip.clip,
                f"{clip.seconds:.1f}",
                f"{clip.completed:.1%}",
                *(f"{value:.3g}" for value in clip.metrics.values()),
                _falls(clip),
            ]
            for clip in clips
        ],
    )


def _falls(clip: Performance) -> str:
    """How many trials fell, and the half seconds in which most of them did."""
    places = Counter(round(2 * second) / 2 for second in clip.falls).most_common(_FALLS_SHOWN)
    where = ", ".join(f"{count} near {second:g} s" for second, count in places)
    return f"{len(clip.falls)} of {clip.trials}: {where}" if places else f"0 of {clip.trials}"


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(eval_, "eval", arguments)
