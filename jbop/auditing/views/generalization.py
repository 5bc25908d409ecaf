"""How a fit with each group's bounds reads."""

from dataclasses import fields

from jbop.auditing.inputs.groups import lookalikes
from jbop.auditing.results.generalization import GeneralizationAudit, GroupBound
from jbop.auditing.views.frames import Columns, fields_of, group_table
from jbop.auditing.views.text import counted, group_names, label_text, number, share_of
from jbop.auditing.views.view import Table, View
from jbop.auditing.views.wording import MOST_NAMED, confidence_at

_NOTABLE_GAP = 0.01


def _sentences(audit: GeneralizationAudit) -> str:
    scope = "for all groups at once" if audit.settings["simultaneous"] else "for each group alone"
    beaten = sum(group.beats_constant for group in audit.groups)
    total = len(audit.groups)
    which = {total: "Every bound is", 0: "No bound is"}.get(
        beaten, f"For {beaten} of {total} groups, the bound is"
    )
    return (
        f"With {confidence_at(audit.settings['delta'])} confidence {scope}, the model's mean "
        f"{audit.settings['loss']} loss on new rows of a group is at most that group's risk bound. "
        f"{which} below the loss of the best constant prediction on the group's rows.{_too_loose(audit)}"
    )


def _too_loose(audit: GeneralizationAudit) -> str:
    """On the groups whose bound is twice the loss of both the model and a constant, or the most that a row can lose.

    A bound just above the constant's loss still says much, and a hold-out of so few rows would say less.
    """
    largest = float(audit.anchored.largest_loss)
    loose = [
        group
        for group in audit.groups
        if group.risk_bound >= min(2 * max(group.risk, group.constant_risk), largest)
    ]
    if not loose:
        return ""
    loose.sort(key=lambda group: group.risk - group.risk_bound)
    names = group_names([group.key for group in loose[:MOST_NAMED]], len(loose))
    return (
        f" For {share_of(len(loose), len(audit.groups))} ({names}), the bound is too loose to say anything of the "
        f"model's worth: {'it' if len(loose) == 1 else 'the first'} is {number(loose[0].risk_bound)}, where the "
        f"training loss is {number(loose[0].risk)}. Give the losses on held-out rows to jbop.audit_risk instead."
    )


def _table(audit: GeneralizationAudit) -> Table:
    columns = list(audit.groups[0].key)
    header = [*columns, "n", "risk", "risk bound", "constant", "beats it", "λ", "distance"]
    header += ["global", "local"] if audit.bounds else []
    # Without the local bounds, a row's last two cells have no column.
    rows = [
        [
            *map(label_text, group.key.values()),
            f"{group.n:,}",
            *map(number, (group.risk, group.risk_bound, group.constant_risk)),
            "yes" if group.beats_constant else "not shown",
            f"{group.gradient:.4f}",
            *map(number, (group.distance, group.global_bound, group.local_bound)),
        ][: len(header)]
        for group in audit.groups
    ]
    return Table(header, rows, text_columns=[*range(len(columns)), len(columns) + 4])


def _notes(audit: GeneralizationAudit) -> list[str]:
    model = audit.anchored.fit
    largest = float(audit.anchored.largest_loss)
    notes = [
        "risk: the mean loss on the group's training rows. constant: the same for the best single prediction "
        "for all of them, measured with no margin of error.",
        f"λ: how much the malfare rises with the group's risk. The fit minimises the {audit.settings['malfare']} "
        f"malfare, which is {number(float(model.malfare))} on {counted(audit.rows['used'], 'row')}.",
        "distance: from the model to its anchor, a model fitted without the group or without half of every "
        "group. A near anchor gives a tight risk bound.",
        *_local_notes(audit),
    ]
    if any(group.risk_bound >= largest for group in audit.groups):
        notes.append(f"A risk bound of {number(largest)} or more says nothing, since no row can lose more.")
    notes.append("The bounds assume independent rows, and a class of models declared without seeing them.")
    if not model.converged:
        notes.append(
            f"The fit stopped up to {number(float(model.gap))} above the least malfare. The bounds allow for that."
        )
    if audit.rows["dropped"]:
        notes.append(f"Left out {counted(audit.rows['dropped'], 'row')} with missing values.")
    if pair := lookalikes([tuple(group.key.values()) for group in audit.groups]):
        notes.append(f"Two groups have labels that look alike: {pair[0]!r} and {pair[1]!r}.")
    return notes


def _local_notes(audit: GeneralizationAudit) -> list[str]:
    if audit.bounds is None:
        return []
    notes = [
        "global, local: how far the mean loss on new rows can be from the risk, either way, for any model in "
        "the class and for this one. These are separate bounds, with the same confidence."
    ]
    if any(group.vacuous for group in audit.groups):
        loss_range = number(float(audit.bounds.loss_range))
        notes.append(
            f"A local bound of {loss_range} or more says nothing, since no two losses differ by more."
        )
    if audit.settings["method"] == "published":
        notes.append("The published method does not pay for the finite number of sign draws.")
    if (gap := audit.bounds.gap.max()) > _NOTABLE_GAP:
        notes.append(
            f"The solver left a gap of {gap:.0%}: the local bounds hold, but may be looser than need be."
        )
    return notes


def _columns(audit: GeneralizationAudit) -> Columns:
    names = [
        field.name for field in fields(GroupBound)[1:] if getattr(audit.groups[0], field.name) is not None
    ]
    return group_table([group.key for group in audit.groups], fields_of(audit.groups, names))


VIEW = View(headline=lambda audit: [_sentences(audit)], table=_table, notes=_notes, columns=_columns)
