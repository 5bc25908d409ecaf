"""What `audit_generalization` returns, and its table."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from jbop import fair
from jbop.auditing.inputs.groups import Key, lookalikes
from jbop.auditing.inputs.labels import Label
from jbop.auditing.presentation.text import counted, html_table, label_text, number, text_table, wrapped

_NOTABLE_GAP = 0.01


@dataclass(frozen=True)
class GroupBound:
    """One group's line of the table.

    Attributes:
        key: The group's label in each column.
        n: Its rows.
        risk: Its mean training loss.
        gradient: λ, how much the malfare rises with its risk.
        global_bound: On `|true risk − risk|`, for every model in the class.
        local_bound: The same for the fitted model. It never exceeds the global bound.
        gap: The solver's largest duality gap, as a share of the global supremum.
        vacuous: Whether the local bound is at least the range of the loss, and so says nothing.
        null_risk: The training risk of the model that always scores 0: a coin flip, under logistic loss.
    """

    key: dict[str, Label]
    n: int
    risk: float
    gradient: float
    global_bound: float
    local_bound: float
    gap: float
    vacuous: bool
    null_risk: float

    @property
    def flag(self) -> str:
        """`"vacuous"`, `"weak"` if the true risk could exceed `null_risk`, or else empty."""
        return "vacuous" if self.vacuous else "weak" if self.risk + self.local_bound >= self.null_risk else ""


@dataclass(frozen=True, repr=False, eq=False)
class GeneralizationAudit:
    """A fitted model with each group's bounds. Print it for a table.

    Attributes:
        groups: In the sorted order of their labels.
        bounds: The same figures as arrays in that order, for the functions of `jbop.fair`.
        rows: How many were `given`, `used` and `dropped`.
        settings: The options that the figures depend on.
    """

    groups: tuple[GroupBound, ...]
    bounds: fair.GeneralizationBounds
    rows: dict[str, int]
    settings: dict[str, Any]

    @property
    def params(self) -> np.ndarray:
        """The fitted θ, with the intercept last if the class has one."""
        return np.asarray(self.bounds.fit.params)

    @property
    def summary(self) -> str:
        scope = "for all groups at once" if self.settings["simultaneous"] else "for each group alone"
        return (
            f"With {100 - 100 * self.settings['delta']:.10g}% confidence {scope}, a group's true "
            f"{self.settings['loss']} loss is within its local bound of its training risk."
        )

    def allocate(self, budget: int) -> dict[Any, int]:
        """Where `budget` new rows would lower the bound on malfare most, by `jbop.fair.allocate_samples`.

        The keys are the labels, or tuples of them if there are several group columns.
        """
        rows = np.asarray(fair.allocate_samples(self.bounds, budget).rows).tolist()
        return {plain_key(tuple(group.key.values())): n for group, n in zip(self.groups, rows, strict=True)}

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON."""
        model = self.bounds.fit
        return {
            "schema": 1,
            "summary": self.summary,
            "malfare": float(model.malfare),
            "converged": bool(model.converged),
            "params": self.params.tolist(),
            "loss_range": float(self.bounds.loss_range),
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

    def _table(self) -> tuple[list[str], list[list[str]], list[int]]:
        columns = list(self.groups[0].key)
        header = [*columns, "n", "risk", "λ", "global", "local", "flag"]
        rows = [
            [
                *map(label_text, group.key.values()),
                f"{group.n:,}",
                number(group.risk),
                f"{group.gradient:.4f}",
                *map(number, (group.global_bound, group.local_bound)),
                group.flag,
            ]
            for group in self.groups
        ]
        return header, rows, [*range(len(columns)), len(header) - 1]

    def _notes(self) -> list[str]:
        model, settings, flags = self.bounds.fit, self.settings, {group.flag for group in self.groups}
        notes = [
            f"Training malfare ({settings['malfare']}): {number(float(model.malfare))} on "
            f"{counted(self.rows['used'], 'row')}. λ is how much it rises with a group's risk.",
            "The bounds assume independent rows, and a class of models declared without seeing them.",
        ]
        if "vacuous" in flags:
            loss_range = number(float(self.bounds.loss_range))
            notes.append(
                f"vacuous: the bound says nothing, since no two losses differ by more than {loss_range}."
            )
        if "weak" in flags:
            null = "a coin flip" if settings["loss"] == "logistic" else "always predicting 0"
            notes.append(f"weak: the bound does not show that the model beats {null} for this group.")
        if settings["method"] == "published":
            notes.append("The published method does not pay for the finite number of sign draws.")
        if not model.converged:
            notes.append(
                f"The fit stopped up to {number(float(model.gap))} above the least malfare. The bounds allow for that."
            )
        if (gap := max(group.gap for group in self.groups)) > _NOTABLE_GAP:
            notes.append(
                f"The solver left a gap of {gap:.0%}: the local bounds hold, but may be looser than need be."
            )
        if self.rows["dropped"]:
            notes.append(f"Left out {counted(self.rows['dropped'], 'row')} with missing values.")
        if pair := lookalikes([tuple(group.key.values()) for group in self.groups]):
            notes.append(f"Two groups have labels that look alike: {pair[0]!r} and {pair[1]!r}.")
        return notes


def plain_key(key: Key) -> Any:
    return key[0] if len(key) == 1 else key
