"""The result of an explanation audit."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop.auditing.explanations._comparison import Comparison
from jbop.auditing.explanations._curves import GroupCurves
from jbop.auditing.explanations._table import as_html, as_text, shared_notes
from jbop.auditing.jobs.audit_result import GROUP_FIELDS, Audit
from jbop.auditing.presentation.frames import Columns, Tabular, fields_of, group_table
from jbop.auditing.presentation.report import explanations_report
from jbop.auditing.presentation.wording import not_covered, training_noise, what_is_shown
from jbop.auditing.results.atomic_write import write_whole

SCHEMA = 1


@dataclass(frozen=True, eq=False, repr=False)
class ExplanationAudit(Tabular):
    """Whether every group's explanations gain in faithfulness. Print it, or show it in a notebook.

    Attributes:
        r: The number of top features that the verdicts are for.
        sufficiency: The audit of keeping only those features.
        incomprehensiveness: The audit of removing them.
        benefits: Under each metric's name, the `[rows]` individual benefits. A dropped row has NaN.
        attributions: Under `"generic"` and `"personalized"`, in the shape of `x`, likewise. Refits add a first axis.
        curves: Under each metric's name, its `GroupCurves`. Empty unless they were asked for.
    """

    r: int
    sufficiency: Audit
    incomprehensiveness: Audit
    benefits: dict[str, np.ndarray]
    attributions: dict[str, np.ndarray]
    curves: dict[str, GroupCurves]

    @property
    def summary(self) -> str:
        """Both verdicts in plain sentences."""
        return " ".join(self._paragraphs())

    def compare(self, prediction: Audit) -> Comparison:
        """Both metrics beside `prediction`, the `jbop.audit` of the same rows and groups."""
        return Comparison({"Prediction": prediction} | self._audits())

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data: both audits and the curves, and nothing about single rows."""
        return {
            "schema": SCHEMA,
            "r": self.r,
            "sufficiency": self.sufficiency.to_dict(),
            "incomprehensiveness": self.incomprehensiveness.to_dict(),
            "curves": {metric: curves.to_dict() for metric, curves in self.curves.items()},
        }

    def to_html(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        title: str | None = None,
        names: Sequence[str] | None = None,
        input_hash: str | None = None,
    ) -> str:
        """One self-contained report of both metrics, like `Audit.to_html`."""
        audits, notes = [self.sufficiency, self.incomprehensiveness], shared_notes(self._audits())
        page = explanations_report(audits, notes, self.to_dict(), title, names, input_hash)
        if path is not None:
            write_whole(path, page)
        return page

    def _columns(self) -> Columns:
        groups = [*self.sufficiency.groups, *self.incomprehensiveness.groups]
        metrics = [name for name in ("sufficiency", "incomprehensiveness") for _ in self.sufficiency.groups]
        return group_table(
            [group.key for group in groups], fields_of(groups, GROUP_FIELDS), {"metric": metrics}
        )

    def __repr__(self) -> str:
        return as_text(self._audits(), self._paragraphs(), [])

    def _repr_html_(self) -> str:
        return as_html(self._audits(), self._paragraphs(), [])

    def _audits(self) -> dict[str, Audit]:
        return {"Incomprehensiveness": self.incomprehensiveness, "Sufficiency": self.sufficiency}

    def _paragraphs(self) -> list[str]:
        scope = [*training_noise(self.sufficiency), *not_covered(self.sufficiency)]
        return [*map(what_is_shown, self._audits().values()), " ".join(scope)]
