"""The bundled tables as arrays that are ready to train on."""

import csv
import gzip
from dataclasses import dataclass
from functools import cached_property
from importlib import resources

import numpy as np

_NHANES_FEATURES = (
    "age", "bmi", "waist_cm", "systolic", "diastolic", "total_cholesterol", "hba1c",
    "ever_smoked", "vigorous_exercise", "sleep_hours",
)  # fmt: skip


@dataclass(frozen=True)
class Split:
    """Rows for training or for auditing.

    Attributes:
        x: `[rows, features]` float32, without the group attributes.
        y: `[rows]` float32.
        groups: One `[rows]` array of labels for each group attribute.
    """

    x: np.ndarray
    y: np.ndarray
    groups: dict[str, np.ndarray]

    @cached_property
    def group_ids(self) -> np.ndarray:
        """`[rows]` int32: the intersected groups, numbered in the sorted order of their labels."""
        return np.unique(np.rec.fromarrays(list(self.groups.values())), return_inverse=True)[1].astype("i4")


@dataclass(frozen=True)
class Dataset:
    """A fixed split of a table. Every group occurs on both sides, so `group_ids` agree."""

    train: Split
    test: Split
    feature_names: tuple[str, ...]


def load_adult() -> Dataset:
    """US census rows: is the income over $50,000? Groups are sex × race.

    Numeric features are standardized on the training rows; work class and occupation are one-hot.

    >>> load_adult().test.x.shape
    (16281, 28)
    """
    table = _read("adult")
    is_test = table["split"] == "test"
    numeric = {name: table[name].astype(float) for name in ("education_years", "hours_per_week")}
    numeric |= {f"log_{n}": np.log1p(table[n].astype(float)) for n in ("capital_gain", "capital_loss")}
    features = {name: _standardize(column, ~is_test) for name, column in numeric.items()}
    for name in ("workclass", "occupation"):
        features |= {f"{name}={level or 'unknown'}": table[name] == level for level in np.unique(table[name])}
    return _split(features, table["income_over_50k"], table, is_test)


def load_nhanes() -> Dataset:
    """US health examinations: HDL cholesterol in mg/dL. Groups are sex × race.

    Every second row is held out, and features are standardized on the training rows.

    >>> load_nhanes().train.x.shape
    (2188, 10)
    """
    table = _read("nhanes")
    is_test = np.arange(len(table["hdl"])) % 2 == 1
    features = {name: _standardize(table[name].astype(float), ~is_test) for name in _NHANES_FEATURES}
    return _split(features, table["hdl"], table, is_test)


def load_adult_predictions() -> dict[str, np.ndarray]:
    """Adult's held-out rows with the probabilities of a generic and a personalized model.

    >>> list(load_adult_predictions())
    ['sex', 'race', 'age_band', 'y', 'generic', 'personalized']
    """
    table = _read("adult_predictions")
    types = {"y": int, "generic": float, "personalized": float}
    return table | {name: table[name].astype(kind) for name, kind in types.items()}


def _read(name: str) -> dict[str, np.ndarray]:
    packed = resources.files("jbop.datasets").joinpath(f"data/{name}.csv.gz").read_bytes()
    header, *rows = csv.reader(gzip.decompress(packed).decode().splitlines())
    return {name: np.array(cells) for name, cells in zip(header, zip(*rows, strict=True), strict=True)}


def _standardize(column: np.ndarray, is_train: np.ndarray) -> np.ndarray:
    return (column - column[is_train].mean()) / column[is_train].std()


def _split(
    features: dict[str, np.ndarray], labels: np.ndarray, table: dict[str, np.ndarray], is_test: np.ndarray
) -> Dataset:
    x, y = np.column_stack(list(features.values())).astype(np.float32), labels.astype(np.float32)
    train, test = (
        Split(x[rows], y[rows], {name: table[name][rows] for name in ("sex", "race")})
        for rows in (~is_test, is_test)
    )
    return Dataset(train, test, tuple(features))
