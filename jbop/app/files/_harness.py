"""What lm-evaluation-harness writes with `--log_samples`: one file of JSON Lines for each task and run."""

import re
from collections.abc import Sequence
from dataclasses import replace

from jbop._errors import InputError
from jbop.app.files._json_lines import JsonLinesReader
from jbop.app.files._parts import Part
from jbop.app.files._reader import ReadOptions, shown

TASK, DOC_ID, FILTER, DOC_HASH = "task", "doc_id", "filter", "doc_hash"
SHARES_CORRECT = ("acc", "exact_match", "acc_norm", "acc_mutual_info", "acc_bytes")
"""The harness's own metrics that give each question a score from 0 to 1."""

_SAMPLES = re.compile(r"samples_(?P<task>.+)_\d{4}-\d\d-\d\dT[\d.-]+\.jsonl(\.\w+)?")


def logged_samples(parts: Sequence[Part]) -> list[Part]:
    """The files of samples among the parts, if there are any. Each gives its rows the task that its name holds."""
    by_task: dict[str, Part] = {}
    for part in parts:
        if not (match := _SAMPLES.fullmatch(part.path.name)):
            continue
        task = match["task"]
        if task in by_task:
            raise InputError(
                f"{by_task[task]} and {part} are two runs of the task {shown(task)}. "
                "Choose one run with a pattern, such as 'folder/samples_*_2025-06-01T*'"
            )
        by_task[task] = replace(part, cells=((TASK, task),))
    return list(by_task.values())


def common_metrics(samples: Sequence[Part]) -> list[str]:
    """Those that every task logs, going by its first row."""
    listed = []
    for part in samples:
        first = next(filter(None, JsonLinesReader(part, ReadOptions(), []).records()), [{}])[0]
        metrics = first.get("metrics")
        listed.append(
            metrics if isinstance(metrics, list) else [key for key in SHARES_CORRECT if key in first]
        )
    return [metric for metric in listed[0] if all(metric in others for others in listed)]
