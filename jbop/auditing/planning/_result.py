"""The plan that users get: its record, with printing and saving."""

from dataclasses import dataclass
from typing import Any

from jbop.auditing.json_records import to_plain
from jbop.auditing.presentation import plan_table
from jbop.auditing.presentation.frames import Columns, Tabular, fields_of, group_table
from jbop.auditing.results.plan import PlanRecord

SCHEMA = 1


@dataclass(frozen=True, repr=False)
class Plan(PlanRecord, Tabular):
    """What it takes for an audit to say `all_benefit` with probability `power`, if every group gains `epsilon`.

    Attributes:
        margin: If it is above 0, the verdict `none_harmed` will do too.
        groups: In the pilot's order.
        least_error: In telling "no group gains or loses" from "one group loses `epsilon + margin`" with today's
            rows, any test's chances of a false alarm and of a miss add up to at least this.
        family: The family of `jbop.limits` for which that bound holds: `"Ternary"` or `"Gaussian"`.
        max_attributes: The most binary attributes for which today's rows, split evenly, give the audit this power.
        max_attributes_any_test: With more than these, every test has an error over ½.
        reasons: For each of those three figures that is None, why.
        notes: The assumptions.
        settings: Those of the audit that is planned.
    """

    @property
    def summary(self) -> str:
        """The plan in one plain sentence."""
        return plan_table.plan_sentence(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data."""
        groups = [vars(group) | {"n_more": group.n_more} for group in self.groups]
        return to_plain({"schema": SCHEMA, "summary": self.summary} | vars(self) | {"groups": groups})

    def _columns(self) -> Columns:
        names = ("n", "n_needed", "n_more", "units_needed", "detectable", "rough", "reason")
        return group_table([group.key for group in self.groups], fields_of(self.groups, names))

    def __repr__(self) -> str:
        return plan_table.as_text(self)

    def _repr_html_(self) -> str:
        return plan_table.as_html(self)
