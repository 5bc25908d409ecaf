"""From the command line's flags and a file's rows to an audit."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields, replace
from typing import Any

import jbop
from jbop._errors import InputError
from jbop.app._arguments import flags, given
from jbop.app._output import progress
from jbop.app.files import Options, Part, Roles, Rows, bin_labels
from jbop.auditing.inputs.groups import MAX_GROUPS
from jbop.auditing.inputs.labels import label_order
from jbop.auditing.jobs.audit_result import Audit

_KEYWORDS = ("alpha", "margin", "loss_range", "missing", "method", "seed")


def column_roles(args: Namespace) -> Roles:
    predictions, losses = ("label", "generic", "personalized", "loss"), ("generic_loss", "personalized_loss")
    has_losses = bool(given(args, losses))
    if has_losses and given(args, predictions):
        raise InputError(
            f"loss columns stand in for {flags(given(args, predictions))}; give one or the other"
        )
    if absent := [
        name for name in (*(losses if has_losses else predictions), "group") if getattr(args, name) is None
    ]:
        raise InputError(f"an audit also needs {flags(absent)}. See jbop audit --help")
    generic, personalized = (
        ([args.generic_loss], [args.personalized_loss]) if has_losses else (args.generic, args.personalized)
    )
    # A slip that compares a model with itself, or with the truth, could pass a gate.
    for names in [args.label, *generic, *personalized], [name for name, _ in args.group]:
        name, uses = Counter(names).most_common(1)[0]
        if uses > 1:
            raise InputError(f"the column {name!r} is given twice")
    return Roles(args.loss, args.label, generic, personalized, dict(args.group), args.weights, args.clusters)


def audit_parts(parts: Sequence[Part], roles: Roles, args: Namespace, epsilon: float | None = None) -> Audit:
    """The audit that the flags ask for, with small groups already hidden."""
    options = Options(**given(args, [field.name for field in fields(Options)]))
    keywords: dict[str, Any] = given(args, _KEYWORDS) | {"loss": roles.loss, "epsilon": epsilon}
    with closing(Rows(parts, roles, options, MAX_GROUPS)) as rows, progress(lambda: rows.share_read):
        if args.positive is not None:
            keywords["positive"] = rows.class_named(args.positive, "positive")
        if args.classes is not None:
            keywords["classes"] = [rows.class_named(name, "classes") for name in args.classes]
        try:
            if roles.loss == "auc" or args.method == "bootstrap":
                result = jbop.audit(**rows.whole(), **keywords)
            else:
                result = jbop.audit_chunks(rows, **keywords)
        except InputError as error:
            raise rows.locate(error) from None
    return _with_bins_in_order(result, roles).hide_small_groups(args.min_cell or 0)


def _with_bins_in_order(audit: Audit, roles: Roles) -> Audit:
    """Sorted as text, "under 30" would come last."""
    ranks: dict[str, dict[Any, int]] = {
        name: {label: rank for rank, label in enumerate(bin_labels(cuts))} if cuts else {}
        for name, cuts in roles.groups.items()
    }

    def order(key: dict[str, Any]) -> list[tuple[int, Any]]:
        return [label_order(ranks[name].get(label, label)) for name, label in key.items()]

    groups = sorted(audit.groups, key=lambda group: order(group.key))
    return replace(audit, groups=tuple(groups), unobserved=tuple(sorted(audit.unobserved, key=order)))
