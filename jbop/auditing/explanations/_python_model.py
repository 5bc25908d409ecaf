"""Models that can only be called: the rows are masked on the host, in the precision they came in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import narwhals.stable.v2 as nw
import numpy as np

from jbop._checks import check_count
from jbop._errors import InputError
from jbop.auditing.explanations._model import Explained, ExplainedModel, check_finite
from jbop.auditing.inputs.checked_rows import rows_counted_from
from jbop.auditing.inputs.columns import as_array, as_numbers
from jbop.auditing.inputs.labels import encode_labels
from jbop.explain.costs import Loss, row_loss
from jbop.explain.evaluation import map_rows
from jbop.explain.ranking import column_ranks, number_features
from jbop.explain.shapley import changes_in_order


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PythonModel(ExplainedModel):
    """Any predict function, such as a scikit-learn model's, with its input, for `audit_explanations`.

    Attributes:
        model: Maps a batch `[rows, columns]` to `[rows]` values or labels, or `[rows, classes]`
            scores. It is given NumPy arrays, or dataframes of floats if `x` is a dataframe.
        attributions: `"shapley"`, or `[rows, columns]` computed elsewhere, as by SHAP or Captum.
        x, baseline, outputs, feature_ids, num_orders: As in `JaxModel`.
        batch_size: The most rows that `model` is given at once. The result does not depend on it.
        takes_nan: Whether NaN in `x` or the baseline is a value that the model understands, as in
            gradient boosting. Otherwise it is missing, and the audit's `missing` applies.
    """

    batch_size: int = 65_536
    takes_nan: bool = False

    _METHODS = ("shapley",)

    def _takes_nan(self) -> bool:
        return self.takes_nan

    def _explain(
        self, x: np.ndarray, baselines: np.ndarray, given: np.ndarray | None, loss: Loss, seed: int
    ) -> Explained:
        check_count(self.batch_size, "batch_size")
        predict, features = self._predictor(), number_features(self.feature_ids, x.shape[1])
        full = predict(x.copy())  # The function may write to its input.
        self._check_outputs(full, loss)
        attributions = self._shapley(predict, x, baselines, full, features, seed) if given is None else given
        with jax.enable_x64(True):
            ranks = np.asarray(map_rows(lambda row: column_ranks(row, features), attributions))
        compare = jax.jit(jax.vmap(row_loss(loss, self.outputs)))

        def losses(kept: np.ndarray) -> np.ndarray:
            masked = full.copy()
            # Only changed rows are predicted again, so rounding alone never makes a cost.
            changed = np.flatnonzero((~kept & (x != baselines)).any(axis=1))
            for batch in _batches(len(changed), self.batch_size):
                rows = changed[batch]
                masked[rows] = predict(np.where(kept[rows], x[rows], baselines[rows]))
            check_finite(masked, "once some features are at the baseline")
            with jax.enable_x64(True):
                return np.asarray(compare(full, masked))

        def costs(r: np.ndarray) -> np.ndarray:
            return np.array([[losses(ranks < size) for size in r], [-losses(ranks >= size) for size in r]])

        return Explained(attributions, costs, full[0].size)

    def _predictor(self) -> Callable[[np.ndarray], np.ndarray]:
        """The model in batches, with float64 outputs in which labels are numbered."""
        frame = nw.from_native(self.x, pass_through=True)
        numbers: dict[Any, float] = {None: np.nan}

        def predict(points: Any) -> np.ndarray:
            rows = len(points)
            if isinstance(frame, nw.DataFrame):
                columns = dict(zip(frame.columns, points.T, strict=True))
                points = nw.from_dict(columns, backend=frame.implementation).to_native()
            output = as_array(self.model(points), "model")
            if len(output) != rows or output.ndim > 2:
                raise InputError(
                    f"must return [rows] or [rows, classes], but for {rows:,} rows gave shape {output.shape}",
                    "model",
                )
            if self.outputs != "labels" or output.dtype.kind in "biuf":
                return as_numbers(output, "model").astype(float)
            labels = encode_labels(output, "model")
            return np.array([numbers.setdefault(label, len(numbers)) for label in labels.levels], float)[
                labels.codes
            ]

        return lambda points: np.concatenate(
            [predict(points[rows]) for rows in _batches(len(points), self.batch_size)]
        )

    def _shapley(
        self,
        predict: Callable[[np.ndarray], np.ndarray],
        x: np.ndarray,
        baselines: np.ndarray,
        full: np.ndarray,
        features: np.ndarray,
        seed: int,
    ) -> np.ndarray:
        """As `jbop.explain.shapley_values`, for a function that JAX cannot trace."""
        orders, count = np.arange(self.num_orders), int(features.max()) + 1
        rng, values = np.random.default_rng(seed), np.empty(x.shape)

        def outputs(rows: slice, kept: np.ndarray) -> np.ndarray:
            points = np.where(kept, x[rows, None, None], baselines[rows, None, None])
            paths = predict(points.reshape(-1, x.shape[1])).reshape(*kept.shape[:3], -1)
            with rows_counted_from(rows.start):
                check_finite(paths, "once some features are at the baseline")
            own = full[rows].reshape(len(kept), 1, 1, -1)
            # Class numbers have no order, so what is explained is whether the row keeps its class.
            paths = 1.0 * (paths == own) if self.outputs == "labels" else paths
            return np.take_along_axis(paths, own.argmax(-1, keepdims=True), -1)[..., 0]

        for rows in _batches(len(x), max(1, self.batch_size // (len(orders) * (count + 1)))):
            drawn = rng.random((len(x[rows]), (len(orders) + 1) // 2, count)).argsort()[:, orders // 2]
            values[rows] = changes_in_order(partial(outputs, rows), drawn, orders[None], features).mean(
                axis=1
            )
        return values


def _batches(rows: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, rows, size))
