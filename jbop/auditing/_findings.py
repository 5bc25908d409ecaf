"""Each group's figures and intervals, from its digest."""

from dataclasses import dataclass

import numpy as np

from jbop._numerics import safe_divide
from jbop.auditing._borrowing import can_borrow, with_borrowed_tails
from jbop.auditing._clusters import ClusterTotals
from jbop.auditing._digest import Digest
from jbop.auditing._evidence import gather_evidence, unit_values
from jbop.auditing._intervals import Intervals, moment_intervals
from jbop.auditing._percentile import bootstrap_intervals
from jbop.auditing._settings import Inference
from jbop.auditing._tally import Tally


@dataclass(frozen=True)
class Findings:
    """`figures` holds one array for each descriptive field of `GroupResult`."""

    figures: dict[str, np.ndarray]
    intervals: Intervals


@dataclass(frozen=True)
class RowBenefits:
    """The rows themselves, which only the bootstrap needs. The ids follow the digest's keys."""

    ids: np.ndarray
    weights: np.ndarray
    benefits: np.ndarray


def has_unequal_weights(digest: Digest) -> bool:
    """Constant weights are the same as none."""
    moments = digest.tally.moments
    return bool(moments.max_weight.max() * moments.count.sum() > moments.weight.sum() * (1 + 1e-11))


def find(
    digest: Digest, inference: Inference, rows: RowBenefits | None, audits: int = 1
) -> tuple[Findings, Findings]:
    """The findings of the groups, and of all rows together. A simulation may lay several `audits` end to end."""
    scoring = digest.scoring
    has_design = digest.clusters is not None or has_unequal_weights(digest)
    inference.check_suits(scoring, has_design=has_design)

    def findings(tally: Tally, clusters: ClusterTotals | None, ids: np.ndarray | None) -> Findings:
        moments = tally.moments
        evidence = gather_evidence(tally, clusters, scoring, has_design)
        if can_borrow(scoring, has_design):
            evidence = with_borrowed_tails(evidence, max(1, len(moments.count) // audits))
        sample = evidence.sample
        if rows is None or ids is None:
            intervals = moment_intervals(evidence, scoring, inference.method)
        else:
            units = (ids, rows.weights, rows.weights * rows.benefits)
            units = units if clusters is None else (clusters.groups, clusters.weight, clusters.benefit)
            values = unit_values(moments.mean, *units)
            intervals = bootstrap_intervals(
                values, units[0], evidence, inference.alpha, inference.seed, scoring.known_width
            )
        spread = np.where(evidence.varies, np.sqrt(sample.squares / sample.size), 0)
        figures = {
            "n": moments.count,
            "generic": tally.generic / moments.weight,
            "personalized": tally.personalized / moments.weight,
            "bop": moments.mean,
            "units": sample.size.astype(np.int64),
            "std": np.sqrt(moments.variance),
            "standard_error": np.where(sample.size > 1, sample.standard_error, np.nan),
            "skewness": safe_divide(sample.cubes / sample.size, spread**3, np.nan),
            "worst": evidence.added[0],
            "best": evidence.added[1],
        }
        return Findings(figures, intervals)

    clusters = digest.clusters
    return (
        findings(digest.tally, clusters and clusters.settle(), None if rows is None else rows.ids),
        findings(
            digest.tally.pooled(), clusters and clusters.pooled(), None if rows is None else 0 * rows.ids
        ),
    )
