"""Pure statistics of per-row benefits. Everything here works under `jit` and `vmap`."""

from jbop.stats._audit import DeviceAudit, audit, audit_moments, audit_predictions, audit_summary
from jbop.stats._blend import DeviceBlend, safe_blend
from jbop.stats._bootstrap import bootstrap_means
from jbop.stats._bop import group_bop, individual_bop, min_group_bop, overall_bop, threshold_test
from jbop.stats._bounds import (
    Bounds,
    anytime_bounds,
    bernstein_bounds,
    gaffke_bounds,
    guarded_bounds,
    t_bounds,
)
from jbop.stats._group_moments import group_extremes, group_moments
from jbop.stats._penalty import no_harm_penalty
from jbop.stats._sharded import sharded_bootstrap_means, sharded_group_moments
from jbop.stats._summarize import empty_summary, summarize
from jbop.stats.batches.tracked_penalty import TrackedNoHarm, TrackedNoHarmState, tracked_no_harm
from jbop.stats.inference.verdict import GROUP_VERDICTS, VERDICTS
from jbop.stats.moments import Moments, empty_moments
from jbop.stats.summary import Summary, merge

__all__ = [
    "GROUP_VERDICTS",
    "VERDICTS",
    "Bounds",
    "DeviceAudit",
    "DeviceBlend",
    "Moments",
    "Summary",
    "TrackedNoHarm",
    "TrackedNoHarmState",
    "anytime_bounds",
    "audit",
    "audit_moments",
    "audit_predictions",
    "audit_summary",
    "bernstein_bounds",
    "bootstrap_means",
    "empty_moments",
    "empty_summary",
    "gaffke_bounds",
    "group_bop",
    "group_extremes",
    "group_moments",
    "guarded_bounds",
    "individual_bop",
    "merge",
    "min_group_bop",
    "no_harm_penalty",
    "overall_bop",
    "safe_blend",
    "sharded_bootstrap_means",
    "sharded_group_moments",
    "summarize",
    "t_bounds",
    "threshold_test",
    "tracked_no_harm",
]
