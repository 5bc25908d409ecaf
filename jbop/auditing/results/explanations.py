"""An audit of explanations with its curves, and its comparison with other audits of the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.labels import Label
from jbop.auditing.json_records import to_plain
from jbop.auditing.results.audit import Audit
from jbop.auditing.results.result import Destination, Printable, Result

SCHEMA = 1


@dataclass(frozen=True, eq=False)
class CurveBand:
    """`[points, groups]` arrays. The bounds hold for all groups at once, at one r. An absent one is ∓∞."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True, eq=False)
class GroupCurves:
    """One metric over r.

    Attributes:
        r: `[points]` numbers of top features.
        keys: The groups, in the audit's order.
        generic: The generic model's mean cost.
        personalized: The personalized model's.
        bop: Their paired difference; positive means helped.
    """

    r: np.ndarray
    keys: tuple[dict[str, Label], ...]
    generic: CurveBand
    personalized: CurveBand
    bop: CurveBand

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, in which an absent bound is None."""
        return {"r": self.r.tolist(), "keys": [dict(key) for key in self.keys]} | {
            name: {part: to_plain(values.tolist()) for part, values in vars(getattr(self, name)).items()}
            for name in ("generic", "personalized", "bop")
        }


@dataclass(frozen=True, repr=False)
class Comparison(Printable):
    """A table of each group's size, and its BoP and interval under each audit, with a total row.

    Attributes:
        audits: The audit under each heading. All have the same groups, rows and `alpha`.
    """

    _job = "comparison"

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


@dataclass(frozen=True, eq=False, repr=False)
class ExplanationAudit(Result):
    """Whether every group's explanations gain in faithfulness. Print it, or show it in a notebook.

    Attributes:
        r: The number of top features that the verdicts are for.
        sufficiency: The audit of keeping only those features.
        incomprehensiveness: The audit of removing them.
        benefits: Under each metric's name, the `[rows]` individual benefits. A dropped row has NaN.
        attributions: Under `"generic"` and `"personalized"`, in the shape of `x`, likewise. Refits add a first axis.
        curves: Under each metric's name, its `GroupCurves`. Empty unless they were asked for.
    """

    _job = "explanations"

    r: int
    sufficiency: Audit
    incomprehensiveness: Audit
    benefits: dict[str, np.ndarray]
    attributions: dict[str, np.ndarray]
    curves: dict[str, GroupCurves]

    def compare(self, prediction: Audit) -> Comparison:
        """Both metrics beside `prediction`, the `jbop.audit` of the same rows and groups."""
        return Comparison(
            {
                "Prediction": prediction,
                "Incomprehensiveness": self.incomprehensiveness,
                "Sufficiency": self.sufficiency,
            }
        )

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
        path: Destination = None,
        *,
        title: str | None = None,
        names: Sequence[str] | None = None,
        input_hash: str | None = None,
    ) -> str:
        """One self-contained report of both metrics, like `Audit.to_html`."""
        return self._to_page(path, title=title, names=names, input_hash=input_hash)
