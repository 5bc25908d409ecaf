"""The groups that a plan is for: measured by a pilot audit, or assumed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop._checks import as_checkable, require
from jbop._errors import InputError
from jbop._numerics import safe_divide
from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.groups import MAX_GROUPS
from jbop.auditing.inputs.labels import Label
from jbop.auditing.inputs.options import check_number
from jbop.auditing.metrics import choose_metric
from jbop.auditing.planning._population import Population, Rules, gaussian_extreme
from jbop.auditing.results.audit import AuditRecord
from jbop.stats.decisions.intervals import MIN_UNITS

# Between a Gaussian tail, which is 1, and an exponential one, which is about 1.6.
_USUAL_TAIL = 1.3


@dataclass(frozen=True)
class Pilot:
    """`rows` and `units` are NaN where they are not known. `obstacle` says why a group has no plan, or is ""."""

    rules: Rules
    population: Population
    keys: Sequence[dict[str, Label]]
    rows: np.ndarray
    units: np.ndarray
    is_rough: np.ndarray
    obstacle: np.ndarray


def measured(audit: AuditRecord) -> Pilot:
    def column(name: str) -> np.ndarray:
        return np.array([getattr(group, name) for group in audit.groups], float)

    settings, metric = audit.options, audit.options.measured
    rows, units, mean, std = map(column, ("n", "units", "bop", "std"))
    spread, skewness = (
        np.nan_to_num(column("standard_error") * np.sqrt(units)),
        np.nan_to_num(column("skewness")),
    )
    variance = np.nan_to_num(std**2 * safe_divide(rows - 1, rows))
    has_design = settings.weighted or settings.clustered
    is_ternary = metric.is_ternary or (
        metric.loss_range is not None
        and metric.width == 1
        and not has_design
        and _is_ternary(mean, variance, skewness)
    )
    rules = Rules(
        metric,
        settings.bounded_by,
        settings.alpha,
        settings.weighted,
        settings.clustered,
        is_ternary,
    )

    # A skewness is missing where the audit found only rounding in the spread.
    varies = (spread > 0) & (np.isfinite(column("skewness")) | (metric.needs_all_rows))
    is_reliable = (units >= MIN_UNITS) & (varies | rules.counts_wins)
    zeros = np.zeros(len(rows))
    disagreement = np.nan_to_num(variance + mean**2).round(12) if is_ternary else zeros
    if rules.counts_wins:
        population = Population.of_errors(disagreement)
    else:
        relative = safe_divide(spread, np.nan_to_num(std)) if is_ternary else spread
        pooled = (
            np.sqrt(np.average(relative[varies] ** 2, weights=units[varies] - 1)) if varies.any() else 1.0
        )
        relative = np.where(is_reliable, relative, np.maximum(relative, pooled))
        reach, tail = _lower_tail(
            rules, mean, column("worst"), spread if is_ternary else relative, units, is_reliable
        )
        units_per_row = np.where(units > 0, units / rows, 0.5)
        population = Population.of(
            relative, np.where(is_reliable, skewness, 0), disagreement, reach, tail, units_per_row
        )

    obstacle = np.select(
        [np.isnan(rows), units == 0, np.full(len(rows), not (is_ternary or varies.any()))],
        [
            "its figures are hidden",
            "it has rows of only one class",
            "no group's benefit varies in the pilot, so its spread is unknown",
        ],
        "",
    )
    keys = [group.key for group in audit.groups]
    return Pilot(rules, population, keys, rows, units, ~is_reliable & (obstacle == ""), obstacle)


def _is_ternary(mean: np.ndarray, variance: np.ndarray, skewness: np.ndarray) -> bool:
    """Given errors, with `loss_range=(0, 1)`, show themselves by `b³ = b`."""
    mean_cube = skewness * variance**1.5 + 3 * mean * variance + mean**3
    return bool(np.all(np.nan_to_num(abs(mean_cube - mean)) < 1e-10) and np.nansum(abs(mean)) > 1e-10)


def _lower_tail(
    rules: Rules,
    mean: np.ndarray,
    worst: np.ndarray,
    spread: np.ndarray,
    units: np.ndarray,
    is_reliable: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The `reach` and `tail` whose curve passes through the worst unit of the pilot."""
    fits = is_reliable & (worst < mean)

    def borrowed(values: np.ndarray, otherwise: float) -> float:
        return float(np.median(values[fits])) if fits.any() else otherwise

    if rules.worst_is_fixed:
        width = rules.metric.width
        reach = np.fmax(-worst, width)
        return np.where(fits, reach, np.maximum(reach, borrowed(reach, width))), np.zeros(len(mean))
    gap, extreme = np.where(fits, mean - worst, 1), np.where(fits, gaussian_extreme(units), 2)
    tail = np.clip(np.log(gap / np.where(fits, spread, 1)) / np.log(extreme), 0, 3)
    # One extreme is a noisy guide to a tail, so meet the other groups halfway.
    tail = (tail + borrowed(tail, _USUAL_TAIL)) / 2
    reach = gap / extreme**tail
    # Ternary benefits that never varied have no spread to go by, but one row can always lose 1.
    unseen = np.maximum(spread, borrowed(reach, 1.0)) if rules.is_ternary else spread
    return np.where(fits, reach, unseen), np.where(fits, tail, borrowed(tail, _USUAL_TAIL))


