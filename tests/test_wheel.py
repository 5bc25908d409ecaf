"""The demo, from the built wheel alone: in another folder, and with the `cli` extra out of reach."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

import jbop

ROOT = Path(__file__).parents[1]
DEMO = """
import sys
sys.modules.update(dict.fromkeys(["duckdb", "pyarrow", "rich", "matplotlib", "jinja2", "pandas", "polars"]))
import jbop.app.cli
assert jbop.__file__.startswith(sys.argv[1]), jbop.__file__
sys.exit(jbop.app.cli.main(["demo", "--json"]))
"""


def test_the_wheel_is_whole_and_runs_the_demo(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
        packed = {name for name in archive.namelist() if name.startswith("jbop/")}
    sources = (path for path in ROOT.glob("jbop/**/*") if path.is_file() and path.suffix != ".pyc")
    assert packed == {path.relative_to(ROOT).as_posix() for path in sources}
    assert f"-{jbop.__version__}-" in wheel

    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", DEMO, str(site)], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    audits = {name: jbop.Audit.from_dict(data) for name, data in json.loads(done.stdout).items()}
    assert {name: audit.rows["used"] for name, audit in audits.items()} == {"adult": 16281, "nhanes": 2187}
    for audit, data in (
        (audits["adult"], jbop.datasets.load_adult()),
        (audits["nhanes"], jbop.datasets.load_nhanes()),
    ):
        error = data.test.y - data.train.y.mean()
        untrained = (error**2 if audit.settings["loss"] == "brier" else abs(error)).mean()
        assert max(audit.overall.generic, audit.overall.personalized) < 0.9 * untrained
