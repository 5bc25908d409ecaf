"""Audits of rows that come in chunks, from one place or from many."""

import os
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jbop._errors import InputError
from jbop.auditing import _storage
from jbop.auditing._audit import audit_digest
from jbop.auditing._costs import read_outcomes
from jbop.auditing._digest import Digest, start_digest
from jbop.auditing._result import Audit
from jbop.auditing._settings import Inference, Loss, Scoring
from jbop.auditing.inputs.checked_rows import rows_counted_from
from jbop.auditing.results.atomic_write import write_whole

_FIELDS = ("y", "generic", "personalized", "groups", "weights", "clusters")


@dataclass(frozen=True, eq=False, repr=False)
class PartialAudit:
    """The moments of some rows, to be saved, merged with others and audited. `partial_audit` makes one.

    Attributes:
        chunks: How many chunks it covers; after an interruption, skip that many.
    """

    _digest: Digest
    _parts: frozenset[str]
    chunks: int

    def merge(self, other: "PartialAudit") -> "PartialAudit":
        """The rows of both. It is an error if their settings differ, or if one already holds the other's rows."""
        if self._parts & other._parts:
            raise InputError("cannot merge: both hold the same partial audit, whose rows would count twice")
        return PartialAudit(
            self._digest.merge(other._digest), self._parts | other._parts, self.chunks + other.chunks
        )

    def audit(
        self,
        *,
        alpha: float = 0.05,
        margin: float = 0.0,
        epsilon: float | None = None,
        method: str = "guarded",
    ) -> Audit:
        """The audit of these rows; the options are those of `jbop.audit`."""
        return audit_digest(self._digest, _inference(alpha, margin, epsilon, method))

    def to_json(self) -> str:
        return _storage.dumps(self._digest, self._parts, self.chunks)

    @classmethod
    def from_json(cls, text: str | bytes) -> "PartialAudit":
        return cls(*_storage.loads(text))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_json()`, whole or not at all."""
        write_whole(path, self.to_json())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "PartialAudit":
        return cls.from_json(Path(path).read_bytes())

    def __repr__(self) -> str:
        digest = self._digest
        return f"PartialAudit(rows={digest.given}, groups={len(digest.keys)}, loss={digest.scoring.loss!r})"


def partial_audit(
    chunks: Iterable[Any],
    *,
    loss: Loss | None,
    loss_range: Sequence[float] | None = None,
    missing: str = "raise",
    positive: Any = None,
    classes: Collection[Any] | None = None,
) -> PartialAudit:
    """Reduce chunks, as `audit_chunks` takes them, to moments that can be saved and merged.

    >>> here = partial_audit([([1, 0], [1, 1], [1, 0], ["a", "a"])], loss="zero_one")
    >>> there = partial_audit([([1, 0], [0, 0], [1, 1], ["b", "b"])], loss="zero_one")
    >>> [group.bop for group in here.merge(there).audit().groups]
    [0.5, 0.0]
    """
    return _reduce(chunks, Scoring.checked(loss, loss_range, missing, positive, classes))


def audit_chunks(
    chunks: Iterable[Any],
    *,
    loss: Loss | None,
    alpha: float = 0.05,
    margin: float = 0.0,
    epsilon: float | None = None,
    loss_range: Sequence[float] | None = None,
    missing: str = "raise",
    method: str = "guarded",
    seed: int = 0,
    positive: Any = None,
    classes: Collection[Any] | None = None,
) -> Audit:
    """`audit` in constant memory, with the same result. AUC and the bootstrap need all rows at once.

    A chunk is `(y, generic, personalized, groups)`, which `weights` and then `clusters` may follow, or a dict
    with those names. With `loss=None`, `y` is None and `generic` and `personalized` are costs. New groups may
    appear in any chunk, and a cluster may span chunks, so clusters do take memory.

    >>> chunks = [([1, 0], [1, 1], [1, 0], ["a", "a"]), ([1, 0], [0, 0], [1, 1], ["b", "b"])]
    >>> audit_chunks(chunks, loss="zero_one").rows
    {'given': 4, 'used': 4, 'dropped': 0}
    """
    scoring = Scoring.checked(loss, loss_range, missing, positive, classes)
    inference = _inference(alpha, margin, epsilon, method, seed)
    inference.check_suits(scoring)
    return audit_digest(_reduce(chunks, scoring)._digest, inference)


def _inference(alpha: float, margin: float, epsilon: float | None, method: str, seed: int = 0) -> Inference:
    if method == "bootstrap":
        raise InputError("'bootstrap' needs all rows at once; use jbop.audit, or another method", "method")
    return Inference.checked(alpha, margin, epsilon, method, seed)


def _reduce(chunks: Iterable[Any], scoring: Scoring) -> PartialAudit:
    if scoring.loss == "auc":
        raise InputError("'auc' needs all rows at once; use jbop.audit", "loss")
    if not isinstance(chunks, Iterable) and not hasattr(chunks, "__getitem__"):
        raise InputError(f"must be an iterable of chunks, not a {type(chunks).__name__}", "chunks")
    total, pending, given, count = None, None, 0, 0
    for chunk in chunks:
        # The device is still at work on the chunk before while the host prepares this one.
        with rows_counted_from(given):
            outcomes = read_outcomes(scoring, *_unpacked(chunk, count))
            started = start_digest(outcomes)
        if pending is not None:
            total = _added(total, pending())
        pending, given, count = started, given + outcomes.rows.given, count + 1
    if pending is None:
        raise InputError("is empty, so there are no rows to audit", "chunks")
    return PartialAudit(_added(total, pending()), frozenset([uuid.uuid4().hex]), count)


def _added(total: Digest | None, digest: Digest) -> Digest:
    return digest if total is None else total.merge(digest)


def _unpacked(chunk: Any, position: int) -> tuple[Any, ...]:
    if isinstance(chunk, Mapping) and set(_FIELDS[1:4]) <= chunk.keys() <= set(_FIELDS):
        return tuple(chunk.get(name) for name in _FIELDS)
    if isinstance(chunk, tuple | list) and 4 <= len(chunk) <= len(_FIELDS):
        return (*chunk, None, None)[: len(_FIELDS)]
    raise InputError(
        f"chunk {position} must be (y, generic, personalized, groups[, weights[, clusters]]), or a dict with "
        "only those names",
        "chunks",
    )
