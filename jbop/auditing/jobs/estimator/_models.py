"""One estimator fitted twice: as it is, and with the attributes held constant."""

import copy
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.columns import as_frame
from jbop.auditing.inputs.labels import Label, encode_labels, plain_label


@dataclass(frozen=True)
class Outputs:
    """How a fitted estimator's predictions are taken.

    Attributes:
        method: The name of its method.
        labels: Every class, in order, if the method gives probabilities or scores.
        event: The one of them whose column is wanted, or None for all columns.
    """

    method: str
    labels: tuple[Label, ...] = ()
    event: Label = None

    def of(self, model: Any, x: Any) -> np.ndarray:
        values = np.asarray(getattr(model, self.method)(x))
        if not self.labels:
            return values
        # A fold's training rows may lack a class.
        own = [plain_label(label) for label in getattr(model, "classes_", self.labels)]
        if values.ndim == 1:
            return values if self.event == own[-1] else -values
        every = np.zeros((len(values), len(self.labels)), values.dtype)
        every[:, [self.labels.index(label) for label in own]] = values
        return every if self.event is None else every[:, self.labels.index(self.event)]


@dataclass(frozen=True, eq=False)
class FittedPair:
    """The two fitted estimators. The generic one must be given the attributes' `held` values, as `predict` does."""

    generic: Any
    personalized: Any
    _inputs: list[Any] = field(repr=False)
    _constants: nw.DataFrame = field(repr=False)
    _outputs: Outputs = field(repr=False)

    @property
    def held(self) -> dict[Any, Any]:
        return dict(zip(self._constants.columns, self._constants.row(0), strict=True))

    def predict(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """The generic and the personalized predictions for a dataframe like the one they were fitted on."""
        frame = with_columns_named(checked_frame(x), self._inputs, "x")
        return (
            self._outputs.of(self.generic, _held(frame, self._constants).to_native()),
            self._outputs.of(self.personalized, frame.to_native()),
        )


@dataclass(frozen=True, eq=False)
class Training:
    """An unfitted estimator and its rows. `constants` is one row with a value for each attribute."""

    estimator: Any
    x: nw.DataFrame
    y: np.ndarray
    constants: nw.DataFrame
    outputs: Outputs
    seed: int

    def fit(self, rows: np.ndarray, fold: int = 0) -> FittedPair:
        x, y = self.x[rows], self.y[rows]
        models, random_state = [], int(np.random.default_rng([self.seed, fold]).integers(2**31))
        for frame in (_held(x, self.constants), x):
            models.append(_seeded(unfitted(self.estimator), random_state))
            models[-1].fit(frame.to_native(), y)
        return FittedPair(models[0], models[1], x.columns, self.constants, self.outputs)


def unfitted(estimator: Any) -> Any:
    """scikit-learn's own copy forgets an earlier fit, which a warm start would carry into every fold."""
    return (
        estimator.__sklearn_clone__() if hasattr(estimator, "__sklearn_clone__") else copy.deepcopy(estimator)
    )


def _seeded(estimator: Any, random_state: int) -> Any:
    """Two fits with different random draws really do differ, and an audit would credit that to the attributes."""
    if hasattr(estimator, "get_params") and hasattr(estimator, "set_params"):
        settings = estimator.get_params()
        unset = [
            name for name in settings if name.split("__")[-1] == "random_state" and settings[name] is None
        ]
        estimator.set_params(**dict.fromkeys(unset, random_state))
    return estimator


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
