"""What was assumed or changed about a user's robot, to be told to them."""

import logging

log = logging.getLogger(__name__)

_NAMES_SHOWN = 6


class Notes:
    def __init__(self) -> None:
        self._subjects: dict[str, dict[str, None]] = {}

    def add(self, what: str, *subjects: str) -> None:
        self._subjects.setdefault(what, {}).update(dict.fromkeys(subjects))

    def lines(self) -> list[str]:
        """One for each kind of thing."""
        return [_line(what, list(subjects)) for what, subjects in self._subjects.items()]

    def log(self, heading: str) -> None:
        log.warning("\n  - ".join([f"{heading}:", *self.lines()]))


def _line(what: str, subjects: list[str]) -> str:
    more = f" and {len(subjects) - _NAMES_SHOWN} more" * (len(subjects) > _NAMES_SHOWN)
    return f"{what}: {', '.join(subjects[:_NAMES_SHOWN])}{more}" if subjects else what
