import json
import math

import numpy as np
import pytest

import jbop
from tests.auditing.tables import classifiers, small_audit


def with_a_small_group(benefit, **options):
    benefits = np.r_[
        np.linspace(0.1, 0.3, 200), np.linspace(0.2, 0.4, 200), benefit + np.linspace(-0.01, 0.01, 37)
    ]
    return jbop.audit_losses(
        benefits + 5, np.full(437, 5), np.repeat(["a", "b", "small"], [200, 200, 37]), **options
    )


@pytest.mark.parametrize(
    "make",
    [
        small_audit,
        lambda: small_audit(loss="squared", groups=[None, 1, "x", 2.5], missing="group"),
        lambda: jbop.audit(*classifiers(900), loss="auc", epsilon=0.01),
        lambda: with_a_small_group(-0.4321).hide_small_groups(50),
    ],
)
def test_json_round_trip(make):
    audit = make()
    restored = jbop.Audit.from_dict(json.loads(json.dumps(audit.to_dict(), allow_nan=False)))
    assert restored == audit
    assert str(restored) == str(audit)


def test_foreign_json_is_refused():
    stored = small_audit().to_dict()
    for data, message in [
        ({}, "not a saved audit"),
        (stored | {"schema": 4}, "upgrade"),
        (stored | {"groups": [{}]}, "damaged"),
    ]:
        with pytest.raises(jbop.InputError, match=message):
            jbop.Audit.from_dict(data)


def test_users_text_stays_text():
    audit = small_audit(groups={"<i>": ["<b>x</b>", "[red]", "$a_1$", "=1+1\x1b[2J"]})
    assert all(label in str(audit) for label in ("<b>x</b>", "[red]", "$a_1$", r"=1+1\x1b[2J"))
    assert "\x1b" not in str(audit)
    assert "&lt;b&gt;x&lt;/b&gt;" in audit._repr_html_()
    assert not any(tag in audit._repr_html_() for tag in ("<b>", "<i>"))


def test_hidden_groups_count_in_the_verdict_and_leak_no_figure():
    hidden = with_a_small_group(-0.4321, epsilon=0.01).hide_small_groups(50)
    assert (hidden.verdict, [group.n for group in hidden.groups]) == ("some_harmed", [200, None, None])
    assert not any(
        "-0.4" in text for text in (str(hidden), json.dumps(hidden.to_dict()), hidden._repr_html_())
    )
    assert hidden.limits["least_error"] is None


def test_gamma_stays_when_it_comes_from_a_group_that_is_shown():
    audit = with_a_small_group(0.9)  # of two equal groups, the later one is hidden with it
    assert audit.hide_small_groups(50).gamma == audit.gamma
    assert math.isnan(with_a_small_group(0.05).hide_small_groups(50).gamma.low)
    assert audit.hide_small_groups(37) == audit


def test_the_overall_figures_show_no_single_row_of_a_hidden_group():
    benefits = np.r_[np.linspace(0, 1, 98), -0.4321, 1.4321]
    audit = jbop.audit_losses(benefits, 0 * benefits, np.repeat(["a", "b", "c"], [60, 20, 20]))
    hidden = audit.hide_small_groups(30)
    assert hidden.overall.bop == audit.overall.bop
    # The added rows follow from the least and the greatest row.
    assert np.isfinite([audit.overall.worst, audit.overall.best]).all()
    assert np.isnan([hidden.overall.worst, hidden.overall.best]).all()
