"""Several audits of the same rows, side by side."""

from dataclasses import dataclass
from typing import Any

from jbop._errors import InputError
from jbop.auditing.explanations._table import as_html, as_text
from jbop.auditing.jobs.audit_result import Audit
from jbop.auditing.presentation.measure import Measure
from jbop.auditing.presentation.wording import not_covered


@dataclass(frozen=True, repr=False)
class Comparison:
    """A table of each group's size, and its BoP and interval under each audit, with a total row.

    Attributes:
        audits: The audit under each heading. All have the same groups, rows and `alpha`.
    """

    audits: dict[str, Audit]

    def __post_init__(self) -> None:
        if not self.audits:
            raise InputError("must hold at least one audit", "audits")
        for name, audit in self.audits.items():
            if not isinstance(audit, Audit):
                raise InputError(f"must be an Audit, not {type(audit).__name__}", name)
        (first, reference), *others = self.audits.items()
        for name, audit in others:
            if [(g.key, g.n) for g in audit.groups] != [(g.key, g.n) for g in reference.groups]:
                raise InputError(
                    f"has other groups or group sizes than {first}; use the same rows and group columns, in order",
                    name,
                )
            for setting in ("alpha", "weighted", "clustered"):
                if (theirs := audit.settings[setting]) != (ours := reference.settings[setting]):
                    raise InputError(f"has {setting}={theirs}, but {first} has {ours}", name)

    def to_dict(self) -> dict[str, Any]:
        """Each audit's `to_dict()` under its heading."""
        return {name: audit.to_dict() for name, audit in self.audits.items()}

    def __repr__(self) -> str:
        return as_text(self.audits, [], self._scope())

    def _repr_html_(self) -> str:
        return as_html(self.audits, [], self._scope())

    def _scope(self) -> list[str]:
        audits = self.audits.values()
        sentences = [Measure.of(audit.options).definition for audit in audits]
        sentences += [sentence for audit in audits for sentence in not_covered(audit)]
        return list(dict.fromkeys(filter(None, sentences)))
