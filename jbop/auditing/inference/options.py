"""The options that decide how sums become a verdict."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.auditing.inference.method import Method
from jbop.auditing.inference.methods import METHODS
from jbop.auditing.inputs.groups import Key
from jbop.auditing.inputs.options import check_choice, check_flag, check_number, check_whole
from jbop.auditing.metrics.metric import Metric
from jbop.stats.decisions.intervals import Intervals

Widening = Callable[[Intervals, np.ndarray, list[Key]], Intervals]
"""From the intervals, gains and keys of some groups to wider intervals. All rows have a key of `ANY` alone."""


@dataclass(frozen=True)
class Inference:
    """Checked options.

    Attributes:
        candidates: How many models share the error rate, as in a gate.
        comparisons: How many audits do: the candidates times the metrics.
        widen: For noise that the rows do not show, such as that of training.
    """

    alpha: float
    margin: float
    epsilon: float | None
    method: Method
    min_rows: int = 0
    out_of_fold: bool = False
    candidates: int = 1
    comparisons: int = 1
    widen: Widening | None = None

    @classmethod
    def checked(
        cls,
        alpha: Any = 0.05,
        margin: Any = 0.0,
        epsilon: Any = None,
        method: Any = "guarded",
        seed: Any = 0,
        *,
        min_rows: Any = 0,
        out_of_fold: Any = False,
    ) -> "Inference":
        return cls(
            check_number(alpha, "alpha", "above 0 and at most 0.5, such as 0.05", lambda x: 0 < x <= 0.5),
            check_number(margin, "margin", "0 or more", lambda x: x >= 0),
            None if epsilon is None else check_number(epsilon, "epsilon", "above 0", lambda x: x > 0),
            METHODS[check_choice(method, METHODS, "method")](method, check_whole(seed, "seed", 0, 2**32 - 1)),
            check_whole(min_rows, "min_rows", 0),
            check_flag(out_of_fold, "out_of_fold"),
        )

    def check_suits(self, metric: Metric, *, has_all_rows: bool = True) -> None:
        """Before any row is read."""
        self.method.check_suits(metric)
        if self.method.needs_all_rows and not has_all_rows:
            raise InputError(
                f"{self.method.name!r} needs all rows at once; use jbop.audit, or another method", "method"
            )
