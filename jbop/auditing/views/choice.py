"""How a choice of rows to label reads."""

from jbop.auditing.results.choice import ChoiceState
from jbop.auditing.views.frames import Columns, fields_of, group_table
from jbop.auditing.views.metric_words import words_of
from jbop.auditing.views.text import counted, group_name
from jbop.auditing.views.view import Table, View

_MOST_SHOWN = 250


def _headline(choice: ChoiceState) -> list[str]:
    pool = sum(group.n for group in choice.groups)
    informative = sum(group.informative for group in choice.groups)
    chosen = len(choice.rows)
    title = words_of(choice.settings.measured).title
    opening = (
        f"Label {chosen:,} of the pool's {counted(pool, 'row')}. The two models differ on {informative:,}, and only "
        f"those rows say which has the better {title}."
    )
    if chosen < informative:
        return [f"{opening} Labelling all of them would give the bounds of an audit of the whole pool."]
    spare = choice.settings.labels - chosen
    rest = (
        f", and {counted(spare, 'label')} of the budget {'is' if spare == 1 else 'are'} not needed"
        if spare
        else ""
    )
    return [f"{opening} All of them are chosen, so more labels would add nothing{rest}."]


def _table(choice: ChoiceState) -> Table:
    rows = [
        [group_name(group.key), f"{group.n:,}", f"{group.informative:,}", f"{group.labels:,}"]
        for group in choice.groups[:_MOST_SHOWN]
    ]
    return Table(("group", "n", "informative", "labels"), rows, text_columns=[0])


def _notes(choice: ChoiceState) -> list[str]:
    notes = [
        "Every chosen row needs its label, since the rows that are hard to label are not like the others. Audit them "
        "through this choice alone: an ordinary audit of these rows would exaggerate the difference."
    ]
    if dropped := choice.given - sum(group.n for group in choice.groups):
        notes.append(f"The pool leaves out {counted(dropped, 'row')} with a missing value.")
    if len(choice.groups) > _MOST_SHOWN:
        notes.append(f"Shown: the first {_MOST_SHOWN} of {len(choice.groups):,} groups; the JSON has all.")
    return notes


def _columns(choice: ChoiceState) -> Columns:
    figures = fields_of(choice.groups, ("n", "informative", "labels"))
    return group_table([group.key for group in choice.groups], figures)


VIEW = View(headline=_headline, table=_table, notes=_notes, columns=_columns)
