"""The table of a tracking task's clips."""

from collections import Counter
from collections.abc import Sequence

from abreast.cli.output import say, show_table
from abreast.policy.performances import Performance

_PLACES_SHOWN = 3


def show_performances(engine: str, clips: Sequence[Performance]) -> None:
    """Prints a row for each clip."""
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
    """How many, and the half seconds that have most."""
    places = Counter(round(2 * second) / 2 for second in clip.falls).most_common(_PLACES_SHOWN)
    where = ", ".join(f"{count} near {second:g} s" for second, count in places)
    return f"{len(clip.falls)} of {clip.trials}: {where}" if places else f"0 of {clip.trials}"
