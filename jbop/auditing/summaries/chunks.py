"""From chunks of rows to their summaries, in constant memory."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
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
        design = chunk.get("weights"), chunk.get("clusters")
        started: list[Pending] = []
        for shared in _sharing_rows(jobs, options):
            models = {argument: chunk[argument] for job in shared for argument in jobs[job][1]}
            readings = [jobs[job][0].reading for job in shared]
            # The device is still at work on the chunk before while the host prepares this one.
            with rows_counted_from(given):
                rows = read_models(chunk.get("y"), models, chunk["groups"], *design, readings, options)
                scored = []
                for job in shared:
                    measured, names = jobs[job]
                    each = score_rows(rows, names, measured.reading, known[job])
                    known[job] |= each.classes
                    scored.append((measured, each))
                started += start_summaries(scored, keeps_rows=keeps_rows)
        totals, pending = _added(totals, pending), started
        given, count = given + rows.given, count + 1
    if not count:
        raise InputError("is empty, so there are no rows to audit", "chunks")
    return _added(totals, pending), count


def _sharing_rows(
    jobs: Sequence[tuple[Measured, tuple[str, str]]], options: GroupingOptions
) -> list[list[int]]:
    """Where gaps drop rows, each candidate has rows of its own, so that its gaps cannot excuse another."""
    positions = range(len(jobs))
    if options.missing != "drop":
        return [list(positions)]
    return [list(run) for _, run in groupby(positions, key=lambda job: jobs[job][1])]


def _added(totals: list[LabelledSummary], pending: list[Pending]) -> list[LabelledSummary]:
    arrived = [wait() for wait in pending]
    return [total.merge(each) for total, each in zip(totals, arrived, strict=True)] if totals else arrived
