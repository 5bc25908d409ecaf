"""How the future audit is run, and the test that it will put to each group."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from jbop.auditing.inference.options import Inference
from jbop.metrics import Auc, Metric
from jbop.metrics.costs import declared_range
from jbop.metrics.protocol import Ends, RowValues
from jbop.stats.inference.delong import delong_sample, guarded_delong
from jbop.stats.inference.evidence import Evidence, can_borrow
from jbop.stats.inference.folds import OUT_OF_FOLD_STRETCH
from jbop.stats.inference.intervals import t_intervals
from jbop.stats.one_sided import Sample, Skewed
from jbop.stats.units import GroupUnits


@dataclass(frozen=True)
class Rules:
    """`is_ternary` says that every benefit is −1, 0 or 1. `fold_cost` is the greatest of any group."""

    metric: Metric
    inference: Inference
    is_ternary: bool
    weighted: bool = False
    clustered: bool = False
    fold_cost: float = 0.0

    @property
    def level(self) -> float:
        """A group passes if its p-value is below this. That costs less to find than its lower bound."""
        return self.inference.joint_level

    @property
    def has_design(self) -> bool:
        return self.weighted or self.clustered

    @property
    def counts_wins(self) -> bool:
        """Whether the verdict depends on the numbers of wins and losses alone."""
        return self.is_ternary and not self.has_design

    @property
    def uses_delong(self) -> bool:
        return isinstance(self.metric, Auc) and not self.has_design

    @property
    def worst_is_fixed(self) -> bool:
        """Whether the added unit comes from the known range, however many units are seen."""
        return declared_range(self.metric) is not None or (self.metric.rests_on_range and not self.clustered)

    @property
    def borrows(self) -> bool:
        """Whether a small group's added unit can come from another group."""
        return self.inference.method.guards and can_borrow(self.metric, self.has_design)

    def p_value(self, sample: Sample, added: Ends) -> np.ndarray:
        """Of "the gain is at most minus the margin"."""
        method, width = self.inference.method, self.metric.width
        varies, value = (sample.squares > 0) & (sample.size > 1), self._tested(sample.mean, sample.size)
        if method.needs_all_rows:
            means = Skewed(
                sample.mean, sample.squares / sample.size**2, sample.cubes / sample.size**3, -np.inf
            )
            return np.where(varies, means.cdf(value), 1)
        by_range = added if self.worst_is_fixed else (-width, width)
        units = GroupUnits(sample, varies, added, by_range, self.has_design)
        return method.intervals(Evidence(self.metric, RowValues(width=width), units), self.level).p_value(
            1, value
        )

    def delong_p_value(
        self, mean: np.ndarray, variance: np.ndarray, rarer: np.ndarray, share: np.ndarray
    ) -> np.ndarray:
        """The same for AUC, if the placements of both classes vary alike. `variance` is that of `mean`."""
        sizes, placement_variance = (rarer, rarer * (1 - share) / share), variance * rarer * (1 - share)
        classes = [Sample(size, mean, (size - 1) * placement_variance, 0 * size) for size in sizes]
        guards = self.inference.method.guards
        intervals = guarded_delong(*classes) if guards else t_intervals(delong_sample(*classes))
        return intervals.p_value(1, self._tested(mean, rarer))

    def _tested(self, mean: np.ndarray, units: np.ndarray) -> np.ndarray:
        """What the bound of the rows alone must clear. It undoes `out_of_fold_intervals`."""
        gap = mean + self.inference.margin
        if not self.inference.options.out_of_fold:
            return mean - gap
        noise = ndtri(self.level) * self.fold_cost / np.maximum(units, 1)
        return mean - np.sign(gap) * np.sqrt(np.maximum((gap / OUT_OF_FOLD_STRETCH) ** 2 - noise**2, 0))
