"""Audits of rows that come in chunks, from one place or from many."""

import os
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jbop._checks import refuse_tracers
from jbop._errors import InputError
from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.bins import Bins
from jbop.auditing.inputs.groups import ANY, GroupingOptions
from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.jobs.conclusion import audit_summary
from jbop.auditing.metrics import Loss, choose_metric
from jbop.auditing.metrics.metric import Metric
from jbop.auditing.results.atomic_write import write_whole
from jbop.auditing.results.audit import Audit
from jbop.auditing.summaries import storage
from jbop.auditing.summaries.chunks import Chunk, summarize_chunks
from jbop.auditing.summaries.summary import Summary

_FIELDS = ("y", "generic", "personalized", "groups", "weights", "clusters")


@dataclass(frozen=True, eq=False, repr=False)
class PartialAudit:
    """The moments of some rows, to be saved, merged with others and audited. `partial_audit` makes one.

    Attributes:
        chunks: How many chunks it covers; after an interruption, skip that many.
    """

    _summary: Summary
    _parts: frozenset[str]
    chunks: int

    def merge(self, other: "PartialAudit") -> "PartialAudit":
        """The rows of both. It is an error if their settings differ, or if one already holds the other's rows."""
        if self._parts & other._parts:
            raise InputError("cannot merge: both hold the same partial audit, whose rows would count twice")
        return PartialAudit(
            self._summary.merge(other._summary), self._parts | other._parts, self.chunks + other.chunks
        )

    def audit(
        self,
        *,
        alpha: float = 0.05,
        margin: float = 0.0,
        epsilon: float | None = None,
        method: str = "guarded",
        min_rows: int = 0,
        out_of_fold: bool = False,
        num_groups: int | None = None,
    ) -> Audit:
        """The audit of these rows; the options are those of `jbop.audit`."""
        inference = Inference.checked(
            alpha, margin, epsilon, method, min_rows=min_rows, out_of_fold=out_of_fold, num_groups=num_groups
        )
        inference.check_suits(self._summary.metric, has_all_rows=False)
        return audit_summary(self._summary, inference)

    def to_json(self) -> str:
        return storage.dumps(self._summary, self._parts, self.chunks)

    @classmethod
    def from_json(cls, text: str | bytes) -> "PartialAudit":
        return cls(*storage.loads(text))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_json()`, whole or not at all."""
        write_whole(path, self.to_json())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "PartialAudit":
        return cls.from_json(Path(path).read_bytes())

    def __repr__(self) -> str:
        summary, metric = self._summary, self._summary.metric
        groups = sum(any(label != ANY for label in key) for key in summary.sums.keys)
        measured = f"{'loss' if metric.is_loss else 'metric'}={metric.name!r}"
        return f"PartialAudit(rows={summary.given}, groups={groups}, {measured})"


def partial_audit(
    chunks: Iterable[Any],
    *,
    loss: Loss | None = None,
    metric: str | None = None,
    threshold: float | Sequence[float] = 0.5,
    loss_range: Sequence[float] | None = None,
    missing: str = "raise",
    positive: Any = None,
    classes: Collection[Any] | None = None,
    depth: int | None = None,
    bins: Bins | None = None,
) -> PartialAudit:
    """Reduce chunks, as `audit_chunks` takes them, to moments that can be saved and merged.

    >>> here = partial_audit([([1, 0], [1, 1], [1, 0], ["a", "a"])], loss="zero_one")
    >>> there = partial_audit([([1, 0], [0, 0], [1, 1], ["b", "b"])], loss="zero_one")
    >>> [group.bop for group in here.merge(there).audit().groups]
    [0.5, 0.0]
    """
    measured = choose_metric(
        loss, metric, loss_range=loss_range, positive=positive, classes=classes, threshold=threshold
    )
    return _reduce(chunks, measured, GroupingOptions.checked(missing, bins, depth))


def audit_chunks(
    chunks: Iterable[Any],
    *,
    loss: Loss | None = None,
    metric: str | None = None,
    threshold: float | Sequence[float] = 0.5,
    alpha: float = 0.05,
    margin: float = 0.0,
    epsilon: float | None = None,
    loss_range: Sequence[float] | None = None,
    missing: str = "raise",
    method: str = "guarded",
    seed: int = 0,
    positive: Any = None,
    classes: Collection[Any] | None = None,
    depth: int | None = None,
    min_rows: int = 0,
    bins: Bins | None = None,
    out_of_fold: bool = False,
    num_groups: int | None = None,
) -> Audit:
    """`audit` in constant memory, with the same result. AUC, the bootstrap and quantile bins need all rows at once.

    A chunk is `(y, generic, personalized, groups)`, which `weights` and then `clusters` may follow, or a dict
    with those names. With no loss or metric, `y` is None and `generic` and `personalized` are costs. New groups may
    appear in any chunk, and a cluster may span chunks, so clusters do take memory.

    >>> chunks = [([1, 0], [1, 1], [1, 0], ["a", "a"]), ([1, 0], [0, 0], [1, 1], ["b", "b"])]
    >>> audit_chunks(chunks, loss="zero_one").rows
    {'given': 4, 'used': 4, 'dropped': 0}
    """
    measured = choose_metric(
        loss, metric, loss_range=loss_range, positive=positive, classes=classes, threshold=threshold
    )
    inference = Inference.checked(
        alpha,
        margin,
        epsilon,
        method,
        seed,
        min_rows=min_rows,
        out_of_fold=out_of_fold,
        num_groups=num_groups,
    )
    inference.check_suits(measured, has_all_rows=False)
    return audit_summary(
        _reduce(chunks, measured, GroupingOptions.checked(missing, bins, depth))._summary, inference
    )


def partial_of(summary: Summary, chunks: int = 1) -> PartialAudit:
    """Of rows that are in no other partial audit."""
    return PartialAudit(summary, frozenset([uuid.uuid4().hex]), chunks)


def _reduce(chunks: Iterable[Any], metric: Metric, options: GroupingOptions) -> PartialAudit:
    metric.check_merges()
    options.for_parts()
    if not isinstance(chunks, Iterable) and not hasattr(chunks, "__getitem__"):
        raise InputError(f"must be an iterable of chunks, not a {type(chunks).__name__}", "chunks")
    named = (_named(chunk, position) for position, chunk in enumerate(chunks))
    (summary,), count = summarize_chunks(named, [(metric, MODELS)], options)
    return partial_of(summary, count)


def _named(chunk: Any, position: int) -> Chunk:
    if isinstance(chunk, tuple | list) and 4 <= len(chunk) <= len(_FIELDS):
        chunk = dict(zip(_FIELDS, chunk, strict=False))
    if not isinstance(chunk, Mapping) or not set(_FIELDS[1:4]) <= chunk.keys() <= set(_FIELDS):
        raise InputError(
            f"chunk {position} must be (y, generic, personalized, groups[, weights[, clusters]]), or a dict with "
            "only those names",
            "chunks",
        )
    refuse_tracers(chunk.values(), "an audit of chunks", "jbop.stats.audit_moments")
    return chunk
