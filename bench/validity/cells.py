"""The cells of the study, by section.

γ's lower bound is hardest pressed when one group alone is the worst, and groups that clearly gain can only lower
it: so a cell of one group stands for that group beside any number of them. γ's upper bound is hardest pressed
when all groups tie, and the rare rows are gains.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from bench.validity import populations as pop
from bench.validity.sampling import Layout, Population

Shapes = Sequence[tuple[int, int]]
"""Pairs of a number of groups and the units in each."""

THRESHOLD_METRICS = (
    "accuracy", "recall", "specificity", "net_benefit", "precision", "npv", "f1", "balanced_accuracy",
)  # fmt: skip
METRICS = (*THRESHOLD_METRICS, "calibration", "auc")

_USUAL: Shapes = [(1, 30), (1, 100), (1, 1000), (2, 30), (2, 100), (16, 30), (16, 100)]
_TINY: Shapes = [(1, 5), (1, 10), (16, 5), (256, 5)]
_LARGE: Shapes = [(2, 10_000), (256, 30)]
_DESIGN: Shapes = [(1, 15), (1, 30), (1, 100), (2, 30), (16, 30)]
_BOOTSTRAPPED: Shapes = [(1, 30)]


@dataclass(frozen=True)
class Cell:
    """`fairlearn` is the number of repetitions that it gets."""

    case: str
    layout: Layout
    bootstrap: bool = False
    fairlearn: int = 0


def _tied(case: str, population: Population, shapes: Shapes, bootstrapped: Shapes = ()) -> Iterator[Cell]:
    swapped = population.swapped()
    for groups, units in shapes:
        layout = [(population if groups == 1 else swapped, units, groups)]
        yield Cell(case, layout, bootstrap=(groups, units) in bootstrapped)


def _with_range(population: Population) -> Population:
    return replace(population, loss_range=(0, 1))


def zero_one() -> Iterator[Cell]:
    case, usual = "0-1 loss, 20% disagreement", pop.zero_one(0.2)
    yield from _tied(case, usual, [*_TINY, *_USUAL, *_LARGE], [(1, 10), (1, 30)])
    yield from _tied("0-1 loss, 2% disagreement", pop.zero_one(0.02), _USUAL)
    for groups in (16, 256):
        yield Cell("0-1 loss, 15% disagreement, all gain 0.1", [(pop.zero_one(0.15, 0.1), 50, groups)])
    yield from _tied("0-1 loss, every row a win or a loss", pop.zero_one(1), [*_TINY, *_USUAL])
    yield Cell(
        "0-1 loss, small tied groups beside a large gainer",
        [(usual, 10, 3), (pop.zero_one(0.2, 0.1), 10_000, 1)],
    )
    yield Cell("0-1 loss, small and large groups tied", [(usual, 10, 3), (usual, 10_000, 1)])


def rare_events() -> Iterator[Cell]:
    usual = pop.risks("log", 0.05)
    yield from _tied(
        "log loss, 5% events", usual, [(1, 10), *_USUAL, *_LARGE], [(1, 30), (1, 100), (16, 100)]
    )
    yield from _tied("log loss, 1% events", pop.risks("log", 0.01), _USUAL)
    yield from _tied("log loss, 30% events", pop.risks("log", 0.3), _USUAL)
    yield from _tied("log loss, 5% events, noisy models", pop.risks("log", 0.05, spread=0.7), _USUAL)
    yield from _tied("Brier, 5% events", pop.risks("brier", 0.05), [*_TINY, *_USUAL], _BOOTSTRAPPED)
    yield from _tied("log loss, 5% events, given as losses", pop.as_given(usual), _USUAL)


def heavy_tails() -> Iterator[Cell]:
    more = {"normal": [(1, 10), *_LARGE], "lognormal": [(16, 1000), *_LARGE]}
    for noise in pop.NOISES:
        shapes = [*_USUAL, *more.get(noise, [])]
        yield from _tied(
            f"squared loss, {noise} outcome", pop.regression("squared", noise), shapes, _BOOTSTRAPPED
        )
    yield from _tied("absolute loss, lognormal outcome", pop.regression("absolute", "lognormal"), _USUAL)
    hidden = pop.hidden_harm()
    yield from _tied("a large effect in 1% of rows", hidden, _USUAL, _BOOTSTRAPPED)
    yield from _tied("a large effect in 1% of rows, range declared", _with_range(hidden), [*_TINY, *_USUAL])
    large = pop.hidden_harm(scale=100)
    yield from _tied("a large effect in 1% of rows, costs up to 100", large, _USUAL)
    more_often = pop.hidden_harm(share=0.02, scale=100)
    yield from _tied(
        "a large harm in 2% of rows, costs up to 100", more_often, [(1, 100), (1, 300), (1, 1000)]
    )


def broken_scores() -> Iterator[Cell]:
    """With weights, the BoP is near 0."""
    shapes = [(1, 30), (1, 100), (1, 300), (1, 1000), (2, 100), (16, 100)]
    for name in ("brier", "calibration", "log"):
        broken = pop.broken_scores(name, 0.01)
        case = f"{name}, 1% of scores broken"
        yield from _tied(case, broken, shapes)
        if name != "log":
            yield from _tied(
                f"{name}, 0.2% of scores broken", pop.broken_scores(name, 0.002), [(1, 300), (1, 1000)]
            )
            weighted = pop.with_any_weights(broken, 0.5)
            yield from _tied(
                f"{case}, lognormal weights (σ = 0.5)", weighted, [(1, 30), (1, 100), (1, 300), (2, 100)]
            )


def weights() -> Iterator[Cell]:
    errors, shapes = pop.zero_one(0.2), [*_DESIGN, (1, 1000)]
    cases = {
        "0-1 loss, lognormal weights (σ = 0.5)": pop.weighted(errors, 0.5),
        "0-1 loss, lognormal weights (σ = 1.5)": pop.weighted(errors, 1.5),
        "0-1 loss, heavier weights on harmed rows": pop.weighted(pop.zero_one(0.5, 0.3), 0.5, tilt=1.5),
        "log loss, 5% events, lognormal weights (σ = 0.5)": pop.weighted(pop.risks("log", 0.05), 0.5),
        "0-1 loss, 20% of rows weigh 5 and hold the harm": pop.undersampled(0.2, 5),
        "0-1 loss, 5% of rows weigh 10 and hold the harm": pop.undersampled(0.05, 10),
    }
    for number, (case, population) in enumerate(cases.items()):
        yield from _tied(case, population, shapes, () if number else _BOOTSTRAPPED)


def clusters() -> Iterator[Cell]:
    rare = pop.harmed_clusters(0.05, 10)
    cases = {
        "given losses, ICC 0.5, clusters of 5": pop.clustered_costs("normal", 5),
        "given losses, ICC 0.5, unequal clusters": pop.clustered_costs("normal", 5, size_spread=1),
        "given losses, ICC 0.5, exponential cluster effects": pop.clustered_costs("exponential", 5),
        "given losses, ICC 0.5, lognormal cluster effects": pop.clustered_costs("lognormal", 5),
        "0-1 loss, ICC 0.5, clusters of 5": pop.clustered_zero_one(0.2, 5),
        "0-1 loss, ICC 0.5, unequal clusters": pop.clustered_zero_one(0.2, 5, size_spread=1),
        "0-1 loss, ICC 0.5, clusters of 5, weighted": pop.weighted(pop.clustered_zero_one(0.2, 5), 0.5),
        "0-1 loss, 5% of clusters hold the harm": rare,
        "0-1 loss, 5% of clusters hold the harm, range declared": _with_range(rare),
        "0-1 loss, 5% of clusters are 10 times as large and hold the harm, range declared": _with_range(
            pop.harmed_clusters(0.05, 4, times_larger=10)
        ),
    }
    for number, (case, population) in enumerate(cases.items()):
        yield from _tied(case, population, _DESIGN, () if number else _BOOTSTRAPPED)


def schools() -> Iterator[Cell]:
    cases = {
        "0-1 loss, no cluster effects": pop.schools_zero_one(0.2),
        "given losses, no cluster effects": pop.schools("normal", 0),
        "given losses, ICC 0.1, normal cluster effects": pop.schools("normal", 0.1),
        "given losses, ICC 0.5, normal cluster effects": pop.schools("normal", 0.5),
        "given losses, ICC 0.5, Student t(3) cluster effects": pop.schools("Student t(3)", 0.5),
        "given losses, ICC 0.5, exponential cluster effects": pop.schools("exponential", 0.5),
        "given losses, ICC 0.5, lognormal cluster effects": pop.schools("lognormal", 0.5),
    }
    for case, population in cases.items():
        more = [(1, 100), (8, 30)] if "0.5" in case and "normal" in case else []
        yield from _tied(case, population, [(1, 30), (2, 30), *more])


def metrics() -> Iterator[Cell]:
    for metric, rate in itertools.product(METRICS, (0.05, 0.3)):
        case, sizes = f"{metric}, {rate:.0%} events", [(1, 30), (1, 100), (1, 300)]
        yield from _tied(case, pop.alerts(metric, rate), [*sizes, (1, 1000)])
        yield from _tied(f"{case}, unlike models", pop.alerts(metric, rate, shift=-1), [*sizes, (8, 100)])
    for metric in ("recall", "net_benefit", "precision", "f1", "calibration", "auc"):
        weighted = pop.with_any_weights(pop.alerts(metric, 0.3), 1)
        yield from _tied(f"{metric}, 30% events, lognormal weights (σ = 1)", weighted, [(1, 150)])
        clustered = pop.alerts(metric, 0.3, cluster_size=10)
        yield from _tied(f"{metric}, 30% events, clusters of 10", clustered, [(1, 35)])


def widths() -> Iterator[Cell]:
    """Of the rows that the metric uses, 50 are expected to get different decisions from the two models."""
    for metric, rate in itertools.product(THRESHOLD_METRICS, (0.05, 0.3)):
        rows = pop.alerts(metric, rate)
        differ = (rows.generic >= rows.threshold) != (rows.personalized >= rows.threshold)
        is_used = {"recall": rows.y == 1, "specificity": rows.y == 0}.get(metric, True)
        case = f"{metric}, {rate:.0%} events, 50 disagreements"
        yield Cell(case, [(rows, round(50 / (differ & is_used).mean()), 1)])


def auc() -> Iterator[Cell]:
    """A fifth of the rows are events, so groups of 50, 150 and 300 hold 10, 30 and 60."""
    shapes = [(1, 50), (1, 150), (1, 300)]
    usual = pop.scores((0.75, 0.75), 0.8, 0.2)
    yield from _tied("AUC 0.75 and 0.75", usual, [*shapes, (1, 1500), (16, 50)])
    cases = {
        "AUC 0.97 and 0.97": pop.scores((0.97, 0.97), 0.5, 0.2),
        "AUC 0.9 and 0.9, scores correlated 0.99": pop.scores((0.9, 0.9), 0.99, 0.2),
        "AUC 0.85 and 0.85, unequal spreads": pop.scores((0.85, 0.85), 0.7, 0.2, event_spread=3),
        "AUC 0.9 and 0.99": pop.scores((0.9, 0.99), 0.9, 0.2),
        "AUC 0.5 and 0.995": pop.scores((0.5, 0.995), 0, 0.2),
        "AUC, scores with 2 values": pop.scores((0.8, 0.85), 0.95, 0.2, levels=2),
        "AUC, scores with 5 values": pop.scores((0.9, 0.95), 0.9, 0.2, levels=5),
        "AUC 0.85, one model ranks 2% of events last": pop.scores((0.85, 0.85), 0.99, 0.2, missed=0.02),
    }
    for case, population in cases.items():
        yield from _tied(case, population, shapes)
    failing = pop.scores((0.7, 0.7), 0.95, 0.2, missed=0.2)
    yield from _tied("AUC 0.7, one model ranks 20% of events last", failing, [*shapes, (16, 150)])
    balanced = pop.scores((0.5, 0.995), 0, 0.5)
    yield from _tied("AUC 0.5 and 0.995, half of the rows events", balanced, [(1, 20), (1, 60), (16, 20)])


def real_data() -> Iterator[Cell]:
    tables = {f"Adult, {loss}": pop.adult(loss, ("sex", "race")) for loss in ("zero_one", "log", "brier")}
    tables |= {f"NHANES, {loss}": pop.nhanes(loss) for loss in ("squared", "absolute")}
    for case, groups in tables.items():
        for units in (10, 30, 100):
            layout = [(group, units, 1) for group in groups]
            yield Cell(case, layout, bootstrap=units == 30 and case.endswith(("log", "squared")))
        yield Cell(
            f"{case}, a tenth of each group",
            [(group, max(5, len(group.generic) // 10), 1) for group in groups],
        )
        for rank, group in enumerate(groups[:4], 1):
            yield Cell(f"{case}, group {rank} by size", [(group, 30, 1)])
    yield Cell("NHANES, squared, group 1 by size", [(tables["NHANES, squared"][0], 1000, 1)])
    for units in (150, 600):
        yield Cell("Adult, AUC by sex", [(group, units, 1) for group in pop.adult("auc", ("sex",))])


def fairlearn() -> Iterator[Cell]:
    errors = pop.zero_one(0.2)
    for groups, repetitions in ((2, 50), (16, 20)):
        yield Cell(
            f"0-1 loss, {groups} tied groups", [(errors, 100, groups)], bootstrap=True, fairlearn=repetitions
        )
    largest = [(group, 100, 1) for group in pop.adult("brier", ("sex", "race"))[:4]]
    yield Cell("Adult, brier, the 4 largest groups", largest, bootstrap=True, fairlearn=30)


def power() -> Iterator[Cell]:
    cases = {
        "0-1 loss, 20% disagreement": (pop.zero_one(0.2, 0.05), pop.zero_one(0.2), (300, 1000)),
        "log loss, 5% events": (pop.risks("log", 0.05, 0.01), pop.risks("log", 0.05), (5000,)),
        "squared loss, normal outcome": (
            pop.regression("squared", "normal", 0.2),
            pop.regression("squared", "normal"),
            (300, 1000),
        ),
        "AUC 0.75 and 0.85": (pop.scores((0.75, 0.85), 0.8, 0.2), pop.scores((0.75, 0.75), 0.8, 0.2), (300,)),
    }
    for units in (300, 1000):
        everyone = pop.adult("brier", ())
        yield Cell("Adult, brier, all rows as one group", [(everyone[0], units, 1)])
    for case, (gaining, level, sizes) in cases.items():
        for units in sizes:
            is_bootstrapped = units == 300 and gaining.loss == "squared"
            yield Cell(f"{case}, all gain", [(gaining, units, 4)], bootstrap=is_bootstrapped)
            harmed = [(gaining.swapped(), units, 1), (level, units, 3)]
            yield Cell(f"{case}, one harmed", harmed, bootstrap=is_bootstrapped)


SECTIONS: dict[str, Callable[[], Iterator[Cell]]] = {
    section.__name__: section
    for section in (
        zero_one,
        rare_events,
        heavy_tails,
        broken_scores,
        weights,
        clusters,
        schools,
        metrics,
        widths,
        auc,
        real_data,
        power,
        fairlearn,
    )
}
