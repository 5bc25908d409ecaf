"""Files in every released format. They stand for what users have stored, so they are never regenerated."""

import json
from pathlib import Path

import pytest

import jbop
from tests.auditing.tables import assert_same

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("name", ["audit-1.json", "audit-1-hidden.json"])
def test_a_stored_audit_opens_whole(name):
    stored = json.loads((STORED / name).read_text("utf-8"))
    audit = jbop.Audit.from_dict(stored)
    assert audit.to_dict() | {"summary": stored["summary"]} == stored
    assert "personalization" in str(audit)
    assert "personalization" in audit.to_html()


def test_a_stored_partial_audit_opens_whole():
    partial = jbop.PartialAudit.load(STORED / "partial-1.json")
    expected = json.loads((STORED / "audit-1.json").read_text("utf-8"))
    for group, stored in zip(partial.audit().to_dict()["groups"], expected["groups"], strict=True):
        for name in (
            "key",
            "n",
            "units",
            "generic",
            "personalized",
            "bop",
            "std",
            "standard_error",
            "skewness",
        ):
            assert_same(group[name], stored[name])
