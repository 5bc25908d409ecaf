"""From two models and their inputs to the audits of sufficiency and incomprehensiveness."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial, update_wrapper
from typing import Any

import jax
import jax.numpy as jnp
import msgspec
import numpy as np

from jbop._checks import refuse_tracers
from jbop._errors import InputError
from jbop.auditing.explanations._faithfulness import SIGNS, Faithfulness
from jbop.auditing.explanations._fit import ExplainedFit
from jbop.auditing.explanations._jax_model import HOST_AND_PURE, USE_SHAPLEY, JaxModel
from jbop.auditing.explanations._model import ExplainedModel, ModelInput
from jbop.auditing.explanations._noise import group_means
from jbop.auditing.explanations._python_model import PythonModel
from jbop.auditing.inference.method import USE_DEFAULT
from jbop.auditing.inference.options import Inference, measured_of, method_of
from jbop.auditing.inputs.checked_rows import CheckedRows, check_rows, rows_counted_from
from jbop.auditing.inputs.columns import any_in_row
from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.options import AUDIT, DESIGN, GIVEN_VALUES, GROUPING, PREDICTIONS, Options, takes
from jbop.auditing.results.explanations import CurveBand, ExplanationAudit, GroupCurves
from jbop.auditing.views.explanations import explanation_notes
from jbop.auditing.views.text import counted
from jbop.explain.costs import Loss, row_loss
from jbop.explain.ranking import as_r

MIN_REFITS = 3


@takes(
    AUDIT - PREDICTIONS - GIVEN_VALUES - {"out_of_fold", "num_groups", "names"},
    loss_range='`(low, high)` that `loss` can never leave. `"zero_one"` needs none.',
    method='Of the intervals: `"guarded"`, `"t"`, `"bootstrap"` or `"bernstein"`.',
    seed="Of the Shapley orders and the bootstrap.",
)
def audit_explanations(
    generic: JaxModel | PythonModel | Sequence[JaxModel | PythonModel],
    personalized: JaxModel | PythonModel | Sequence[JaxModel | PythonModel],
    groups: Any,
    *,
    r: int,
    loss: Loss,
    curves: bool | Sequence[int] = False,
    options: Options,
) -> ExplanationAudit:
    """Are the personalized model's explanations more faithful for every group?

    Each model's explanation of a row is its own `r` features of largest absolute attribution. The
    costs are `jbop.explain.sufficiency` and `incomprehensiveness`, and no labels are needed.

    Args:
        generic: The model without the group attributes, and its input. Give a list of at least 3 refits, each
            trained with another seed, for intervals that include the noise of training.
        personalized: The model with them, and its input for the same rows; or as many refits.
        groups: One column, a dict of columns or a dataframe. Several columns are intersected.
        r: The number of top features. Fix it before looking at the results.
        loss: `"zero_one"`, `"squared"`, their objects in `jbop.metrics`, or a JAX function from one row's
            full and masked outputs to a scalar.
        curves: The values of r for which to add curves, or True for all of them.

    Raises:
        InputError: For bad input, naming the argument, the cause and the first bad row, and for gradients that
            miss a feature.

    >>> x = np.tile([[1.0, 1.0, 3.0], [1.0, 1.0, -3.0]], (20, 1))
    >>> generic = JaxModel(lambda row: row.sum(), x[:, :2], baseline="zero")
    >>> personalized = JaxModel(lambda row: row.sum(), x, baseline="zero")
    >>> result = audit_explanations(generic, personalized, x[:, 2] > 0, r=1, loss="squared")
    >>> result.sufficiency.overall.bop, result.incomprehensiveness.overall.bop
    (-3.0, 8.0)
    """
    with jax.transfer_guard("allow"):
        models, refits = _named_models(generic, personalized)
        given = [value for model in models.values() for value in vars(model).values()]
        # Under jit even a new array is traced, whatever the arguments are.
        refuse_tracers([*given, groups, options.weights, r, jnp.zeros(())], *HOST_AND_PURE)
        inputs = {name: _read(name, model, loss) for name, model in models.items()}
        # Wrapped, a function of `jbop.losses` is not taken for its named loss, whose guard is for predictions.
        loss = update_wrapper(partial(loss), loss) if callable(loss) else loss
        measured = measured_of(replace(options, loss=loss))
        compares_classes = measured.reads.are_decided
        if not compares_classes:  # Only a change of class means the same whatever form the outputs take.
            _check_same("outputs", {name: model.outputs for name, model in models.items() if model.outputs})
        if method_of(options).allows_looks:
            fault = f"{options.method!r} does not apply to an audit of explanations"
            raise InputError(fault, "method", remedy=USE_DEFAULT)
        inference = Inference(options)
        inference.check_suits(measured)
        if refits > 1 and options.epsilon is not None:
            raise InputError("gives limits that count only rows, and not refits; leave it out", "epsilon")
        r, points = _checked_sizes(r, curves, max(int(data.features.max()) + 1 for data in inputs.values()))

        rows = _usable_rows(models, inputs, groups, options)
        fits = {}
        for name, model in models.items():
            with _blaming(name, rows):
                fit = ExplainedFit(model, inputs[name], rows, loss, compares_classes, options.seed)
                if fit.ignored and isinstance(model.attributions, str):
                    fault = f"the model has no gradient in {fit.ignored}, yet removing it changes the output"
                    raise InputError(fault, "attributions", remedy=USE_SHAPLEY)
            fits[name] = fit
        if not compares_classes:
            _check_same("model", {name: counted(fit.full[0].size, "output") for name, fit in fits.items()})
        rounding = max(fit.rounding for fit in fits.values())
        metrics = [Faithfulness(name, measured, rows, rounding) for name in SIGNS]
        return _ExplainedPair(models, fits, rows, metrics, inference).result(r, points)


@dataclass(frozen=True)
class _ExplainedPair:
    """Both models, once explained. `models` and `fits` hold the generic model's refits and then the personalized's."""

    models: dict[str, ExplainedModel]
    fits: dict[str, ExplainedFit]
    rows: CheckedRows
    metrics: list[Faithfulness]
    inference: Inference

    def result(self, r: int, points: np.ndarray) -> ExplanationAudit:
        costs, audits, benefits = self._costs(r), {}, {}
        settings = self._settings(r)
        notes = explanation_notes(r, {name: fit.ignored for name, fit in self.fits.items()}, costs[:, 0])
        for metric, (values, errors) in zip(self.metrics, costs, strict=True):
            audit = metric.audit(self.inference, values, errors)
            options = msgspec.structs.replace(audit.options, measure=metric.name, **settings)
            audits[metric.name] = replace(audit, options=options, notes=(*audit.notes, *notes))
            benefits[metric.name] = self._as_given((values[0] - values[1]).mean(axis=0))
        attributions = {
            name: np.stack(each) if len(each) > 1 else each[0]
            for name, each in _by_model(
                [self._as_given(fit.attributions) for fit in self.fits.values()]
            ).items()
        }
        keys = tuple(group.key for group in audit.groups)
        return ExplanationAudit(
            r=r, benefits=benefits, attributions=attributions, curves=self._curves(points, keys), **audits
        )

    def _costs(self, r: int) -> np.ndarray:
        """`[metrics, 2, models, refits, rows]`: the costs, and then their possible rounding errors."""
        costs = []
        for name, fit in self.fits.items():
            with _blaming(name, self.rows):
                costs.append(fit.costs(r))
        return np.stack(costs, axis=2).reshape(len(self.metrics), 2, len(MODELS), -1, len(self.rows))

    def _curves(self, points: np.ndarray, keys: tuple) -> dict[str, GroupCurves]:
        figures: dict[str, list[np.ndarray]] = {}
        for r in points:
            for metric, (values, errors) in zip(self.metrics, self._costs(r), strict=True):
                figures.setdefault(metric.name, []).append(metric.curve_point(self.inference, values, errors))
        return {
            name: GroupCurves(points, keys, *(CurveBand(*band) for band in np.stack(each, axis=2)))
            for name, each in figures.items()
        }

    def _settings(self, r: int) -> dict[str, Any]:
        sides = _by_model(list(self.models.values()))
        choices = {
            field: {name: _choice(each[0], field) for name, each in sides.items()}
            for field in ("attributions", "baseline")
        }
        refits = len(sides[MODELS[0]])
        coded = next((fit.coded for fit in self.fits.values() if fit.coded), None)
        return {"r": r, "refits": refits if refits > 1 else None, "coded_feature": coded, **choices}

    def _as_given(self, values: np.ndarray) -> np.ndarray:
        """Back in line with the user's rows."""
        if self.rows.kept is None:
            return values
        aligned = np.full((self.rows.given, *values.shape[1:]), np.nan)
        aligned[self.rows.kept] = values
        return aligned


