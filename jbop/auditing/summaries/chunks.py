"""From chunks of rows to their summaries, in constant memory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jbop._errors import InputError
from jbop.auditing.inputs.checked_rows import rows_counted_from
from jbop.auditing.inputs.classes import ClassesSeen
from jbop.auditing.inputs.groups import GroupingOptions
from jbop.auditing.inputs.scored_rows import read_models, score_rows
from jbop.auditing.measured import Measured
from jbop.auditing.summaries.summarize import Pending, start_summaries
from jbop.auditing.summaries.summary import LabelledSummary

Chunk = Mapping[str, Any]
"""`y`, `groups`, `weights` and `clusters`, where there are any, and each model's predictions under its argument."""


def summarize_chunks(
    chunks: Iterable[Chunk],
    jobs: Sequence[tuple[Measured, tuple[str, str]]],
    options: GroupingOptions,
    *,
    keeps_rows: bool = False,
) -> tuple[list[LabelledSummary], int]:
    """One summary for each metric with the arguments of its two models, and the number of chunks."""
    totals: list[LabelledSummary] = []
    pending: list[Pending] = []
    known, given, count = [ClassesSeen()] * len(jobs), 0, 0
    for chunk in chunks:
        models = {argument: chunk[argument] for _, arguments in jobs for argument in arguments}
        design = chunk.get("weights"), chunk.get("clusters")
        # The device is still at work on the chunk before while the host prepares this one.
        with rows_counted_from(given):
            rows = read_models(
                chunk.get("y"), models, chunk["groups"], *design, [m.reading for m, _ in jobs], options
            )
            scored = [
                (m, score_rows(rows, names, m.reading, seen))
                for (m, names), seen in zip(jobs, known, strict=True)
            ]
            started = start_summaries(scored, keeps_rows=keeps_rows)
        totals, pending = _added(totals, pending), started
        known = [seen | each.classes for seen, (_, each) in zip(known, scored, strict=True)]
        given, count = given + rows.given, count + 1
    if not count:
        raise InputError("is empty, so there are no rows to audit", "chunks")
    return _added(totals, pending), count


def _added(totals: list[LabelledSummary], pending: list[Pending]) -> list[LabelledSummary]:
    arrived = [wait() for wait in pending]
    return [total.merge(each) for total, each in zip(totals, arrived, strict=True)] if totals else arrived
