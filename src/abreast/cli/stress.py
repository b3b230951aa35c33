"""`abreast eval --stress`: a table, the breaking points, and a plot."""

from pathlib import Path

from abreast import storage
from abreast.cli.output import plot_path, say, say_json, show_table
from abreast.env import Task
from abreast.policy import Run
from abreast.policy.strain import Outcome
from abreast.policy.stress import NOMINAL, SWEEPS, breaking_points, stress_test, survival

VERSION = 1
_COLUMNS = {
    "peak_torque": ("peak torque", ".3g"),
    "peak_effort": ("of limit", ".0%"),
    "peak_speed": ("peak speed", ".3g"),
    "jitter": ("jitter", ".3f"),
    "cost_of_transport": ("cost of transport", ".2f"),
}


def report_stress_test(
    run: Run, task: Task, trials: int, plot: Path | None, json: bool, seed: int, threads: int | None
) -> None:
    """Tries the policy under each condition, and shows how it did."""
    plot = plot_path(plot, (Path() if run.ships_with_package else run.folder) / "stress.png")
    outcomes = stress_test(run, task, trials, seed=seed, threads=threads)
    if json:
        facts = {"run": str(run.folder), "trials": trials, "seed": seed}
        say_json("stress", VERSION, facts | {"breaks_at": breaking_points(outcomes), "outcomes": outcomes})
    else:
        _show(outcomes, trials)
        if run.fitted_file:
            say("The robot had its fitted values, so latency and weakness came on top of those.")
    if plot:
        _plot(outcomes, plot)
        if not json:
            say(f"Wrote {plot}.")


def _show(outcomes: list[Outcome], trials: int) -> None:
    """Prints a row for each condition, and then where the policy breaks."""
    say(f"\nOn MuJoCo, over {trials} episodes for each row. Torques are in N m, and speeds in rad/s.")
    headings = ["", "success", "ended early", *(name.replace("_", " ") for name in outcomes[0].metrics)]
    rows = [
        [
            _label(outcome.sweep, outcome.value),
            _cell(outcome.success, ".0%"),
            _cell(outcome.terminated, ".0%"),
            *(_cell(mean, ".2g") for mean in outcome.metrics.values()),
            *(_cell(getattr(outcome, name), style) for name, (_, style) in _COLUMNS.items()),
        ]
        for outcome in outcomes
    ]
    show_table([*headings, *(heading for heading, _ in _COLUMNS.values())], rows, fits_terminal=False)
    say()
    if survival(outcomes[0]) < 0.9:
        say(f"With no stress at all, {1 - survival(outcomes[0]):.0%} of its episodes fail.")
    for sweep, value in breaking_points(outcomes).items():
        if value is not None:
            say(f"It breaks at {_label(sweep, value)}.")
        elif survival(outcomes[0]) > 0.1:
            say(f"It holds through {_label(sweep, [x.value for x in outcomes if x.sweep == sweep][-1])}.")


def _plot(outcomes: list[Outcome], path: Path) -> None:
    """Draws a panel for each sweep, with things getting worse to the right."""
    from matplotlib.figure import Figure

    points = breaking_points(outcomes)
    figure = Figure((10, 5.5), layout="constrained")
    for number, (sweep, breaks_at) in enumerate(points.items(), 1):
        own = [outcome for outcome in outcomes if outcome.sweep in (NOMINAL, sweep)]
        labels = ["as is" if outcome.value is None else f"{outcome.value:g}" for outcome in own]
        axes = figure.add_subplot(2, 3, number)
        axes.plot(labels, [100 * survival(outcome) for outcome in own], "o-", label="succeeded")
        axes.plot(labels, [100 * outcome.terminated for outcome in own], "x--", label="ended early")
        if breaks_at is not None:
            axes.axvspan(labels.index(f"{breaks_at:g}") - 0.5, len(labels) - 0.5, color="C3", alpha=0.12)
        axes.set(title=sweep, xlabel=SWEEPS[sweep].unit, ylabel="% of episodes", ylim=(-4, 104))
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    with storage.new_file(path) as partial:
        figure.savefig(partial, dpi=110)


def _label(sweep: str, value: float | None) -> str:
    if value is None:
        return sweep
    unit = SWEEPS[sweep].unit
    return f"{sweep} {value:g} {unit}" if unit[:1].isalpha() else f"{sweep} {value:g}{unit}"


def _cell(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)
