"""The gate that users get: its record, with printing, saving and the report."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jbop.auditing.jobs.audit_result import GROUP_FIELDS, Audit
from jbop.auditing.json_records import check_stored, check_version, from_plain, reading
from jbop.auditing.presentation import gate_table
from jbop.auditing.presentation.frames import Columns, Tabular, fields_of, group_table
from jbop.auditing.presentation.report import gate_report
from jbop.auditing.results.atomic_write import write_whole
from jbop.auditing.results.gate import GateRecord

SCHEMA = 1


@dataclass(frozen=True, repr=False)
class Gate(GateRecord, Tabular):
    """Which candidates may replace the generic model. Print it, or show it in a notebook.

    The candidates' verdicts share one error rate, as do all the groups' intervals. A single metric's verdict does not.

    Attributes:
        verdicts: Under each candidate's name: `some_harmed` if any metric is, `all_benefit` if every metric is,
            `none_harmed` if every metric is that or better, and else `undecided`.
        audits: Under `(candidate, metric)`, the `Audit` with the gate's wider intervals.
    """

    audits: Mapping[tuple[str, str], Audit]

    @property
    def summary(self) -> str:
        """The decision in plain words."""
        return gate_table.gate_sentence(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, with the audits under their candidate and then their metric."""
        audits = {
            name: {metric: self.audits[name, metric].to_dict() for metric in self.metrics}
            for name in self.candidates
        }
        return {"schema": SCHEMA, "verdicts": self.verdicts, "summary": self.summary, "audits": audits}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Gate":
        """Read back what `to_dict` gave."""
        check_version(data, "schema", SCHEMA, "gate", "data")
        with reading("gate", "data"):
            stored = from_plain(data.get("audits"), dict[str, dict[str, dict]])
            gate = cls(
                {(name, metric): Audit.from_dict(x) for name in stored for metric, x in stored[name].items()}
            )
            shape = len(stored), len(stored) * len(gate.metrics)
            shapes = {(audit.options.candidates, audit.options.comparisons) for audit in gate.audits.values()}
            check_stored(shapes == {shape} and len(gate.audits) == shape[1], "an audit is missing")
            check_stored(gate.verdicts == data.get("verdicts"), "its verdicts do not follow from its audits")
        return gate

    def hide_small_groups(self, min_cell: int) -> "Gate":
        """A copy in which each audit has been through `Audit.hide_small_groups`."""
        return Gate({names: audit.hide_small_groups(min_cell) for names, audit in self.audits.items()})

    def to_html(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        title: str | None = None,
        generic_name: str | None = None,
        input_hash: str | None = None,
    ) -> str:
        """One self-contained report of the whole gate, like `Audit.to_html`. The candidates have their own names."""
        page = gate_page(self, title=title, generic_name=generic_name, input_hash=input_hash)
        if path is not None:
            write_whole(path, page)
        return page

    def _columns(self) -> Columns:
        candidates, metrics, groups = zip(
            *((*names, group) for names, audit in self.audits.items() for group in audit.groups), strict=True
        )
        leading = {"candidate": list(candidates), "metric": list(metrics)}
        return group_table([group.key for group in groups], fields_of(groups, GROUP_FIELDS), leading)

    def __repr__(self) -> str:
        return gate_table.as_text(self)

    def _repr_html_(self) -> str:
        return gate_table.as_html(self)


def gate_page(
    gate: Gate,
    *,
    title: str | None = None,
    generic_name: str | None = None,
    input_hash: str | None = None,
    source: Mapping[str, str] | None = None,
) -> str:
    """`source` holds named facts about the input."""
    return gate_report(gate, gate.to_dict(), title, generic_name, input_hash, source)
