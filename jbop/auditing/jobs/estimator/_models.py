"""One estimator fitted twice: as it is, and with the attributes held constant."""

from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.columns import as_frame
from jbop.auditing.inputs.labels import encode_labels
from jbop.auditing.jobs.estimator._contract import methods_of, seeded, unfitted
from jbop.auditing.jobs.estimator._outputs import Outputs


@dataclass(frozen=True, eq=False)
class Pair:
    """The two fitted estimators. The generic one must be given the attributes' `held` values."""

    generic: Any
    personalized: Any
    _inputs: list[Any] = field(repr=False)
    _constants: nw.DataFrame = field(repr=False)

    @property
    def held(self) -> dict[Any, Any]:
        return dict(zip(self._constants.columns, self._constants.row(0), strict=True))

    @property
    def methods(self) -> frozenset[str]:
        return methods_of(self.generic) & methods_of(self.personalized)

    def outputs(self, x: Any, outputs: Outputs) -> tuple[np.ndarray, np.ndarray]:
        frame = with_columns_named(checked_frame(x), self._inputs, "x")
        if frame.implementation is not (fitted_on := self._constants.implementation):
            raise InputError(f"must be a {fitted_on} dataframe, like the one that was audited", "x")
        return (
            outputs.of(self.generic, _held(frame, self._constants).to_native()),
            outputs.of(self.personalized, frame.to_native()),
        )


@dataclass(frozen=True, eq=False)
class FittedPair(Pair):
    """A pair that predicts in the form that was audited."""

    _outputs: Outputs = field(repr=False)

    def predict(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """The generic and the personalized predictions for a dataframe like the one they were fitted on."""
        return self.outputs(x, self._outputs)


@dataclass(frozen=True, eq=False)
class Training:
    """An unfitted estimator and its rows. `constants` is one row with a value for each attribute."""

    estimator: Any
    x: nw.DataFrame
    y: np.ndarray
    constants: nw.DataFrame
    seed: int

    def fit(self, rows: np.ndarray, fold: int = 0) -> Pair:
        x, y = self.x[rows], self.y[rows]
        try:
            generic = self._fitted(_held(x, self.constants), y, fold)
        except ValueError as error:
            # If the estimator fails on the columns as they are too, its own error says why.
            self._fitted(x, y, fold)
            last_line = str(error).strip().rpartition("\n")[2]
            raise InputError(
                f"cannot be fitted with {self.constants.columns} held constant, as the generic model needs "
                f"({last_line}); put a step before it that drops constant columns, as in "
                "make_pipeline(VarianceThreshold(), estimator)",
                "estimator",
            ) from error
        return Pair(generic, self._fitted(x, y, fold), x.columns, self.constants)

    def _fitted(self, x: nw.DataFrame, y: np.ndarray, fold: int) -> Any:
        model = unfitted(self.estimator)
        with seeded(model, np.random.default_rng([self.seed, fold])):
            model.fit(x.to_native(), y)
        return model


def checked_frame(x: Any) -> nw.DataFrame:
    if (frame := as_frame(x, "x")) is None:
        raise InputError(f"must be a pandas, Polars or Arrow dataframe, not a {type(x).__name__}", "x")
    return frame


def with_columns_named(frame: nw.DataFrame, names: list[Any], argument: str) -> nw.DataFrame:
    if absent := [name for name in names if name not in frame.columns]:
        raise InputError(f"{'x ' * (argument != 'x')}has no column {absent[0]!r}", argument)
    return frame[:, [frame.columns.index(name) for name in names]]


def commonest_values(attributes: nw.DataFrame) -> nw.DataFrame:
    """Taken from the columns themselves, so that types and lists of categories stay as they are."""
    columns = []
    for name in attributes.columns:
        column = attributes.get_column(name)
        labels = encode_labels(column.to_native(), f"x[{name!r}]")
        counts = np.bincount(labels.codes, minlength=len(labels.levels))
        counts[[level is None for level in labels.levels]] = 0
        if np.count_nonzero(np.bincount(labels.codes)) < 2:
            raise InputError(
                f"{name!r} has the same value in every row, so it can tell nothing", "attributes"
            )
        columns.append(column[[int((labels.codes == counts.argmax()).argmax())]])
    return attributes.head(1).with_columns(columns)


def _held(frame: nw.DataFrame, constants: nw.DataFrame) -> nw.DataFrame:
    return frame.with_columns(constants[np.zeros(len(frame), int)].iter_columns())
