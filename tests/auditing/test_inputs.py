from decimal import Decimal

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import jbop
from jbop.auditing.inputs.labels import encode_labels
from tests.auditing.tables import SMALL, assert_same, bops, classifiers, small_audit

CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "numpy": np.array,
    "numpy objects": lambda x: np.array(x, object),
    "column": lambda x: np.array(x)[:, None],
    "pandas": pd.Series,
    "pandas objects": lambda x: pd.Series(x, dtype=object),
    "pandas nullable": lambda x: pd.Series(x).convert_dtypes(),
    "pandas arrow": lambda x: pd.Series(x).convert_dtypes(dtype_backend="pyarrow"),
    "pandas category": lambda x: pd.Series(x, dtype="category"),
    "pandas categorical": pd.Categorical,
    "pandas index": pd.Index,
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": lambda x: pa.chunked_array([pa.array(x)[:1], pa.array(x)[1:]]),
    "arrow dictionary": lambda x: pa.array(x).dictionary_encode(),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("labels", [(0, 1), ("no", "yes"), (False, True), (-1, 1), (1.0, 2.0)])
def test_every_container_and_label_type(container, labels):
    columns = {name: [labels[i] for i in SMALL[name]] for name in ("y", "generic", "personalized")}
    columns["groups"] = SMALL["groups"]
    assert small_audit(**{name: container(values) for name, values in columns.items()}) == small_audit()


@pytest.mark.parametrize("container", [c for n, c in CONTAINERS.items() if n not in ("numpy", "column")])
@pytest.mark.parametrize("argument", ["y", "generic", "personalized", "groups", "weights", "clusters"])
def test_a_missing_value_is_refused_or_dropped_and_counted(container, argument):
    whole = SMALL | {"weights": [1, 1, 1, 1]} | ({"clusters": [1, 2, 3, 4]} if argument == "clusters" else {})
    holed = whole | {argument: container([*whole[argument][:3], None])}
    with pytest.raises(jbop.InputError, match=rf"^{argument}.*row 3.*1 missing value"):
        small_audit(**holed)
    audit = small_audit(**holed, missing="drop")
    assert (audit.rows, bops(audit)) == ({"given": 4, "used": 3, "dropped": 1}, [0.5, 1])


def test_all_kinds_of_missing_label_make_one_group():
    audit = small_audit(groups=["a", float("nan"), pd.NA, None], missing="group")
    assert [(group.key, group.n) for group in audit.groups] == [({"group": "a"}, 1), ({"group": None}, 3)]
    with pytest.raises(jbop.InputError, match=r"^y"):
        small_audit(y=np.ma.array([1, 0, 1, 0], mask=[0, 0, 1, 0]), missing="group")


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_columns_are_intersected_and_never_joined(frame):
    audit = small_audit(groups=frame({"u": ["a,b", "a,b", "a", "a"], "v": ["c", "c", "b,c", "b,c"]}))
    assert [group.key for group in audit.groups] == [{"u": "a", "v": "b,c"}, {"u": "a,b", "v": "c"}]
    assert audit.unobserved == ({"u": "a", "v": "c"}, {"u": "a,b", "v": "b,c"})
    assert "does not cover 2 combinations" in audit.summary


@pytest.mark.parametrize(
    ("groups", "labels"),
    [
        ([10, 10, -1, -1], [-1, 10]),
        (jnp.array([7, 7, 0, 0]), [0, 7]),
        (np.array([127, 127, -128, -128], np.int8), [-128, 127]),
        ([2**62 + 1, 2**62 + 1, 2**62, 2**62], [2**62, 2**62 + 1]),
        ([True, True, False, False], [False, True]),
        ([1.5, 1.5, 0.5, 0.5], [0.5, 1.5]),
        (["1", "1", 1, 1], [1, "1"]),
        (pd.Categorical(["y", "y", "x", "x"], categories=["z", "y", "x"]), ["x", "y"]),
        (pl.Series(["y", "y", "x", "x"], dtype=pl.Enum(["z", "x", "y"])), ["x", "y"]),
        (pl.Series(["y", "y", "x", "x"], dtype=pl.Categorical), ["x", "y"]),
        (pd.cut(pd.Series([5, 5, 1, 1]), [0, 3, 9]), ["(0, 3]", "(3, 9]"]),
        ([Decimal("2.0"), Decimal(2), Decimal("1.50"), Decimal("1.5")], [1.5, 2]),
        (np.array([b"y", b"y", b"x", b"x"]), ["x", "y"]),
        (pl.Series([2, 2, 1, 1], dtype=pl.Int128), [1, 2]),
        (pl.Series(["y", "y", "x", "x"], dtype=pl.Object), ["x", "y"]),
        (np.array(["2021", "2021", "2020", "2020"], "datetime64[Y]"), ["2020", "2021"]),
    ],
)
def test_group_labels_are_kept_as_typed(groups, labels):
    audit = small_audit(groups=groups)
    assert [repr(group.key["group"]) for group in audit.groups] == list(map(repr, labels))
    assert (bops(audit), audit.unobserved) == ([0, 0.5], ())


