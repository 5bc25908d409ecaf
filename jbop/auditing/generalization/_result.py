"""What `audit_generalization` returns, and its table."""

from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from jbop import fair
from jbop._errors import InputError
from jbop.auditing.inputs.groups import Key, lookalikes
from jbop.auditing.inputs.labels import Label
from jbop.auditing.presentation.frames import Columns, Tabular, fields_of, group_table
from jbop.auditing.presentation.text import counted, html_table, label_text, number, text_table, wrapped
from jbop.auditing.presentation.wording import confidence_at

_NOTABLE_GAP = 0.01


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
class GeneralizationAudit(Tabular):
    """A fitted model with each group's bounds. Print it for a table.

    Attributes:
        groups: In the sorted order of their labels.
        bounds: The global and local bounds as arrays in that order, for the functions of `jbop.fair`; or None.
        rows: How many were `given`, `used` and `dropped`.
        settings: The options that the figures depend on.
        anchored: The risk bounds as arrays, with the fit and the anchors.
    """

    groups: tuple[GroupBound, ...]
    bounds: fair.GeneralizationBounds | None
    rows: dict[str, int]
    settings: dict[str, Any]
    anchored: fair.AnchoredBounds

    @property
    def params(self) -> np.ndarray:
        """The fitted θ, with the intercept last if the class has one."""
        return np.asarray(self.anchored.fit.params)

    @property
    def summary(self) -> str:
        scope = "for all groups at once" if self.settings["simultaneous"] else "for each group alone"
        beaten, total = sum(group.beats_constant for group in self.groups), len(self.groups)
        which = {total: "Every bound is", 0: "No bound is"}.get(
            beaten, f"For {beaten} of {total} groups, the bound is"
        )
        return (
            f"With {confidence_at(self.settings['delta'])} confidence {scope}, the model's mean "
            f"{self.settings['loss']} loss on new rows of a group is at most that group's risk bound. "
            f"{which} below the loss of the best constant prediction on the group's rows."
        )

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

    def __repr__(self) -> str:
        header, rows, text_columns = self._table()
        table, notes = text_table(header, rows, text_columns=text_columns), map(wrapped, self._notes())
        return "\n".join([wrapped(self.summary), "", table, "", *notes])

    def _repr_html_(self) -> str:
        header, rows, text_columns = self._table()
        return html_table(header, rows, text_columns=text_columns, above=[self.summary], below=self._notes())

    def _columns(self) -> Columns:
        names = [
            field.name for field in fields(GroupBound)[1:] if getattr(self.groups[0], field.name) is not None
        ]
        return group_table([group.key for group in self.groups], fields_of(self.groups, names))

    def _table(self) -> tuple[list[str], list[list[str]], list[int]]:
        columns = list(self.groups[0].key)
        header = [*columns, "n", "risk", "risk bound", "constant", "beats it", "λ", "distance"]
        header += ["global", "local"] if self.bounds else []
        rows = [
            [
                *map(label_text, group.key.values()),
                f"{group.n:,}",
                *map(number, (group.risk, group.risk_bound, group.constant_risk)),
                "yes" if group.beats_constant else "not shown",
                f"{group.gradient:.4f}",
                *map(number, (group.distance, group.global_bound, group.local_bound)),
            ][: len(header)]
            for group in self.groups
        ]
        return header, rows, [*range(len(columns)), len(columns) + 4]

    def _notes(self) -> list[str]:
        model, largest = self.anchored.fit, float(self.anchored.largest_loss)
        notes = [
            "risk: the mean loss on the group's training rows. constant: the same for the best single prediction "
            "for all of them, measured with no margin of error.",
            f"λ: how much the malfare rises with the group's risk. The fit minimises the {self.settings['malfare']} "
            f"malfare, which is {number(float(model.malfare))} on {counted(self.rows['used'], 'row')}.",
            "distance: from the model to its anchor, a model fitted without the group or without half of every "
            "group. A near anchor gives a tight risk bound.",
            *self._local_notes(),
        ]
        if any(group.risk_bound >= largest for group in self.groups):
            notes.append(
                f"A risk bound of {number(largest)} or more says nothing, since no row can lose more."
            )
        notes.append(
            "The bounds assume independent rows, and a class of models declared without seeing them."
        )
        if not model.converged:
            notes.append(
                f"The fit stopped up to {number(float(model.gap))} above the least malfare. The bounds allow for that."
            )
        if self.rows["dropped"]:
            notes.append(f"Left out {counted(self.rows['dropped'], 'row')} with missing values.")
        if pair := lookalikes([tuple(group.key.values()) for group in self.groups]):
            notes.append(f"Two groups have labels that look alike: {pair[0]!r} and {pair[1]!r}.")
        return notes

    def _local_notes(self) -> list[str]:
        if self.bounds is None:
            return []
        notes = [
            "global, local: how far the mean loss on new rows can be from the risk, either way, for any model in "
            "the class and for this one. These are separate bounds, with the same confidence."
        ]
        if any(group.vacuous for group in self.groups):
            loss_range = number(float(self.bounds.loss_range))
            notes.append(
                f"A local bound of {loss_range} or more says nothing, since no two losses differ by more."
            )
        if self.settings["method"] == "published":
            notes.append("The published method does not pay for the finite number of sign draws.")
        if (gap := self.bounds.gap.max()) > _NOTABLE_GAP:
            notes.append(
                f"The solver left a gap of {gap:.0%}: the local bounds hold, but may be looser than need be."
            )
        return notes


def plain_key(key: Key) -> Any:
    return key[0] if len(key) == 1 else key
