"""The figures of a gate: one audit for each candidate and metric, with one error rate."""

from collections.abc import Mapping
from dataclasses import dataclass

from jbop.auditing.results.audit import AuditRecord


@dataclass(frozen=True, eq=False, repr=False)
class GateRecord:
    """The fields of `jbop.Gate`, which describes them."""

    audits: Mapping[tuple[str, str], AuditRecord]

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
