"""The source of lanes and of its compiler: imports that point one way, and a docstring on every name."""

import ast
import graphlib
from pathlib import Path

import pytest

import abreast

SOURCE = Path(abreast.__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts): ast.parse(path.read_bytes())
    for folder in ("lanes", "jit")
    for path in (SOURCE / "abreast" / folder).rglob("*.py")
}


def imported_by(tree):
    """Anywhere in it, so within functions and under TYPE_CHECKING too."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return names & MODULES.keys()


@pytest.mark.parametrize("unit", [str, lambda name: name.rpartition(".")[0]], ids=["files", "folders"])
def test_no_imports_run_in_a_circle(unit):
    graph = graphlib.TopologicalSorter()
    for name, tree in MODULES.items():
        graph.add(unit(name), *{unit(other) for other in imported_by(tree)} - {unit(name)})
    assert len(list(graph.static_order())) > 5


def undocumented(parent):
    for node in parent.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
            is_setter = any(getattr(decorator, "attr", "") == "setter" for decorator in node.decorator_list)
            if not (is_setter or ast.get_docstring(node)):
                yield node.name
            if isinstance(node, ast.ClassDef):
                yield from undocumented(node)


def test_every_public_name_has_a_docstring():
    assert not [f"{module}: {name}" for module, tree in MODULES.items() for name in undocumented(tree)]
