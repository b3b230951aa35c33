"""`abreast conform`."""

import sys

from abreast.cli.flags import parse
from abreast.cli.output import say
from abreast.conformance import CHECKS, Subject
from abreast.engines.contract import UnsupportedSceneError


def conform(backend: str, /, device: str = "cpu", worker: str | None = None, bridge: bool = False) -> None:
    """Run the conformance suite on an engine.

    Args:
        backend: An engine's name, or module:Class.
        device: Where the tensors live.
        worker: The path of a Python to run the engine in.
        bridge: Keep the engine on the host, with an arena of its own.
    """
    failures = 0
    for check in CHECKS:
        with Subject(backend, device=device, worker=worker or False, bridge=bridge) as subject:
            try:
                check(subject)
                verdict, detail = "passed", ""
            except UnsupportedSceneError as refusal:
                verdict, detail = "refused", f": {refusal}"
            except AssertionError as failure:
                verdict, detail, failures = "FAILED", str(failure), failures + 1
        say(f"{verdict:8}{check.__name__.replace('_', ' ')}{detail}")
    for line in subject.engine.approximations:
        say(f"It approximates: {line}")
    if failures:
        sys.exit(f"{failures} of {len(CHECKS)} checks failed")


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(conform, "conform", arguments)
