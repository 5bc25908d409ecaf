"""Several candidate models against several metrics, with one error rate."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from jbop._checks import refuse_tracers
from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.columns import as_frame
from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.jobs.conclusion import audit_of
from jbop.auditing.measured import Measured
from jbop.auditing.options import GATE, GIVEN_VALUES, PREDICTIONS, Options, takes
from jbop.auditing.results.gate import Gate
from jbop.auditing.summaries.chunks import Chunk, summarize_chunks
from jbop.auditing.summaries.summary import LabelledSummary
from jbop.auditing.summaries.tables import NamedTable, listed_names, summarize_table
from jbop.metrics import Metric, Reads
from jbop.metrics.costs import FunctionLoss, takes_range
from jbop.metrics.names import Loss, as_metric, name_of

MOST_AUDITS = 1000

Summarize = Callable[[Sequence[tuple[Measured, str]]], Sequence[LabelledSummary]]
"""From metrics, each with a candidate's name, to their summaries."""


@takes(
    GATE,
    threshold="For the metrics that count decisions. A pair is for the generic model and the candidates.",
)
def gate(
    y: Any,
    generic: Any,
    candidates: Mapping[str, Any] | Sequence[str],
    groups: Any,
    *,
    metrics: Sequence[Loss],
    table: Any = None,
    margin: float | Mapping[str, float] = Options.margin,
    loss_range: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
    options: Options,
) -> Gate:
    """Which of the candidates is better than the generic model in every group, by every metric?

    The chance that any candidate passes or fails wrongly is at most `alpha`. So is the chance that any interval misses.

    Args:
        candidates: Each candidate's predictions under its name, or a dataframe with one column for each.
        metrics: Names of `jbop.audit`'s losses and metrics, or loss functions. With `["score"]`, `y` is None and the
            models' columns hold scores, as in `jbop.audit_scores`. The metric then goes by its `name`, if it has one.
        table: A table as for `jbop.audit_table`, whose engine then sums the rows. `y`, `generic`, `groups`, `weights`,
            `clusters` and each candidate are then names of its columns, and `candidates` may be a list of names.
        margin: The harm that is tolerated: one number, or one under a metric's name. The others get 0.
        loss_range: For every loss, or one under a loss's name.

    >>> y = [0, 1] * 50
    >>> gate(y, [0.5] * 100, {"a": y, "b": y[::-1]}, ["f", "f", "m", "m"] * 25, metrics=["brier", "accuracy"]).verdicts
    {'a': 'all_benefit', 'b': 'some_harmed'}
    """
    decide = partial(gate_rows, metrics=metrics, options=options, margin=margin, loss_range=loss_range)
    weights, clusters = options.weights, options.clusters
    named = _named_candidates(candidates if table is None else _named_columns(candidates))
    models = {"generic": generic} | {candidate_argument(name): values for name, values in named.items()}
    if table is not None:
        columns = NamedTable.checked(table, y, models, groups, weights, clusters, label_argument="y")
        with columns.named_in_errors():
            return decide(columns, list(named))
    if isinstance(y, str):
        remedy = Remedy("give the table that has this column as {}", Option("table"))
        raise InputError(f"is the text {y!r}, not a column of values", "y", remedy=remedy)
    rows = {"y": y, "groups": groups, "weights": weights, "clusters": clusters} | models
    refuse_tracers(rows.values(), "jbop.gate", "jbop.stats.audit")
    return decide([rows], list(named))


def gate_rows(
    rows: Iterable[Chunk] | NamedTable,
    candidates: list[str],
    *,
    metrics: Sequence[Loss],
    options: Options,
    margin: Any,
    loss_range: Any,
) -> Gate:
    """`margin` and `loss_range` may differ by metric. If an option needs all rows at once, there must be one chunk."""
    measured = gate_metrics(metrics, loss_range, options)
    inference = Inference(options)
    rules = GateRules.checked(candidates, measured, margin, inference)
    grouping = inference.suitable_grouping()

    def summarize(jobs: Sequence[tuple[Measured, str]]) -> list[LabelledSummary]:
        paired = [(measured, _arguments(name)) for measured, name in jobs]
        if isinstance(rows, NamedTable):
            inference.check_suits(jobs[0][0], has_all_rows=False)
            return summarize_table(rows, paired, grouping)
        return summarize_chunks(rows, paired, grouping, keeps_rows=inference.method.needs_all_rows)[0]

    return rules.decide(summarize)


