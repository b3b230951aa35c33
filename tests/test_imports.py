import ast
import subprocess
import sys
from pathlib import Path

import abreast

LAYERS = """interrupts moved shell storage user_code arena scene jit lanes fuse engines worker transports sim
    scan terms env tasks policy render cluster episodes adapters learn view bench conformance cli""".split()  # noqa: SIM905


def loaded_by(code):
    listing = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    return {name.partition(".")[0] for name in listing.split()}


def test_importing_the_package_or_its_command_loads_nothing_heavy():
    assert not loaded_by("import abreast.cli") & {"torch", "mujoco", "llvmlite", "ray", "OpenGL", "gymnasium"}


def test_imports_point_one_way():
    root = Path(abreast.__file__).parent
    for path in root.glob("*/**/*.py"):
        own = LAYERS.index(path.relative_to(root).parts[0])
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("abreast."):
                assert LAYERS.index(node.module.split(".")[1]) <= own, f"{path} imports {node.module}"
