"""Audits of rows that come in chunks, from one place or from many."""

import os
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jbop._checks import refuse_tracers
from jbop._errors import InputError
from jbop.auditing.inference.options import Inference, grouping_of, measured_of
from jbop.auditing.inputs.groups import ANY, GroupingOptions
from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.inputs.survival import refuse_survival
from jbop.auditing.jobs.conclusion import audit_of
from jbop.auditing.measured import Measured
from jbop.auditing.options import AUDIT, DESIGN, GROUPING, MEASURE, VERDICT, Options, takes
from jbop.auditing.results.atomic_write import write_whole
from jbop.auditing.results.audit import Audit
from jbop.auditing.summaries import storage
from jbop.auditing.summaries.chunks import Chunk, summarize_chunks
from jbop.auditing.summaries.summary import LabelledSummary

_FIELDS = ("y", "generic", "personalized", "groups", "weights", "clusters")


@dataclass(frozen=True, eq=False, repr=False)
class PartialAudit:
    """The moments of some rows, to be saved, merged with others and audited. `partial_audit` makes one.

    Attributes:
        chunks: How many chunks it covers; after an interruption, skip that many.
    """

    _summary: LabelledSummary
    _parts: frozenset[str]
    chunks: int

    def merge(self, other: "PartialAudit") -> "PartialAudit":
        """The rows of both. It is an error if their settings differ, or if one already holds the other's rows."""
        if self._parts & other._parts:
            raise InputError("cannot merge: both hold the same partial audit, whose rows would count twice")
        return PartialAudit(
            self._summary.merge(other._summary), self._parts | other._parts, self.chunks + other.chunks
        )

    @takes(VERDICT - {"seed"})
    def audit(self, *, options: Options) -> Audit:
        """The audit of these rows."""
        inference = Inference(options)
        inference.check_suits(self._summary.measured, has_all_rows=False)
        return audit_of(self._summary, inference)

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
        summary, measured = self._summary, self._summary.measured
        groups = sum(any(label != ANY for label in key) for key in summary.sums.keys)
        named = f"{'loss' if measured.is_loss else 'metric'}={measured.label!r}"
        return f"PartialAudit(rows={summary.given}, groups={groups}, {named})"


@takes(MEASURE | GROUPING)
def partial_audit(chunks: Iterable[Any], *, options: Options) -> PartialAudit:
    """Reduce chunks, as `audit_chunks` takes them, to moments that can be saved and merged.

    >>> here = partial_audit([([1, 0], [1, 1], [1, 0], ["a", "a"])], loss="zero_one")
    >>> there = partial_audit([([1, 0], [0, 0], [1, 1], ["b", "b"])], loss="zero_one")
    >>> [group.bop for group in here.merge(there).audit().groups]
    [0.5, 0.0]
    """
    return _reduce(chunks, measured_of(options), grouping_of(options))


@takes(AUDIT - DESIGN)
def audit_chunks(chunks: Iterable[Any], *, options: Options) -> Audit:
    """`audit` in constant memory, with the same result. AUC, the bootstrap and quantile bins need all rows at once.

    A chunk is `(y, generic, personalized, groups)`, which `weights` and then `clusters` may follow, or a dict
    with those names. With no loss or metric, `y` is None and `generic` and `personalized` are costs. New groups may
    appear in any chunk, and a cluster may span chunks, so clusters do take memory.

    >>> chunks = [([1, 0], [1, 1], [1, 0], ["a", "a"]), ([1, 0], [0, 0], [1, 1], ["b", "b"])]
    >>> audit_chunks(chunks, loss="zero_one").rows
    {'given': 4, 'used': 4, 'dropped': 0}
    """
    measured = measured_of(options)
    inference = Inference(options)
    inference.check_suits(measured, has_all_rows=False)
    return audit_of(_reduce(chunks, measured, grouping_of(options))._summary, inference)


def partial_of(summary: LabelledSummary, chunks: int = 1) -> PartialAudit:
    """Of rows that are in no other partial audit."""
    return PartialAudit(summary, frozenset([uuid.uuid4().hex]), chunks)


def _reduce(chunks: Iterable[Any], measured: Measured, grouping: GroupingOptions) -> PartialAudit:
    measured.check_merges()
    grouping.for_parts()
    if not isinstance(chunks, Iterable) and not hasattr(chunks, "__getitem__"):
        raise InputError(f"must be an iterable of chunks, not a {type(chunks).__name__}", "chunks")
    named = (_named(chunk, position) for position, chunk in enumerate(chunks))
    (summary,), count = summarize_chunks(named, [(measured, MODELS)], grouping)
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
    refuse_survival(chunk.get("y"), "an audit of chunks")
    refuse_tracers(chunk.values(), "an audit of chunks", "jbop.stats.audit_moments")
    return chunk
