"""Files in every released format. They stand for what users have stored, so they are never regenerated."""

import copy
import json
import math
import random
from pathlib import Path

import numpy as np
import pytest

import jbop
from tests.auditing.guard_oracle import added_cluster
from tests.auditing.tables import assert_same, classifiers

STORED = Path(__file__).parents[1] / "stored"


def load(name):
    return json.loads((STORED / name).read_text("utf-8"))


def as_schema_3(stored):
    """An audit of an earlier schema, with the defaults of the fields that it lacks."""
    absent = {"tipping_loss": None}
    groups = [group | absent for group in stored["groups"]]
    columns = list(dict.fromkeys(name for group in groups for name in group["key"]))
    return (
        {"too_small": [], "columns": columns}
        | stored
        | {"schema": 3, "groups": groups, "overall": stored["overall"] | absent}
    )


@pytest.mark.parametrize("name", ["audit-1.json", "audit-1-hidden.json", "audit-2.json"])
def test_a_stored_audit_opens_whole(name):
    stored = load(name)
    audit = jbop.Audit.from_dict(stored)
    assert audit.to_dict() == as_schema_3(stored) | {"summary": audit.summary}
    assert "personalization" in str(audit)
    assert "personalization" in audit.to_html()


def test_a_stored_partial_audit_opens_whole_and_gives_todays_bounds(x64):
    stored, earlier = load("partial-1.json"), load("audit-1.json")["groups"]
    totals, clusters = (
        stored["groups"],
        {name: np.array(column) for name, column in stored["clusters"].items()},
    )
    audit = jbop.PartialAudit.load(STORED / "partial-1.json").audit()
    for group, expected in zip(audit.groups, earlier, strict=True):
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
            assert_same(getattr(group, name), expected[name])
        index = stored["keys"].index(list(group.key.values()))
        weight, benefit = (clusters[name][clusters["groups"] == index] for name in ("weight", "benefit"))
        squared_weights = totals["sums"][index][1][0]
        variance = group.std**2 * (group.n - 1) / group.n
        by_cluster = [
            sign * added_cluster(sign * (benefit - weight * group.bop), weight, variance, squared_weights)
            for sign in (1, -1)
        ]
        by_row = [totals["max_weight"][index] * (totals[end][index] - group.bop) for end in ("worst", "best")]
        scale, reach = len(weight) / weight.sum(), np.r_[by_cluster, by_row]
        worst, best = group.bop + scale * np.array([reach.min(), reach.max()])
        assert_same([group.worst, group.best], [worst, best])
        units, level = group.bop + scale * (benefit - weight * group.bop), 0.025 / len(earlier)
        moments = jbop.stats.group_moments(units, np.zeros(len(units), int), 1)
        bounds = (
            jbop.stats.guarded_bounds(moments, level, worst=worst, best=best),
            jbop.stats.t_bounds(moments, level),
        )
        widest = min(float(each.low[0]) for each in bounds), max(float(each.high[0]) for each in bounds)
        assert (group.low, group.high) == pytest.approx(widest, rel=1e-5)


def test_a_stored_partial_audit_of_subgroups_gives_the_stored_audit_of_the_same_rows():
    found = jbop.PartialAudit.load(STORED / "partial-2.json").audit(min_rows=200).to_dict()
    for name in ("verdict", "gamma", "groups", "too_small", "rows", "settings"):
        assert_same(found[name], as_schema_3(load("audit-2.json"))[name])


def test_a_partial_audit_of_version_1_is_written_again_in_the_newest_version():
    earlier = jbop.PartialAudit.load(STORED / "partial-1.json")
    written = earlier.to_json()
    assert (load("partial-1.json")["version"], json.loads(written)["version"]) == (1, 3)
    assert jbop.PartialAudit.from_json(written).audit() == earlier.audit()


def test_a_stored_gate_opens_whole():
    stored = load("gate-1.json")
    gate = jbop.Gate.from_dict(stored)
    assert gate.verdicts == stored["verdicts"]
    for metric, audit in stored["audits"]["full"].items():
        assert gate.audits["full", metric].to_dict() | {"summary": audit["summary"]} == as_schema_3(audit)


def test_a_stored_blend_opens_whole_and_serves_the_same():
    stored = load("blend-1.json")
    blend = jbop.Blend.from_dict(stored)
    assert blend.to_dict() | {"summary": stored["summary"]} == stored
    groups = {"race": ["White", "White", "Other", "new"], "age": [29.9, 30, 30, 30]}
    assert blend.predict([0.0] * 4, [1.0] * 4, groups).tolist() == [1, 0.75, 0, 0]
    assert "Make it again" in str(blend)


def shuffled(data, rng):
    """With each object's keys in an order of its own."""
    if isinstance(data, dict):
        return {name: shuffled(data[name], rng) for name in rng.sample(list(data), len(data))}
    return [shuffled(each, rng) for each in data] if isinstance(data, list) else data


