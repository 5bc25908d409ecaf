"""From two models and their inputs to the audits of sufficiency and incomprehensiveness."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from jbop._errors import InputError
from jbop.auditing.explanations._curves import Curves, curve_point, join_points
from jbop.auditing.explanations._jax_model import JaxModel
from jbop.auditing.explanations._model import Explained, ExplainedModel, check_finite
from jbop.auditing.explanations._python_model import PythonModel
from jbop.auditing.explanations._result import ExplanationAudit
from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.checked_rows import CheckedRows, check_rows, rows_counted_from
from jbop.auditing.inputs.groups import check_group_sizes
from jbop.auditing.inputs.scored_rows import MODELS, ScoredRows
from jbop.auditing.jobs.audit import audit_rows
from jbop.auditing.jobs.audit_result import Audit
from jbop.auditing.metrics import choose_metric
from jbop.auditing.metrics.metric import Metric
from jbop.auditing.presentation.text import counted
from jbop.explain.costs import Loss, row_loss
from jbop.explain.ranking import as_r, number_features

_METRICS = ("sufficiency", "incomprehensiveness")
# A curve is computed a few values of r at a time, so that its memory does not grow with its length.
_COSTS_AT_ONCE = 1 << 22


def audit_explanations(
    generic: JaxModel | PythonModel,
    personalized: JaxModel | PythonModel,
    groups: Any,
    *,
    r: int,
    loss: Loss,
    curves: bool | Sequence[int] = False,
    alpha: float = 0.05,
    margin: float = 0.0,
    epsilon: float | None = None,
    loss_range: Sequence[float] | None = None,
    weights: Any = None,
    clusters: Any = None,
    missing: str = "raise",
    method: str = "guarded",
    seed: int = 0,
) -> ExplanationAudit:
    """Are the personalized model's explanations more faithful for every group?

    Each model's explanation of a row is its own `r` features of largest absolute attribution. The
    costs are `jbop.explain.sufficiency` and `incomprehensiveness`, and no labels are needed.

    Args:
        generic: The model without the group attributes, and its input.
        personalized: The model with them, and its input for the same rows.
        groups: One column, a dict of columns or a dataframe. Several columns are intersected.
        r: The number of top features. Fix it before looking at the results.
        loss: `"zero_one"`, `"squared"`, or a JAX function from one row's full and masked outputs
            to a scalar.
        curves: The values of r for which to add curves, or True for all of them.
        loss_range: `(low, high)` that `loss` can never leave. `"zero_one"` needs none.
        seed: Of the Shapley orders and the bootstrap.
        alpha, margin, epsilon, weights, clusters, missing, method: As in `jbop.audit`.

    Raises:
        InputError: For bad input, naming the argument, the cause and the first bad row.

    >>> x = np.tile([[1.0, 1.0, 3.0], [1.0, 1.0, -3.0]], (20, 1))
    >>> generic = JaxModel(lambda row: row.sum(), x[:, :2], baseline="zero")
    >>> personalized = JaxModel(lambda row: row.sum(), x, baseline="zero")
    >>> result = audit_explanations(generic, personalized, x[:, 2] > 0, r=1, loss="squared")
    >>> result.sufficiency.overall.bop, result.incomprehensiveness.overall.bop
    (-3.0, 8.0)
    """
    models = dict(zip(MODELS, (generic, personalized), strict=True))
    arrays = {name: _read(name, model, loss) for name, model in models.items()}
    _check_comparable("outputs", generic.outputs, personalized.outputs, loss)
    scoring = choose_metric(loss, loss_range=loss_range)
    inference = Inference.checked(alpha, margin, epsilon, method, seed)
    inference.check_suits(scoring)
    features = max(
        int(number_features(models[name].feature_ids, arrays[name]["x"].shape[1]).max()) + 1
        for name in models
    )
    r = int(_check_r(r, 0, features, "r"))
    if isinstance(curves, bool):
        points = np.arange(features + 1 if curves else 0)
    else:
        points = np.unique(_check_r(curves, 1, features, "curves"))

    rows = _usable_rows(models, arrays, groups, weights, clusters, missing)
    explained = {
        name: _explain(name, model, arrays[name], rows, loss, inference.method.seed)
        for name, model in models.items()
    }
    sizes = [counted(side.num_outputs, "output") for side in explained.values()]
    _check_comparable("model", sizes[0], sizes[1], loss)
    metrics = [_Faithfulness(name, rows, scoring) for name in _METRICS]
    audits, benefits = {}, {}
    for metric, (before, after) in zip(metrics, _costs(explained, np.array([r]), rows)[0], strict=True):
        audits[metric.name] = _described(metric.audit(inference, before, after), metric.name, r, models)
        benefits[metric.name] = _as_given(before - after, rows)
    return ExplanationAudit(
        r=r,
        benefits=benefits,
        attributions={name: _as_given(side.attributions, rows) for name, side in explained.items()},
        curves=_curves(metrics, explained, points, replace(inference, epsilon=None), audits)
        if len(points)
        else {},
        **audits,
    )


@dataclass(frozen=True)
class _Faithfulness:
    """One of the two metrics. `scoring` describes the loss, of which incomprehensiveness is the negative."""

    name: str
    rows: CheckedRows
    scoring: Metric

    @property
    def cost_range(self) -> tuple[float, float]:
        natural = {"zero_one": (0.0, 1.0), "squared": (0.0, math.inf)}.get(self.scoring.name)
        low, high = self.scoring.loss_range or natural or (-math.inf, math.inf)
        return (low, high) if self.name == "sufficiency" else (0.0 - high, 0.0 - low)

    def audit(self, inference: Inference, generic: np.ndarray, personalized: np.ndarray) -> Audit:
        scoring = replace(self.scoring, loss_range=self.scoring.loss_range and self.cost_range)
        return audit_rows(scoring, ScoredRows(self.rows, MODELS, None, (generic, personalized)), inference)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Make an `InputError` about a model's field say which model, as in `generic.baseline`."""
    try:
        yield
    except InputError as error:
        if error.argument in {field.name for kind in (JaxModel, PythonModel) for field in fields(kind)}:
            error.argument = f"{name}.{error.argument}"
        raise


