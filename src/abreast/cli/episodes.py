"""`abreast episodes`."""

import sys
from pathlib import Path

from rich.progress import MofNCompleteColumn, Progress
from tyro.conf import OmitArgPrefixes

from abreast.cli.flags import parse
from abreast.cli.output import console, say, show_table
from abreast.cluster import Cluster
from abreast.engines.registry import load_engine
from abreast.episodes import EpisodeList, run_episodes
from abreast.episodes.results import Origin, Results, open_results
from abreast.episodes.runner import SLOTS
from abreast.scene.editing.notes import listed as some_of
from abreast.user_code import load_object


def episodes(
    file: Path,
    /,
    cluster: OmitArgPrefixes[Cluster],
    out: Path = Path("results.jsonl"),
    agent: str = "abreast.episodes:head_for_goal",
    slots: int = SLOTS,
    backend: str = "auto",
    videos: Path | None = None,
) -> None:
    """Run an agent over a list of episodes. Run again, it carries on where it stopped.

    Args:
        file: Episodes, as JSON Lines or YAML.
        out: Gets a line of JSON for each episode.
        agent: file.py:name or module:name.
        slots: The most episodes that each worker runs at once.
        backend: The physics engine. With auto, lanes runs the models that many episodes share, if it can.
        videos: A folder to write a video of each episode into.
    """
    load_engine("lanes" if backend == "auto" else backend)
    listed = EpisodeList(file, backend)
    chosen = load_object(agent)
    if not callable(chosen):
        raise TypeError(f"an agent is a function or a class, and {agent} is of type {type(chosen).__name__}")
    if not listed:
        raise ValueError(f"{file} holds no episodes")
    with open_results(out.expanduser()) as results:
        for id_ in (done := results.origins):
            if id_ not in listed.digests:
                raise ValueError(f"{out} has episode {id_!r}, which {file} does not: choose another --out")
            results.check_origin(
                id_, Origin(listed.digests[id_], agent, None if backend == "auto" else backend)
            )
        if done:
            say(f"{len(done):,} episodes are in {out} already.")
            if videos is not None:
                say("Those are not run again, so this films only the others. To film all, give a new --out.")
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
            bar = progress.add_task("", total=len(listed), completed=len(done))
            for result in run_episodes(listed, chosen, slots, cluster, done, videos):
                results.add(result | {"agent": agent, "digest": listed.digests[result["id"]]})
                progress.advance(bar)
    _summarise(results, out)


def _summarise(results: Results, out: Path) -> None:
    ends = ", ".join(f"{count:,} {end}" for end, count in results.ends.most_common())
    say(f"{len(results.origins):,} episodes are in {out}: {ends}\n")
    rows = [
        (name, f"{results.sums[name] / count:.4g}", f"{count:,}") for name, count in results.counts.items()
    ]
    show_table(["metric", "mean", "episodes"], rows)
    if results.unreachable:
        say(f"\nIn {len(results.unreachable):,}, a goal cannot be reached: {some_of(results.unreachable)}.")
    if results.first_error:
        sys.exit(f"Episodes that failed are not in these means. The first was {results.first_error}")


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(episodes, "episodes", arguments)
