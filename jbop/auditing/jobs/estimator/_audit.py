"""Checking the input before any fit, cross-validating, and auditing the predictions."""

import sys
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inference.method import USE_DEFAULT
from jbop.auditing.inference.options import grouping_of, measured_of, method_of
from jbop.auditing.inputs.checked_rows import CheckedRows
from jbop.auditing.inputs.columns import check_same_index, check_same_length
from jbop.auditing.inputs.groups import GroupingOptions, check_group_sizes
from jbop.auditing.inputs.labels import Label, Labels, encode_labels, label_order, plain_label
from jbop.auditing.inputs.options import check_flag, check_whole
from jbop.auditing.inputs.scored_rows import MODELS, read_models, score_rows
from jbop.auditing.jobs.audit import audit_columns
from jbop.auditing.jobs.estimator._folds import deal_folds
from jbop.auditing.jobs.estimator._models import (
    Outputs,
    Training,
    checked_frame,
    commonest_values,
    unfitted,
    with_columns_named,
)
from jbop.auditing.jobs.estimator._result import EstimatorAudit
from jbop.auditing.measured import Measured
from jbop.auditing.options import AUDIT, BLEND, DESIGN, Options, takes
from jbop.auditing.views.metric_words import words_of
from jbop.metrics import Reads

_PROBABILITIES, _SCORES, _VALUES = "predict_proba", "decision_function", "predict"
_DEFAULT_LOSSES = {_PROBABILITIES: "brier", _SCORES: "zero_one", _VALUES: "squared"}
# The estimator names its own classes, and its predictions are out of fold, which rules out repeated looks.
_OPTIONS = AUDIT - {"classes", "out_of_fold", "num_groups"}


@takes(
    _OPTIONS,
    loss="By default Brier for a model of probabilities, 0-1 for another classifier, and else squared.",
    weights="`[rows]` sampling weights, for the audit alone; the fits are not weighted.",
    method='Of the intervals: `"guarded"`, `"t"`, `"bootstrap"` or `"bernstein"`.',
    seed="Of the folds, the bootstrap, and every `random_state` that the estimator leaves unset.",
)
def audit_estimator(
    estimator: Any,
    x: Any,
    y: Any,
    *,
    attributes: str | Sequence[str],
    groups: Any = None,
    folds: int = 5,
    progress: bool = True,
    options: Options,
) -> EstimatorAudit:
    """Does every group gain when this estimator may use the `attributes`?

    In each fold a copy is fitted as it is, and another with those columns held at their commonest value. The verdict
    is about the mean gain of the folds' models, with intervals that are widened for the noise that folds share.

    Args:
        estimator: Anything with scikit-learn's `fit` and `predict` or `predict_proba`, such as a Pipeline.
            It is left as it is.
        x: A pandas, Polars or Arrow dataframe, attributes included.
        y: `[rows]` outcomes. Like `weights` and `clusters`, it may instead name a column of `x`, which the
            estimator then does not see.
        attributes: The columns that only the personalized model may use.
        groups: Names of columns, or columns as in `jbop.audit`. By default, the attributes.
        folds: At least 2. They are stratified, and keep clusters whole.
        progress: Whether to draw a bar on standard error.
    """
    check_whole(folds, "folds", 2)
    check_flag(progress, "progress")
    methods = _methods_of(estimator)
    if options.loss is None and options.metric is None:
        options = replace(options, loss=_DEFAULT_LOSSES[methods[0]])
    options = replace(options, out_of_fold=True)
    measured = measured_of(options)
    if method_of(options).allows_looks:
        fault = f"{options.method!r} needs independent rows, which out-of-fold predictions are not"
        raise InputError(fault, "method", remedy=USE_DEFAULT)
    method_of(options).check_suits(measured, has_design=options.clusters is not None)
    grouping = grouping_of(options)

    table = checked_frame(x)
    names = _listed(attributes)
    x, columns = _split_off(table, {"y": y, **options.keywords(DESIGN)})
    with_columns_named(x, names, "attributes")
    columns["groups"] = _group_columns(table, names if groups is None else groups)
    # A row without weight is still fitted on and predicted.
    rows = _read(columns | {"weights": None}, {}, measured, grouping)
    check_same_length({"y": range(rows.given), "x": x})
    check_same_index({"x": x.to_native(), "y": columns["y"]})
    _warn_of_leak(x, columns["y"])
    check_group_sizes(
        np.bincount(rows.grouping.ids if grouping.depth is None else np.zeros(len(rows), int)), rows.given
    )

    is_classifier = measured.reads.has_classes or (measured.reads is Reads.ANYTHING and methods[0] != _VALUES)
    labels = encode_labels(rows.columns["y"], "y") if is_classifier else None
    outputs = _outputs(methods, measured, labels, plain_label(options.positive))
    classes = list(outputs.labels) if outputs.labels and measured.reads.has_classes else None
    options = replace(
        options,
        positive=outputs.event if outputs.method == _SCORES else options.positive,
        classes=classes if outputs.event is None else None,
        weights=columns["weights"],
        clusters=columns["clusters"],
    )
    _check_labels(columns, measured_of(options), outputs, rows, grouping)

    kept = np.arange(len(x)) if rows.kept is None else rows.kept
    x = x[kept]
    constants = commonest_values(with_columns_named(x, names, "attributes"))
    training = Training(unfitted(estimator), x, _targets(rows, labels), constants, outputs, options.seed)
    codes = (None if each is None else each.codes for each in (labels, rows.clusters))
    strata = rows.grouping.ids if grouping.depth is None else next(iter(rows.group_labels.values())).codes
    fold = deal_folds(np.random.default_rng(options.seed), folds, strata, *codes)
    found = _cross_validate(training, fold, folds, progress)

    generic, personalized = (_placed(values, kept, rows.given) for values in found)
    result = audit_columns(columns["y"], generic, personalized, columns["groups"], options)
    described = options.keywords({"positive", "classes", "missing", "bins", "out_of_fold"})
    predictions = columns | described | {"generic": generic, "personalized": personalized}
    asked = options.keywords((_OPTIONS & BLEND).difference(predictions))
    every_fold = np.full(rows.given, -1)
    every_fold[kept] = fold
    return EstimatorAudit(
        **vars(result), predictions=predictions, fold=every_fold, _asked=asked, _training=training
    )