@pytest.mark.parametrize("depth", [None, 2])
def test_results_open_with_their_keys_in_any_order(depth):
    y, generic, personalized, groups = classifiers(600)
    groups = groups | {"age": np.arange(600) % 70}
    rows = y, generic, personalized, groups
    options = {"bins": {"age": [2]}, "depth": depth}
    candidates = {"new": personalized, "flipped": 1 - personalized}
    results = [
        jbop.audit(*rows, loss="zero_one", min_rows=5, **options),
        jbop.gate(y, generic, candidates, groups, metrics=["recall", "accuracy"], **options),
        jbop.Monitor(loss="zero_one", num_groups=30, **options).update(*rows),
    ]
    partial = jbop.partial_audit([rows], loss="zero_one", **options)
    for seed in range(5):
        rng = random.Random(seed)
        for result in results:
            loaded = type(result).from_dict(shuffled(result.to_dict(), rng))
            assert (loaded.to_dict(), str(loaded)) == (result.to_dict(), str(result))
            assert loaded.to_csv() == result.to_csv()
        loaded = jbop.PartialAudit.from_json(json.dumps(shuffled(json.loads(partial.to_json()), rng)))
        assert str(loaded.audit()) == str(partial.audit())


@pytest.mark.parametrize("name", ["audit-1.json", "audit-2.json", "gate-1.json", "monitor-1.json"])
def test_released_formats_open_with_their_keys_in_any_order(name):
    kind = getattr(jbop, name.partition("-")[0].capitalize())
    found, expected = (
        kind.from_dict(data).to_frame() for data in (shuffled(load(name), random.Random(0)), load(name))
    )
    assert sorted(map(repr, found[expected.columns].values.tolist())) == sorted(
        map(repr, expected.values.tolist())
    )


def edits(data, path=()):
    """The data with one field replaced or removed. A long list is edited in its first entry."""
    for value in (None, -1, 0, 1e308, 10**400, math.nan, "x", True, [], {}, [[]], "absent"):
        yield path, value
    places = data if isinstance(data, dict) else range(min(1, len(data))) if isinstance(data, list) else ()
    for place in places:
        yield from edits(data[place], (*path, place))


def edited(data, path, value):
    if not path:
        return value
    changed = copy.copy(data)
    changed[path[0]] = edited(data[path[0]], path[1:], value)
    if len(path) == 1 and value == "absent":
        del changed[path[0]]
    return changed


def use_audit(data):
    audit = jbop.Audit.from_dict(data)
    return str(audit), audit.to_csv(), audit.hide_small_groups(10**6).to_dict(), audit.to_html()


def use_gate(data):
    gate = jbop.Gate.from_dict(data)
    return str(gate), gate.to_csv(), gate.to_html()


def use_blend(data):
    blend = jbop.Blend.from_dict(data)
    nobody = {name: [None] for name in blend.columns}
    return str(blend), blend.to_csv(), blend.shared.share if blend.shared else blend.shares(nobody)


def use_partial(data):
    partial = jbop.PartialAudit.from_json(json.dumps(data))
    return repr(partial), partial.to_json(), json.dumps(partial.audit().to_dict(), allow_nan=False)


@pytest.mark.parametrize("path", sorted(STORED.glob("[abgp]*.json")), ids=lambda path: path.name)
def test_no_edit_of_one_field_raises_anything_but_input_error(path):
    stored, refused = load(path.name), set()
    uses = {"audit": use_audit, "blend": use_blend, "gate": use_gate, "partial": use_partial}
    use = uses[path.name.partition("-")[0]]
    use(stored)
    for place, value in edits(stored):
        try:
            use(edited(stored, place, value))
        except jbop.InputError:
            refused.add((place, repr(value)))
        except Exception as error:
            error.add_note(f"with {place} = {value!r}")
            raise
    counts = [(("rows", "used"), "0"), (("groups", 0, "n"), "0")]
    impossible = [(("chunks",), "-1"), (("given",), "0"), (("groups", "count", 0), "-1")]
    if path.name == "partial-1.json":  # the other's metric has no use for a worst row
        impossible.append((("groups", "worst", 0), "1e+308"))
    expected = {(("settings", "loss"), "'x'"), *(impossible if use is use_partial else counts)}
    within = ("audits", "full", next(iter(stored["audits"]["full"]))) if use is use_gate else ()
    assert {((*within, *place), value) for place, value in expected} <= refused


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("audit-3.json", jbop.Audit),
        ("audit-3-censored.json", jbop.Audit),
        ("audit-3-scores.json", jbop.Audit),
        ("blend-2.json", jbop.Blend),
        ("blend-2-shared.json", jbop.Blend),
        ("gate-2.json", jbop.Gate),
        ("monitor-2.json", jbop.Monitor),
        ("choice-1.json", jbop.LabelChoice),
    ],
)
def test_a_file_of_each_newest_format_opens_whole(name, kind):
    result = kind.from_dict(load(name))
    assert without_sentences(result.to_dict()) == without_sentences(load(name))
    assert "Female" in str(result)


def without_sentences(data):
    """A summary is worded anew from the figures."""
    if not isinstance(data, dict):
        return data
    return {name: without_sentences(value) for name, value in data.items() if name != "summary"}


def test_a_stored_partial_audit_of_version_3_gives_the_stored_audit_of_the_same_rows():
    found = jbop.PartialAudit.load(STORED / "partial-3.json").audit().to_dict()
    assert_same(found["groups"], load("audit-3.json")["groups"])