def assumed(
    sigma: Any,
    disagreement: Any,
    group_sizes: Any,
    num_groups: int | None,
    alpha: float | None,
    method: str | None,
    loss_range: Sequence[float] | None,
) -> Pilot:
    if (sigma is None) == (disagreement is None):
        raise InputError("give a pilot audit, or else exactly one of sigma and disagreement (for 0-1 loss)")
    is_ternary = sigma is None
    if is_ternary and loss_range is not None:
        raise InputError("goes with sigma; disagreement implies 0-1 loss", "loss_range")
    name = "disagreement" if is_ternary else "sigma"
    values = _numbers(disagreement if is_ternary else sigma, name)
    if is_ternary:
        require((values >= 0) & (values <= 1), name, "must be a rate from 0 to 1", found=values)
    else:
        require(
            (values > 1e-100) & (values < 1e100),
            name,
            "must be positive, between 1e-100 and 1e100",
            found=values,
        )
    sizes = np.array(np.nan)
    if group_sizes is not None:
        sizes = _numbers(group_sizes, "group_sizes")
        require(
            (sizes >= 1) & (sizes < 1e15) & (sizes == sizes.round()),
            "group_sizes",
            "must be whole numbers from 1",
            found=sizes,
        )
    count = _group_count({name: values, "group_sizes": sizes}, num_groups)
    values, sizes, zeros = np.broadcast_arrays(values, sizes, np.zeros(count))

    metric = choose_metric("zero_one" if is_ternary else None, loss_range=loss_range)
    inference = Inference.checked(
        0.05 if alpha is None else alpha, 0, None, "guarded" if method is None else method
    )
    inference.check_suits(metric)
    rules, width = (
        Rules(metric, inference.method, inference.alpha, is_ternary=is_ternary),
        metric.width,
    )
    if is_ternary:
        population = Population.of_errors(values)
    else:
        require(values <= width, name, f"must be at most {width:g} for this loss_range", found=values)
        reach = zeros + width if rules.worst_is_fixed else values
        population = Population.of(values, zeros, zeros, reach, zeros + 1, zeros + 1)
    keys: list[dict[str, Label]] = [{"group": number} for number in range(1, count + 1)]
    return Pilot(rules, population, keys, sizes, sizes, zeros > 0, np.full(count, ""))


def _numbers(given: Any, argument: str) -> np.ndarray:
    values = np.asarray(as_checkable(given, argument), float)
    if values.ndim > 1:
        raise InputError(f"must be a number or one for each group, but has shape {values.shape}", argument)
    return values


def _group_count(columns: dict[str, np.ndarray], num_groups: int | None) -> int:
    counts = {name: len(values) for name, values in columns.items() if values.ndim}
    if num_groups is not None:
        counts["num_groups"] = int(
            check_number(num_groups, "num_groups", "of groups", lambda x: x.is_integer())
        )
    if not counts:
        raise InputError("is needed unless group_sizes lists the groups", "num_groups")
    if len(set(counts.values())) > 1:
        raise InputError(
            f"the numbers of groups differ: {', '.join(f'{n} gives {c}' for n, c in counts.items())}"
        )
    argument, count = counts.popitem()
    if not 1 <= count <= MAX_GROUPS:
        raise InputError(f"gives {count:,} groups, but a plan is for 1 to {MAX_GROUPS:,}", argument)
    return count
