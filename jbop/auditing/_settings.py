"""An audit's options, checked before any row is read."""

import math
import numbers
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from jbop._errors import InputError
from jbop.auditing.inputs.labels import Label, plain_label

Loss: TypeAlias = str | Callable[[Any, Any], Any]

LOSSES = ("zero_one", "log", "brier", "squared", "absolute", "auc")
METHODS = ("guarded", "t", "bootstrap", "bernstein")
MISSING = ("raise", "drop", "group")
GIVEN = "given"
"""The name of the loss when the user passes costs instead of predictions."""


@dataclass(frozen=True)
class Scoring:
    """The options that decide how rows become moments. Partial results merge only if these are equal."""

    loss: str
    loss_range: tuple[float, float] | None
    missing: str
    positive: Label
    classes: tuple[Label, ...] | None
    function: Callable[[Any, Any], Any] | None = field(default=None, compare=False)

    @classmethod
    def checked(
        cls,
        loss: Loss | None,
        loss_range: Sequence[float] | None,
        missing: str,
        positive: Any = None,
        classes: Collection[Any] | None = None,
    ) -> "Scoring":
        if callable(loss):
            name, function = f"callable {getattr(loss, '__name__', type(loss).__name__)}", loss
        else:
            name, function = GIVEN if loss is None else check_choice(loss, LOSSES, "loss"), None
        if name == "auc" and loss_range is not None:
            raise InputError("does not apply to AUC, which has no per-row loss", "loss_range")
        positive = plain_label(positive)
        if classes is not None and (
            isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable)
        ):
            raise InputError(f"must list the labels in the order of the columns, not {classes!r}", "classes")
        labels = None if classes is None else tuple(plain_label(label) for label in classes)
        if labels is not None and (len(set(labels)) != len(labels) or len(labels) < 2):
            raise InputError(f"must list at least two labels, each once, but is {labels!r}", "classes")
        if name not in ("zero_one", "log", "brier", "auc") and (positive is not None or labels is not None):
            argument = "classes" if positive is None else "positive"
            raise InputError("applies only to the losses zero_one, log, brier and auc", argument)
        return cls(
            name,
            _check_range(loss_range),
            check_choice(missing, MISSING, "missing"),
            positive,
            labels,
            function,
        )

    @property
    def known_width(self) -> float:
        """How far from 0 a benefit can lie; ∞ if that is not known."""
        natural = 1.0 if self.loss in ("zero_one", "brier", "auc") else math.inf
        return natural if self.loss_range is None else min(natural, self.loss_range[1] - self.loss_range[0])

    @property
    def worst_is_known(self) -> bool:
        """Whether the bound rests on the range, rather than on the rows seen."""
        return self.loss == "zero_one" or self.loss_range is not None


@dataclass(frozen=True)
class Inference:
    """The options that decide how moments become a verdict."""

    alpha: float
    margin: float
    epsilon: float | None
    method: str
    seed: int

    @classmethod
    def checked(
        cls, alpha: float, margin: float, epsilon: float | None, method: str, seed: int = 0
    ) -> "Inference":
        if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**32:
            raise InputError(f"must be a whole number from 0 to 2³² − 1, not {seed!r}", "seed")
        return cls(
            check_number(alpha, "alpha", "above 0 and at most 0.5, such as 0.05", lambda x: 0 < x <= 0.5),
            check_number(margin, "margin", "0 or more", lambda x: x >= 0),
            None if epsilon is None else check_number(epsilon, "epsilon", "above 0", lambda x: x > 0),
            check_choice(method, METHODS, "method"),
            int(seed),
        )

    def check_suits(self, scoring: Scoring, *, has_design: bool = False) -> None:
        """`has_design` says that there are weights or clusters."""
        if scoring.loss == "auc" and self.method not in ("guarded", "t"):
            raise InputError(f"AUC takes 'guarded' or 't', not {self.method!r}", "method")
        if self.method == "bernstein" and math.isinf(scoring.known_width):
            raise InputError("'bernstein' needs a bounded loss: declare loss_range=(low, high)", "method")
        if self.method == "bernstein" and has_design:
            raise InputError("'bernstein' is not proven for weights or clusters; use 'guarded'", "method")


def check_choice(value: Any, choices: Sequence[str], argument: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"must be one of {', '.join(map(repr, choices))}, not {value!r}", argument)
    return value


def check_number(value: Any, argument: str, wanted: str, is_valid: Callable[[float], bool]) -> float:
    is_scalar = (
        hasattr(value, "__float__") and not isinstance(value, bool | str) and not getattr(value, "ndim", 0)
    )
    if not is_scalar or not math.isfinite(value) or not is_valid(float(value)):
        raise InputError(f"must be a finite number {wanted}, not {value!r}", argument)
    return float(value)


def _check_range(loss_range: Sequence[float] | None) -> tuple[float, float] | None:
    if loss_range is None:
        return None
    if not hasattr(loss_range, "__len__") or not hasattr(loss_range, "__getitem__") or len(loss_range) != 2:
        raise InputError(f"must be a pair (low, high), not {loss_range!r}", "loss_range")
    low = check_number(loss_range[0], "loss_range", "at its low end", lambda _: True)
    return low, check_number(loss_range[1], "loss_range", f"above {low:g} at its high end", lambda x: x > low)
