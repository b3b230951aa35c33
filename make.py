"""Sets up a virtual environment and runs one job in it, on any system: python make.py JOB [FLAGS].

FLAGS go to the job's command. The variable VENV names another folder than .venv, and PYTHON38 the
Python 3.8 that `workers` uses. This file needs only the standard library.
"""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / os.environ.get("VENV", ".venv")
IN_PARALLEL = ["--numprocesses", "logical", "--maxprocesses", "4", "--dist", "loadgroup"]


def run(*flags: str) -> None:
    """trains a Unitree Go2 to walk"""
    _install("train,view,export", ["installed"])
    _call(_program("abreast"), "train", "go2-walk", *flags)


def test(*flags: str) -> None:
    """runs all but the slow tests"""
    _pytest(*IN_PARALLEL, "-m", "not slow", *flags)


def test_slow(*flags: str) -> None:
    """runs the rest: whole training runs, workers, Ray, a browser, other engines and the manual's code"""
    _pytest(*IN_PARALLEL, "-m", "slow", *flags)


def test_gpu(*flags: str) -> None:
    """runs the tests that need a GPU, and prints their figures"""
    _pytest("tests/gpu", "--capture", "no", "-rs", *flags)


def lint(*flags: str) -> None:
    """runs ruff and mypy"""
    _install_for_developers()
    _call(_program("ruff"), "check", *flags)
    _call(_program("ruff"), "format", "--check")
    _call(_program("mypy"))


def docs(*flags: str) -> None:
    """builds the manual as a site, in the folder site"""
    _install_for_developers()
    _call(_program("mkdocs"), "build", *flags)


def workers(*flags: str) -> None:
    """sets up the engines that need a Python of their own, whose tests are skipped otherwise"""
    if sys.platform == "win32":
        sys.exit("An engine in a worker needs Linux or macOS, and this is Windows.")
    from_pyenv = Path.home().glob(".pyenv/versions/3.8*/bin/python")
    python38 = os.environ.get("PYTHON38") or str(next(from_pyenv, "python3.8"))
    engines = {"physx": (sys.executable, "sapien==3.0.*"), "py38": (python38, "mujoco==3.2.3")}
    for name, (python, requirement) in engines.items():
        folder = VENV / "workers" / name
        _call(python, "-m", "venv", str(folder))
        _call(_program("pip", folder), "install", "--quiet", requirement, *flags)


def _pytest(*flags: str) -> None:
    _install_for_developers()
    _call(_program("pytest"), *flags, *shlex.split(os.environ.get("PYTEST_FLAGS", "")))


def _install_for_developers() -> None:
    _install("dev", ["installed-dev", "installed"])


def _install(extras: str, stamps: list) -> None:
    """Installs Abreast and leaves these empty files, unless the first is newer than the requirements."""
    stamp = VENV / stamps[0]
    changed = max((ROOT / name).stat().st_mtime for name in ("pyproject.toml", "constraints.txt"))
    if stamp.exists() and stamp.stat().st_mtime >= changed:
        return
    # Windows cannot copy over the environment's Python while that is the one running.
    if Path(sys.prefix).resolve() != VENV.resolve():
        _call(sys.executable, "-m", "venv", str(VENV))
    options = ["--no-compile", "--constraint", "constraints.txt"]
    _call(_program("pip"), "install", *options, "--editable", f".[{extras}]")
    for name in stamps:
        (VENV / name).touch()


def _program(name: str, venv: Path = VENV) -> str:
    return str(venv / "Scripts" / f"{name}.exe" if sys.platform == "win32" else venv / "bin" / name)


def _call(*command: str) -> None:
    print(*command, flush=True)
    try:
        status = subprocess.call(command, cwd=ROOT)
    except FileNotFoundError:
        sys.exit(f"There is no program {command[0]}.")
    if status:
        sys.exit(status)


def main(name: str = "", *flags: str) -> None:
    """Runs the job of this name, or lists the jobs."""
    every = run, test, test_slow, test_gpu, lint, docs, workers
    jobs = {job.__name__.replace("_", "-"): job for job in every}
    if name not in jobs:
        sys.exit("\n".join([__doc__, *(f"  {name:10} {job.__doc__}" for name, job in jobs.items())]))
    if sys.version_info < (3, 11):  # noqa: UP036 (any Python may run this file)
        sys.exit(f"Abreast needs Python 3.11 or later, and {sys.executable} is {sys.version.split()[0]}.")
    # Python compiles what it imports as it goes. Every process would compile torch again if it kept nothing.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # Ctrl-C reaches the command too, and a training run must have the time to save.
    signal.signal(signal.SIGINT, lambda *_: None)
    jobs[name](*flags)


if __name__ == "__main__":
    main(*sys.argv[1:])
