"""The groups that a plan is for: measured by a pilot audit, or assumed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop._checks import as_checkable, require
from jbop._errors import InputError
from jbop._numerics import safe_divide
from jbop._scalars import check_number
from jbop.auditing.inference.methods import METHODS
from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.groups import MAX_GROUPS
from jbop.auditing.inputs.labels import Label
from jbop.auditing.inputs.options import check_choice
from jbop.auditing.measured import Measured
from jbop.auditing.options import Options
from jbop.auditing.planning._noise import noise_allowance
from jbop.auditing.planning._population import Population, gaussian_extreme
from jbop.auditing.planning._rules import Rules
from jbop.auditing.planning._standing import Standing
from jbop.auditing.results.audit import Audit
from jbop.auditing.views.metric_words import words_of
from jbop.metrics import Reads
from jbop.metrics.costs import declared_range
from jbop.stats.inference.evidence import rests_on_rows_seen
from jbop.stats.inference.folds import fold_cost
from jbop.stats.inference.intervals import MIN_UNITS
from jbop.stats.units import are_on_unit_scale, stretch

# Between a Gaussian tail, which is 1, and an exponential one, which is about 1.6.
_USUAL_TAIL = 1.3


@dataclass(frozen=True)
class Pilot:
    """`rows` and `units` are NaN where they are not known. `obstacle` says why a group has no plan, or is "".

    `allowance` is the factor on each group's need for the noise of the pilot. Assumed groups have no `standing`.
    """

    rules: Rules
    population: Population
    keys: Sequence[dict[str, Label]]
    rows: np.ndarray
    units: np.ndarray
    is_rough: np.ndarray
    obstacle: np.ndarray
    allowance: np.ndarray
    standing: Standing | None = None

    @property
    def num_groups(self) -> int:
        return self.rules.inference.options.num_groups or len(self.keys)


def measured(audit: Audit, margin: float = 0.0) -> Pilot:
    def column(name: str) -> np.ndarray:
        return np.array([getattr(group, name) for group in audit.groups], float)

    settings = audit.options
    metric, words = settings.measured.metric, words_of(settings.measured)
    rows, units, mean, std, skewness = map(column, ("n", "units", "bop", "std", "skewness"))
    spread = np.nan_to_num(column("standard_error") * np.sqrt(units))
    counted = rows if settings.clustered else units
    variance = np.nan_to_num(std**2 * safe_divide(counted - 1, counted))
    may_be_errors = declared_range(metric) is not None and metric.width == 1 and not settings.has_design
    is_ternary = metric.is_ternary or (may_be_errors and _is_ternary(mean, variance, np.nan_to_num(skewness)))
    inference = settings.inference.with_options(margin=margin)
    inference.check_margin(settings.measured)
    costs = column("generic"), column("personalized")
    greatest_cost = float(fold_cost(metric, costs[0]).max())
    rules = Rules(metric, inference, is_ternary, settings.weighted, settings.clustered, greatest_cost)

    # A skewness is missing where the audit found only rounding in the spread.
    varies = (spread > 0) & (np.isfinite(skewness) | rules.uses_delong)
    is_reliable = (units >= MIN_UNITS) & (varies | rules.counts_wins)
    disagreement = np.nan_to_num(variance + mean**2).round(12) if is_ternary else 0
    units_per_row = np.where(units > 0, units / rows, 0.5)
    # Where the unit rule set the added row, it stays put as the rows grow.
    is_at_one = settings.weighted | (column("worst") == -1)
    is_unit = (metric.reads is Reads.COSTS) & are_on_unit_scale(*costs) & is_at_one
    stretches = (rests_on_rows_seen(metric) and not settings.clustered) & ~is_unit
    seen_skewness = np.nan_to_num(skewness)
    below = (mean - column("worst")) / np.where(stretches, stretch(units, seen_skewness), 1)
    above = (column("best") - mean) / np.where(stretches, stretch(units, -seen_skewness), 1)
    # A changed decision lies at an end of its range.
    is_seen = stretches | is_ternary | metric.reads.are_decided
    allowance = noise_allowance(units, np.where(varies, spread, 0), seen_skewness, (below, above), is_seen)
    if rules.counts_wins:
        population = Population.of(1, 0, disagreement, 1, 0, units_per_row)
    else:
        relative = safe_divide(spread, np.nan_to_num(std)) if is_ternary else spread
        pooled = np.average(relative[varies] ** 2, weights=units[varies] - 1) if varies.any() else 1.0
        relative = np.where(is_reliable, relative, np.maximum(relative, np.sqrt(pooled)))
        worst = mean - below
        reach, tail = _lower_tail(rules, mean, worst, spread if is_ternary else relative, units, is_reliable)
        if not rules.worst_is_fixed:
            reach = np.where(is_unit, below, reach)
            tail = np.where(is_unit, 0, tail)
        skewness = np.where(is_reliable, seen_skewness, 0)
        population = Population.of(
            relative, skewness, disagreement, reach, tail, units_per_row, stretches=stretches
        )

    has_value = metric.is_mean or settings.measured.needs_all_rows
    obstacles = {
        f"the planner needs a value for each row, and {words.title} has none": not has_value,
        "the audit allows for noise from training, which more rows do not reduce": bool(settings.refits),
        "only chosen rows have labels, so they do not show how the benefit varies": bool(settings.labels),
        "its figures are hidden": np.isnan(rows),
        f"{words.title} is undefined in a group {words.undefined_when}": np.isnan(mean) | (units == 0),
        "no group's benefit varies in the pilot, so its spread is unknown": not (is_ternary or varies.any()),
    }
    obstacle = np.select(list(obstacles.values()), list(obstacles), "")
    keys = [group.key for group in audit.groups]
    is_rough = ~is_reliable & (obstacle == "")
    return Pilot(rules, population, keys, rows, units, is_rough, obstacle, allowance, Standing.of(audit))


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
    margin: float,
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
        is_sane = (values > 1e-100) & (values < 1e100)
        require(is_sane, name, "must be positive, between 1e-100 and 1e100", found=values)
    sizes = np.array(np.nan)
    if group_sizes is not None:
        sizes = _numbers(group_sizes, "group_sizes")
        is_whole = (sizes >= 1) & (sizes < 1e15) & (sizes == sizes.round())
        require(is_whole, "group_sizes", "must be whole numbers from 1", found=sizes)
    count = _group_count({name: values, "group_sizes": sizes}, num_groups)
    values, sizes = np.broadcast_to(values, count), np.broadcast_to(sizes, count)

    assumed_loss = Measured.chosen("zero_one" if is_ternary else None, loss_range=loss_range)
    method = check_choice(Options.method if method is None else method, METHODS, "method")
    declared = count if METHODS[method].allows_looks else None
    alpha = Options.alpha if alpha is None else alpha
    inference = Inference(Options(alpha=alpha, margin=margin, method=method, num_groups=declared))
    inference.check_suits(assumed_loss)
    metric = assumed_loss.metric
    rules, width = Rules(metric, inference, is_ternary), metric.width
    if is_ternary:
        population = Population.of(1, 0, values, 1, 0, 1)
    else:
        require(values <= width, name, f"must be at most {width:g} for this loss_range", found=values)
        reach = width if rules.worst_is_fixed else values
        population = Population.of(values, 0, 0, reach, 1, 1, stretches=rests_on_rows_seen(metric))
    keys: list[dict[str, Label]] = [{"group": number} for number in range(1, count + 1)]
    return Pilot(
        rules,
        population,
        keys,
        rows=sizes,
        units=sizes,
        is_rough=np.full(count, False),
        obstacle=np.full(count, ""),
        allowance=np.ones(count),
    )


def _numbers(given: Any, argument: str) -> np.ndarray:
    values = np.asarray(as_checkable(given, argument), float)
    if values.ndim > 1:
        raise InputError(f"must be a number or one for each group, but has shape {values.shape}", argument)
    return values


def _group_count(columns: dict[str, np.ndarray], num_groups: int | None) -> int:
    counts = {name: len(values) for name, values in columns.items() if values.ndim}
    if num_groups is not None:
        counts["num_groups"] = int(check_number(num_groups, "num_groups", "of groups", float.is_integer))
    if not counts:
        raise InputError("is needed unless group_sizes lists the groups", "num_groups")
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} gives {count}" for name, count in counts.items())
        raise InputError(f"the numbers of groups differ: {listed}")
    argument, count = counts.popitem()
    if not 1 <= count <= MAX_GROUPS:
        raise InputError(f"gives {count:,} groups, but a plan is for 1 to {MAX_GROUPS:,}", argument)
    return count
