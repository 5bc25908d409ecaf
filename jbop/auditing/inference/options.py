"""The options that decide how sums become a verdict."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inference.method import Method
from jbop.auditing.inference.methods import METHODS
from jbop.auditing.inputs.groups import MAX_GROUPS, GroupingOptions, Key
from jbop.auditing.inputs.options import check_choice, check_flag, check_number, check_whole
from jbop.auditing.metrics.metric import Metric
from jbop.stats.decisions.intervals import Intervals

Widening = Callable[[Intervals, np.ndarray, list[Key]], Intervals]
"""From the intervals, gains and keys of some groups to wider intervals. All rows have a key of `ANY` alone."""


@dataclass(frozen=True)
class Inference:
    """Checked options.

    Attributes:
        num_groups: As declared in advance, for a method that allows many looks.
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
    num_groups: int | None = None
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
        num_groups: Any = None,
    ) -> "Inference":
        return cls(
            check_number(alpha, "alpha", "above 0 and at most 0.5, such as 0.05", lambda x: 0 < x <= 0.5),
            check_number(margin, "margin", "0 or more", lambda x: x >= 0),
            None if epsilon is None else check_number(epsilon, "epsilon", "above 0", lambda x: x > 0),
            METHODS[check_choice(method, METHODS, "method")](method, check_whole(seed, "seed", 0, 2**32 - 1)),
            check_whole(min_rows, "min_rows", 0),
            check_flag(out_of_fold, "out_of_fold"),
            None if num_groups is None else check_whole(num_groups, "num_groups", 1, MAX_GROUPS),
        )

    def __post_init__(self) -> None:
        name, allows_looks = self.method.name, self.method.allows_looks
        if allows_looks and self.num_groups is None:
            remedy = Remedy("declare how many there will ever be with {}", Option("num_groups"))
            raise InputError(f"{name!r} must know the number of groups in advance", "method", remedy=remedy)
        if not allows_looks and self.num_groups is not None:
            raise InputError(
                "is counted from the rows",
                "num_groups",
                remedy=Remedy("leave it out, or use {}", Option("method", "anytime")),
            )
        if allows_looks and self.out_of_fold:
            raise InputError(
                f"{name!r} needs independent rows, which out-of-fold predictions are not", "out_of_fold"
            )
        if allows_looks and self.min_rows:
            raise InputError(
                f"would change the groups from one look to the next, which {name!r} rules out", "min_rows"
            )

    def groups_allowed_for(self, seen: int) -> int:
        """Among how many groups the error rate is shared."""
        if self.num_groups is not None and seen > self.num_groups:
            remedy = Remedy(
                "start again on new rows with a {} that covers every group that can occur",
                Option("num_groups"),
            )
            raise InputError(
                f"there are {seen:,} groups, but {self.num_groups:,} were declared", "groups", remedy=remedy
            )
        return self.num_groups or seen

    def suitable_grouping(self, options: GroupingOptions) -> GroupingOptions:
        """Cuts at quantiles would move from one look to the next."""
        return options.for_parts() if self.method.allows_looks else options

    def check_suits(self, metric: Metric, *, has_all_rows: bool = True) -> None:
        """Before any row is read."""
        self.method.check_suits(metric)
        if self.method.needs_all_rows and not has_all_rows:
            raise InputError(
                f"{self.method.name!r} needs all rows at once; use jbop.audit, or another method", "method"
            )