def _named_models(*sides: Any) -> tuple[dict[str, ExplainedModel], int]:
    """Each fit under its name in messages, such as `generic[2]`, and the number of fits of each model."""
    named = [
        {f"{name}[{i}]": fit for i, fit in enumerate(side)}
        if isinstance(side, list | tuple)
        else {name: side}
        for name, side in zip(MODELS, sides, strict=True)
    ]
    counts = [len(each) for each in named]
    if any(isinstance(side, list | tuple) for side in sides) and not MIN_REFITS <= counts[0] == counts[1]:
        raise InputError(
            f"give one fit of each model, or two equally long lists of at least {MIN_REFITS} refits, not "
            f"{'lists of ' * (counts == [1, 1])}{counts[0]} and {counts[1]}"
        )
    for each in named:
        for name, model in each.items():
            if not isinstance(model, ExplainedModel):
                raise InputError(
                    f"must be a jbop.JaxModel or a jbop.PythonModel, not {type(model).__name__}", name
                )
        for field, describe in _SAME_IN_REFITS.items():
            _check_same(
                field, {name: describe(model) for name, model in each.items()}, "but refits must be alike"
            )
    return named[0] | named[1], counts[0]


def _choice(model: ExplainedModel, field: str) -> str:
    value = getattr(model, field)
    return value if isinstance(value, str) else "given"