def test_hashed_text_is_exact_even_when_hashes_collide():
    texts = np.random.default_rng(0).integers(5000, size=20_000).astype(str)
    labels = encode_labels(texts, "groups")
    assert np.array_equal(np.array(labels.levels)[labels.codes], texts)
    assert len(labels.levels) == len(set(texts))


@pytest.mark.parametrize("container", [np.array, pd.Series, pl.Series, pa.array])
def test_text_encoded_in_threads_keeps_every_row(container):
    texts = np.repeat(["c", "a", "b", "a"], [50_000, 30_001, 60_000, 2]).tolist()
    labels = encode_labels(container(texts), "groups")
    assert np.array(labels.levels)[labels.codes].tolist() == texts
    assert sorted(labels.levels) == ["a", "b", "c"]


def test_misaligned_pandas_indexes_are_refused():
    y = pd.Series(SMALL["y"])
    for changes in (
        {"generic": pd.Series(SMALL["generic"])[::-1]},
        {"groups": pd.DataFrame({"g": list("aabb")})[::-1]},
    ):
        with pytest.raises(jbop.InputError, match="index differs"):
            small_audit(y=y, **changes)


@pytest.mark.parametrize("loss", ["zero_one", "log", "brier", "auc"])
def test_probabilities_in_every_form(loss):
    y, generic, personalized, groups = classifiers(600)
    words, both = np.array(["no", "yes"])[y], [np.c_[1 - p, p] for p in (generic, personalized)]
    expected = jbop.audit(y, generic, personalized, groups, loss=loss).to_dict()["groups"]
    for columns, options in [
        ((y == 1, generic[:, None], personalized[:, None]), {}),
        ((2 * y - 1, generic, personalized), {}),
        ((2 * y - 1, *both), {}),
        ((y, *map(pd.DataFrame, both)), {}),
        ((y, *(p.tolist() for p in both)), {}),
        ((words, generic, personalized), {"positive": "yes"}),
        ((words, 1 - generic, 1 - personalized), {"positive": "no"}),
        ((y, 1 - generic, 1 - personalized), {"positive": 0}),
        ((words, *both), {"positive": "yes"}),
        ((words, *(p[:, ::-1] for p in both)), {"classes": ["yes", "no"]}),
    ]:
        assert_same(jbop.audit(*columns, groups, loss=loss, **options).to_dict()["groups"], expected)


