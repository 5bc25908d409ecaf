import ast
import subprocess
import sys
from pathlib import Path

import jbop

PACKAGE = Path(jbop.__file__).parent
LAYERS = [
    "_errors",
    "_checks",
    "_numerics",
    "_records",
    "losses",
    "stats",
    "limits",
    "explain",
    "fair",
    "auditing",
    "app",
    "datasets",
]
PURE = LAYERS[: LAYERS.index("auditing")]
EXTRA = ["duckdb", "pyarrow", "rich", "matplotlib", "jinja2"]


def imports():
    """The layer of every source file, with each dotted name that it imports, inside functions too."""
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in (
            ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if not layer.startswith("__") else ()
        ):
            if isinstance(node, ast.Import):
                yield from ((layer, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((layer, [*node.module.split("."), alias.name]) for alias in node.names)


def test_imports_point_up_the_layers():
    edges = {
        (layer, name[1])
        for layer, name in imports()
        if name[0] == "jbop" and name[1:2] not in ([], ["__version__"])
    }
    assert ("auditing", "stats") in edges
    assert {edge for edge in edges if LAYERS.index(edge[1]) > LAYERS.index(edge[0])} == {("app", "datasets")}


def test_pure_layers_import_no_dataframes_or_files():
    used = {name[0] for layer, name in imports() if layer in PURE}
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
