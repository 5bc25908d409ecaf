"""Each group's risk under one model."""

from typing import Any

import numpy as np

from jbop._checks import refuse_tracers
from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.scored_rows import ScoredRows, read_models
from jbop.auditing.jobs.audit import audit_rows
from jbop.auditing.measured import Measured
from jbop.auditing.options import AUDIT, GIVEN_VALUES, PREDICTIONS, Options, takes
from jbop.auditing.results.audit import GroupResult, Interval
from jbop.auditing.results.risk import GroupRisk, RiskAudit
from jbop.metrics.costs import GivenCosts


class CostsAgainstMiddle(GivenCosts):
    """One model's costs against a constant one in the middle of the range, from which none is further than half."""

    @property
    def width(self) -> float:
        return super().width / 2


@takes(
    AUDIT - PREDICTIONS - GIVEN_VALUES - {"margin", "epsilon", "out_of_fold", "names"},
    alpha="The chance that any interval misses.",
)
def audit_risk(losses: Any, groups: Any, *, options: Options) -> RiskAudit:
    """Each group's risk with an interval, from the `[rows]` losses of one model of any kind on held-out rows.

    Declare `loss_range` if there is one, such as `(0, 1)` for errors: without it, small groups get no bound.

    >>> group = audit_risk([1] * 3 + [0] * 7, ["a"] * 10, loss_range=(0, 1)).groups[0]
    >>> round(group.risk, 4), round(group.low, 4), round(group.high, 4)
    (0.3, 0.0667, 0.6525)
    """
    refuse_tracers((losses, groups, options.weights), "jbop.audit_risk", "jbop.stats.guarded_bounds")
    measured = Measured.of(CostsAgainstMiddle(), loss_range=options.loss_range)
    inference = Inference(options)
    inference.check_suits(measured)
    grouping = inference.suitable_grouping()
    models = {"losses": losses}
    rows = read_models(None, models, groups, options.weights, options.clusters, [measured.reading], grouping)
    middle = sum(measured.loss_range or ()) / 2
    costs = np.broadcast_to(middle, len(rows)), rows.columns["losses"]
    audit = audit_rows(measured, ScoredRows(rows, ("losses", "losses"), None, costs), inference)

    def risk(group: GroupResult) -> GroupRisk:
        return GroupRisk(
            group.key, group.n, group.personalized, middle - group.high, middle - group.low, group.guarantee
        )

    risks = tuple(map(risk, audit.groups))
    return RiskAudit(
        groups=risks,
        overall=risk(audit.overall),
        worst=Interval(
            max(group.risk for group in risks), middle - audit.gamma.high, middle - audit.gamma.low
        ),
        **{
            name: getattr(audit, name)
            for name in ("too_small", "unobserved", "unobserved_count", "rows", "options")
        },
    )
