"""What scikit-learn's contract says of an estimator: its kind, its parts, how it is copied, and its random draws.

See "Developing scikit-learn estimators" and "Controlling randomness" in its manual.
"""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop._errors import InputError

PROBABILITIES, SCORES, VALUES = "predict_proba", "decision_function", "predict"
METHODS = frozenset({PROBABILITIES, SCORES, VALUES})
_SUPERVISED = ("classifier", "regressor")


def check_estimator(estimator: Any) -> None:
    kind = None if isinstance(estimator, type) else _declared_kind(estimator)
    # A meta-estimator may have no method of predicting until it is fitted.
    predicts = kind in _SUPERVISED or methods_of(estimator)
    if isinstance(estimator, type) or not hasattr(estimator, "fit") or not predicts:
        raise InputError("must be an object with the methods fit and predict, such as Ridge()", "estimator")
    if kind not in (*_SUPERVISED, None, "transformer"):
        raise InputError(f"must be a classifier or a regressor, but its kind is {kind!r}", "estimator")
    for part in _parts(estimator):
        if _is_prefit(part) or (_is_frozen(part) and any(map(_may_know_outcomes, _parts(part)))):
            raise InputError(
                f"its {type(part).__name__} keeps an earlier fit, which may have seen the outcomes of the "
                "held-out rows; pass the estimator itself, or give jbop.audit its predictions for new rows",
                "estimator",
            )


def is_classifier(estimator: Any) -> bool:
    kind = _declared_kind(estimator)
    return kind == "classifier" if kind in _SUPERVISED else bool(methods_of(estimator) - {VALUES})


def methods_of(estimator: Any) -> frozenset[str]:
    return frozenset(name for name in METHODS if hasattr(estimator, name))


def unfitted(estimator: Any) -> Any:
    """A copy as `sklearn.base.clone` makes it: without the earlier fit that a warm start would carry into each fold."""
    if isinstance(estimator, type):
        return estimator
    if hasattr(estimator, "__sklearn_clone__"):
        return estimator.__sklearn_clone__()
    if type(estimator) in (list, tuple):
        return type(estimator)(map(unfitted, estimator))
    if hasattr(estimator, "get_params"):
        return type(estimator)(**{name: unfitted(value) for name, value in _settings(estimator).items()})
    return copy.deepcopy(estimator)


@contextmanager
def seeded(estimator: Any, rng: np.random.Generator) -> Iterator[None]:
    """Fix the draws that a copy of the user's estimator leaves to chance.

    Two fits with different draws really do differ, and an audit would credit that to the attributes. Each part gets
    its own seed, so that like members of an ensemble still differ.
    """
    for part in list(_parts(estimator, enters_frozen=False)):
        _seed_part(part, rng)
    # What has no setting for it, such as `mutual_info_classif`, draws from NumPy's global generator.
    before = np.random.get_state()  # noqa: NPY002
    np.random.seed(_draw(rng))  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(before)  # noqa: NPY002


def _seed_part(part: Any, rng: np.random.Generator) -> None:
    if not hasattr(part, "set_params"):
        if hasattr(part, "split") and getattr(part, "random_state", 0) is None:
            part.random_state = _draw(rng)
        return
    settings = _settings(part)
    if settings.get("random_state", 0) is None:
        part.set_params(random_state=_draw(rng))
    # Since scikit-learn 1.9, a TargetEncoder takes a seed only through its splitter.
    shuffles_unseeded = settings.get("random_state") == "deprecated" and settings.get("shuffle")
    if shuffles_unseeded and isinstance(settings.get("cv"), int):
        may_stratify = settings.get("target_type") != "continuous"
        part.set_params(cv=_ShuffledFolds(settings["cv"], may_stratify, _draw(rng)))


@dataclass(frozen=True)
class _ShuffledFolds:
    """The splitter that a TargetEncoder would make for its targets, with a seed."""

    count: int
    may_stratify: bool
    seed: int

    def get_n_splits(self, *_: Any, **__: Any) -> int:
        return self.count

    def split(self, x: Any, y: Any) -> Any:
        from sklearn.model_selection import check_cv

        folds = check_cv(self.count, y, classifier=self.may_stratify, shuffle=True, random_state=self.seed)
        return folds.split(x, y)


def _draw(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _parts(value: Any, enters_frozen: bool = True) -> Iterator[Any]:
    """Every estimator and splitter in it, also those in a grid, which `get_params(deep=True)` leaves out."""
    inner: Any = ()
    if isinstance(value, type | str | bytes):
        return
    if hasattr(value, "get_params") or hasattr(value, "__sklearn_clone__"):
        if not enters_frozen and _is_frozen(value):
            return
        yield value
        inner = _settings(value).values()
    elif hasattr(value, "get_n_splits"):
        yield value
    elif isinstance(value, Mapping):
        inner = value.values()
    elif isinstance(value, list | tuple):
        inner = value
    elif isinstance(value, np.ndarray) and value.dtype == object:
        inner = value.ravel()
    for each in inner:
        yield from _parts(each, enters_frozen)


def _settings(part: Any) -> dict[str, Any]:
    return part.get_params(deep=False) if hasattr(part, "get_params") else {}


def _is_frozen(part: Any) -> bool:
    return hasattr(part, "__sklearn_clone__") and part.__sklearn_clone__() is part


def _is_prefit(part: Any) -> bool:
    settings = _settings(part)
    return settings.get("prefit") is True or (isinstance(cv := settings.get("cv"), str) and cv == "prefit")


def _may_know_outcomes(part: Any) -> bool:
    """Scikit-learn's own scalers and vectorizers have seen none. For selectors and others' code, tags do not tell."""
    tags = _tags(part)
    if tags is None or not type(part).__module__.startswith("sklearn.") or hasattr(part, "get_support"):
        return True
    return tags.target_tags.required or tags.estimator_type in _SUPERVISED


def _declared_kind(estimator: Any) -> str | None:
    """Before scikit-learn 1.6, an attribute stood in place of the tags."""
    tags = _tags(estimator)
    return getattr(tags, "estimator_type", None) or getattr(estimator, "_estimator_type", None)


def _tags(estimator: Any) -> Any:
    try:
        return estimator.__sklearn_tags__()
    except AttributeError:  # also of a class that has a mixin of scikit-learn's, but not its base class
        return None
