"""The estimator that is audited is the user's, by scikit-learn's own contract."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model, model_selection, multiclass
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.feature_selection import RFE, SelectKBest, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDRegressor
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators

import jbop

ROWS = 600
_rng = np.random.default_rng(0)
X = pd.DataFrame({"a": _rng.normal(size=ROWS), "flag": _rng.integers(2, size=ROWS)})
VALUES = (X["a"] + 3 * X["flag"] - 1.5 + _rng.normal(size=ROWS)).to_numpy()
Y = (VALUES > 0).astype(int)
THREE = np.digitize(VALUES, [-1, 1])
CAUTIOUS = FixedThresholdClassifier(GaussianNB(), threshold=0.15)


def audit(estimator, x=X, y=Y, **options):
    defaults = {"attributes": "flag", "progress": False, "folds": 2}
    return jbop.audit_estimator(estimator, x, y, **defaults | options)


def out_of_fold(found, estimator, x=X, y=Y, method="predict"):
    return cross_val_predict(estimator, x, y, cv=PredefinedSplit(found.fold), method=method)


def every_estimator():
    """Those that need no argument, and the meta-estimators around quick ones."""
    bayes, tree, line = GaussianNB(), DecisionTreeClassifier(max_depth=2), LinearRegression()
    classifiers = [("bayes", bayes), ("tree", tree)]
    regressors = [("line", line), ("tree", DecisionTreeRegressor(max_depth=2))]
    built = [
        ensemble.StackingClassifier(classifiers, bayes, cv=2),
        ensemble.StackingRegressor(regressors, line, cv=2),
        ensemble.VotingClassifier(classifiers),
        ensemble.VotingClassifier(classifiers, voting="soft"),
        ensemble.VotingRegressor(regressors),
        CalibratedClassifierCV(bayes, cv=2),
        CAUTIOUS,
        model_selection.TunedThresholdClassifierCV(bayes, cv=2, thresholds=3),
        GridSearchCV(tree, {"max_depth": [1, 2]}, cv=2),
        model_selection.RandomizedSearchCV(line, {"fit_intercept": [True, False]}, n_iter=1, cv=2),
        multiclass.OneVsOneClassifier(bayes),
        multiclass.OneVsRestClassifier(bayes),
        multiclass.OutputCodeClassifier(bayes),
        SelfTrainingClassifier(bayes),
        RFE(line, n_features_to_select=1),
        TransformedTargetRegressor(func=np.log, inverse_func=np.exp),
        make_pipeline(StandardScaler(), ensemble.StackingClassifier(classifiers, bayes, cv=2)),
        make_pipeline(VarianceThreshold(), QuadraticDiscriminantAnalysis()),
    ]
    made = {type(each) for each in built}
    # These wrap an estimator of several outcomes.
    several = ("ClassifierChain", "RegressorChain", "MultiOutputClassifier", "MultiOutputRegressor")
    kinds = [kind for name, kind in all_estimators(["classifier", "regressor"]) if name not in several]
    return built + [kind() for kind in kinds if kind not in made]


def quick_and_seeded(estimator):
    wanted = {"random_state": 0, "n_estimators": 3, "max_iter": 10, "max_trials": 5, "max_subpopulation": 20}
    if getattr(estimator, "cv", 0) is None and "Ridge" not in type(estimator).__name__:
        wanted |= {"cv": 2, "Cs": 2, "alphas": [0.01, 0.1]}
    names = estimator.get_params()
    return clone(estimator).set_params(
        **{n: wanted[key] for n in names if (key := n.split("__")[-1]) in wanted}
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", every_estimator(), ids=lambda estimator: type(estimator).__name__)
def test_each_of_scikit_learns_estimators_gives_its_own_out_of_fold_predictions(estimator):
    estimator = quick_and_seeded(estimator)
    x = X[:60].assign(a=np.digitize(X["a"][:60], [-0.5, 0, 0.5]))
    y = np.array(["no", "yes"])[Y[:60]] if is_classifier(estimator) else np.exp(VALUES[:60] / 4)
    held = x.assign(flag=x["flag"].mode()[0])
    if isinstance(estimator, QuadraticDiscriminantAnalysis):
        with pytest.raises(jbop.InputError, match=r"\['flag'\] held constant.*full rank.*VarianceThreshold"):
            audit(estimator, X, Y)
        return
    try:
        fitted = clone(estimator).fit(x, y)
    except ValueError as refusal:  # it needs several outcomes, or a single column
        with pytest.raises(ValueError, match=str(refusal)[:20]):
            audit(estimator, x, y)
        return
    found = audit(estimator, x, y)
    has_probabilities = hasattr(fitted, "predict_proba")
    loss = "brier" if has_probabilities else "zero_one" if is_classifier(estimator) else "squared"
    assert found.settings["loss"] == loss
    for model, frame in (("generic", held), ("personalized", x)):
        expected = out_of_fold(
            found, estimator, frame, y, "predict_proba" if has_probabilities else "predict"
        )
        (assert_array_equal if loss == "zero_one" else assert_allclose)(found.predictions[model], expected)
    if has_probabilities:
        accuracy = found.gate(["accuracy"]).audits["personalized", "accuracy"].overall.personalized
        assert accuracy == pytest.approx(np.mean(out_of_fold(found, estimator, x, y) == y))


@pytest.mark.parametrize("threshold", [None, 0.5, 0.8])
def test_decisions_are_the_estimators_own_unless_a_threshold_is_given(threshold):
    found = audit(CAUTIOUS, metric="recall", threshold=threshold)
    cut = 0.15 if threshold is None else threshold
    expected = recall_score(Y, out_of_fold(found, GaussianNB(), method="predict_proba")[:, 1] >= cut)
    assert found.overall.personalized == pytest.approx(expected)
    assert found.gate(["recall", "brier"]).audits[
        "personalized", "recall"
    ].overall.personalized == pytest.approx(expected)
    assert [group.full_bop for group in found.blend().groups] == [group.bop for group in found.groups]


@pytest.mark.parametrize(
    "y", [Y, Y.astype(float), Y == 1, 2 * Y - 1, Y + 1], ids=str.split("int float bool ±1 1,2")
)
def test_decisions_are_labels_in_any_coding_with_rows_dropped(y):
    positive = y.min().item()
    groups = np.where(np.arange(ROWS) < 5, np.nan, X["flag"])
    found = audit(CAUTIOUS, y=y, metric="recall", positive=positive, groups=groups, missing="drop")
    decisions = cross_val_predict(CAUTIOUS, X[5:], y[5:], cv=PredefinedSplit(found.fold[5:]))
    assert found.overall.personalized == pytest.approx(recall_score(y[5:], decisions, pos_label=positive))


def test_a_trees_certain_probabilities_are_not_taken_for_signed_labels():
    tree = DecisionTreeClassifier(random_state=0)
    found = audit(tree, y=2 * Y - 1, metric="recall", threshold=0.3)
    assert found.overall.personalized == pytest.approx(recall_score(Y, out_of_fold(found, tree)))


def test_a_stack_that_has_no_methods_until_it_is_fitted_gets_brier():
    stack = ensemble.StackingClassifier([("bayes", GaussianNB())], cv=2)
    found = audit(stack)
    stack.set_params(
        final_estimator=LogisticRegression()
    )  # its default, which cross_val_predict must be told
    assert_allclose(
        found.predictions["personalized"], out_of_fold(found, stack, method="predict_proba")[:, 1]
    )
    assert found.settings["loss"] == "brier"


def test_the_kind_comes_from_the_tags():
    voting = ensemble.VotingClassifier([("bayes", GaussianNB()), ("line", LogisticRegression())])
    found = audit(voting, y=THREE)
    assert found.settings["loss"] == "zero_one"
    assert found.overall.personalized == pytest.approx(np.mean(out_of_fold(found, voting, y=THREE) != THREE))
    with pytest.raises(jbop.InputError, match="clusterer"):
        audit(KMeans(2))


def test_a_gate_and_a_blend_keep_the_audits_settings_in_their_own_units():
    found = audit(GaussianNB(), metric=jbop.metrics.Recall(threshold=0.2), margin=0.05)
    gate = found.gate(["recall", "precision", jbop.metrics.F1(threshold=0.7), "brier"])
    settings = [each.settings for each in gate.audits.values()]
    assert [each.get("threshold") for each in settings] == [0.2, 0.2, 0.7, None]
    assert [each["margin"] for each in settings] == [0.05, 0, 0, 0]
    for options, margin in (({}, 0.05), ({"metric": "recall"}, 0.05), ({"metric": "precision"}, 0)):
        settings = found.blend(**options).settings
        assert (settings["threshold"], settings["margin"]) == (0.2, margin)
    assert found.gate(["recall"], threshold=0.4, margin=0.1) == jbop.gate(
        Y,
        found.predictions["generic"],
        {"personalized": found.predictions["personalized"]},
        X[["flag"]],
        metrics=["recall"],
        threshold=0.4,
        margin=0.1,
        out_of_fold=True,
    )


def test_a_gate_and_a_blend_take_scores_where_the_audit_took_labels():
    y = np.array(["no", "yes"])[Y]
    found = audit(LinearSVC(), y=y)
    expected = roc_auc_score(Y, out_of_fold(found, LinearSVC(), method="decision_function"))
    gate = found.gate(["accuracy", "auc"])
    assert gate.audits["personalized", "auc"].overall.personalized == pytest.approx(expected)
    by_group = [group.bop for group in gate.audits["personalized", "auc"].groups]
    assert [group.full_bop for group in found.blend(metric="auc").groups] == pytest.approx(by_group)
    with pytest.raises(jbop.InputError, match="no predict_proba"):
        found.gate(["brier"])


def test_a_blend_does_not_swap_overlapping_groups_for_their_intersections():
    x = X.assign(side=X["a"] > 0)
    found = audit(GaussianNB(), x, groups=["flag", "side"], depth=1, metric="accuracy")
    with pytest.raises(jbop.InputError, match="overlap"):
        found.blend(shared=False)
    assert [group.key for group in found.blend().groups] == [group.key for group in found.groups]
    assert found.blend().shared is not None
    assert set(found.predict(x)) == {0, 1}
    assert [list(group.key) for group in found.blend(depth=None).groups] == [["flag", "side"]] * 4
    assert [list(group.key) for group in found.blend(shared=True).groups] == [
        list(g.key) for g in found.groups
    ]


def test_what_is_served_is_the_blend_of_the_folds_averages():
    found = audit(LinearRegression(), y=VALUES, folds=7)
    new = X[:50].set_axis(range(100, 150)).assign(a=lambda x: x["a"] / 2)

    def averaged(held):
        rows = [found.fold != fold for fold in range(7)]
        fits = [LinearRegression().fit(X[each].assign(**held), VALUES[each]) for each in rows]
        return np.mean([fit.predict(new.assign(**held)) for fit in fits], 0)

    blend = found.blend()
    assert all(group.share for group in blend.groups)
    assert_allclose(found.predict(new), blend.predict(averaged({"flag": 0}), averaged({}), new))
    assert_allclose(found.predict(new, min_rows=ROWS), averaged({"flag": 0}))
    assert_array_equal(pickle.loads(pickle.dumps(found)).predict(new), found.predict(new))
    with pytest.raises(jbop.InputError, match="must be a pandas dataframe"):
        found.predict(pl.DataFrame(new.to_dict("list")))


def test_labels_are_served_by_the_folds_vote_and_groups_that_x_lacks_are_asked_for():
    y = np.array(["no", "yes"])[Y]
    tree = DecisionTreeClassifier(random_state=0)
    found = audit(tree, y=y, folds=3, metric="accuracy", groups=np.zeros(ROWS, int))
    assert found.blend().groups[0].share == 1
    new = X.assign(a=X["a"] + 0.1)
    votes = sum(clone(tree).fit(X[found.fold != k], Y[found.fold != k]).predict(new) for k in range(3))
    assert_array_equal(found.predict(new, np.zeros(ROWS, int)), np.where(votes >= 2, "yes", "no"))
    with pytest.raises(jbop.InputError, match=r"^groups: must be given"):
        found.predict(new)


def test_a_part_that_keeps_what_it_learned_of_the_outcome_is_refused():
    frozen = FrozenEstimator(DecisionTreeClassifier().fit(X, Y))
    for estimator in (
        frozen,
        CalibratedClassifierCV(frozen),
        make_pipeline(FrozenEstimator(make_pipeline(SelectKBest(k=1)).fit(X, Y)), GaussianNB()),
        GridSearchCV(Pipeline([("model", GaussianNB())]), {"model": [frozen]}),
        ensemble.StackingClassifier([("tree", frozen.estimator)], cv="prefit"),
    ):
        with pytest.raises(jbop.InputError, match="keeps an earlier fit"):
            audit(estimator)
    scaled = make_pipeline(FrozenEstimator(StandardScaler().fit(X)), GaussianNB())
    found = audit(scaled, metric="accuracy")
    assert_array_equal(found.predictions["personalized"], out_of_fold(found, scaled))


def test_an_estimator_with_only_get_params_is_copied_without_its_fit():
    class Warm:
        def get_params(self, deep=True):
            return {}

        def fit(self, x, y):
            self.seen = getattr(self, "seen", 0) + len(y)

        def predict(self, x):
            return np.full(len(x), float(self.seen))

    warm = Warm()
    warm.fit(X, VALUES)
    assert set(audit(warm, y=VALUES).predictions["personalized"]) == {ROWS / 2}


@pytest.mark.parametrize(
    ("estimator", "y", "column"),
    [
        (LinearRegression(), VALUES, VALUES),
        (LinearRegression(), pd.Series(VALUES, name="other"), VALUES.astype("float32")),
        (GaussianNB(), Y, np.array(["no", "yes"])[Y]),
        (GaussianNB(), list(THREE), 2 - THREE),
    ],
)
def test_an_outcome_among_the_inputs_is_refused_under_any_name_or_coding(estimator, y, column):
    with pytest.raises(jbop.InputError, match=r"column 'outcome' holds the outcome.*y=\"outcome\""):
        audit(estimator, X.assign(outcome=column), y)


def test_a_training_fold_with_one_class_is_refused():
    with pytest.raises(jbop.InputError, match=r"^y \(first at row 7\): has only one class outside fold"):
        audit(GaussianNB(), y=np.arange(ROWS) == 7)


def jittered(x):
    return x + np.random.normal(size=x.shape)  # noqa: NPY002


NOISY = SGDRegressor(learning_rate="constant", eta0=0.1)
SHUFFLED = model_selection.KFold(2, shuffle=True)


@pytest.mark.parametrize(
    "steps",
    [
        [FunctionTransformer(np.round), TargetEncoder(), LinearRegression()],
        [ensemble.StackingRegressor([("tree", DecisionTreeRegressor())], LinearRegression(), cv=SHUFFLED)],
        [GridSearchCV(Pipeline([("model", LinearRegression())]), [{"model": [NOISY]}], cv=2)],
        [FunctionTransformer(jittered), linear_model.Ridge()],
    ],
    ids=["encoder", "splitter", "grid", "global"],
)
def test_both_fits_share_every_random_draw(steps):
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["a"])), *steps)
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    found = audit(pipeline, y=VALUES)
    if steps[0].get_params().get("func") is jittered:  # it also draws when it predicts
        pair = found.refit()
        assert pair.generic[-1].coef_ == pair.personalized[-1].coef_
    else:
        assert_array_equal(found.predictions["generic"], found.predictions["personalized"])
        assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    assert NOISY.random_state is SHUFFLED.random_state is None


def test_seeds_travel_with_the_parts_to_other_processes_and_differ_between_them():
    voting = ensemble.VotingRegressor([("one", clone(NOISY)), ("two", clone(NOISY))])
    search = GridSearchCV(
        make_pipeline(TargetEncoder(), LinearRegression()), {"linearregression": [voting]}, cv=SHUFFLED
    )
    fitted = audit(search, X.round(), VALUES).refit().personalized
    encoder, voting = fitted.best_estimator_
    assert len({fitted.cv.random_state, *(each.random_state for each in voting.estimators_)} - {None}) == 3
    assert_array_equal(*(clone(encoder).fit_transform(X.round(), VALUES) for _ in range(2)))
