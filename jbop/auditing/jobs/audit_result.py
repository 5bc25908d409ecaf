"""The audit that users get: its record, with printing, saving and the report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jbop.auditing.planning import plan_for_report
from jbop.auditing.presentation import audit_table
from jbop.auditing.presentation.frames import Columns, Tabular, fields_of, group_table
from jbop.auditing.presentation.report import audit_report
from jbop.auditing.presentation.wording import verdict_sentence
from jbop.auditing.results.atomic_write import write_whole
from jbop.auditing.results.audit import AuditRecord
from jbop.auditing.results.audit_json import audit_from_dict, audit_to_dict
from jbop.auditing.results.hiding import with_small_groups_hidden

GROUP_FIELDS = ("n", "generic", "personalized", "bop", "low", "high", "p_value", "verdict", "guarantee")


@dataclass(frozen=True, eq=False, repr=False)
class Audit(AuditRecord, Tabular):
    """Whether every group gains. Print it, or show it in a notebook.

    Attributes:
        verdict: `all_benefit`, `some_harmed`, `none_harmed` or `undecided`.
        gamma: The least BoP of any group.
        overall: All rows as one group, with a plain `1 − alpha` interval.
        groups: Sorted by key. Bins and ordered categories keep their own order.
        unobserved: Combinations of labels that have no rows, up to the first 10,000 of `unobserved_count`.
        too_small: The groups under `min_rows`, which the verdict does not cover.
        rows: How many were `given`, `used` and `dropped`.
        clipped: Rows in which log loss raised a probability to `jbop.losses.LOG_CLIP`.
        notes: The assumptions that the verdict rests on, and anything odd about the input.
        settings: The options, and what kind of input was audited.
        limits: With `epsilon`: the threshold test, and the least error that any test could have.
    """

    @property
    def summary(self) -> str:
        """The verdict in a few plain sentences."""
        return verdict_sentence(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, in which an absent bound or an undefined figure is None."""
        return audit_to_dict(self, self.summary)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Audit":
        """Read back what `to_dict` gave, in this release or an earlier one."""
        return cls(**vars(audit_from_dict(data)))

    def hide_small_groups(self, min_cell: int) -> "Audit":
        """A copy without the figures of groups that have fewer than `min_cell` rows.

        They keep their names and verdicts, and still count in the audit's. γ, the overall figures and the limits
        are hidden too where they would give a hidden figure away.
        """
        return with_small_groups_hidden(self, min_cell)

    def to_html(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        title: str | None = None,
        names: Sequence[str] | None = None,
        input_hash: str | None = None,
    ) -> str:
        """A self-contained report, also written to `path` if one is given. It needs the `cli` extra.

        Args:
            title: The page's heading.
            names: What to call the generic and the personalized model, as in `("champion", "challenger")`.
            input_hash: It is printed in the report, to tie it to its data.
        """
        page = audit_page(self, title=title, names=names, input_hash=input_hash)
        if path is not None:
            write_whole(path, page)
        return page

    def _columns(self) -> Columns:
        return group_table([group.key for group in self.groups], fields_of(self.groups, GROUP_FIELDS))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Audit) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return audit_table.as_text(self)

    def _repr_html_(self) -> str:
        return audit_table.as_html(self)


def audit_page(
    audit: Audit,
    *,
    title: str | None = None,
    names: Sequence[str] | None = None,
    input_hash: str | None = None,
    source: Mapping[str, str] | None = None,
) -> str:
    """`source` holds named facts about the input."""
    return audit_report(audit, plan_for_report(audit), title, names, input_hash, source)