_SAME_IN_REFITS: dict[str, Callable[[ExplainedModel], str]] = {
    "attributions": partial(_choice, field="attributions"),
    "baseline": partial(_choice, field="baseline"),
    "x": lambda model: f"shape {np.shape(model.x)}",
}


def _by_model(fits: list[Any]) -> dict[str, list[Any]]:
    return dict(zip(MODELS, (fits[: len(fits) // 2], fits[len(fits) // 2 :]), strict=True))


@contextmanager
def _blaming(name: str, rows: CheckedRows | None = None) -> Iterator[None]:
    """Make an `InputError` about a model's field say which model, as in `generic.baseline`, and the row as given."""
    try:
        with rows_counted_from(0, None if rows is None else rows.kept):
            yield
    except InputError as error:
        if error.argument in {field.name for kind in (JaxModel, PythonModel) for field in fields(kind)}:
            error.argument = f"{name}.{error.argument}"
        raise


def _read(name: str, model: ExplainedModel, loss: Loss) -> ModelInput:
    with _blaming(name):
        row_loss(loss, model.outputs)
        return model._read()


def _check_same(
    field: str, values: dict[str, Any], why: str = "so the costs would be on different scales"
) -> None:
    first = next(iter(values), "")
    for name, value in values.items():
        if value != values[first]:
            raise InputError(f"has {value} where {first} has {values[first]}, {why}", f"{name}.{field}")


def _checked_sizes(r: Any, curves: Any, features: int) -> tuple[int, np.ndarray]:
    """The r of the verdicts, and those of the curves."""

    def checked(sizes: Any, ndim: int, argument: str) -> np.ndarray:
        values = np.asarray(as_r(sizes, ndim, argument))
        if values.max() > features:
            raise InputError(
                f"is {values.max()}, but neither model has more than {counted(features, 'feature')}", argument
            )
        return values

    if isinstance(curves, bool):
        return int(checked(r, 0, "r")), np.arange(features + 1 if curves else 0)
    return int(checked(r, 0, "r")), np.unique(checked(curves, 1, "curves"))


def _usable_rows(
    models: dict[str, ExplainedModel], inputs: dict[str, ModelInput], groups: Any, options: Options
) -> CheckedRows:
    originals, columns = {}, {}
    for name, model in models.items():
        for field, array in inputs[name].by_row.items():
            is_missing = any_in_row(np.isnan(array)) & (field == "attributions" or not model._takes_nan())
            originals[f"{name}.{field}"] = getattr(model, field)
            columns[f"{name}.{field}"] = np.where(is_missing, np.nan, 0)
    rows = check_rows(originals, columns, groups, **options.keywords(DESIGN | GROUPING))
    group_means(rows, np.zeros((2, len(rows))))  # Unusable groups are refused before the models are run.
    return rows
