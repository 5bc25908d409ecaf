"""What all pages share: the templates' filters, and the record of settings at the foot."""

import functools
import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

from jbop import __version__
from jbop._errors import INSTALL_EXTRA
from jbop.auditing.results.audit import GroupResult
from jbop.auditing.views.findings import (
    finding,
    groups_to_show,
    has_loss,
    is_undefined,
    p_value,
    rests_on_joint_test,
)
from jbop.auditing.views.forest import COLOURS, VERDICTS, Scale
from jbop.auditing.views.measure import Measure, capitalized
from jbop.auditing.views.text import check_text, counted, group_name, number, printable
from jbop.auditing.views.wording import confidence

_SETTINGS = {
    "loss": "Loss",
    "method": "Interval method",
    "alpha": "Error rate allowed (alpha)",
    "epsilon": "Gain that matters (epsilon)",
    "missing": "Rule for missing values",
    "positive": "Positive class",
    "min_cell": "Least group size shown",
    "min_rows": "Least group size judged",
    "depth": "Most columns in a group",
    "bins": "Numbers cut at",
    "comparisons": "Audits that share the error rate",
    "num_groups": "Groups declared",
    "r": "Top features (r)",
}


def render_page(
    template: str,
    *,
    title: str,
    headline: str,
    tone: str,
    summary: str,
    record: Mapping[str, str],
    **context: Any,
) -> str:
    """One HTML page with no scripts and no outside resources.

    It opens with the `title`, and a box with the `headline` and `summary` in the colour of `tone`, which is a
    group's verdict. It ends with the `record`.
    """
    frame = {
        "title": check_text(title, "title"),
        "headline": headline,
        "tone": tone,
        "summary": summary,
        "record": record,
    }
    return _environment().get_template(template).render(frame | context)


def page_record(
    settings: Mapping[str, Any],
    figures: Any,
    *,
    input_hash: str | None = None,
    source: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """`source` holds named facts about the input. The JSON `figures` are hashed if the input was not."""

    def written(value: Any) -> str:
        if isinstance(value, Mapping):
            return "; ".join(f"{printable(name)}: {written(each)}" for name, each in value.items())
        if isinstance(value, list | tuple):
            return ", ".join(map(written, value))
        if isinstance(value, float):
            return f"{value:.15g}"
        return ("no", "yes")[value] if isinstance(value, bool) else printable(str(value))

    if input_hash is None:
        digest = hashlib.sha256(json.dumps(figures, sort_keys=True).encode()).hexdigest()
        input_hash = f"{digest} (SHA-256 of this result's JSON; the rows themselves were not hashed)"
    facts = {"Version": f"jbop {__version__}", **(source or {}), "Hash of the input": input_hash}
    named = {_SETTINGS.get(name, name.replace("_", " ").capitalize()): x for name, x in settings.items()}
    return {name: written(value) for name, value in (facts | named).items() if value is not None}


def _environment() -> Any:
    try:
        import jinja2
    except ModuleNotFoundError as error:
        message = f"the HTML report needs jinja2. {INSTALL_EXTRA}"
        raise ModuleNotFoundError(message, name="jinja2") from error
    return _with_filters(jinja2)


@functools.cache  # It keeps the compiled templates.
def _with_filters(jinja2: Any) -> Any:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(
        confidence=confidence,
        count="{:,}".format,
        counted=counted,
        finding=lambda group: capitalized(finding(group)),
        interval=_interval,
        name=group_name,
        number=_number,
        p_value=lambda group: p_value(group).replace("-", "–"),
        signed=signed,
    )
    environment.tests.update(
        cleared_jointly=rests_on_joint_test, losing=has_loss, without_estimate=is_undefined
    )
    environment.globals.update(
        colours=COLOURS, groups_to_show=groups_to_show, Measure=Measure, Scale=Scale, verdicts=VERDICTS
    )
    return environment


def _number(value: float, *, signed: bool = False) -> str:
    return "–" if math.isnan(value) else number(value, signed=signed).replace("-", "−").replace("inf", "∞")


def signed(value: float) -> str:
    return _number(value, signed=True)


def _interval(group: GroupResult) -> str:
    return "no bound" if group.guarantee == "none" else f"{signed(group.low)} to {signed(group.high)}"
