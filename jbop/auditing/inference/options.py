"""What the options make: the metric, the grouping, and the inference that turns sums into a verdict."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inference.method import Method
from jbop.auditing.inference.methods import METHODS
from jbop.auditing.inputs.groups import GroupingOptions, Key
from jbop.auditing.inputs.options import check_choice
from jbop.auditing.measured import Measured
from jbop.auditing.options import GROUPING, MEASURE, Options
from jbop.stats.inference.intervals import Intervals

Widening = Callable[[Intervals, np.ndarray, list[Key]], Intervals]
"""From the intervals, gains and keys of some groups to wider intervals. All rows have a key of `ANY` alone."""


def measured_of(options: Options) -> Measured:
    return Measured.chosen(**options.keywords(MEASURE))


def grouping_of(options: Options) -> GroupingOptions:
    return GroupingOptions.checked(**options.keywords(GROUPING))


def method_of(options: Options) -> Method:
    name = check_choice(options.method, METHODS, "method")
    return METHODS[name](name, options.seed)


@dataclass(frozen=True)
class Inference:
    """Options that suit their method, and what else decides how sums become a verdict.

    Attributes:
        candidates: How many models share the error rate, as in a gate.
        comparisons: How many audits do: the candidates times the metrics.
        widen: For noise that the rows do not show, such as that of training.
        has_refits: Whether `widen` allows for more than rounding.
    """

    options: Options
    candidates: int = 1
    comparisons: int = 1
    widen: Widening | None = None
    has_refits: bool = False

    def __post_init__(self) -> None:
        options, name = self.options, self.method.name
        if not self.method.allows_looks:
            if options.num_groups is not None:
                remedy = Remedy("leave it out, or use {}", Option("method", "anytime"))
                raise InputError("is counted from the rows", "num_groups", remedy=remedy)
            return
        # What rules the method out comes first, since declaring the groups would then not help.
        if options.out_of_fold:
            fault = f"{name!r} needs independent rows, which out-of-fold predictions are not"
            raise InputError(fault, "out_of_fold")
        if options.min_rows:
            fault = f"would change the groups from one look to the next, which {name!r} rules out"
            raise InputError(fault, "min_rows")
        if options.num_groups is None:
            remedy = Remedy("declare how many there will ever be with {}", Option("num_groups"))
            raise InputError(f"{name!r} must know the number of groups in advance", "method", remedy=remedy)

    @property
    def method(self) -> Method:
        return method_of(self.options)

    @property
    def alpha(self) -> float:
        return self.options.alpha

    @property
    def margin(self) -> float:
        return self.options.margin

    @property
    def joint_level(self) -> float:
        """Of γ's lower bound."""
        return self.alpha / (2 * self.candidates)

    @property
    def rests_on_guard_alone(self) -> bool:
        """Whether the bounds are the guarded ones, with nothing added for the noise of training."""
        return self.method.guards and not (self.options.out_of_fold or self.has_refits)

    def with_options(self, **changes: Any) -> "Inference":
        return replace(self, options=replace(self.options, **changes))

    def groups_allowed_for(self, seen: int) -> int:
        """Among how many groups the error rate is shared."""
        declared = self.options.num_groups
        if declared is not None and seen > declared:
            remedy = Remedy(
                "start again on new rows with a {} that covers every group that can occur",
                Option("num_groups"),
            )
            raise InputError(
                f"there are {seen:,} groups, but {declared:,} were declared", "groups", remedy=remedy
            )
        return declared or seen

    def suitable_grouping(self) -> GroupingOptions:
        """Cuts at quantiles would move from one look to the next."""
        grouping = grouping_of(self.options)
        return grouping.for_parts() if self.method.allows_looks else grouping

    def check_margin(self, measured: Measured) -> None:
        """One that nothing can exceed would pass any model, and is most likely meant in percent."""
        width = measured.metric.width
        if self.margin >= width:
            raise InputError(
                f"of {self.margin:g} would pass any model, since this figure cannot worsen by more than {width:g}. "
                "A margin is in the figure's own units, not in percent",
                "margin",
            )

    def check_suits(self, measured: Measured, *, has_all_rows: bool = True) -> None:
        """Before any row is read."""
        self.method.check_suits(measured)
        self.check_margin(measured)
        if self.method.needs_all_rows and not has_all_rows:
            raise InputError(
                f"{self.method.name!r} needs all rows at once; use jbop.audit, or another method", "method"
            )
