"""Many audits at once: the repetitions are the groups of one call to the audit's own code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

import jbop
from bench.validity.sampling import Layout, draw_audits, one_audit, true_bops
from jbop.auditing._auc import auc_findings
from jbop.auditing._costs import read_outcomes
from jbop.auditing._digest import start_digest
from jbop.auditing._findings import Findings, RowBenefits, find
from jbop.auditing._notes import is_too_skewed
from jbop.auditing._settings import Inference, Scoring

ALPHA = 0.05
_MOST_GROUPS, _MOST_UNITS = 1 << 14, 1 << 20
_CHECKED_AUDITS = 2


@dataclass(frozen=True)
class Audits:
    """For each repetition: γ's bounds, whether every group's interval covers, and whether a note warns of skew."""

    low: np.ndarray
    high: np.ndarray
    covers_groups: np.ndarray
    warned: np.ndarray


def simulate(
    rng: np.random.Generator, layout: Layout, repetitions: int, methods: Sequence[str] = ("guarded",)
) -> dict[str, Audits]:
    """Every method sees the same samples. The first few are audited again by `jbop.audit`, which must agree."""
    truth = true_bops(layout)
    units = sum(units * count for _, units, count in layout)
    step = max(1, min(_MOST_GROUPS // len(truth), _MOST_UNITS // units))
    parts: dict[str, list[Audits]] = {method: [] for method in methods}
    for start in range(0, repetitions, step):
        count = min(step, repetitions - start)
        samples = draw_audits(rng, layout, count)
        for method, findings in zip(methods, _findings(samples, count, len(truth), methods), strict=True):
            parts[method].append(_audits(findings, samples, truth, method))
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
            any("very skewed" in note for note in audit.notes),
        )
        batched = [getattr(audits, field.name)[index] for field in fields(Audits)]
        np.testing.assert_allclose(batched, public, rtol=1e-7, atol=1e-10)


def _findings(
    samples: dict[str, Any], repetitions: int, groups: int, methods: Sequence[str]
) -> Iterator[Findings]:
    y, generic, personalized, ids = (samples[name] for name in ("y", "generic", "personalized", "groups"))
    if samples["loss"] == "auc":
        yield from (
            auc_findings(y == 1, generic, personalized, ids, repetitions * groups, m) for m in methods
        )
        return
    scoring = Scoring.checked(samples["loss"], samples["loss_range"], "raise")
    outcomes = read_outcomes(scoring, y, generic, personalized, ids, samples["weights"], samples["clusters"])
    digest = start_digest(outcomes)()
    if digest.keys != [(group,) for group in range(repetitions * groups)]:
        raise RuntimeError("the digest's groups are not in the order of their numbers")
    for method in methods:
        rows = None
        if method == "bootstrap":
            weights = np.ones(len(ids)) if samples["weights"] is None else samples["weights"]
            rows = RowBenefits(ids, weights, outcomes.benefits())
        # Here alpha only sets the bootstrap's number of draws, which must be that of a single audit.
        yield find(digest, Inference(ALPHA * repetitions, 0.0, None, method, 0), rows, repetitions)[0]


def _audits(findings: Findings, samples: dict[str, Any], truth: np.ndarray, method: str) -> Audits:
    intervals, groups = findings.intervals, len(truth)
    low, each_low, each_high, skewness, units, guarantee = (
        column.reshape(-1, groups)
        for column in (
            intervals.low(ALPHA / 2),
            intervals.low(ALPHA / 2 / groups),
            intervals.high(ALPHA / 2 / groups),
            findings.figures["skewness"],
            findings.figures["units"],
            intervals.guarantee,
        )
    )
    settings = samples | {"method": method, "clustered": samples["clusters"] is not None}
    return Audits(
        low.min(1),
        each_high.min(1),
        np.all((each_low <= truth) & (truth <= each_high), axis=1),
        np.any(is_too_skewed(skewness, units, guarantee, settings), axis=1),
    )
