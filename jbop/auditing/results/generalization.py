"""What `audit_generalization` returns."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from jbop import fair
from jbop._errors import InputError
from jbop.auditing.inputs.groups import Key
from jbop.auditing.inputs.labels import Label
from jbop.auditing.results.result import Result


@dataclass(frozen=True)
class GroupBound:
    """One group's line of the table. The fields from `global_bound` on are None without the local bounds.

    Attributes:
        key: The group's label in each column.
        n: Its rows.
        risk: Its mean training loss.
        risk_bound: The anchored bound: the most that its true risk can be.
        constant_risk: The mean loss, on its rows, of the best single prediction for all of them.
        beats_constant: Whether `risk_bound` is below that.
        gradient: λ, how much the malfare rises with its risk.
        distance: From the model to the anchor that gave the bound, in the Euclidean norm.
        anchor_omits: What that anchor never saw: the `"group"`, or `"half"` of every group.
        global_bound: On `|true risk − risk|`, for every model in the class.
        local_bound: The same for the fitted model. It never exceeds the global bound.
        gap: The solver's largest duality gap, as a share of the global supremum.
        vacuous: Whether the local bound is at least the range of the loss, and so says nothing.
        null_risk: The training risk of the model that always scores 0: a coin flip, under logistic loss.
    """

    key: dict[str, Label]
    n: int
    risk: float
    risk_bound: float
    constant_risk: float
    beats_constant: bool
    gradient: float
    distance: float
    anchor_omits: str
    global_bound: float | None = None
    local_bound: float | None = None
    gap: float | None = None
    vacuous: bool | None = None
    null_risk: float | None = None

    @property
    def flag(self) -> str:
        """Of the local bound: `"vacuous"`, `"weak"` if it lets the true risk exceed `null_risk`, or else empty."""
        if self.local_bound is None or self.null_risk is None:
            return ""
        return "vacuous" if self.vacuous else "weak" if self.risk + self.local_bound >= self.null_risk else ""


@dataclass(frozen=True, repr=False, eq=False)
class GeneralizationAudit(Result):
    """A fitted model with each group's bounds. Print it for a table.

    Attributes:
        groups: In the sorted order of their labels.
        bounds: The global and local bounds as arrays in that order, for the functions of `jbop.fair`; or None.
        rows: How many were `given`, `used` and `dropped`.
        settings: The options that the figures depend on.
        anchored: The risk bounds as arrays, with the fit and the anchors.
    """

    _job = "generalization"

    groups: tuple[GroupBound, ...]
    bounds: fair.GeneralizationBounds | None
    rows: dict[str, int]
    settings: dict[str, Any]
    anchored: fair.AnchoredBounds

    @property
    def params(self) -> np.ndarray:
        """The fitted θ, with the intercept last if the class has one."""
        return np.asarray(self.anchored.fit.params)

    def allocate(self, budget: int) -> dict[Any, int]:
        """Where `budget` new rows would lower the local bound on malfare most, by `jbop.fair.allocate_samples`.

        The keys are the labels, or tuples of them if there are several group columns.
        """
        if self.bounds is None:
            raise InputError("allocate needs the local bounds, which this audit left out")
        rows = np.asarray(fair.allocate_samples(self.bounds, budget).rows).tolist()
        return {plain_key(tuple(group.key.values())): n for group, n in zip(self.groups, rows, strict=True)}

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON."""
        model = self.anchored.fit
        return {
            "schema": 1,
            "summary": self.summary,
            "malfare": float(model.malfare),
            "converged": bool(model.converged),
            "params": self.params.tolist(),
            "loss_range": float(self.bounds.loss_range) if self.bounds else None,
            "groups": [asdict(group) for group in self.groups],
            "rows": dict(self.rows),
            "settings": dict(self.settings),
        }


def plain_key(key: Key) -> Any:
    return key[0] if len(key) == 1 else key
