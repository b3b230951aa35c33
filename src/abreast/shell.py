"""Commands for a user to paste into a shell."""

import re
import shlex
import sys
from collections.abc import Iterable


def quote(word: str) -> str:
    """One word, as this system's shells read it. On Windows, only double quotes suit cmd and PowerShell."""
    if sys.platform != "win32":
        return shlex.quote(word)
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    # A backslash just before a quote would escape it.
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word) + '"'


def join(words: Iterable[str]) -> str:
    """A command line, with each word quoted if it needs to be."""
    return " ".join(map(quote, words))
