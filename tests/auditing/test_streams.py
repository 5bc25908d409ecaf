import json
import pickle
from itertools import islice, pairwise

import numpy as np
import pytest

import jbop
from tests.auditing.tables import SMALL, assert_same, bops, classifiers

Y, GENERIC, PERSONALIZED, GROUPS = classifiers(3000)
GROUPS["band"].sort()  # so that new groups appear in later chunks
DESIGN = np.random.default_rng(0).lognormal(size=3000), (np.arange(3000) % 211).astype(str)


def chunks(design=(), cuts=(0, 1, 700, 700, 1900, 3000)):
    for rows in (slice(*ends) for ends in pairwise(cuts)):
        groups = {name: column[rows] for name, column in GROUPS.items()}
        yield (Y[rows], GENERIC[rows], PERSONALIZED[rows], groups, *(column[rows] for column in design))


@pytest.mark.parametrize("loss", ["zero_one", "log", "squared"])
@pytest.mark.parametrize("design", [DESIGN[:0], DESIGN[:1], DESIGN])
def test_a_stream_and_a_resumed_one_equal_the_whole(loss, design, tmp_path):
    options = dict(zip(("weights", "clusters"), design, strict=False))
    whole = jbop.audit(Y, GENERIC, PERSONALIZED, GROUPS, loss=loss, margin=0.1, **options)
    assert_same(jbop.audit_chunks(chunks(design), loss=loss, margin=0.1), whole)

    jbop.partial_audit(islice(chunks(design), 2), loss=loss).save(tmp_path / "part.json")
    saved = jbop.PartialAudit.load(tmp_path / "part.json")
    rest = jbop.partial_audit(islice(chunks(design), saved.chunks, None), loss=loss)
    assert_same(saved.merge(rest).audit(margin=0.1), whole)
    assert_same(
        pickle.loads(pickle.dumps(rest)).merge(saved).audit(margin=0.1), whole
    )  # as Spark or Ray would send it


def test_a_generator_may_reuse_its_buffers():
    def stream():
        costs, groups = np.zeros(100_000), np.zeros(100_000, np.int32)
        for value in range(4):
            costs[:], groups[:] = value, value
            yield {"generic": costs, "personalized": 0 * costs, "groups": groups}

    assert bops(jbop.audit_chunks(stream(), loss=None)) == [0, 1, 2, 3]


@pytest.mark.parametrize("label", [1, -1])
def test_a_lone_zero_beside_signed_labels_is_a_probability(label):
    parts = [([1, -1, 1], [0.4, 0.7, 0.9], [0.6, 0.2, 0.8], ["a"] * 3), ([label], [0.0], [0.7], ["b"])]
    assert bops(jbop.audit_chunks(parts, loss="zero_one")) == pytest.approx([2 / 3, label])
    # Before any −1 has come, it could as well be the label 0.
    assert bops(jbop.audit_chunks(parts[::-1], loss="zero_one", positive=1)) == pytest.approx([2 / 3, label])


def test_counts_stay_exact_past_int32():
    summary = jbop.partial_audit(chunks(), loss="brier")._summary
    huge = summary
    for _ in range(30):
        huge = huge.merge(huge)
    restored = jbop.PartialAudit.from_json(
        jbop.PartialAudit(huge.merge(summary), frozenset("a"), 1).to_json()
    ).audit()
    once = jbop.audit_chunks(chunks(), loss="brier")
    assert [group.n for group in restored.groups] == [(2**30 + 1) * group.n for group in once.groups]
    assert_same(bops(restored), bops(once))


def test_columns_are_matched_by_name():
    first, second = chunks(cuts=(0, 1500, 3000))
    swapped = (*second[:3], dict(reversed(second[3].items())))
    assert_same(jbop.audit_chunks([first, swapped], loss="log"), jbop.audit_chunks(chunks(), loss="log"))


def test_parts_that_do_not_belong_together_are_refused():
    part = jbop.partial_audit(chunks(), loss="brier")
    for other, message in [
        (jbop.partial_audit(chunks(), loss="log"), "loss is 'brier' in one and 'log'"),
        (jbop.partial_audit(chunks(), loss="brier", loss_range=(0, 1)), "loss_range"),
        (jbop.partial_audit(chunks(DESIGN[:1]), loss="brier"), "weights"),
        (jbop.partial_audit([SMALL], loss="brier"), "group columns"),
        (jbop.PartialAudit.from_json(part.to_json()), "count twice"),
    ]:
        with pytest.raises(jbop.InputError, match=message):
            part.merge(other)


def test_damaged_or_newer_files_are_refused():
    text = jbop.partial_audit(chunks(), loss="brier").to_json()
    stored = json.loads(text)
    for bad, message in [
        (text[:-9], "damaged"),
        ("[]", "not a saved"),
        (json.dumps(stored | {"keys": stored["keys"][1:]}), "damaged"),
        (json.dumps(stored | {"version": 4}), "upgrade"),
    ]:
        with pytest.raises(jbop.InputError, match=message):
            jbop.PartialAudit.from_json(bad)


@pytest.mark.parametrize(
    ("stream", "options", "message"),
    [
        ([SMALL, SMALL | {"y": [1, None, 1, 0]}], {}, "first at row 5"),
        ([SMALL, SMALL | {"y": [1, -1, 1, -1]}], {"loss": "brier"}, "3 classes"),
        ([SMALL | {"weight": [1, 2, 3, 4]}], {}, "only those names"),
        ([], {}, "empty"),
        ([SMALL], {"loss": "auc"}, "all rows at once"),
        ([SMALL], {"method": "bootstrap"}, "all rows at once"),
    ],
)
def test_bad_streams(stream, options, message):
    with pytest.raises(jbop.InputError, match=message):
        jbop.audit_chunks(stream, **({"loss": "zero_one"} | options))
