"""Checking the input before any fit, cross-validating, and auditing the predictions."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError
from jbop.auditing.inference.method import USE_DEFAULT
from jbop.auditing.inference.options import grouping_of, measured_of, method_of
from jbop.auditing.inputs.checked_rows import CheckedRows, rows_counted_from
from jbop.auditing.inputs.columns import check_same_index, check_same_length
from jbop.auditing.inputs.groups import GroupingOptions, check_group_sizes
from jbop.auditing.inputs.labels import Label, Labels, encode_labels, label_order
from jbop.auditing.inputs.options import check_flag, check_whole
from jbop.auditing.inputs.scored_rows import MODELS, read_models, score_rows
from jbop.auditing.inputs.survival import Survival
from jbop.auditing.jobs.audit import audit_columns
from jbop.auditing.jobs.estimator._contract import (
    METHODS,
    PROBABILITIES,
    VALUES,
    check_estimator,
    is_classifier,
    methods_of,
    unfitted,
)
from jbop.auditing.jobs.estimator._folds import check_two_classes, deal_folds
from jbop.auditing.jobs.estimator._leak import check_no_outcome
from jbop.auditing.jobs.estimator._models import (
    Pair,
    Training,
    checked_frame,
    commonest_values,
    with_columns_named,
)
from jbop.auditing.jobs.estimator._outputs import Outputs
from jbop.auditing.jobs.estimator._result import EstimatorAudit
from jbop.auditing.jobs.estimator._validation import Validation, fit_folds, shared_methods
from jbop.auditing.measured import Measured
from jbop.auditing.options import AUDIT, DESIGN, GIVEN_VALUES, Options, takes
from jbop.metrics import Reads

# The estimator names its own classes, and its predictions are out of fold, which rules out repeated looks.
_OPTIONS = AUDIT - GIVEN_VALUES - {"classes", "out_of_fold", "num_groups", "names"}


@takes(
    _OPTIONS,
    loss="By default Brier for a classifier with probabilities, 0-1 for another classifier, and else squared.",
    weights="`[rows]` sampling weights, for the audit alone; the fits are not weighted.",
    method='Of the intervals: `"guarded"`, `"t"`, `"bootstrap"` or `"bernstein"`.',
    seed="Of the folds, the bootstrap, and every random draw that the estimator leaves unseeded.",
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
    threshold: float | Sequence[float] | None = None,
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
        threshold: A probability at or above it is a positive decision, and a pair gives each model its own.
            Without it, the decisions are those of the estimator's `predict`.
    """
    check_whole(folds, "folds", 2)
    check_flag(progress, "progress")
    check_estimator(estimator)
    if isinstance(y, Survival):
        raise InputError(
            "is censored, and a fit on the uncensored rows alone would be biased; cross-validate the two models "
            "yourself, and give their predictions to jbop.audit with out_of_fold=True",
            "y",
        )
    classifies = is_classifier(estimator)
    has_threshold = threshold is not None
    given = replace(
        options, out_of_fold=True, threshold=options.threshold if threshold is None else threshold
    )
    options = _with_loss(given, classifies, methods_of(estimator))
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
    groups = names if groups is None else groups
    columns["groups"] = _group_columns(table, groups)
    # A row without weight is still fitted on and predicted.
    rows = _read(columns | {"weights": None}, {}, measured, grouping)
    check_same_length({"y": range(rows.given), "x": x})
    check_same_index({"x": x.to_native(), "y": columns["y"]})
    check_group_sizes(
        np.bincount(rows.grouping.ids if grouping.depth is None else np.zeros(len(rows), int)), rows.given
    )
    has_classes = measured.reads.has_classes or (measured.reads is Reads.ANYTHING and classifies)
    classes = encode_labels(rows.columns["y"], "y") if has_classes else None
    labels = () if classes is None else _sorted_labels(classes)
    hoped_for = Outputs.needed_by(measured, METHODS if classifies else {VALUES}, labels, has_threshold)
    _check_labels(columns, measured, hoped_for, rows.given, grouping)

    kept = np.arange(len(x)) if rows.kept is None else rows.kept
    x = x[kept]
    constants = commonest_values(with_columns_named(x, names, "attributes"))
    training = Training(unfitted(estimator), x, _targets(rows, classes), constants, options.seed)
    check_no_outcome(x, training.y, has_classes)
    fold = np.full(rows.given, -1)
    fold[kept] = _dealt(rows, classes, folds, options.seed)

    def check_methods(pairs: list[Pair]) -> None:
        methods = shared_methods(pairs)
        Outputs.needed_by(measured_of(_with_loss(given, classifies, methods)), methods, labels, has_threshold)

    pairs = fit_folds(training, fold[kept], check_methods, progress)
    options = _with_loss(given, classifies, shared_methods(pairs))
    return _audited(
        Validation(training, pairs, fold, labels),
        columns,
        replace(options, weights=columns["weights"], clusters=columns["clusters"]),
        measured.threshold if threshold is None else threshold,
        _are_names(groups, table),
    )