def _methods_of(estimator: Any) -> list[str]:
    methods = [name for name in _DEFAULT_LOSSES if hasattr(estimator, name)]
    if isinstance(estimator, type) or not hasattr(estimator, "fit") or not methods:
        raise InputError("must be an object with the methods fit and predict, such as Ridge()", "estimator")
    return methods


def _listed(attributes: Any) -> list[Any]:
    is_one = isinstance(attributes, str) or not isinstance(attributes, Collection)
    names = [attributes] if is_one else list(attributes)
    if not names or not all(isinstance(name, str | int) for name in names) or len(set(names)) < len(names):
        raise InputError("must name one or more columns of x, each once", "attributes")
    return names


def _split_off(table: nw.DataFrame, columns: dict[str, Any]) -> tuple[nw.DataFrame, dict[str, Any]]:
    """The estimator's inputs, and the other columns with their values in place of a name."""
    named = {argument: name for argument, name in columns.items() if isinstance(name, str)}
    found = {argument: _column(table, name, argument) for argument, name in named.items()}
    return table.drop(set(named.values())), columns | found


def _column(table: nw.DataFrame, name: Any, argument: str) -> Any:
    return with_columns_named(table, [name], argument).get_column(name).to_native()


def _warn_of_leak(x: nw.DataFrame, y: Any) -> None:
    """Only a warning, since a Pipeline may leave the column out."""
    name = getattr(y, "name", None)
    if name in x.columns and np.array_equal(x.get_column(name).to_numpy(), y):
        message = f"x still holds y, so the estimator can see the answer; pass y={name!r} to keep it out"
        warnings.warn(message, stacklevel=4)


def _group_columns(table: nw.DataFrame, groups: Any) -> Any:
    """A list as long as the table holds labels, and a shorter one names."""
    if isinstance(groups, str) or (isinstance(groups, list | tuple) and len(groups) < len(table)):
        return {
            name: _column(table, name, "groups") for name in ([groups] if isinstance(groups, str) else groups)
        }
    return groups


