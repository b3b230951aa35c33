"""What `abreast eval --stress` shows: a table, the breaking points, and a plot."""

from pathlib import Path

from abreast import storage
from abreast.cli.output import say, show_table
from abreast.policy.strain import Outcome
from abreast.policy.stress import NOMINAL, SWEEPS, breaking_points, survival

_COLUMNS = {
    "peak_torque": ("peak torque", ".3g"),
    "peak_effort": ("of limit", ".0%"),
    "peak_speed": ("peak speed", ".3g"),
    "jitter": ("jitter", ".3f"),
    "cost_of_transport": ("cost of transport", ".2f"),
}


def show_outcomes(outcomes: list[Outcome], trials: int) -> None:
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


def plot_outcomes(outcomes: list[Outcome], path: Path) -> None:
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
    return f"{sweep} {value:g}{' ' * unit[:1].isalpha()}{unit}"


def _cell(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)