def _read(name: str, model: ExplainedModel, loss: Loss) -> dict[str, np.ndarray]:
    if not isinstance(model, ExplainedModel):
        raise InputError(f"must be a jbop.JaxModel or a jbop.PythonModel, not {type(model).__name__}", name)
    with _blaming(name):
        row_loss(loss, model.outputs)
        return model._read()


def _check_comparable(field: str, generic: str | None, personalized: str | None, loss: Loss) -> None:
    """Only a change of class means the same whatever form the outputs take."""
    if loss != "zero_one" and generic and personalized and generic != personalized:
        raise InputError(
            f"{personalized} against the generic model's {generic} would put the costs on different scales",
            f"personalized.{field}",
        )


def _check_r(r: Any, ndim: int, features: int, argument: str) -> np.ndarray:
    values = np.asarray(as_r(r, ndim, argument))
    if values.max() > features:
        raise InputError(
            f"is {values.max()}, but neither model has more than {counted(features, 'feature')}", argument
        )
    return values


def _usable_rows(
    models: dict[str, Any], arrays: dict[str, dict], groups: Any, weights: Any, clusters: Any, missing: str
) -> CheckedRows:
    originals, columns = {}, {}
    for name, model in models.items():
        for field, array in arrays[name].items():
            is_missing = np.isnan(array).any(axis=1) & (field == "attributions" or not model._takes_nan())
            originals[f"{name}.{field}"] = getattr(model, field)
            columns[f"{name}.{field}"] = np.where(is_missing, np.nan, 0)
    rows = check_rows(originals, columns, groups, weights=weights, clusters=clusters, missing=missing)
    check_group_sizes(np.bincount(rows.grouping.ids), rows.given)  # Before the models are run.
    return rows


def _explain(
    name: str, model: ExplainedModel, arrays: dict[str, np.ndarray], rows: CheckedRows, loss: Loss, seed: int
) -> Explained:
    used = arrays if rows.kept is None else {field: array[rows.kept] for field, array in arrays.items()}
    with _blaming(name), rows_counted_from(0, rows.kept):
        return model._explain(
            used["x"], model._baselines(used, rows.weights), used.get("attributions"), loss, seed
        )


def _costs(explained: dict[str, Explained], r: np.ndarray, rows: CheckedRows) -> np.ndarray:
    """`[points, metrics, models, rows]`."""
    costs = []
    for name, side in explained.items():
        with _blaming(name), rows_counted_from(0, rows.kept):
            costs.append(check_finite(side.costs(r).T, "as a cost, once some features are at the baseline"))
    return np.stack(costs).transpose(2, 3, 0, 1)


def _curves(
    metrics: list[_Faithfulness],
    explained: dict[str, Explained],
    r: np.ndarray,
    inference: Inference,
    audits: dict[str, Audit],
) -> dict[str, Curves]:
    rows = metrics[0].rows
    points: dict[str, list[np.ndarray]] = {metric.name: [] for metric in metrics}
    for some in np.array_split(r, min(len(r), math.ceil(len(r) * len(rows) / _COSTS_AT_ONCE))):
        for costs in _costs(explained, some, rows):
            for metric, (before, after) in zip(metrics, costs, strict=True):
                points[metric.name].append(
                    curve_point(partial(metric.audit, inference), before, after, metric.cost_range)
                )
    return {name: join_points(r, audits[name], points[name]) for name in points}


def _described(audit: Audit, metric: str, r: int, models: dict[str, Any]) -> Audit:
    def named(choice: Any) -> str:
        return choice if isinstance(choice, str) else "given"

    settings: dict[str, Any] = {
        "measure": metric,
        "r": r,
        "attributions": {name: named(model.attributions) for name, model in models.items()},
        "baseline": {name: named(model.baseline) for name, model in models.items()},
    }
    note = (
        f"An explanation is a row's top {counted(r, 'feature')}; the verdict is for that r and baseline only."
    )
    return replace(
        audit, options=msgspec.structs.replace(audit.options, **settings), notes=(*audit.notes, note)
    )


def _as_given(values: np.ndarray, rows: CheckedRows) -> np.ndarray:
    """Back in line with the user's rows."""
    if rows.kept is None:
        return values
    aligned = np.full((rows.given, *values.shape[1:]), np.nan)
    aligned[rows.kept] = values
    return aligned