HALF, WORDS = [0.5] * 4, ["yes", "no", "yes", "no"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"generic": [0.5, -2.5, 3.0, 0.1]}, r"generic \(first at row 1\).*from -2.5 to 3.*logits"),
        ({"generic": [90, 10, 80, 20], "loss": "log"}, "from 10 to 90; divide percentages"),
        ({"generic": [90, 10, 80, 20]}, "^generic: the predictions hold 10, 20, 80, 90"),
        ({"y": [1, -1, 1, -1]}, "y holds -1, 1"),
        ({"y": WORDS}, "y holds 'no', 'yes'"),
        ({"y": WORDS, "generic": HALF, "personalized": HALF}, "positive="),
        ({"y": [1, 2, 1, 2], "generic": HALF, "personalized": HALF}, "positive="),
        ({"y": WORDS, "generic": HALF, "personalized": HALF, "positive": "Yes"}, "is 'Yes', but the labels"),
        ({"y": WORDS, "generic": np.full((4, 2), 0.5), "positive": "no"}, "classes="),
        ({"generic": np.full((4, 2), 0.5), "positive": 0}, "classes="),
        ({"y": [0, 1, 2, 0], "generic": HALF}, "3 classes"),
        ({"y": [0, 1, 3, 0], "generic": np.full((4, 3), 1 / 3)}, r"y \(first at row 2\)"),
        ({"generic": np.full((4, 3), 0.5)}, "sum to 1"),
        ({"y": [0.3, 1, 0, 1]}, "class labels"),
        ({"generic": [1.0, 1.0, 0.0, 0.0], "positive": 0}, "^generic.*could be labels or probabilities"),
        ({"generic": pd.DataFrame({1: HALF, 0: HALF})}, "another order"),
        (
            {"y": WORDS, "generic": pd.DataFrame({"yes": HALF, "no": HALF}), "positive": "yes"},
            "another order",
        ),
        ({"generic": pl.DataFrame({"b": HALF, "a": HALF}), "classes": ["a", "b"]}, "another order"),
        (
            {
                "generic": pd.DataFrame({"p": HALF, "q": HALF}),
                "personalized": pd.DataFrame({"q": HALF, "p": HALF}),
            },
            "^personalized.*another order",
        ),
        ({"classes": {0, 1}}, "order of the columns"),
        ({"generic": np.zeros((4, 0))}, r"shape \(4, 0\)"),
        ({"y": np.ones(4, "timedelta64[ns]"), "loss": "squared"}, "unit such as days"),
        ({"y": [10**400, 0, 1, 0], "loss": "squared"}, "must hold numbers"),
        ({"groups": pd.DataFrame([[1, 2]] * 4, columns=["a", "a"])}, "same name"),
        ({"groups": pa.array([[1]] * 4)}, "must hold labels"),
        ({"groups": pd.Series([[1]] * 4)}, "must hold labels"),
        ({"groups": np.zeros(4, "U1,i4")}, "structured"),
        ({"groups": pl.Series([None] * 4)}, "4 missing values"),
        ({"loss": lambda y, p: WORDS}, "must return numbers"),
        ({"generic": [1, 0, 1]}, "generic: has 3 rows, but y has 4"),
        ({"generic": [[1], [0, 1], [1], [0]]}, "different lengths"),
        ({"generic": ["1", 0, 1, 0], "loss": "squared"}, "must hold numbers"),
        ({"generic": [None, 0, np.inf, 0], "loss": "squared", "missing": "drop"}, r"row 2.*finite"),
        ({"generic": [3, 0, 0, 0], "loss": "squared", "loss_range": (0, 1)}, "cost of 4.*loss_range"),
        ({"groups": "sex"}, "single str"),
        ({"groups": {}}, "1 to 64 columns"),
        ({"groups": np.zeros((4, 2))}, "one value a row"),
        ({"groups": [None] * 4, "missing": "drop"}, "all 4 rows were dropped"),
        (dict.fromkeys(SMALL, ()), "no rows"),
        ({"weights": [1, -1, 1, 1]}, r"weights \(first at row 1\).*negative"),
        ({"weights": [1, np.inf, 1, 1]}, "weights"),
        ({"loss": "mse"}, "'squared'"),
        ({"loss": lambda y, p: np.mean(y - p)}, "one cost for each"),
        ({"alpha": 0.95}, "alpha"),
        ({"margin": -0.1}, "margin"),
        ({"epsilon": 0}, "epsilon"),
        ({"loss_range": (1, 0)}, "loss_range"),
        ({"method": "bernstein", "loss": "squared"}, "bounded loss"),
        ({"method": "bernstein", "weights": [1, 2, 3, 4]}, "not proven"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(jbop.InputError, match=message):
        small_audit(**changes)


@pytest.mark.parametrize("rows", [3000, 3_000_000])
def test_a_continuous_group_column_is_refused(rows):
    with pytest.raises(jbop.InputError, match="bin it"):
        jbop.audit_losses(np.ones(rows), np.zeros(rows), np.random.default_rng(0).normal(size=rows))


def test_a_sure_mistake_is_clipped_and_counted():
    audit = small_audit(generic=[0.0, 1.0, 0.5, 0.5], personalized=HALF, loss="log")
    assert audit.clipped == 2
    assert_allclose(bops(audit), [np.log(0.5 / jbop.losses.LOG_CLIP), 0])


def test_large_close_losses_keep_their_digits():
    base = 1e8 + np.random.default_rng(0).uniform(size=100)
    assert_allclose(bops(jbop.audit_losses(base + 0.01, base, ["a"] * 100)), 0.01, rtol=1e-6)


def test_lookalike_labels_are_pointed_out():
    assert "'Male' and 'male ' look alike" in small_audit(groups=["Male", "Male", "male ", "male "]).notes[-1]


@pytest.mark.parametrize(
    ("y", "generic"),
    [
        (["cat", "dog", "elk", "cat"], ["0", "1", "2", "0"]),
        (["cat", "dog", "elk", "cat"], ["Cat", "dog", "elk", "Cat"]),
        ([1, 2, 3, 1], [0, 1, 2, 0]),
    ],
)
def test_one_model_in_another_coding_is_refused(y, generic):
    with pytest.raises(jbop.InputError, match=r"^generic: the predictions hold"):
        small_audit(y=y, generic=generic, personalized=y)
    listed = small_audit(y=y, generic=generic, personalized=y, classes=list(dict.fromkeys(y + generic)))
    assert listed.overall.bop > 0


def test_a_class_that_y_merely_lacks_is_only_noted():
    audit = small_audit(y=[1, 2, 3, 1], generic=[1, 2, 3, 4], personalized=[1, 2, 3, 1])
    assert bops(audit) == [0, 0.5]
    assert "predicts 4, which no row has" in audit.notes[-1]


def test_labels_stored_as_floats_may_have_a_positive_class():
    columns = {name: np.array(SMALL[name]) + 1.0 for name in ("y", "generic", "personalized")}
    assert bops(small_audit(**columns, positive=2)) == [0.5, 0]


def test_sure_probabilities_in_one_saved_part_are_not_taken_for_labels():
    sure, unsure = ([1, 0], [0.0, 0.0], [0.0, 1.0], ["a", "a"]), ([1], [0.2], [0.7], ["b"])
    a, b = (
        jbop.PartialAudit.from_json(jbop.partial_audit([chunk], loss="zero_one", positive=0).to_json())
        for chunk in (sure, unsure)
    )
    assert bops(a.merge(b).audit()) == [0.5, -1]
    with pytest.raises(jbop.InputError, match="could be labels"):
        a.audit()


@pytest.mark.parametrize("scalar", [jnp.array, np.array, pa.scalar])
def test_the_positive_label_may_be_an_array_scalar(scalar):
    options = {"generic": [0.9, 0.6, 0.4, 0.2], "loss": "brier"}
    assert small_audit(**options, positive=scalar(0)) == small_audit(**options, positive=0)


def test_columns_named_in_the_order_of_the_classes_are_read():
    generic, personalized = (
        pd.DataFrame({1: SMALL[m], 0: 1 - np.array(SMALL[m])}) for m in ("generic", "personalized")
    )
    assert bops(small_audit(generic=generic, personalized=personalized, classes=[1, 0])) == [0.5, 0]


@pytest.mark.parametrize(
    "container",
    [
        lambda x: [np.nan if v is None else v for v in x],
        pd.array,
        pd.Categorical,
        lambda x: pd.Index(x, "Int64"),
    ],
)
def test_long_identifiers_stay_apart_beside_a_missing_one(container):
    audit = small_audit(groups=container([2**62, 2**62 + 1, 2**62, None]), missing="drop")
    assert [(group.key["group"], group.n) for group in audit.groups] == [(2**62, 2), (2**62 + 1, 1)]


@pytest.mark.parametrize("container", [pa.array, pl.Series, pd.Series])
def test_a_missing_row_of_probabilities_drops_that_row_alone(container):
    audit = small_audit(generic=container([None, [0.2, 0.8], [0.9, 0.1], [0.6, 0.4]]), missing="drop")
    assert (audit.rows["dropped"], bops(audit)) == (1, [1, 0])


def test_a_multi_index_is_several_columns():
    columns = {"u": SMALL["groups"], "v": [1, 1, 1, 2]}
    assert small_audit(groups=pd.MultiIndex.from_frame(pd.DataFrame(columns))) == small_audit(groups=columns)


def test_indexes_are_compared_by_their_labels():
    y = pd.Series(SMALL["y"])
    assert small_audit(y=y, generic=pd.Series(SMALL["generic"], pd.array([0, 1, 2, 3]))) == small_audit()
    with pytest.raises(jbop.InputError, match=r"row 2.*index differs"):
        small_audit(y=y, generic=pd.Series(SMALL["generic"], pd.array([0, 1, None, 3])))


@pytest.mark.parametrize("loss", ["zero_one", "auc"])
def test_a_group_that_loses_every_row_is_named(loss):
    audit = small_audit(personalized=[1, 0, None, None], missing="drop", loss=loss)
    assert audit.unobserved == ({"group": "b"},)
    assert "does not cover" in audit.summary
    assert audit.notes[0].endswith("does not cover 1 group whose rows were all dropped: b.")
    assert "dropped" not in str(small_audit(groups=["a", "a", "b", None], missing="drop", loss=loss).notes)


def test_a_group_is_lost_only_if_no_part_has_its_rows():
    def part(personalized, groups):
        made = jbop.partial_audit([([1], [0], [personalized], groups)], loss="zero_one", missing="drop")
        return jbop.PartialAudit.from_json(made.to_json())

    both = part(1, {"u": ["a"], "v": ["x"]}).merge(part(None, {"v": ["y"], "u": ["b"]}))
    assert both.audit().notes[0].endswith("all dropped: u=b, v=y.")
    assert "dropped" not in str(both.merge(part(1, {"u": ["b"], "v": ["y"]})).audit().notes)


def test_a_cluster_stored_in_two_types_is_refused():
    with pytest.raises(jbop.InputError, match="7 both as a number and as text"):
        jbop.audit_chunks([([1], [0], [1], ["a"], None, [label]) for label in (7, "7")], loss="zero_one")
