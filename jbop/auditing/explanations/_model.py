"""What an explanation audit needs of a model, whatever it is written in, and the checks on that."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from jbop._checks import check_count
from jbop._errors import InputError
from jbop.auditing.explanations._layout import InputLayout, as_floats
from jbop.auditing.inputs.columns import first_row
from jbop.auditing.inputs.options import check_choice
from jbop.explain.baselines import check_attributions, is_mean
from jbop.explain.costs import Outputs
from jbop.explain.ranking import number_features

Predict: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""From `[rows, columns]` flags of the columns kept to the outputs, in the precision that the model gave them."""

# Fewer logits than this can all fall between 0 and 1 by chance.
_ROWS_TO_DOUBT_LOGITS = 20


@dataclass(frozen=True)
class ModelInput:
    """A model's rows as checked floats, each of them flat.

    Attributes:
        features: `[columns]`, from `number_features`.
        baseline: `[columns]` or `[rows, columns]`. None stands for the mean of the audited rows.
        attributions: `[rows, columns, classes]`, if they were computed elsewhere. There may be just one class.
    """

    layout: InputLayout
    features: np.ndarray
    x: np.ndarray
    baseline: np.ndarray | None
    attributions: np.ndarray | None

    @property
    def by_row(self) -> dict[str, np.ndarray]:
        """The fields that have rows."""
        return {name: value for name, value in vars(self).items() if getattr(value, "ndim", 0) > 1}


@dataclass(frozen=True, eq=False, repr=False)
class ExplainedModel(ABC):
    """The fields are documented in the subclasses."""

    model: Callable[[Any], Any]
    x: Any
    _: KW_ONLY
    baseline: Any
    outputs: Outputs = None
    attributions: Any = "shapley"
    feature_ids: Any = None
    num_orders: int = 32

    _METHODS: ClassVar[tuple[str, ...]]
    _TAKES_OWN_TYPES: ClassVar[bool] = False

    @abstractmethod
    def _predictor(self, layout: InputLayout, x: np.ndarray, baselines: np.ndarray) -> Predict: ...

    @abstractmethod
    def _attribute(self, data: ModelInput, baselines: np.ndarray, full: np.ndarray, seed: int) -> np.ndarray:
        """`[rows, columns]` by the method that `attributions` names. `full` holds the unmasked outputs."""

    def _takes_nan(self) -> bool:
        return False

    def _read(self) -> ModelInput:
        if not callable(self.model):
            raise InputError("must be a function, such as a fitted estimator's predict_proba", "model")
        check_count(self.num_orders, "num_orders")
        for argument in ("attributions", "baseline"):
            ours, theirs = _column_names(self.x), _column_names(getattr(self, argument))
            if ours and theirs and ours != theirs and set(ours) == set(theirs):
                raise InputError("has the columns of x in another order", argument)
        layout = InputLayout(self.x, own_types=self._TAKES_OWN_TYPES)
        x = layout.matrix(self.x, "x")
        is_image = self.feature_ids is not None and len(layout.shape) > 2
        labels = layout.spread_over_row(self.feature_ids) if is_image else self.feature_ids
        if is_image and labels is None:
            raise InputError(
                f"must have one label for each value of a row, {layout.shape[1:]}", "feature_ids"
            )
        features = number_features(labels, x.shape[1])
        return ModelInput(
            layout, features, x, self._read_baseline(layout), self._read_attributions(layout.shape)
        )

    def _read_baseline(self, layout: InputLayout) -> np.ndarray | None:
        if isinstance(self.baseline, str) and is_mean(self.baseline):
            return None
        if (shape := np.shape(self.baseline)) == layout.shape:
            return layout.matrix(self.baseline, "baseline")
        row = layout.spread_over_row(0 if isinstance(self.baseline, str) else self.baseline)
        if row is None:
            raise InputError(
                f"must be a number or of shape {layout.shape[1:]} or {layout.shape}, not {shape}", "baseline"
            )
        values = layout.matrix(row[None], "baseline")[0]
        if np.isnan(values).any() and not self._takes_nan():
            raise InputError("must be finite", "baseline")
        return values

    def _read_attributions(self, shape: tuple[int, ...]) -> np.ndarray | None:
        if isinstance(self.attributions, str):
            check_choice(self.attributions, self._METHODS, "attributions")
            return None
        values = as_floats(
            self.attributions.values if _is_shap(self.attributions) else self.attributions, "attributions"
        )
        values = values[:, None] if values.ndim == 1 else values
        has_classes = values.shape[:-1] == shape
        if not has_classes:
            check_attributions(values.shape, shape)
        return values.reshape(len(values), -1, values.shape[-1] if has_classes else 1)

    def _check_outputs(self, full: np.ndarray, compares_classes: bool) -> None:
        """Refuse outputs that are not what `outputs` says, since the costs would be quietly wrong."""
        check_finite(full, "for the row as it is")
        outside = (full < 0) | (full > 1)
        found = f"the model's outputs run from {full.min():g} to {full.max():g}"
        if self.outputs == "probabilities" and ((full < -1e-6) | (full > 1 + 1e-6)).any():
            raise InputError(f"is 'probabilities', but {found}", "outputs", first_row(outside))
        is_doubtful = full.ndim == 1 and len(full) >= _ROWS_TO_DOUBT_LOGITS and not outside.any()
        if self.outputs == "logits" and compares_classes and is_doubtful:
            raise InputError(f"is 'logits', but {found}, as probabilities would", "outputs")
        if self.outputs == "labels" and (full.ndim > 1 or (full % 1).any()):
            raise InputError(
                "is 'labels', but the model returns scores rather than one class a row", "outputs"
            )
        if self.outputs == "labels" and not compares_classes:
            raise InputError("is 'labels', which only the 'zero_one' loss can compare", "outputs")


def check_finite(values: np.ndarray, when: str) -> np.ndarray:
    """`values` has the rows on its first axis. To drop a row that the model fails on would bias the audit."""
    if not np.isfinite(values).all():
        raise InputError(f"gives NaN or infinity {when}", "model", first_row(~np.isfinite(values)))
    return values


def _is_shap(attributions: Any) -> bool:
    """Whether it is a `shap.Explanation`, which can be told without importing shap."""
    return all(hasattr(attributions, name) for name in ("values", "base_values", "feature_names"))


def _column_names(table: Any) -> list[Any]:
    """Of a dataframe, a `shap.Explanation`, or a pandas Series with one value for each column; otherwise none."""
    if _is_shap(table):
        return [] if table.feature_names is None else np.ravel(table.feature_names).tolist()
    if nw.dependencies.is_pandas_like_series(table):
        return list(table.index)
    frame = nw.from_native(table, pass_through=True)
    return list(frame.columns) if isinstance(frame, nw.DataFrame) else []