def _audited(
    validation: Validation, columns: dict[str, Any], asked: Options, threshold: Any, groups_are_inputs: bool
) -> EstimatorAudit:
    measured = measured_of(asked)
    outputs = validation.outputs_for(measured, threshold is not None)
    options = replace(asked, **outputs.reading(measured))
    generic, personalized = validation.columns(outputs, measured).values()
    result = audit_columns(columns["y"], generic, personalized, columns["groups"], options)
    described = options.keywords({"positive", "classes", "missing", "bins", "out_of_fold"})
    return EstimatorAudit(
        **vars(result),
        predictions=columns | described | validation.out_of_fold(outputs),
        fold=validation.fold,
        _asked=asked,
        _threshold=threshold,
        _groups_are_inputs=groups_are_inputs,
        _validation=validation,
    )


def _with_loss(options: Options, classifies: bool, methods: Collection[str]) -> Options:
    if options.loss is not None or options.metric is not None:
        return options
    if not classifies:
        return replace(options, loss="squared")
    return replace(options, loss="brier" if PROBABILITIES in methods else "zero_one")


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


def _are_names(groups: Any, table: nw.DataFrame) -> bool:
    """A list as long as the table holds labels, and a shorter one names."""
    return isinstance(groups, str) or (isinstance(groups, list | tuple) and len(groups) < len(table))


def _group_columns(table: nw.DataFrame, groups: Any) -> Any:
    if not _are_names(groups, table):
        return groups
    return {
        name: _column(table, name, "groups") for name in ([groups] if isinstance(groups, str) else groups)
    }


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


def _sorted_labels(classes: Labels) -> tuple[Label, ...]:
    labels = tuple(sorted(classes.used(), key=label_order))
    if len(labels) < 2:
        raise InputError(f"has only the class {labels[0]!r}", "y")
    return labels


def _check_labels(
    columns: dict[str, Any], measured: Measured, outputs: Outputs, rows: int, options: GroupingOptions
) -> None:
    """Read stand-ins for the predictions, so that whatever the audit would refuse is refused before the fits."""
    stand_in: Any = np.broadcast_to(0.5, rows)
    if outputs.method == VALUES and measured.reads.has_classes:
        stand_in = encode_labels(columns["y"], "y")
    elif outputs.method != VALUES and outputs.event is None:
        stand_in = np.broadcast_to(1 / len(outputs.labels), (rows, len(outputs.labels)))
    reading = Measured.of(measured.metric, **outputs.reading(measured))
    score_rows(_read(columns, dict.fromkeys(MODELS, stand_in), reading, options), MODELS, reading.reading)


def _targets(rows: CheckedRows, labels: Labels | None) -> np.ndarray:
    """In the plainest type that holds them: scikit-learn refuses numbers in an array of objects."""
    y = rows.columns["y"] if labels is None else labels
    if not isinstance(y, Labels):
        return y
    used, codes = np.unique(y.codes, return_inverse=True)
    return np.array([y.levels[code] for code in used])[codes]


def _dealt(rows: CheckedRows, classes: Labels | None, folds: int, seed: int) -> np.ndarray:
    codes = (None if each is None else each.codes for each in (classes, rows.clusters))
    strata = rows.grouping.ids if rows.options.depth is None else next(iter(rows.group_labels.values())).codes
    fold = deal_folds(np.random.default_rng(seed), folds, strata, *codes)
    if classes is not None:
        with rows_counted_from(0, rows.kept):
            check_two_classes(fold, classes.codes)
    return fold
