import ast
import collections
import graphlib
import subprocess
import sys
from pathlib import Path

import abreast

LAYERS = """cpus csv_table interrupts moved shell storage user_code arena scene jit lanes fuse engines rollout
    worker transports sim scan terms motion fit env tasks policy render cluster trials episodes adapters learn
    view bench conformance cli""".split()  # noqa: SIM905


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


def imports_between_modules():
    """Imports inside functions and for type checking count too."""
    root = Path(abreast.__file__).parent
    names = (path.relative_to(root.parent).with_suffix("").parts for path in root.rglob("*.py"))
    paths = {".".join(parts).removesuffix(".__init__"): root.parent.joinpath(*parts) for parts in names}
    graph = {}
    for module, path in paths.items():
        graph[module] = imported = set()
        for node in ast.walk(ast.parse(path.with_suffix(".py").read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                members = (f"{node.module}.{alias.name}" for alias in node.names)
                imported.update(member if member in paths else node.module for member in members)
        # The root loads its public names only on first use.
        imported &= paths.keys() - {module, "abreast"}
    return graph


def test_no_imports_run_in_a_circle_between_files():
    graphlib.TopologicalSorter(imports_between_modules()).prepare()


def test_nor_between_folders():
    root = Path(abreast.__file__).parents[1]

    def folder(module):
        """A file in the package's root counts as a folder of its own."""
        is_whole = module.count(".") < 2 or root.joinpath(*module.split(".")).is_dir()
        return module if is_whole else module.rpartition(".")[0]

    graph = collections.defaultdict(set)
    for module, imported in imports_between_modules().items():
        graph[folder(module)] |= set(map(folder, imported)) - {folder(module)}
    graphlib.TopologicalSorter(graph).prepare()
