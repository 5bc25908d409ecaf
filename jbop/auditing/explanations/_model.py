"""What an explanation audit needs of a model, whatever it is written in, and the checks on that."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import narwhals.stable.v2 as nw
import numpy as np

from jbop._checks import check_count
from jbop._errors import InputError
from jbop.auditing.inputs.columns import as_numbers, first_row
from jbop.auditing.inputs.options import check_choice
from jbop.explain.baselines import check_attributions, check_baseline, check_rows, is_mean
from jbop.explain.costs import Loss, Outputs
from jbop.explain.ranking import FeatureIds, number_features

# Fewer logits than this can all fall between 0 and 1 by chance.
_ROWS_TO_DOUBT_LOGITS = 20


@dataclass(frozen=True)
class Explained:
    """A model's attributions, and a function from `[points]` of r to `[2, points, rows]` costs.

    Sufficiency comes first, then incomprehensiveness.
    """

    attributions: np.ndarray
    costs: Callable[[np.ndarray], np.ndarray]
    num_outputs: int


@dataclass(frozen=True, eq=False, repr=False)
class ExplainedModel(ABC):
    """The fields are documented in the subclasses."""

    model: Callable[[Any], Any]
    x: Any
    _: KW_ONLY
    baseline: Any
    outputs: Outputs = None
    attributions: Any = "shapley"
    feature_ids: FeatureIds = None
    num_orders: int = 32

    _METHODS: ClassVar[tuple[str, ...]]

    def _read(self) -> dict[str, np.ndarray]:
        """`x`, and whichever of the attributions and the baseline have rows, as checked numbers."""
        if not callable(self.model):
            raise InputError("must be a function, such as a fitted estimator's predict_proba", "model")
        check_count(self.num_orders, "num_orders")
        x = _as_matrix(self.x, "x")
        check_rows(x.shape)
        number_features(self.feature_ids, x.shape[1])
        arrays = {"x": x}
        if isinstance(self.attributions, str):
            check_choice(self.attributions, self._METHODS, "attributions")
        else:
            arrays["attributions"] = _as_matrix(self.attributions, "attributions")
            check_attributions(arrays["attributions"].shape, x.shape)
        if isinstance(self.baseline, str):
            is_mean(self.baseline)
        else:
            check_baseline(np.shape(self.baseline), x.shape)
            if np.shape(self.baseline) == x.shape:
                arrays["baseline"] = _as_matrix(self.baseline, "baseline")
        for argument in ("attributions", "baseline"):
            ours, theirs = column_names(self.x), column_names(getattr(self, argument))
            if ours and theirs and ours != theirs and set(ours) == set(theirs):
                raise InputError("has the columns of x in another order", argument)
        return arrays

    def _baselines(self, arrays: dict[str, np.ndarray], weights: np.ndarray | None) -> np.ndarray:
        """`[rows, columns]`. The mean is over all audited rows, so it does not depend on any batch."""
        x = arrays["x"]
        if "baseline" in arrays:
            values = arrays["baseline"]
        elif not isinstance(self.baseline, str):
            values = as_numbers(np.ravel(self.baseline), "baseline")
        elif is_mean(self.baseline):
            known = np.ma.masked_invalid(x.astype(float))
            values = np.ma.filled(np.ma.average(known, axis=0, weights=weights), np.nan)
        else:
            values = np.zeros(1)
        if not (self._takes_nan() or np.isfinite(values).all()):
            raise InputError("must be finite", "baseline")
        return np.broadcast_to(values.astype(x.dtype), x.shape)

    def _takes_nan(self) -> bool:
        return False

    def _check_outputs(self, full: np.ndarray, loss: Loss) -> None:
        """Refuse outputs that are not what `outputs` says, since the costs would be quietly wrong."""
        check_finite(full, "for the row as it is")
        outside = (full < 0) | (full > 1)
        found = f"the model's outputs run from {full.min():g} to {full.max():g}"
        if self.outputs == "probabilities" and ((full < -1e-6) | (full > 1 + 1e-6)).any():
            raise InputError(f"is 'probabilities', but {found}", "outputs", first_row(outside))
        is_doubtful = full.ndim == 1 and len(full) >= _ROWS_TO_DOUBT_LOGITS and not outside.any()
        if self.outputs == "logits" and loss == "zero_one" and is_doubtful:
            raise InputError(f"is 'logits', but {found}, as probabilities would", "outputs")
        if self.outputs == "labels" and (full.ndim > 1 or (full % 1).any()):
            raise InputError(
                "is 'labels', but the model returns scores rather than one class a row", "outputs"
            )
        if self.outputs == "labels" and loss != "zero_one":
            raise InputError("is 'labels', which only the 'zero_one' loss can compare", "outputs")

    @abstractmethod
    def _explain(
        self, x: np.ndarray, baselines: np.ndarray, given: np.ndarray | None, loss: Loss, seed: int
    ) -> Explained:
        """`given` holds the attributions if they were computed elsewhere."""


def column_names(table: Any) -> list[Any]:
    """Of a dataframe, or of a pandas Series with one value for each column; otherwise none."""
    if nw.dependencies.is_pandas_like_series(table):
        return list(table.index)
    frame = nw.from_native(table, pass_through=True)
    return list(frame.columns) if isinstance(frame, nw.DataFrame) else []


def check_finite(values: np.ndarray, when: str) -> np.ndarray:
    """`values` has the rows on its first axis. To drop a row that the model fails on would bias the audit."""
    if not np.isfinite(values).all():
        raise InputError(f"gives NaN or infinity {when}", "model", first_row(~np.isfinite(values)))
    return values


def _as_matrix(values: Any, argument: str) -> np.ndarray:
    array = as_numbers(values, argument)
    if array.dtype.kind != "f" or array.itemsize < 4:
        array = array.astype(float)
    if np.isinf(array).any():
        raise InputError("holds an infinite value", argument, first_row(np.isinf(array)))
    return array[:, None] if array.ndim == 1 else array
