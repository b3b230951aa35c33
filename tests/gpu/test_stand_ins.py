"""The GPU tests must start on a machine that has next to nothing installed."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

ON_A_BARE_MACHINE = """
import importlib.metadata, pathlib, re, sys

needed = {re.split(r"[^\\w-]", line)[0] for line in importlib.metadata.requires("abreast")}
absent = needed - {"abreast", "torch", "llvmlite", "cuda-bindings", "mujoco", "pytest", "numpy", "filelock"}
stood_in = {path.stem for path in pathlib.Path("stand_ins").iterdir()}
for module, owners in importlib.metadata.packages_distributions().items():
    if module not in stood_in and {owner.lower().replace("_", "-") for owner in owners} <= absent:
        sys.modules[module] = None
sys.path.insert(0, "stand_ins")

import test_gpu

print(*test_gpu.physics("go2", ["lanes"], 4, steps=1, blocks=1)["engines"])
"""


@pytest.mark.skipif(not importlib.util.find_spec("rich"), reason="this machine is the bare one")
def test_the_stand_ins_are_enough_for_the_gpu_tests():
    command = [sys.executable, "-c", ON_A_BARE_MACHINE]
    assert subprocess.check_output(command, cwd=Path(__file__).parent, text=True).split() == ["lanes"]
