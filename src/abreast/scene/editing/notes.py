"""What was assumed or changed about a user's robot, to be told to them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

_NAMES_SHOWN = 6


class Notes:
    """Collects remarks about a robot, with the parts that each applies to."""

    def __init__(self) -> None:
        self._subjects: dict[str, dict[str, None]] = {}

    def add(self, what: str, *subjects: str) -> None:
        """Notes `what` once, however often it is added, and gathers its subjects."""
        self._subjects.setdefault(what, {}).update(dict.fromkeys(subjects))

    def lines(self) -> list[str]:
        """A line for each remark."""
        return [f"{what}: {listed(list(own))}" if own else what for what, own in self._subjects.items()]

    def log(self, heading: str) -> None:
        """Logs all the remarks as one warning."""
        log.warning("\n  - ".join([f"{heading}:", *self.lines()]))


def listed(names: list[str]) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
    return ", ".join(names[:_NAMES_SHOWN]) + more


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Puts the file or the part that is being read before an error's message, all on one line."""
    try:
        yield
    except (ValueError, FileNotFoundError) as error:
        kind = ValueError if isinstance(error, ValueError) else FileNotFoundError
        raise kind(f"{subject}: {' '.join(str(error).split())}") from None
