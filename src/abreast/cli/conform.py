"""`abreast conform`."""

import sys

from abreast.cli.flags import Device, parse
from abreast.cli.output import say
from abreast.conformance import CHECKS, Subject
from abreast.engines.contract import UnsupportedSceneError


def conform(backend: str, /, device: Device = "cpu", worker: str | None = None, bridge: bool = False) -> None:
    """Run the conformance suite on an engine.

    Args:
        backend: An engine's name, or module:Class.
        worker: The path of a Python to run the engine in.
        bridge: Keep the engine on the host, with an arena of its own.
    """
    failures = 0
    for check in CHECKS:
        with Subject(backend, device=device, worker=worker or False, bridge=bridge) as subject:
            try:
                check(subject)
                verdict = "passed"
                detail = ""
            except UnsupportedSceneError as refusal:
                verdict = "refused"
                detail = f": {refusal}"
            except AssertionError as failure:
                verdict = "FAILED"
                detail = str(failure)
                failures = failures + 1
        say(f"{verdict:8}{check.__name__.replace('_', ' ')}{detail}")
    for line in subject.engine.approximations:
        say(f"It approximates: {line}")
    if failures:
        sys.exit(f"{failures} of {len(CHECKS)} checks failed")


def main(arguments: list[str]) -> None:
    """Runs the command."""
    parse(conform, "conform", arguments)
