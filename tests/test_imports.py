"""Imports point one way. Those inside functions, and those only for type checking, count too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import afield

ROOT = Path(afield.__file__).parent

# A part may import only those before it.
ORDER = """
    arrays errors phrases messages progress outputs names
    numerics predictors io encoding totals problem learners
    diagnostics explanation report model cluster fitting privacy embedding
    baselines model_selection plots evaluation papers demo cli __main__
""".split()  # noqa: SIM905


def imports_in(source, package, modules):
    """Which of these modules a source file imports."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else None
            module = ".".join(filter(None, [above, node.module]))
            names = [f"{module}.{alias.name}" for alias in node.names]
            found |= {name if name in modules else module for name in names}
    return found & set(modules)


def import_graph():
    """Each module's imports. afield's own `__init__` has its version, and loads all else on first use."""
    files = {}
    for path in ROOT.rglob("*.py"):
        parts = path.relative_to(ROOT.parent).with_suffix("").parts
        files[".".join(parts).removesuffix(".__init__")] = (path.read_text(encoding="utf-8"), ".".join(parts[:-1]))
    del files["afield"]
    return {module: imports_in(source, package, files) for module, (source, package) in files.items()}


GRAPH = import_graph()


def part(module):
    return module.split(".")[1]


def test_every_part_has_its_place():
    assert set(map(part, GRAPH)) - set(ORDER) == set()


def test_no_part_imports_a_later_one():
    imports = [(module, other) for module, others in GRAPH.items() for other in others]
    assert [pair for pair in imports if ORDER.index(part(pair[1])) > ORDER.index(part(pair[0]))] == []


def test_no_modules_import_each_other_in_a_circle():
    TopologicalSorter({module: others - {module} for module, others in GRAPH.items()}).prepare()


def test_late_relative_and_type_checking_imports_are_seen():
    source = "import afield.a\nif TYPE_CHECKING:\n    from afield.b import B\ndef late():\n    from .. import c"
    modules = {"afield.a", "afield.b", "afield.c"}
    assert imports_in(source, "afield.io", {*modules, "afield.d"}) == modules
