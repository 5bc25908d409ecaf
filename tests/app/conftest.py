import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jbop.app.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line, *more):
        status = main([*line.split(), *map(str, more)])
        out, err = capsys.readouterr()
        data = json.loads(out) if "--json" in line and out else None
        return SimpleNamespace(status=status, out=out, err=err, json=data)

    return call


@pytest.fixture
def table(tmp_path):
    """Saved as rows.csv. The personalized model is much the better one."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=900)
    p0, p1 = (1 / (1 + np.exp(-skill * (2 * y - 1) - rng.normal(size=900))) for skill in (0.2, 1.5))
    design = {
        "w": rng.uniform(1, 3, 900),
        "id": rng.integers(300, size=900),
        "age": rng.integers(90, size=900),
    }
    rows = pd.DataFrame({"g": ["a", "b"] * 450, "y": y, "p0": p0, "p1": p1, **design})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    return rows


@pytest.fixture
def save(tmp_path):
    def write(content, name="rows.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
