import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import jbop

PACKAGE = Path(jbop.__file__).parent
PURE = [
    "_errors",
    "_scalars",
    "_numerics",
    "_checks",
    "_records",
    "_platform",
    "losses",
    "metrics",
    "stats",
    "limits",
    "explain",
    "fair",
]
ROOMS = [
    "json_records",
    "devices",
    "inputs",
    "options",
    "measured",
    "summaries",
    "inference",
    "results",
    "views",
    "planning",
    "views.audit",  # Its page asks the planner what more data is needed.
    "jobs",
]
LAYERS = [
    *PURE,
    *(f"auditing.{room}" for room in [*ROOMS, "explanations", "generalization"]),
    "datasets",
    "app",
]
EXTRA = ["duckdb", "pyarrow", "rich", "matplotlib", "jinja2", "sklearn"]

PATHS = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
TREES = {module: ast.parse(path.read_text(encoding="utf-8")) for module, path in PATHS.items()}


def imported_names(module):
    """Each dotted name that it imports, inside functions and under TYPE_CHECKING too."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports():
    """Each module with a module of the package that it imports, and the dotted name that it takes from there."""
    for module in PATHS:
        for name in imported_names(module):
            if name.split(".")[0] == "jbop" and name != "jbop.__version__":
                yield module, name if name in PATHS else name.rpartition(".")[0], name


def layer(module):
    holders = [name for name in LAYERS if f"{module}.".startswith(f"jbop.{name}.")]
    return LAYERS.index(max(holders, key=len))


def test_imports_point_up_the_layers():
    edges = [(module, source) for module, source, _ in own_imports() if module != "jbop.__main__"]
    assert any(layer(source) < layer(module) for module, source in edges)
    assert [
        (module, source) for module, source in edges if source == "jbop" or layer(source) > layer(module)
    ] == []


def test_no_modules_import_each_other():
    graph = graphlib.TopologicalSorter()
    for module, source, _ in own_imports():
        graph.add(module, source)
    graph.prepare()  # raises CycleError, which lists the cycle


def test_no_folder_reaches_into_the_private_parts_of_another():
    def is_allowed(module, source, name):
        if name != source and name.rpartition(".")[2].startswith("_"):
            return False
        is_private = source.rpartition(".")[2].startswith("_")
        return not is_private or PATHS[source].parent in PATHS[module].parents

    assert [
        (module, name) for module, source, name in own_imports() if not is_allowed(module, source, name)
    ] == []


def test_pure_layers_import_no_dataframes_or_files():
    pure = [module for module in PATHS if module.partition(".")[2].partition(".")[0] in PURE]
    used = {name.split(".")[0] for module in pure for name in imported_names(module)}
    assert "jax" in used
    assert not used & {"narwhals", "pandas", "polars", "os", "pathlib", "io", *EXTRA}


def test_the_whole_api_loads_without_the_extra_and_leaves_jax_as_it_was():
    code = f"""
import sys, jax
before = dict(jax.config.values)
from jbop import *
assert not set(sys.modules) & set({[*EXTRA, "pandas", "polars"]}), "an optional package was imported"
assert before.items() <= jax.config.values.items(), "jax.config changed"
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
