"""One small table, and a way to read it back."""

import json
from dataclasses import replace

import pyarrow as pa

from jbop.app._chunks import ColumnRoles, FileChunks
from jbop.app.files import ReadOptions, find_parts
from jbop.auditing.inputs.labels import Labels

CLEAN = "g,y,p0,p1\na,1,0.5,0.75\na,0,0.625,0.25\nb,1,0.125,0.5\nb,0,0.25,0.875\n"
EXPECTED = {
    "g": ["a", "a", "b", "b"],
    "y": [1, 0, 1, 0],
    "generic": [0.5, 0.625, 0.125, 0.25],
    "personalized": [0.75, 0.25, 0.5, 0.875],
}
TABLE = pa.table(dict(zip(["g", "y", "p0", "p1"], EXPECTED.values(), strict=True)))
JSON_LINES = "".join(json.dumps(row) + "\n" for row in TABLE.to_pylist())
ROLES = ColumnRoles(
    "y", {"generic": ["p0"], "personalized": ["p1"]}, {"g": ()}, has_classes=True, may_predict_classes=True
)
REGRESSION = replace(ROLES, has_classes=False, may_predict_classes=False)
CLUSTERED = replace(ROLES, clusters="id")
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(source, roles=ROLES, **options):
    """Every column as a list, with None for a missing cell."""
    columns = {}
    sources = source if isinstance(source, list) else [source]
    for chunk in FileChunks(find_parts(list(map(str, sources))), roles, ReadOptions(**options)):
        for name, cells in (chunk.pop("groups") | chunk).items():
            if cells is not None:
                values = (
                    [cells.levels[c] for c in cells.codes] if isinstance(cells, Labels) else cells.tolist()
                )
                columns.setdefault(name, []).extend(v if v == v else None for v in values)
    return columns


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())
