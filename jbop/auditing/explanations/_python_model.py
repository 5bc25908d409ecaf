"""Models that can only be called: the rows are masked on the host, and handed over in the form they came in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from jbop._checks import check_count
from jbop._errors import InputError
from jbop.auditing.explanations._layout import InputLayout
from jbop.auditing.explanations._model import ExplainedModel, ModelInput, Predict, check_finite
from jbop.auditing.inputs.checked_rows import rows_counted_from
from jbop.auditing.inputs.columns import as_array, as_numbers
from jbop.auditing.inputs.labels import encode_labels
from jbop.explain.shapley import changes_in_order

# Batches are smaller for wide rows, such as images.
_VALUES_PER_BATCH = 1 << 23


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PythonModel(ExplainedModel):
    """Any predict function, such as a scikit-learn model's, with its input, for `audit_explanations`.

    Attributes:
        model: Maps a batch of rows to `[rows]` values or labels, or `[rows, classes]` scores. It is given NumPy
            arrays, or if `x` is a dataframe, dataframes with its column types, text and categories included.
        attributions: `"shapley"`, a `shap.Explanation`, or an array of the shape of `x`, as from Captum.
        x, baseline, outputs, feature_ids, num_orders: As in `JaxModel`. The `"mean"` of a column of text or
            categories is its commonest value.
        batch_size: The most rows that `model` is given at once. The result does not depend on it.
        takes_nan: Whether a missing value in `x` or the baseline is one that the model understands, as in
            gradient boosting. Otherwise the audit's `missing` applies.
    """

    batch_size: int = 65_536
    takes_nan: bool = False

    _METHODS = ("shapley",)
    _TAKES_OWN_TYPES = True

    def _takes_nan(self) -> bool:
        return self.takes_nan

    def _predictor(self, layout: InputLayout, x: np.ndarray, baselines: np.ndarray) -> Predict:
        check_count(self.batch_size, "batch_size")
        call, size = self._caller(layout, baselines), self._rows_at_once(x)
        return lambda kept: np.concatenate(
            [call(np.where(kept[rows], x[rows], baselines[rows])) for rows in _batches(len(x), size)]
        )

    def _attribute(self, data: ModelInput, baselines: np.ndarray, full: np.ndarray, seed: int) -> np.ndarray:
        """As `jbop.explain.shapley_values`, for a function that JAX cannot trace."""
        x, call, size = data.x, self._caller(data.layout, baselines), self._rows_at_once(data.x)
        orders, count = np.arange(self.num_orders), int(data.features.max()) + 1
        rng, values = np.random.default_rng(seed), np.zeros(x.shape)

        def outputs(rows: slice, kept: np.ndarray) -> np.ndarray:
            points = np.where(kept, x[rows, None, None], baselines[rows, None, None]).reshape(-1, x.shape[1])
            paths = np.concatenate([call(points[some]) for some in _batches(len(points), size)])
            with rows_counted_from(rows.start):
                paths = check_finite(
                    paths.astype(float).reshape(*kept.shape[:3], -1), "once some features are at the baseline"
                )
            if self.outputs == "labels":
                # Class numbers have no order, so what is explained is whether the row keeps its class.
                return 1.0 * (paths == paths[:, :, -1:])[..., 0]
            return np.take_along_axis(
                paths, full[rows].reshape(len(kept), 1, 1, -1).argmax(-1, keepdims=True), -1
            )[..., 0]

        for rows in _batches(len(x), size // (len(orders) * (count + 1))):
            drawn = rng.random((len(x[rows]), (len(orders) + 1) // 2, count)).argsort()[:, orders // 2]
            for some in _batches(len(orders), size // (count + 1)):
                changes = changes_in_order(
                    partial(outputs, rows), drawn[:, some], orders[None, some], data.features
                )
                values[rows] += changes.sum(axis=1)
        return values / len(orders)

    def _rows_at_once(self, x: np.ndarray) -> int:
        return min(self.batch_size, _VALUES_PER_BATCH // x.shape[1])

    def _caller(self, layout: InputLayout, baselines: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """The model on one batch of masked rows, with its labels numbered."""
        restored = layout.restorer(baselines)
        numbers: dict[Any, float] = {None: np.nan}

        def call(points: np.ndarray) -> np.ndarray:
            with jax.default_matmul_precision("highest"):  # it may call JAX, whose products round on a GPU
                output = as_array(self.model(restored(points)), "model")
            if len(output) != len(points) or output.ndim > 2:
                raise InputError(
                    f"must return [rows] or [rows, classes], but for {len(points):,} rows gave shape {output.shape}",
                    "model",
                )
            if self.outputs != "labels" or output.dtype.kind in "biuf":
                return as_numbers(output, "model").copy()  # The model may reuse its buffer.
            labels = encode_labels(output, "model")
            return np.array([numbers.setdefault(label, len(numbers)) for label in labels.levels], float)[
                labels.codes
            ]

        return call


def _batches(rows: int, size: int) -> Iterator[slice]:
    size = max(1, size)
    return (slice(start, start + size) for start in range(0, rows, size))
