"""`abreast compare`."""

import logging
import math
from pathlib import Path
from typing import Any

from abreast import storage
from abreast.cli.eval import estimate_text, task_for
from abreast.cli.flags import Backend, Checkpoint, NumEnvs, Seed, Threads, parse
from abreast.cli.output import counted, plot_path, say, say_json, setting_text, show_table
from abreast.episodes.comparison import paired
from abreast.learn.comparison import Group, bands, grouped, over_seeds
from abreast.learn.levels import levels_to_judge
from abreast.policy import Run
from abreast.policy.evaluate import Estimate, evaluate_levels
from abreast.policy.run import runs_in

log = logging.getLogger(__name__)

VERSION = 1
_PLOTTED = ("episode/", "metrics/", "curriculum/")


def compare(
    runs: tuple[Path, ...],
    /,
    task: str | None = None,
    backend: Backend = "auto",
    num_envs: NumEnvs = 128,
    seed: Seed = 1000,
    threads: Threads = None,
    checkpoint: Checkpoint = "latest",
    plot: Path | None = None,
    json: bool = False,
) -> None:
    """Set runs side by side: what differs in their options, their scores, and their curves.

    Runs that differ only in their seeds are taken together. Files from `abreast episodes` are compared
    episode by episode.

    Args:
        runs: Folders that `abreast train` made, or folders of those. Or files of episodes' results.
        task: A task to judge all of them in. By default each is judged in its own.
        plot: Where the curves go. By default that is compare.png, in the folder of the runs or else here.
        json: Print JSON in place of a table.
    """
    if any(path.expanduser().is_file() for path in runs):
        if task or plot or checkpoint != "latest":
            raise ValueError("--task, --plot and --checkpoint are for runs, and not for files of results")
        _compare_results([path.expanduser() for path in runs], json)
        return
    folders = []
    for path in runs:
        folders += [run.folder for run in runs_in(path.expanduser())] or [path]
    named = [Run.open(folder, checkpoint) for folder in folders]
    opened = list({run.folder.resolve(): run for run in named}.values())  # Each once.
    if not opened:
        raise ValueError("give some runs, or a folder of them")
    home = runs[0] if len(runs) == 1 and runs[0] not in folders else Path()
    plot = plot_path(plot, home / "compare.png")

    def judge(run: Run) -> dict[str, Estimate]:
        built = task_for(run, task)
        policy = run.policy(None if task else built)
        with run.make_env(num_envs, built, backend=backend, seed=seed, threads=threads) as env:
            return evaluate_levels(env, policy, levels_to_judge(run, built), seed=seed).overall

    groups = grouped(opened)
    scores = [over_seeds([judge(run) for run in group.runs]) for group in groups]
    if json:
        described = [
            {"runs": [str(run.folder) for run in group.runs], "options": group.options, "results": results}
            for group, results in zip(groups, scores, strict=True)
        ]
        say_json("comparison", VERSION, {"num_envs": num_envs, "seed": seed, "groups": described})
    else:
        _show(groups, scores, has_own_rewards=not task)
    if plot and _plot(groups, plot) and not json:
        say(f"Wrote {plot}.")


def _compare_results(paths: list[Path], as_json: bool) -> None:
    if len(paths) < 2 or not all(path.is_file() for path in paths):
        raise ValueError("give two or more files of results, or else only runs")
    found = paired(paths)
    names = list(map(str, paths))
    if as_json:
        facts = {
            "episodes": found.episodes,
            "left_out": found.left_out,
            "results": dict(zip(names, found.means, strict=True)),
            "differences": dict(zip(names[1:], found.differences, strict=True)),
        }
        say_json("paired-comparison", VERSION, facts)
        return
    say(f"Means and 95% intervals over the same {found.episodes:,} episodes. Differences are from the first.")
    columns = [*found.means, *found.differences]
    rows = [[metric, *(estimate_text(metric, column[metric]) for column in columns)] for metric in columns[0]]
    show_table(["", *names, *(f"difference of {name}" for name in names[1:])], rows, fits_terminal=False)
    if found.left_out:
        say(f"{found.left_out:,} more are left out: a file lacks them, or has an error for them.")


def _show(groups: list[Group], scores: list[dict[str, Estimate]], has_own_rewards: bool) -> None:
    names = list(dict.fromkeys(name for own in scores for name in own))
    rows = [
        [
            *(_text(value) for value in group.options.values()),
            " ".join(str(run.facts["seed"]) for run in group.runs),
            *(estimate_text(name, own[name]) if name in own else "-" for name in names),
        ]
        for group, own in zip(groups, scores, strict=True)
    ]
    say("\nMeans and 95% intervals: over seeds where there are several, and else over episodes.")
    show_table([*groups[0].options, "seeds", *names], rows, fits_terminal=False)
    if has_own_rewards and any(name == "task" or name.startswith("rewards.") for name in groups[0].options):
        say("Each return is by its run's own rewards, which differ. --task judges all by the same.")


def _plot(groups: list[Group], path: Path) -> bool:
    """A panel for each curve, and a band from the least to the most over seeds. False if there are none."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    curves = [bands(group.runs) for group in groups]
    names = list(dict.fromkeys(name for own in curves for name in own if name.startswith(_PLOTTED)))
    if not names:
        log.warning("There is no plot, since these runs have no curves of whole episodes.")
        return False
    columns = min(len(names), 3)
    rows = math.ceil(len(names) / columns)
    # A dollar sign in a name must not begin a formula.
    with rc_context({"text.parse_math": False}):
        figure = Figure((4 * max(columns, 2), 2.8 * rows + 0.25 * len(groups)), layout="constrained")
        lines = {}
        for place, name in enumerate(names, 1):
            axes = figure.add_subplot(rows, columns, place, title=name, xlabel="steps")
            axes.grid(alpha=0.3)
            for number, band in enumerate(own.get(name) for own in curves):
                if band is not None:
                    dashes = ("-", "--", ":")[number // 10 % 3]  # There are only ten colours.
                    [lines[number]] = axes.plot(band.steps, band.mean, dashes, color=f"C{number}")
                    axes.fill_between(band.steps, band.low, band.high, color=f"C{number}", alpha=0.2, lw=0)
        labels = [_label(groups[number]) for number in lines]
        figure.legend(lines.values(), labels, loc="outside lower center", frameon=False)
        with storage.new_file(path) as partial:
            figure.savefig(partial, dpi=110)
    return True


def _label(group: Group) -> str:
    options = [f"{name}={_text(value)}" for name, value in group.options.items()]
    return ", ".join([*options, counted(len(group.runs), "seed")])


def _text(value: Any) -> str:
    return "-" if value is None else setting_text(value)


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(compare, "compare", arguments)