@dataclass(frozen=True)
class GateRules:
    """What a gate asks, wherever its rows are."""

    candidates: list[str]
    tests: dict[str, tuple[Measured, Inference]]

    @classmethod
    def checked(
        cls, candidates: list[str], metrics: dict[str, Measured], margin: Any, inference: Inference
    ) -> "GateRules":
        count = len(candidates) * len(metrics)
        if not 1 <= count <= MOST_AUDITS:
            raise InputError(
                f"times the metrics must make 1 to {MOST_AUDITS:,} audits, not {count:,}", "candidates"
            )
        shared = replace(inference, candidates=len(candidates), comparisons=count)
        margins = _by_metric(margin, metrics, "margin")
        tests = {}
        for name, measured in metrics.items():
            shared.check_suits(measured)
            tests[name] = measured, shared.with_options(margin=margins.get(name, Options.margin))
        return cls(candidates, tests)

    def decide(self, summarize: Summarize) -> Gate:
        """Metrics that have the same sums share one pass over the rows."""
        jobs = {
            (measured.summary_kind, name): (measured, name)
            for name in self.candidates
            for measured, _ in self.tests.values()
        }
        summaries = dict(zip(jobs, summarize(list(jobs.values())), strict=True))
        return Gate(
            {
                (name, title): audit_of(
                    summaries[measured.summary_kind, name].measuring(measured), inference, _arguments(name)
                )
                for name in self.candidates
                for title, (measured, inference) in self.tests.items()
            }
        )


def gate_metrics(metrics: Any, loss_range: Any, options: Options) -> dict[str, Measured]:
    """Each metric with the options that apply to it. An option that applies to none is refused."""
    asked = [metrics] if isinstance(metrics, str | Metric) or callable(metrics) else metrics
    if not isinstance(asked, Collection) or not len(asked):
        raise InputError(
            f'must list one or more names, as in ["brier", "recall"], not {metrics!r}', "metrics"
        )
    listed = [as_metric(each, "metrics") for each in asked]
    plain = _titled(asked, listed)
    if any(metric.reads is Reads.COSTS for metric in listed):
        return _given_scores(plain, loss_range, options)
    Measured.of(listed[0], **options.keywords(GIVEN_VALUES))
    ranged = [name for name, metric in plain.items() if takes_range(metric)]
    ranges = _by_metric(loss_range, ranged or list(plain), "loss_range")
    takes_most = max(listed, key=lambda metric: (metric.reads.are_decided, metric.reads.has_classes))
    if not takes_most.reads.are_decided:
        Measured.of(takes_most, **options.keywords(["positive", "classes", "threshold"]))

    def applying_to(reads: Reads) -> dict[str, Any]:
        names = ["positive", "classes"] if reads.has_classes else []
        return options.keywords([*names, "threshold"] if reads.are_decided else names)

    return {
        name: Measured.of(metric, loss_range=ranges.get(name), **applying_to(metric.reads))
        for name, metric in plain.items()
    }


def _given_scores(metrics: dict[str, Metric], loss_range: Any, options: Options) -> dict[str, Measured]:
    (title, metric), *others = metrics.items()
    if others:
        raise InputError(
            "can list nothing beside given scores, since the columns then hold no predictions", "metrics"
        )
    applying = options.keywords(GIVEN_VALUES | PREDICTIONS - {"loss", "metric"})
    return {options.name or title: Measured.of(metric, loss_range=loss_range, **applying)}


def _titled(asked: Collection[Any], listed: list[Metric]) -> dict[str, Metric]:
    """Different functions that have one name, as all lambdas do, are numbered from the second on."""
    titled: dict[str, Metric] = {}
    for each, metric in zip(asked, listed, strict=True):
        name = title = _title(each, metric)
        number = 1
        while title in titled:
            if titled[title] == metric:
                raise InputError("lists the same name twice", "metrics")
            number += 1
            title = f"{name} {number}"
        if number > 1 and isinstance(metric, FunctionLoss):
            metric = replace(metric, function=_renamed(metric.function, title))
        titled[title] = metric
    return titled


def _renamed(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """So that the sentences, and a stored gate, tell it from the first."""
    renamed: Any = partial(function)
    renamed.__name__ = name
    return renamed


def _title(asked: Any, metric: Metric) -> str:
    """An object may bring its own threshold, so that a gate can ask for one metric at several."""
    if not isinstance(asked, Metric):
        return getattr(asked, "__name__", str(asked))
    threshold = Measured.of(metric).threshold
    return name_of(metric) if threshold is None else f"{name_of(metric)} at {threshold}"


def _by_metric(value: Any, names: Collection[str], argument: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        return dict.fromkeys(names, value)
    if unknown := [name for name in value if name not in names]:
        raise InputError(f"names {unknown[0]!r}, but can apply only to {list(names)}", argument)
    return value


def _named_candidates(candidates: Any) -> dict[str, Any]:
    if (frame := as_frame(candidates, "candidates")) is not None:
        candidates = {name: frame.get_column(name).to_native() for name in frame.columns}
    if not isinstance(candidates, Mapping):
        raise InputError(
            f"must map each candidate's name to its predictions, not be a {type(candidates).__name__}",
            "candidates",
        )
    named = {str(name): values for name, values in candidates.items()}
    if len(named) < len(candidates):
        raise InputError("two candidates have the same name", "candidates")
    return named


def _named_columns(candidates: Any) -> Any:
    """In a plain list of columns, each gives its candidate its name."""
    if isinstance(candidates, Mapping):
        return candidates
    names = listed_names(candidates, "candidates")
    if len(set(names)) < len(names):
        raise InputError("names a column twice", "candidates")
    return {name: name for name in names}


def candidate_argument(name: str) -> str:
    return f"candidates[{name!r}]"


def _arguments(candidate: str) -> tuple[str, str]:
    return MODELS[0], candidate_argument(candidate)
