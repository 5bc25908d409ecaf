"""The methods, by name. Nothing else compares their names."""

from jbop.auditing.inference.bootstrap import Bootstrap
from jbop.auditing.inference.evidence import Evidence
from jbop.auditing.inference.method import Method
from jbop.auditing.metrics.metric import MIN_IN_DENOMINATOR
from jbop.stats.decisions.intervals import (
    Intervals,
    anytime_intervals,
    bernstein_intervals,
    guarded_intervals,
    t_intervals,
)


class Guarded(Method):
    guards, least_in_denominator = True, MIN_IN_DENOMINATOR

    def intervals(self, evidence: Evidence, least_level: float) -> Intervals:
        metric = evidence.metric
        return evidence.gain.guarded or guarded_intervals(
            evidence.units, rests_on_range=metric.rests_on_range, is_ternary=metric.is_ternary
        )


class Student(Method):
    def intervals(self, evidence: Evidence, least_level: float) -> Intervals:
        return t_intervals(evidence.units.sample).only(evidence.units.varies)


class Bernstein(Method):
    needs_mean = needs_range = True

    def intervals(self, evidence: Evidence, least_level: float) -> Intervals:
        return bernstein_intervals(evidence.units.sample, evidence.gain.width)


class Anytime(Method):
    """Its bounds hold however often the user looks, so the groups that share the error rate are fixed in advance."""

    needs_mean = needs_range = allows_looks = True

    def intervals(self, evidence: Evidence, least_level: float) -> Intervals:
        return anytime_intervals(evidence.units.sample, evidence.gain.width)


METHODS: dict[str, type[Method]] = {
    "guarded": Guarded,
    "t": Student,
    "bootstrap": Bootstrap,
    "bernstein": Bernstein,
    "anytime": Anytime,
}
