"""A model that harms no group: for each, as much of the personalized model as is shown to be safe."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import jax
import numpy as np

from jbop._checks import refuse_tracers
from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inference.estimates import estimate_groups
from jbop.auditing.inference.options import Inference, grouping_of, measured_of
from jbop.auditing.inputs.checked_rows import CheckedRows
from jbop.auditing.inputs.groups import named_key
from jbop.auditing.inputs.scored_rows import MODELS, ScoredRows, read_models, score_rows
from jbop.auditing.jobs.conclusion import audit_of
from jbop.auditing.json_records import to_plain
from jbop.auditing.measured import Measured
from jbop.auditing.options import BLEND, Options, takes
from jbop.auditing.results.audit import RowCounts
from jbop.auditing.results.blend import Blend, GroupShare, SharedShare
from jbop.auditing.results.settings import AuditSettings
from jbop.auditing.summaries.summarize import Pending, start_summaries
from jbop.auditing.summaries.summary import LabelledSummary
from jbop.metrics import MeanLoss
from jbop.stats.inference.shares import (
    ALL_OR_NOTHING,
    ShareChoice,
    ShareTest,
    check_can_blend,
    choose_shared_share,
    choose_shares,
    is_capped,
    mixed,
    share_test,
    shares_to_test,
    with_one_limit,
)
from jbop.stats.inference.shifts import Shift, limit_of, row_shifts, shift_for


@takes(
    BLEND,
    alpha="The accepted chance that any group is harmed.",
    margin="A harm up to this size is tolerated, which lets more groups have a share.",
    threshold="One for both models, since their predictions are served as one column.",
    min_rows="Smaller groups keep the generic model untested, which makes the others' tests sharper. With `shared`, "
    "they get the share untested, and the guarantee does not cover them.",
    depth="With `shared`, 1 takes each group column alone, 2 also every pair, and so on.",
)
def safe_blend(y: Any, generic: Any, personalized: Any, groups: Any, *, options: Options) -> Blend:
    """For each group, the share of the personalized model that is shown to be safe, and the generic model for the rest.

    The chance that the blend costs any group more than `margin` is at most `alpha`, wherever the audit's bounds
    hold. Use rows that neither model was trained or selected on; they may be the rows of an audit.

    The shares 0.1, 0.25, 0.5, 0.75 and 1 are tested. With 0-1 loss, a `metric`, or a function of labels, a group
    gets one model whole. Otherwise it also gets a limit: a new row whose two predictions differ more than any of
    the group's did gets the generic one, like the last row here.

    >>> y, groups = [0, 1] * 50, ["a"] * 50 + ["b"] * 50
    >>> blend = safe_blend(y, [0.5] * 100, [0.2, 0.8] * 25 + [0.8, 0.2] * 25, groups, loss="brier")
    >>> blend.predict([0.5] * 4, [0.8, 0.8, 0.8, 0.99], ["a", "b", "never seen", "a"]).tolist()
    [0.8, 0.5, 0.5, 0.5]
    >>> shared = safe_blend(y, [0.5] * 100, [0.2, 0.8] * 50, groups, loss="brier", shared=True)
    >>> shared.predict([0.5], [0.8]).tolist()
    [0.8]
    """
    weights, clusters = options.weights, options.clusters
    refuse_tracers((y, generic, personalized, groups, weights), "jbop.safe_blend", "jbop.stats.safe_blend")
    if options.depth is not None and not options.shared:
        remedy = Remedy("pass {} for one share for everyone, or leave it out", Option("shared", True))
        raise InputError(
            "lets groups overlap, but a blend by group needs one group a row", "depth", remedy=remedy
        )
    measured = measured_of(options)
    check_can_blend(measured.metric)
    inference = Inference(options)
    models = dict(zip(MODELS, (generic, personalized), strict=True))
    rows = read_models(y, models, groups, weights, clusters, [measured.reading], grouping_of(options))
    scored = score_rows(rows, MODELS, measured.reading)
    _check_one_form(scored)

    shares = shares_to_test(measured.metric, *scored.predictions) if len(rows) else ALL_OR_NOTHING
    # From the top, so that a fault of the personalized model is reported as its own.
    pending = [_start_share(measured, scored, share) for share in reversed(shares)][::-1]
    summaries = [[wait() for wait in waits] for waits in pending]
    blend = _chosen(shares, [each[0] for each in summaries], [each[-1] for each in summaries], inference)
    shift = shift_for(measured.metric, shares)
    return blend if shift is None else _with_limits(blend, shift, rows)


def _check_one_form(scored: ScoredRows) -> None:
    """An audit can compare labels with probabilities, but one column cannot hold both."""
    shapes = {getattr(scored.rows.columns[model], "shape", ())[1:] for model in MODELS}
    generic, personalized = map(scored.classes.labels_of, MODELS)
    if len(shapes) > 1 or (bool(generic) != bool(personalized) and not generic | personalized <= {0, 1}):
        raise InputError("must have the same form as generic, to be served in its place", MODELS[1])


def _start_share(measured: Measured, scored: ScoredRows, share: float) -> list[Pending]:
    """The sums that are tested come last. Where their benefit is capped, the plain sums come before them."""
    if share < 1:
        generic, personalized = (x.astype(float, copy=False) for x in scored.predictions)
        predictions = generic, mixed(generic, personalized, share)
        scored = replace(
            scored, arguments=(MODELS[0], f"the blend with the share {share}"), predictions=predictions
        )
    tested = measured
    if isinstance(measured.metric, MeanLoss):
        tested = replace(measured, metric=replace(measured.metric, tested_share=share))
    needed = [measured, tested] if is_capped(measured.metric) else [tested]
    return start_summaries([(each, scored) for each in needed])


def _chosen(
    shares: Sequence[float],
    plain: Sequence[LabelledSummary],
    tested: Sequence[LabelledSummary],
    inference: Inference,
) -> Blend:
    full = plain[-1]
    audit = audit_of(full, inference.with_options(min_rows=0))
    sums, overall = full.groups_and_overall()
    sizes = np.array([group.n for group in audit.groups])  # with the censored rows
    is_eligible = sizes >= inference.options.min_rows
    by_share = [_test(*summaries, inference, is_eligible) for summaries in zip(plain, tested, strict=True)]
    tests, overall_bop = jax.tree.map(lambda *leaves: np.stack(leaves), *by_share)

    shared = None
    stops = np.zeros_like(is_eligible)
    if inference.options.shared:
        found = choose_shared_share(shares, tests, overall_bop, inference.margin, is_eligible)
        choice, stops = found.groups, found.stops
        shared = SharedShare(
            share=float(choice.share[0]),
            bop=float(found.bop),
            full_bop=to_plain(overall_bop[-1].tolist())[0],
            stopped_at=float(found.stopped_at) or None,
        )
    else:
        choice = choose_shares(shares, tests, inference.margin)

    people = full.weights(sums) / full.weights(overall)
    columns = {
        "key": [named_key(full.columns, key) for key in sums.keys],
        "n": sizes.tolist(),
        "share": choice.share.tolist(),
        "bop": to_plain(choice.bop.tolist()),
        "low": to_plain(choice.low.tolist()),
        "full_bop": to_plain(tests.bop[-1].tolist()),
        "people": np.minimum(people, 1).tolist(),
        "verdict": _verdicts(choice, tests.is_tested[-1]),
        "stops": stops.tolist(),
    }
    groups = tuple(
        GroupShare(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)
    )
    settings = AuditSettings.of(full, inference)
    return Blend(
        groups, cast(RowCounts, audit.rows), audit.notes, settings, list(full.columns), shared=shared
    )


def _test(
    plain: LabelledSummary, tested: LabelledSummary, inference: Inference, is_eligible: np.ndarray
) -> tuple[ShareTest, np.ndarray]:
    """Of one share. Also its gain over all rows."""
    shared = inference.options.shared
    sums, overall = plain.groups_and_overall()
    tested_sums = sums if tested is plain else tested.groups_and_overall()[0]
    if shared:
        tested_sums = replace(tested_sums, totals=with_one_limit(tested_sums.totals))
    estimates = estimate_groups(tested, tested_sums, inference, inference.alpha / len(sums.keys))
    test = share_test(estimates, sums.totals.figures.gain, inference.alpha, is_eligible, shared)
    return test, overall.totals.figures.gain


def _verdicts(choice: ShareChoice, is_tested: np.ndarray) -> list[str]:
    cases = [~is_tested, choice.gains, choice.share > 0]
    return np.select(cases, ["untested", "benefits", "not_harmed"], "unchanged").tolist()


def _with_limits(blend: Blend, shift: Shift, rows: CheckedRows) -> Blend:
    """From the predictions as they were given, which is how `predict` will get them."""
    generic, personalized = (rows.columns[model].astype(float, copy=False) for model in MODELS)
    shares = np.array([group.share for group in blend.groups])
    if blend.shared is not None:
        greatest = np.full(len(shares), row_shifts(shift, generic, personalized, shares[:1]).max())
    else:
        position_of = {tuple(group.key.values()): position for position, group in enumerate(blend.groups)}
        positions = np.array([position_of.get(key, -1) for key in rows.grouping.keys])[rows.grouping.ids]
        greatest = np.zeros(len(shares))
        np.maximum.at(greatest, positions, row_shifts(shift, generic, personalized, shares[positions]))
    limits = limit_of(greatest, shares).tolist()
    groups = tuple(replace(group, limit=limit) for group, limit in zip(blend.groups, limits, strict=True))
    shared = blend.shared and replace(blend.shared, limit=limits[0])
    return replace(blend, groups=groups, shift=shift, shared=shared)
