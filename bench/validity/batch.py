"""Many audits at once: the repetitions are the groups of one call to the audit's own code."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any
from unittest import mock

import jax
import numpy as np

import jbop
from bench.validity.sampling import Layout, draw_audits, expected_rows, one_audit, true_bops
from jbop.auditing.inference.estimates import estimate_groups
from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.groups import ANY, GroupingOptions
from jbop.auditing.inputs.scored_rows import MODELS, read_models, score_rows
from jbop.auditing.measured import Measured
from jbop.auditing.options import Options
from jbop.auditing.results.settings import AuditSettings
from jbop.auditing.summaries.summarize import summarize
from jbop.auditing.summaries.summary import Groups, LabelledSummary
from jbop.stats.inference import evidence
from jbop.stats.inference.estimates import GroupEstimates
from jbop.stats.inference.tipping import tipping_losses
from jbop.stats.units import GroupUnits, with_borrowed_tails

ALPHA = 0.05
_MOST_GROUPS, _MOST_ROWS = 1 << 14, 1 << 21
_CHECKED_AUDITS = 2


@dataclass(frozen=True)
class Audits:
    """For each repetition: γ's bounds, whether every group's interval covers, and the least tipping loss or NaN."""

    low: np.ndarray
    high: np.ndarray
    covers_groups: np.ndarray
    tipping_loss: np.ndarray


def simulate(
    rng: np.random.Generator,
    layout: Layout,
    repetitions: int,
    methods: Sequence[str] = ("guarded",),
    **changes: Any,
) -> dict[str, Audits]:
    """Every method sees the same samples. The first few are audited again by `jbop.audit`, which must agree.

    The `changes` replace arguments of the audit, as `weights=None` does.
    """
    truth = true_bops(layout)
    step = max(1, min(_MOST_GROUPS // len(truth), _MOST_ROWS // expected_rows(layout)))
    parts: dict[str, list[Audits]] = {method: [] for method in methods}
    for start in range(0, repetitions, step):
        count = min(step, repetitions - start)
        samples = draw_audits(rng, layout, count) | changes
        summary = summary_of(samples, keeps_rows="bootstrap" in methods)
        for method in methods:
            parts[method].append(_audits(estimates_of(summary, method, len(truth))[0], truth, method))
            # The bootstrap's draws depend on a row's position, so its results agree only roughly.
            if start == 0 and method != "bootstrap":
                check_against_audit(parts[method][0], samples, truth, method)
    return {
        method: Audits(*(np.concatenate([getattr(part, f.name) for part in audits]) for f in fields(Audits)))
        for method, audits in parts.items()
    }


def check_against_audit(audits: Audits, samples: dict[str, Any], truth: np.ndarray, method: str) -> None:
    for index in range(min(_CHECKED_AUDITS, len(audits.low))):
        audit = jbop.audit(**one_audit(samples, index, len(truth)), alpha=ALPHA, method=method)
        public = (
            audit.gamma.low,
            audit.gamma.high,
            all(group.low <= bop <= group.high for group, bop in zip(audit.groups, truth, strict=True)),
            np.min([group.tipping_loss for group in audit.groups]),
        )
        batched = [getattr(audits, field.name)[index] for field in fields(Audits)]
        # A sample whose weights happen to be equal is audited as unweighted, and then needs no tipping loss.
        compared = -1 if samples["weights"] is not None and not audit.options.weighted else None
        np.testing.assert_allclose(batched[:compared], public[:compared], rtol=1e-7, atol=1e-10)


def summary_of(samples: dict[str, Any], *, keeps_rows: bool = False) -> LabelledSummary:
    """For `jbop.audit`'s arguments."""
    options = {name: samples[name] for name in ("metric", "loss_range", "threshold") if name in samples}
    metric, models = Measured.chosen(samples.get("loss"), **options), {name: samples[name] for name in MODELS}
    design = samples.get("weights"), samples.get("clusters")
    rows = read_models(samples["y"], models, samples["groups"], *design, [metric.reading], GroupingOptions())
    return summarize(metric, score_rows(rows, MODELS, metric.reading), keeps_rows=keeps_rows)


def estimates_of(
    summary: LabelledSummary, method: str = "guarded", groups: int | None = None, out_of_fold: bool = False
) -> tuple[GroupEstimates, AuditSettings]:
    """Each run of `groups` groups is one audit, and borrows only from itself."""
    declared = (groups or 1) if method == "anytime" else None
    inference = Inference(Options(alpha=ALPHA, method=method, out_of_fold=out_of_fold, num_groups=declared))
    sums = _in_order(summary.sums)
    groups = groups or len(sums.keys)
    with mock.patch.object(evidence, "with_borrowed_tails", partial(_borrowing_within, groups)):
        return estimate_groups(summary, sums, inference, ALPHA / 2 / groups), AuditSettings.of(
            summary, inference
        )


def _in_order(sums: Groups) -> Groups:
    """The keys are whole numbers, which NumPy sorts far faster than an audit sorts labels of any kind."""
    settled = replace(sums, clusters=sums.clusters and sums.clusters.settle())
    # AUC has one more entry, for all rows.
    numbers = np.array([-1 if number == ANY else number for (number,) in sums.keys])
    order = np.argsort(numbers)
    return settled.take(order[numbers[order] >= 0].tolist())


def _borrowing_within(groups: int, units: GroupUnits) -> GroupUnits:
    by_audit = jax.tree.map(lambda x: np.broadcast_to(x, units.sample.size.shape).reshape(-1, groups), units)
    return replace(jax.tree.map(np.ravel, with_borrowed_tails(by_audit)), has_design=units.has_design)


def _audits(estimates: GroupEstimates, truth: np.ndarray, method: str) -> Audits:
    intervals, groups = estimates.intervals, len(truth)
    joint = intervals.low(ALPHA / 2).reshape(-1, groups)
    each_high = intervals.high(ALPHA / 2 / groups).reshape(-1, groups)
    is_above = joint > truth
    if groups > 1 and is_above.any():
        # Whether a bound misses takes one p-value at the truth, where the bound itself takes a search.
        is_above &= (
            intervals.p_value(1.0, np.tile(truth, len(joint))).reshape(-1, groups) < ALPHA / 2 / groups
        )
    low = joint.min(1)
    tipping = np.full(len(low), np.nan)
    if method == "guarded":
        tipping = tipping_losses(estimates.evidence[0], np.repeat(low, groups), 0.0, ALPHA / 2)
        tipping = tipping.reshape(-1, groups).min(1)
    return Audits(low, each_high.min(1), np.all(~is_above & (truth <= each_high), axis=1), tipping)
