"""The methods, by name. Nothing else compares their names."""

from jbop.auditing.inference.bootstrap import Bootstrap
from jbop.auditing.inference.method import Method
from jbop.stats.inference.estimates import MIN_IN_DENOMINATOR, guarded
from jbop.stats.inference.evidence import Evidence
from jbop.stats.inference.intervals import (
    Intervals,
    anytime_intervals,
    bernstein_intervals,
    t_intervals,
)


class Guarded(Method):
    guards = True
    least_in_denominator = MIN_IN_DENOMINATOR

    def intervals(self, evidence: Evidence, least_level: float) -> Intervals:
        return guarded(evidence)


class Student(Method):
    def intervals(self, evidence: Evidence, least_level: float) -> Intervals:
        return t_intervals(evidence.units.sample).only(evidence.units.varies)


class Bernstein(Method):
    needs_mean = needs_range = True

    def intervals(self, evidence: Evidence, least_level: float) -> Intervals:
        return bernstein_intervals(evidence.units.sample, evidence.values.width)


class Anytime(Method):
    """Its bounds hold however often the user looks, so the groups that share the error rate are fixed in advance."""

    needs_mean = needs_range = allows_looks = True

    def intervals(self, evidence: Evidence, least_level: float) -> Intervals:
        return anytime_intervals(evidence.units.sample, evidence.values.width)


METHODS: dict[str, type[Method]] = {
    "guarded": Guarded,
    "t": Student,
    "bootstrap": Bootstrap,
    "bernstein": Bernstein,
    "anytime": Anytime,
}
