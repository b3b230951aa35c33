"""Run as a script, by any Python. It finds the rest of the worker beside itself, installed or not."""

import sys
import types
from pathlib import Path

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    # A bare package, since the real one's __init__ needs a newer Python.
    package = sys.modules["abreast"] = types.ModuleType("abreast")
    package.__path__ = [str(here.parent)]

    from abreast.worker.serve import serve

    serve(*map(int, sys.argv[1:]))
