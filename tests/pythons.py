"""The other interpreters that `python make.py workers` sets up inside the virtual environment."""

import sys
from pathlib import Path

import pytest


def python_for(name):
    path = Path(sys.prefix, "workers", name, "bin", "python")
    if not path.exists():
        pytest.skip(f"needs the {name} worker's environment: run python make.py workers")
    return str(path)
