"""Fit one linear model to all groups, and bound each group's true risk."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jbop import fair
from jbop._checks import check_count, refuse_tracers
from jbop._errors import InputError, Option, Remedy
from jbop._scalars import check_number
from jbop.auditing.inputs.checked_rows import check_rows, rows_counted_from
from jbop.auditing.inputs.columns import as_numbers, check_flat
from jbop.auditing.inputs.groups import Grouping
from jbop.auditing.inputs.options import MISSING, check_choice, check_flag
from jbop.auditing.results.generalization import GeneralizationAudit, GroupBound, plain_key
from jbop.auditing.views.text import counted
from jbop.fair.solver.fit import MAX_NEWTON_FEATURES, MAX_STEPS
from jbop.fair.solver.grouped_rows import padded_length

MAX_GROUPS = 64
MAX_GINI_GROUPS = 16
MAX_FEATURES = 2048
MAX_DRAWS = 10_000
# Every anchor holds a gradient for every half of a group.
MAX_GRADIENT_ENTRIES = 2**27

_NAMED = {"utilitarian": fair.utilitarian, "egalitarian": fair.egalitarian}


def audit_generalization(
    x: Any,
    y: Any,
    groups: Any,
    *,
    hypotheses: fair.LinearClass,
    malfare: str | fair.Malfare = "utilitarian",
    group_weights: str | Mapping[Any, float] | None = None,
    delta: float = 0.05,
    simultaneous: bool = False,
    local_bounds: bool | None = None,
    num_draws: int = 100,
    method: str = "certified",
    max_steps: int | None = None,
    missing: str = "raise",
    seed: int = 0,
) -> GeneralizationAudit:
    """Fit the linear model of least malfare, and bound each group's true risk: its mean loss on new rows.

    This is `jbop.fair.anchored_bounds` and `jbop.fair.generalization_bounds`, with checked inputs, group labels and a
    table to print. It takes up to 2,048 features, 64 groups (16 with `Gini`) and 10,000 draws.

    Args:
        x: `[rows, features]` training rows, as an array or a dataframe, within the class's declared bounds.
        y: `[rows]`: 0 or 1 for logistic loss, a class's number for softmax loss, and within the class's
            `label_bound` for squared loss.
        groups: One column, a dict of columns, or a dataframe. Several columns are intersected.
        hypotheses: The class of models.
        malfare: `"utilitarian"`, `"egalitarian"`, a `PowerMean` or a `Gini`. A power mean's own weights go
            to the groups in the sorted order of their labels.
        group_weights: For a power mean without weights, which counts all groups alike: `"size"`, or a weight
            for each label (for each tuple of labels, with several columns).
        delta: The chance that a group's bound fails.
        simultaneous: Whether `delta` is the chance that any group's bound fails.
        local_bounds: Whether to add the global and local bounds, which take most of the time. By default they are
            added where they apply: to logistic and squared loss, with up to 256 features.
        num_draws: Random sign vectors, for those two bounds.
        method: `"certified"`, or `"published"`, which does not pay for the finite number of draws.
        max_steps: The most passes over the rows in each solve. Too few only loosen the bounds.
        missing: `"raise"`, `"drop"`, or `"group"` to make a missing label a group of its own.
        seed: For the signs, and for the half of the rows that one anchor leaves out.

    >>> rng = np.random.default_rng(0)
    >>> x, region = rng.uniform(-1, 1, (4000, 3)), ["north"] * 3000 + ["south"] * 998 + ["west"] * 2
    >>> y, hypotheses = 3 * x[:, 0] > rng.logistic(size=4000), fair.LinearClass(fair.L2Ball(2))
    >>> audit = audit_generalization(x, y, region, hypotheses=hypotheses, group_weights="size")
    >>> [(group.key["group"], group.beats_constant) for group in audit.groups]
    [('north', True), ('south', True), ('west', False)]
    """
    refuse_tracers(
        (x, y, groups, hypotheses, malfare, delta), "jbop.audit_generalization", "jbop.fair.anchored_bounds"
    )
    if not isinstance(hypotheses, fair.LinearClass):
        raise InputError(f"must be a LinearClass, not {type(hypotheses).__name__}", "hypotheses")
    delta = check_number(delta, "delta", "between 0 and 1, such as 0.05", lambda value: 0 < value < 1)
    check_choice(method, ("certified", "published"), "method")
    check_choice(missing, MISSING, "missing")
    seed = int(
        check_number(seed, "seed", "that is whole, from 0 to 2³² − 1", lambda n: n % 1 == 0 <= n < 2**32)
    )
    check_count(num_draws, "num_draws")
    _check_limit(num_draws, MAX_DRAWS, "draws", "num_draws")
    features, labels = as_numbers(x, "x"), check_flat(as_numbers(y, "y"), "y")
    features = features[:, None] if features.ndim == 1 else features
    if features.ndim != 2 or not features.size:
        raise InputError(f"must have shape [rows, features], with some of each, not {features.shape}", "x")
    _check_limit(features.shape[1], MAX_FEATURES, "features", "x")
    local_bounds = _adds_local_bounds(local_bounds, hypotheses, features.shape[1])

    rows = check_rows({"x": x, "y": y}, {"x": features, "y": labels}, groups, missing=missing)
    if not len(rows):
        raise InputError("no rows are left once those with missing values are dropped")
    grouping = rows.grouping.tidied()
    num_groups = len(grouping.keys)
    _check_limit(
        num_groups, MAX_GINI_GROUPS if isinstance(malfare, fair.Gini) else MAX_GROUPS, "groups", "groups"
    )
    most_params = MAX_GRADIENT_ENTRIES // (2 * num_groups * (num_groups + 1))
    num_params = features.shape[1] * (hypotheses.num_classes or 1)
    _check_limit(num_params, most_params, f"parameters for {counted(num_groups, 'group')}", "hypotheses")
    _check_no_group_was_emptied(groups, rows.kept, grouping)
    weighted = _weighted_malfare(malfare, group_weights, grouping)

    padding = padded_length(len(rows)) - len(rows)
    features, labels, group_ids, mask = (
        np.pad(column, [(0, padding)] + [(0, 0)] * (column.ndim - 1))
        for column in (rows.columns["x"], rows.columns["y"], grouping.ids, np.ones(len(rows), bool))
    )
    features = features.astype(
        np.promote_types(features.dtype, jax.dtypes.canonicalize_dtype(float)), copy=False
    )
    problem = (jax.random.key(seed), hypotheses, weighted, features, labels, group_ids, num_groups)
    level, bounds = delta / num_groups if simultaneous else delta, None
    with rows_counted_from(0, rows.kept):
        if local_bounds:
            steps = MAX_STEPS if max_steps is None else max_steps
            bounds = fair.generalization_bounds(
                *problem, delta=level, num_draws=num_draws, method=method, max_steps=steps, mask=mask
            )
        model = bounds.fit if bounds else None
        anchored = fair.anchored_bounds(*problem, delta=level, fit=model, max_steps=max_steps, mask=mask)
    anchored, bounds = jax.device_get((anchored, bounds))
    if not np.isfinite(anchored.risk_bound).all():
        raise InputError(
            "the losses overflow; scale the features and labels, or lower the radius", "hypotheses"
        )

    settings = {
        "loss": hypotheses.loss,
        "malfare": _malfare_name(weighted),
        "weights": (weighted.weights / weighted.weights.sum()).tolist(),
        "delta": delta,
        "simultaneous": bool(simultaneous),
        "num_draws": int(num_draws),
        "method": method,
        "seed": seed,
    }
    counts = {"given": rows.given, "used": len(rows), "dropped": rows.given - len(rows)}
    constants = [hypotheses.constant_risk(labels[mask & (group_ids == i)]) for i in range(num_groups)]
    lines = tuple(_group_bound(i, grouping, anchored, constants[i], bounds) for i in range(num_groups))
    return GeneralizationAudit(
        lines, bounds, counts, settings, replace(anchored, held_out=anchored.held_out[mask])
    )


def _adds_local_bounds(wanted: bool | None, hypotheses: fair.LinearClass, num_features: int) -> bool:
    apply = hypotheses.num_classes is None and num_features <= MAX_NEWTON_FEATURES
    if wanted is None:
        return apply
    if check_flag(wanted, "local_bounds") and not apply:
        cause = f"need logistic or squared loss, and at most {MAX_NEWTON_FEATURES} features"
        remedy = Remedy("pass {} for the risk bounds alone", Option("local_bounds", False))
        raise InputError(cause, "local_bounds", remedy=remedy)
    return bool(wanted)


def _check_limit(count: int, limit: int, noun: str, argument: str) -> None:
    if count > limit:
        raise InputError(f"has {count:,} {noun}, and the limit is {limit:,}", argument)


def _check_no_group_was_emptied(groups: Any, kept: np.ndarray | None, grouping: Grouping) -> None:
    if kept is None:
        return
    before = check_rows({}, {}, groups, missing="drop").grouping.tidied()
    if lost := [key for key in before.keys if key not in grouping.keys]:
        raise InputError(
            f"the group {plain_key(lost[0])!r} is empty: all of its rows have missing values", "groups"
        )


def _weighted_malfare(malfare: Any, group_weights: Any, grouping: Grouping) -> fair.Malfare:
    if not isinstance(malfare, fair.Malfare):
        malfare = _NAMED[check_choice(malfare, list(_NAMED), "malfare")]()
    if group_weights is None:
        if np.shape(malfare.weights) not in ((), (len(grouping.keys),)):
            cause = f"has {len(malfare.weights)} weights, but {len(grouping.keys)} groups have rows"
            raise InputError(f"{cause}; an empty group has no risk to weigh", "malfare")
        return replace(malfare, weights=np.ones(len(grouping.keys))) if malfare.weights is None else malfare
    if not isinstance(malfare, fair.PowerMean) or malfare.weights is not None:
        raise InputError("applies only to a power mean that has no weights of its own", "group_weights")
    if not isinstance(group_weights, Mapping):
        check_choice(group_weights, ["size"], "group_weights")
        return fair.PowerMean(malfare.p, np.bincount(grouping.ids))
    keys = [plain_key(key) for key in grouping.keys]
    if empty := [key for key in group_weights if key not in keys]:
        raise InputError(f"the group {empty[0]!r} is empty: no row has that label", "group_weights")
    if unweighted := [key for key in keys if key not in group_weights]:
        raise InputError(f"has no weight for the group {unweighted[0]!r}", "group_weights")
    weights = [
        check_number(group_weights[key], "group_weights", "0 or more", lambda w: w >= 0) for key in keys
    ]
    return fair.PowerMean(malfare.p, weights)


def _malfare_name(malfare: fair.Malfare) -> str:
    if not isinstance(malfare, fair.PowerMean):
        return "Gini"
    return {1: "utilitarian", np.inf: "egalitarian"}.get(
        float(malfare.p), f"power mean (p = {float(malfare.p):g})"
    )


def _group_bound(
    group: int,
    grouping: Grouping,
    anchored: fair.AnchoredBounds,
    constant_risk: float,
    bounds: fair.GeneralizationBounds | None,
) -> GroupBound:
    line = GroupBound(
        key=dict(zip(grouping.columns, grouping.keys[group], strict=True)),
        n=int(anchored.count[group]),
        risk=float(anchored.fit.risks[group]),
        risk_bound=float(anchored.risk_bound[group]),
        constant_risk=constant_risk,
        beats_constant=float(anchored.risk_bound[group]) < constant_risk,
        gradient=float(anchored.fit.gradient[group]),
        distance=float(anchored.distance[group]),
        anchor_omits=("group", "half")[anchored.candidates[group].argmin()],
    )
    if bounds is None:
        return line
    return replace(
        line,
        global_bound=float(bounds.global_bound[group]),
        local_bound=float(bounds.local_bound[group]),
        gap=float(bounds.gap[group]),
        vacuous=bool(bounds.local_bound[group] >= bounds.loss_range),
        null_risk=float(bounds.null_risks[group]),
    )
