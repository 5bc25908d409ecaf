"""A gate: one audit for each candidate and metric, with one error rate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jbop.auditing.json_records import check_stored, check_version, from_plain, reading
from jbop.auditing.results.audit import Audit
from jbop.auditing.results.hiding import hidden_gate
from jbop.auditing.results.result import Destination, Result

SCHEMA = 2


@dataclass(frozen=True, repr=False)
class Gate(Result):
    """Which candidates may replace the generic model. Print it, or show it in a notebook.

    The candidates' verdicts share one error rate, as do all the groups' intervals. A single metric's verdict does not.

    Attributes:
        verdicts: Under each candidate's name: `some_harmed` if any metric is, `all_benefit` if every metric is,
            `none_harmed` if every metric is that or better, and else `undecided`.
        audits: Under `(candidate, metric)`, the `Audit` with the gate's wider intervals.
    """

    _job = "gate"

    audits: Mapping[tuple[str, str], Audit]

    @property
    def candidates(self) -> list[str]:
        return list(dict.fromkeys(candidate for candidate, _ in self.audits))

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(metric for _, metric in self.audits))

    @property
    def verdicts(self) -> dict[str, str]:
        """A candidate is only as good as its worst metric."""
        from_worst = ("some_harmed", "undecided", "none_harmed", "all_benefit")
        return {
            candidate: min(
                (self.audits[candidate, metric].verdict for metric in self.metrics), key=from_worst.index
            )
            for candidate in self.candidates
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, with the audits under their candidate and then their metric."""
        audits = {
            name: {metric: self.audits[name, metric].to_dict() for metric in self.metrics}
            for name in self.candidates
        }
        return {
            "schema": SCHEMA,
            "verdicts": self.verdicts,
            "summary": self.summary,
            "candidates": self.candidates,
            "metrics": self.metrics,
            "audits": audits,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Gate":
        """Read back what `to_dict` gave."""
        check_version(data, "schema", SCHEMA, "gate", "data")
        with reading("gate", "data"):
            stored = from_plain(data.get("audits"), dict[str, dict[str, dict]])
            # The order of an object's keys means nothing in JSON. Schema 1 has no other.
            candidates = from_plain(data.get("candidates", list(stored)), list[str])
            metrics = from_plain(data.get("metrics", list(next(iter(stored.values()), {}))), list[str])
            is_whole = all(sorted(audits) == sorted(metrics) for audits in stored.values())
            check_stored(is_whole and sorted(stored) == sorted(candidates), "an audit is missing")
            gate = cls({(name, x): Audit.from_dict(stored[name][x]) for name in candidates for x in metrics})
            shape = len(candidates), len(candidates) * len(metrics)
            shapes = {(audit.options.candidates, audit.options.comparisons) for audit in gate.audits.values()}
            check_stored(shapes == {shape}, "an audit is missing")
            check_stored(gate.verdicts == data.get("verdicts"), "its verdicts do not follow from its audits")
        return gate

    def hide_small_groups(self, min_cell: int) -> "Gate":
        """As `Audit.hide_small_groups`, and so that no audit gives away what another hides."""
        return Gate(hidden_gate(self.audits, min_cell))

    def to_html(
        self,
        path: Destination = None,
        *,
        title: str | None = None,
        generic_name: str | None = None,
        input_hash: str | None = None,
        source: Mapping[str, str] | None = None,
    ) -> str:
        """One self-contained report of the whole gate, like `Audit.to_html`. The candidates have their own names."""
        return self._to_page(
            path, title=title, generic_name=generic_name, input_hash=input_hash, source=source
        )
