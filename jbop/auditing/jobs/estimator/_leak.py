"""Refusing an outcome that was left among the estimator's inputs."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inputs.labels import encode_labels

# Nearly every column differs from the outcome within these, and is then not read whole.
_FIRST_ROWS = 256


def check_no_outcome(x: nw.DataFrame, y: np.ndarray, has_classes: bool) -> None:
    """Under any name, and for classes in any coding, such as "yes" and "no" for 1 and 0."""
    head = x.head(_FIRST_ROWS)
    for name in x.columns:
        if all(_holds(rows.get_column(name), y[: len(rows)], has_classes) for rows in (head, x)):
            remedy = Remedy("drop that column, or pass {}", Option("y", name))
            fault = f"its column {name!r} holds the outcome, so the estimator would see the answer"
            raise InputError(fault, "x", remedy=remedy)


def _holds(column: nw.Series, y: np.ndarray, has_classes: bool) -> bool:
    if not has_classes:
        values: Any = column.to_numpy()
        # A copy in single precision is still a copy.
        return column.dtype.is_numeric() and np.allclose(values.astype(float), y, rtol=1e-6, atol=0)
    try:
        codes = encode_labels(column.to_native(), "x").codes
    except InputError:  # such as a column of lists
        return False
    classes = encode_labels(y, "y").codes
    pairs = np.unique(np.column_stack([codes, classes]), axis=0)
    return len(pairs) == len(np.unique(codes)) == len(np.unique(classes))
