"""The result of an explanation audit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop.auditing.explanations._comparison import Comparison
from jbop.auditing.explanations._curves import GroupCurves
from jbop.auditing.jobs.audit_result import Audit

SCHEMA = 1


@dataclass(frozen=True, eq=False, repr=False)
class ExplanationAudit:
    """Whether every group's explanations gain in faithfulness. Print it, or show it in a notebook.

    Attributes:
        r: The number of top features that the verdicts are for.
        sufficiency: The audit of keeping only those features.
        incomprehensiveness: The audit of removing them.
        benefits: Under each metric's name, the `[rows]` individual benefits. A dropped row has NaN.
        attributions: Under `"generic"` and `"personalized"`, `[rows, columns]`, likewise.
        curves: Under each metric's name, its `GroupCurves`. Empty unless they were asked for.
    """

    r: int
    sufficiency: Audit
    incomprehensiveness: Audit
    benefits: dict[str, np.ndarray]
    attributions: dict[str, np.ndarray]
    curves: dict[str, GroupCurves]

    def compare(self, prediction: Audit) -> Comparison:
        """Both metrics beside `prediction`, the `jbop.audit` of the same rows and groups."""
        return Comparison({"Prediction": prediction} | self._comparison().audits)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data: both audits and the curves, and nothing about single rows."""
        return {
            "schema": SCHEMA,
            "r": self.r,
            "sufficiency": self.sufficiency.to_dict(),
            "incomprehensiveness": self.incomprehensiveness.to_dict(),
            "curves": {metric: curves.to_dict() for metric, curves in self.curves.items()},
        }

    def __repr__(self) -> str:
        return repr(self._comparison())

    def _repr_html_(self) -> str:
        return self._comparison()._repr_html_()

    def _comparison(self) -> Comparison:
        return Comparison({"Incomprehensiveness": self.incomprehensiveness, "Sufficiency": self.sufficiency})
