import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier, SGDRegressor
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import jbop
from bench.validity import folds as simulation

ROWS = 1200
_rng = np.random.default_rng(0)
X = pd.DataFrame({"a": _rng.normal(size=ROWS), "flag": _rng.integers(2, size=ROWS)})
VALUES = (X["a"] + 3 * X["flag"] - 1.5 + _rng.normal(size=ROWS)).to_numpy()
Y = (VALUES > 0).astype(int)
SEX = np.array(["F", "M"])[X["flag"]]


def audit(estimator=None, x=X, y=Y, **options):
    estimator = LogisticRegression() if estimator is None else estimator
    return jbop.audit_estimator(estimator, x, y, **{"attributes": "flag", "progress": False} | options)


def test_a_pipeline_with_text_gives_scikit_learns_own_out_of_fold_predictions(capsys):
    x = pd.DataFrame({"note": np.where(X["a"] > 0, "feels well", "feels poorly"), "sex": SEX})
    steps = (TfidfVectorizer(), "note"), (OneHotEncoder(), ["sex"])
    pipeline, y = (
        make_pipeline(make_column_transformer(*steps), LogisticRegression()),
        np.array(["no", "yes"])[Y],
    )
    found = audit(pipeline, x, y, attributes=["sex"], positive="no", progress=True)
    for model, frame in (("generic", x.assign(sex="F")), ("personalized", x)):
        expected = cross_val_predict(
            pipeline, frame, y, cv=PredefinedSplit(found.fold), method="predict_proba"
        )
        assert_allclose(found.predictions[model], expected[:, 0], atol=1e-9)
    assert found.verdict == "all_benefit"
    assert found.settings["out_of_fold"]
    assert not hasattr(pipeline, "classes_")
    printed = capsys.readouterr()
    assert (printed.out, printed.err.split()[-2:]) == ("", ["5/5", "folds"])
    assert np.ptp(np.bincount(found.fold, Y)) <= 1


def test_lightgbm_with_categories_is_audited_blended_gated_and_served():
    x = X[["a"]].assign(sex=pd.Categorical(SEX, ["M", "F", "unused"]))
    found = audit(
        lightgbm.LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1), x, attributes="sex", folds=3
    )
    assert found.gate(["brier", "log"]).verdicts == {"personalized": "all_benefit"}
    generic, personalized = found.refit().predict(x)
    assert_array_equal(
        found.refit().predict(x.assign(sex=x["sex"].to_numpy()[::-1]).astype(x.dtypes))[0], generic
    )
    assert found.blend().settings["out_of_fold"]
    served = found.blend().predict(generic, personalized, x)
    assert np.mean((served - Y) ** 2) < 0.7 * np.mean((generic - Y) ** 2)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_a_regression_keeps_clusters_whole_and_hides_the_named_columns(container):
    clinic = np.arange(ROWS) % 100
    x = container({name: X[name].to_numpy() for name in X} | {"clinic": clinic, "outcome": VALUES})
    found = audit(LinearRegression(), x, "outcome", clusters="clinic")
    assert len(set(zip(clinic, found.fold, strict=True))) == 100
    assert np.bincount(found.fold).tolist() == [ROWS // 5] * 5
    expected = cross_val_predict(LinearRegression(), X[["a"]], VALUES, cv=PredefinedSplit(found.fold))
    assert_allclose(found.predictions["generic"], expected, atol=1e-9)
    assert (found.settings["loss"], found.settings["clustered"], found.verdict) == (
        "squared",
        True,
        "all_benefit",
    )


def test_what_is_stored_and_reported_is_the_plain_audit_of_the_predictions():
    found = audit(LinearRegression(), y=pd.Series(VALUES))
    plain = jbop.audit(**found.predictions, loss="squared")
    assert found.to_dict() == plain.to_dict()
    assert found.hide_small_groups(600).to_dict() == plain.hide_small_groups(600).to_dict()
    assert found.to_html() == plain.to_html()


def test_both_fits_share_their_random_draws_so_an_unused_attribute_changes_nothing():
    def predictions(random_state, seed):
        model = SGDRegressor(learning_rate="constant", eta0=0.1, random_state=random_state)
        pipeline = make_pipeline(make_column_transformer(("passthrough", ["a"])), model)
        found = audit(pipeline, y=VALUES, folds=2, seed=seed)
        assert model.random_state == random_state
        assert_array_equal(found.predictions["generic"], found.predictions["personalized"])
        return found.refit().predict(X)[0].tolist()

    assert predictions(None, 0) == predictions(None, 0) != predictions(None, 1)
    assert predictions(7, 0) == predictions(7, 1)


def test_a_class_that_a_fold_never_saw_gets_no_probability():
    y = np.where(np.arange(ROWS) == 0, "a", np.array(["b", "c"])[Y])
    found = audit(y=y)
    assert found.predictions["personalized"][0, 0] == 0
    assert np.mean(np.array(["a", "b", "c"])[found.predictions["personalized"].argmax(1)] == y) > 0.8


@pytest.mark.parametrize("options", [{}, {"metric": "auc", "positive": 0}], ids=["labels", "scores"])
def test_a_classifier_without_probabilities_is_read_the_right_way_round(options):
    overall = audit(RidgeClassifier(), **options).overall
    assert (overall.personalized if options else 1 - overall.personalized) > 0.8


def test_dropped_rows_keep_their_places():
    found = audit(LinearRegression(), y=np.where(np.arange(ROWS) < 7, np.nan, VALUES), missing="drop")
    assert found.rows["dropped"] == 7
    assert np.flatnonzero(found.fold < 0).tolist() == list(range(7))
    assert_array_equal(
        found.predictions["generic"][7:], audit(LinearRegression(), X[7:], VALUES[7:]).predictions["generic"]
    )


def test_out_of_fold_verdicts_are_seldom_false():
    runs = 20
    found = simulation.rates(simulation.Nested("linear", "squared", 0.1, runs), runs)
    assert max(found["false finding"], found["interval missed"]) * runs <= scipy.stats.binom.ppf(
        0.99, runs, 0.05
    )


class NeverFitted:
    def fit(self, x, y):
        raise RuntimeError("fitted")

    predict_proba = fit


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds"),
        ({"attributes": "sex"}, "no column 'sex'"),
        ({"attributes": []}, "one or more"),
        ({"x": X.to_numpy()}, "dataframe"),
        ({"x": X.assign(flag=1)}, "same value in every row"),
        ({"y": Y[1:]}, "rows"),
        ({"y": VALUES}, "class labels"),
        ({"y": jbop.Survival(abs(VALUES), Y, horizon=1)}, "is censored"),
        ({"y": 0 * Y}, "only the class"),
        ({"clusters": X["flag"]}, "number of clusters"),
        ({"weights": -np.ones(ROWS)}, "weights"),
        ({"estimator": LinearRegression}, "must be an object"),
        ({"estimator": LinearRegression(), "loss": "log"}, "no predict_proba"),
    ],
)
def test_bad_input_is_refused_before_any_fit(options, message):
    with pytest.raises(jbop.InputError, match=message):
        audit(**{"estimator": NeverFitted()} | options)


def test_an_estimators_own_error_names_the_fold():
    with pytest.raises(RuntimeError, match="fold 1 of 5"):
        audit(NeverFitted())
