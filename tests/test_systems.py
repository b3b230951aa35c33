"""What differs on Windows and macOS, as far as any system can show it."""

import io
import ntpath
import os
import posixpath
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from scenes import hopper

import abreast
from abreast import cluster, shell, storage
from abreast.cli import main
from abreast.cli.errors import explain
from abreast.learn import checkpoint
from abreast.transports import placement

WINDOWS = SimpleNamespace(platform="win32")


def test_no_module_needs_one_that_only_unix_has():
    script = """if True:
        import importlib, pathlib, sys
        import abreast, loky, psutil, torch, filelock
        sys.modules.update(dict.fromkeys(["resource", "fcntl", "termios", "pwd", "grp", "pty", "tty"]))
        for path in pathlib.Path(abreast.__file__).with_name("cli").glob("*.py"):
            importlib.import_module(f"abreast.cli.{path.stem}")
        """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_checkpoint_that_has_been_read_lets_go_of_its_file(tmp_path):
    checkpoint.write(path := tmp_path / checkpoint.FILE, {"weights": torch.ones(5), "none": torch.ones(0)})
    state = checkpoint.read(path)
    with path.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(bytes(4))
    checkpoint.write(path, state)
    assert checkpoint.read(path)["weights"].tolist() == [1] * 5


@pytest.fixture
def busy(monkeypatch):
    """Has the next few moves fail, as they do on Windows while another program has the file open."""
    refusals = []
    replace = Path.replace

    def unless_busy(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", unless_busy)
    monkeypatch.setattr(storage, "sys", WINDOWS)
    return lambda times: refusals.extend([PermissionError(13, "Access is denied")] * times)


def test_a_save_on_windows_outlasts_a_reader(tmp_path, busy):
    busy(3)
    storage.write_atomically(tmp_path / "policy", b"new")
    assert (tmp_path / "policy").read_bytes() == b"new"


def test_a_file_that_stays_open_on_windows_is_named_and_kept(tmp_path, busy, monkeypatch):
    (path := tmp_path / "policy").write_bytes(b"old")
    monkeypatch.setattr(storage, "_BUSY_SECONDS", 0.05)
    busy(1000)
    with pytest.raises(PermissionError, match="policy: is it open in another program"):
        storage.write_atomically(path, b"new")
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_a_local_ray_has_its_own_home_on_every_system_and_its_workers_get_the_users_back(tmp_path):
    pytest.importorskip("ray", reason="needs the ray extra")
    before = dict(os.environ)
    home = str(Path.home())
    with cluster.quiet_environment(tmp_path):
        for paths in (ntpath, posixpath):
            assert Path(paths.expanduser("~"), "ray_bootstrap_config.yaml").read_text() == "{}"
        cluster._Actor(1, object, ())
        assert ntpath.expanduser("~") == posixpath.expanduser("~") == home
    assert dict(os.environ) == before


def test_a_local_ray_on_windows_keeps_its_files_in_the_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_TMPDIR", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(cluster, "sys", WINDOWS)
    with cluster.local_folder() as folder:
        assert Path(folder).parent == tmp_path


def test_a_worker_on_windows_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(placement, "sys", WINDOWS)
    with pytest.raises(OSError, match=r"worker.* needs Linux or macOS, and this is Windows"):
        abreast.Sim(hopper(), 1, "mujoco", worker=True)


@pytest.mark.parametrize("device", ["mps", "mps:0", torch.device("mps")])
def test_apples_gpu_is_refused_by_name(device):
    with pytest.raises(ValueError, match="'mps' has no float64"):
        abreast.Sim(hopper(), 1, "mujoco", device=device)


@pytest.mark.parametrize("errors", ["strict", "surrogateescape"], ids=["as on Linux", "as on Windows"])
def test_a_name_that_the_output_cannot_encode_does_not_end_a_command(tmp_path, monkeypatch, errors):
    (scene := tmp_path / "機械.xml").write_text("<mujoco/>")
    monkeypatch.setattr(sys, "stdout", output := io.TextIOWrapper(io.BytesIO(), "cp1252", errors))
    main(["check", str(scene), "--backend", "mujoco"])
    output.seek(0)
    assert r"\u6a5f\u68b0.xml" in output.read()


def test_advice_is_quoted_for_the_systems_own_shells(monkeypatch):
    words = ["abreast", r"runs\go2-walk", "C:\\my runs\\", "rsl-rl-lib>=6.1,<7", ""]
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="darwin"))
    assert shlex.split(shell.join(words)) == words
    monkeypatch.setattr(shell, "sys", WINDOWS)
    assert shell.join(words) == r'abreast runs\go2-walk "C:\my runs\\" "rsl-rl-lib>=6.1,<7" ""'


def test_running_out_of_memory_on_windows_gets_advice():
    error = RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 4096 bytes.")
    assert "use fewer environments" in explain(error)