def _read(
    columns: dict[str, Any], models: dict[str, Any], measured: Measured, options: GroupingOptions
) -> CheckedRows:
    return read_models(
        columns["y"],
        models,
        columns["groups"],
        columns["weights"],
        columns["clusters"],
        [measured.reading],
        options,
    )


def _outputs(methods: list[str], measured: Measured, y: Labels | None, positive: Label) -> Outputs:
    """Two classes give one column if it is clear which is the event. Otherwise each class has its own."""
    if y is None:
        usable = [_VALUES]
    elif measured.reads is Reads.SCORES:
        usable = [_PROBABILITIES, _SCORES]
    else:
        takes_labels = measured.reads is Reads.ANYTHING or (
            measured.reads.are_decided and measured.threshold is None
        )
        usable = [_PROBABILITIES, _VALUES] if takes_labels else [_PROBABILITIES]
    method = next((name for name in usable if name in methods), None)
    if method is None:
        remedy = Remedy("choose another {} or {}", Option("loss"), Option("metric"))
        raise InputError(
            f"has no {usable[0]}, which {words_of(measured).title} needs", "estimator", remedy=remedy
        )
    if y is None or method == _VALUES:
        return Outputs(method)
    labels = tuple(sorted(y.used(), key=label_order))
    if len(labels) < 2:
        raise InputError(f"has only the class {labels[0]!r}", "y")
    if positive is None and (method == _SCORES or set(labels) in ({0, 1}, {-1, 1})):
        positive = labels[-1]
    return Outputs(method, labels, positive if len(labels) == 2 or method == _SCORES else None)


def _check_labels(
    columns: dict[str, Any], measured: Measured, outputs: Outputs, rows: CheckedRows, options: GroupingOptions
) -> None:
    """Read stand-ins for the predictions, so that whatever the audit would refuse is refused before the fits."""
    width = len(outputs.labels) if outputs.event is None else 0
    stand_in = np.broadcast_to(1 / (width or 2), (rows.given, width) if width else rows.given)
    if outputs.labels or not measured.reads.has_classes:
        read = _read(columns, dict.fromkeys(MODELS, stand_in), measured, options)
    else:
        read = _read(columns, dict.fromkeys(MODELS, columns["y"]), measured, options)
    score_rows(read, MODELS, measured.reading)


def _targets(rows: CheckedRows, labels: Labels | None) -> np.ndarray:
    """In the plainest type that holds them: scikit-learn refuses numbers in an array of objects."""
    y = rows.columns["y"] if labels is None else labels
    if not isinstance(y, Labels):
        return y
    used, codes = np.unique(y.codes, return_inverse=True)
    return np.array([y.levels[code] for code in used])[codes]


def _cross_validate(training: Training, fold: np.ndarray, folds: int, progress: bool) -> list[np.ndarray]:
    def draw(done: int, end: str = "") -> None:
        if progress:
            bar = "#" * (4 * done)
            print(
                f"\rFitting [{bar:<{4 * folds}}] {done}/{folds} folds", end=end, file=sys.stderr, flush=True
            )

    parts: list[tuple[np.ndarray, np.ndarray]] = []
    try:
        for held_out in range(folds):
            draw(held_out)
            pair = training.fit(np.flatnonzero(fold != held_out), held_out)
            parts.append(pair.predict(training.x[np.flatnonzero(fold == held_out)].to_native()))
    except Exception as error:
        error.add_note(f"jbop.audit_estimator was fitting or predicting fold {len(parts) + 1} of {folds}.")
        raise
    finally:
        draw(len(parts), "\n")
    place = np.argsort(np.argsort(fold, kind="stable"))
    return [np.concatenate(model)[place] for model in zip(*parts, strict=True)]


def _placed(values: np.ndarray, kept: np.ndarray, rows: int) -> np.ndarray:
    """With a missing value for each dropped row."""
    if len(kept) == rows:
        return values
    every = np.full((rows, *values.shape[1:]), np.nan, values.dtype if values.dtype.kind == "f" else object)
    every[kept] = values
    return every
