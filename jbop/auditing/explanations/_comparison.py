"""Several audits of the same rows, side by side."""

from dataclasses import dataclass
from typing import Any

from jbop._errors import InputError
from jbop.auditing.jobs.audit_result import Audit
from jbop.auditing.presentation.text import group_name, html_table, number, text_table, wrapped
from jbop.auditing.presentation.wording import confidence
from jbop.auditing.results.audit import GroupResult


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
        footer = "\n".join(map(wrapped, self._footer()))
        return f"{text_table(*self._table(), text_columns=[0])}\n\n{footer}"

    def _repr_html_(self) -> str:
        return html_table(*self._table(), text_columns=[0], below=self._footer())

    def _table(self) -> tuple[list[str], list[list[str]]]:
        audits = self.audits.values()
        rows = [
            [
                group_name(same[0].key) or "Total",
                "hidden" if same[0].hidden else f"{same[0].n:,}",
                *map(_cell, same),
            ]
            for same in zip(*((*audit.groups, audit.overall) for audit in audits), strict=True)
        ]
        rows.append(["Verdict", "", *(audit.verdict.replace("_", " ") for audit in audits)])
        return ["Group", "n", *self.audits], rows

    def _footer(self) -> list[str]:
        audit = next(iter(self.audits.values()))
        lines = [
            f"Each cell is the BoP and its {confidence(audit)} interval; positive means helped. The intervals allow "
            "for the number of groups, not for the number of columns."
        ]
        if audit.rows["dropped"]:
            lines.append(f"Rows dropped: {audit.rows['dropped']:,} of {audit.rows['given']:,}.")
        if audit.unobserved_count:
            lines.append(
                f"Combinations of labels with no rows, which no verdict covers: {audit.unobserved_count:,}."
            )
        holders: dict[str, list[str]] = {}
        for name, audit in self.audits.items():
            for note in audit.notes:
                holders.setdefault(note, []).append(name)
        return lines + [
            note if len(names) == len(self.audits) else f"{', '.join(names)}: {note}"
            for note, names in holders.items()
        ]


def _cell(group: GroupResult) -> str:
    bop, low, high = (number(value, signed=True) for value in (group.bop, group.low, group.high))
    return "-" if group.hidden else f"{bop} [{low}, {high}]"
