import json
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import jbop
from jbop import InputError, JaxModel, PythonModel, audit_explanations
from jbop.stats import group_moments, guarded_bounds
from tests.explain.models import BASELINE, exact_shapley, masked_rows, score, scores

ROWS = 120
_rng = np.random.default_rng(0)
X = _rng.normal(size=(ROWS, 6))
GROUPS = {"sex": _rng.choice(["F", "M"], ROWS)}
WEIGHTS = np.array([2, -1, 0.5, 0.25, 3, -4])


def linear(x):
    return x @ WEIGHTS[: x.shape[-1]]


def linear_pair(x=X, **options):
    """The generic model sees the first four columns."""
    options = {"baseline": "zero"} | options
    return [PythonModel(linear, x[:, :n], attributions=(X * WEIGHTS)[:, :n], **options) for n in (4, 6)]


def brute_force(r, loss, baseline=0 * WEIGHTS):
    """`[metric][model]` costs of `linear_pair`."""
    losses = np.array(
        [
            [
                loss(linear(X[:, :n]), linear(rows))
                for rows in masked_rows(X[:, :n], (X * WEIGHTS)[:, :n], r, baseline[:n])
            ]
            for n in (4, 6)
        ],
        float,
    )
    return {"sufficiency": losses[:, 0], "incomprehensiveness": -losses[:, 1]}


def squared(a, b):
    return (a - b) ** 2


def sign_changes(a, b):
    return (a > 0) != (b > 0)


def assert_same_findings(found, expected, tolerance=1e-9):
    figures, wanted = (
        [(g.n, g.generic, g.personalized, g.bop, g.low, g.high, g.p_value) for g in (*a.groups, a.overall)]
        for a in (found, expected)
    )
    np.testing.assert_allclose(figures, wanted, rtol=tolerance, atol=tolerance)
    assert [(g.key, g.guarantee) for g in found.groups] == [(g.key, g.guarantee) for g in expected.groups]
    assert (found.verdict, found.rows) == (expected.verdict, expected.rows)


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0.2, "margin": 3},
        {"weights": np.arange(ROWS) % 4},
        {"clusters": np.arange(ROWS) // 2},
        {"method": "bootstrap", "seed": 3},
    ],
)
def test_it_is_the_audit_of_the_brute_force_costs_under_every_option(options):
    result = audit_explanations(*linear_pair(), GROUPS, r=2, loss="squared", **options)
    for metric, costs in brute_force(2, squared).items():
        assert_same_findings(getattr(result, metric), jbop.audit_losses(*costs, GROUPS, **options))


def test_jax_models_are_explained_by_integrated_gradients():
    pair = [JaxModel(linear, X[:, :n], baseline="zero") for n in (4, 6)]
    result = audit_explanations(*pair, GROUPS, r=2, loss=lambda a, b: jnp.abs(a - b), curves=[2, 0])
    np.testing.assert_allclose(result.attributions["personalized"], X * WEIGHTS, rtol=1e-5)
    for metric, costs in brute_force(2, lambda a, b: abs(a - b)).items():
        expected = jbop.audit_losses(*costs, GROUPS)
        assert_same_findings(getattr(result, metric), expected, 1e-4)
        np.testing.assert_allclose(result.benefits[metric], costs[0] - costs[1], atol=1e-5)
        np.testing.assert_allclose(
            result.curves[metric].bop.low[1], [g.low for g in expected.groups], atol=1e-4
        )


def test_zero_one_costs_are_proven_and_their_curves_have_guarded_bands():
    result = audit_explanations(*linear_pair(outputs="logits"), GROUPS, r=2, loss="zero_one", curves=True)
    assert {group.guarantee for group in result.sufficiency.groups} == {"proven"}
    ids = (GROUPS["sex"] == "M").astype(int)
    for r in (0, 2, 6):
        for (metric, costs), (low, high) in zip(
            brute_force(r, sign_changes).items(), [(0, 1), (-1, 0)], strict=True
        ):
            curves = result.curves[metric]
            cases = [(costs[0], low, high), (costs[1], low, high), (costs[0] - costs[1], -1, 1)]
            for band, (values, worst, best) in zip(
                (curves.generic, curves.personalized, curves.bop), cases, strict=True
            ):
                moments = jax.device_get(group_moments(values, ids, 2))
                bounds = guarded_bounds(moments, 0.05 / 4, worst=worst, best=best)
                found = [band.estimate[r], band.low[r], band.high[r]]
                np.testing.assert_allclose(found, [moments.mean, bounds.low, bounds.high], atol=1e-4)


def test_a_declared_range_is_that_of_the_loss_for_both_metrics():
    def capped(a, b):
        return jnp.minimum(abs(a - b), 2)

    result = audit_explanations(
        *linear_pair(), GROUPS, r=1, loss=capped, loss_range=(0, 2), method="bernstein"
    )
    costs = brute_force(1, lambda a, b: np.minimum(abs(a - b), 2))["incomprehensiveness"]
    assert_same_findings(
        result.incomprehensiveness, jbop.audit_losses(*costs, GROUPS, loss_range=(-2, 0), method="bernstein")
    )
    with pytest.raises(InputError, match="must lie in the loss_range"):
        audit_explanations(*linear_pair(), GROUPS, r=1, loss=capped, loss_range=(0, 1))


def test_the_mean_baseline_is_weighted_and_ignores_batches():
    weights = np.arange(ROWS) % 3
    result = audit_explanations(
        *linear_pair(baseline="mean", batch_size=7), GROUPS, r=2, loss="squared", weights=weights
    )
    before, after = brute_force(2, squared, np.average(X, 0, weights))["sufficiency"]
    np.testing.assert_allclose(result.benefits["sufficiency"], np.where(weights, before - after, np.nan))


def test_missing_features_are_refused_or_dropped_and_counted():
    x = X.copy()
    x[5, 5] = np.nan
    with pytest.raises(InputError, match=r"personalized.x \(first at row 5\): 1 missing value"):
        audit_explanations(*linear_pair(x), GROUPS, r=2, loss="squared")
    result = audit_explanations(*linear_pair(x), GROUPS, r=2, loss="squared", missing="drop")
    costs = brute_force(2, squared)["sufficiency"]
    costs[1, 5] = np.nan
    assert_same_findings(result.sufficiency, jbop.audit_losses(*costs, GROUPS, missing="drop"))
    assert np.flatnonzero(np.isnan(result.attributions["generic"][:, 0])).tolist() == [5]


def test_python_outputs_keep_float64():
    pair = [
        PythonModel(lambda x: 1e9 + linear(x), m.x, baseline=0, attributions=m.attributions)
        for m in linear_pair()
    ]
    before, after = brute_force(1, squared)["sufficiency"]
    result = audit_explanations(*pair, GROUPS, r=1, loss="squared")
    np.testing.assert_allclose(result.benefits["sufficiency"], before - after, atol=1e-5)


def test_python_shapley_values_converge_and_ignore_the_batch_size():
    x, sizes = X[:10], []

    def predict(rows):
        sizes.append(len(rows))
        return scores(rows, np)

    pair = [
        PythonModel(
            predict, x, baseline=BASELINE, feature_ids=list("abcdbe"), num_orders=1001, batch_size=size
        )
        for size in (5000, 20_000)
    ]
    result = audit_explanations(*pair, [0] * 10, r=2, loss="squared")
    features = [[0], [1, 4], [2], [3], [5]]
    exact = np.array(
        [
            exact_shapley(lambda p, c=c: scores(p, np)[c], row, BASELINE, features)
            for row, c in zip(x, scores(x, np).argmax(1), strict=True)
        ]
    )
    np.testing.assert_allclose(
        result.attributions["generic"], exact[:, [0, 1, 2, 3, 1, 4]] / [1, 2, 1, 1, 2, 1], atol=0.05
    )
    np.testing.assert_allclose(*result.attributions.values(), atol=1e-12)
    assert max(sizes) in range(5001, 20_001)
    assert max(sizes[: sizes.index(18_018)]) in range(4000, 5001)


def test_labels_of_any_type_are_explained_by_whether_the_row_keeps_its_class():
    names, x = np.array(["cat", "ant", "bee"]), X[:10]
    options = {"baseline": BASELINE, "outputs": "labels", "attributions": "shapley", "num_orders": 1000}
    result = audit_explanations(
        PythonModel(lambda rows: names[scores(rows, np).argmax(1)], x, **options),
        JaxModel(lambda row: scores(row).argmax(), x, **options),
        [0] * 10,
        r=0,
        loss="zero_one",
    )
    classes = scores(x, np).argmax(1)
    exact = [
        exact_shapley(lambda p, c=c: int(scores(p, np).argmax() == c), row, BASELINE, np.arange(6))
        for row, c in zip(x, classes, strict=True)
    ]
    np.testing.assert_allclose(list(result.attributions.values()), [exact, exact], atol=0.07)
    overall = result.sufficiency.overall
    assert overall.generic == overall.personalized == np.mean(classes != scores(BASELINE, np).argmax())


@pytest.mark.filterwarnings("error:X does not have valid feature names")
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_gradient_boosting_is_audited_through_its_predict_function(frame):
    # Theorem 3's population, with some values missing: s settles the label, so it alone is sufficient.
    x = np.random.default_rng(1).uniform(-0.5, 0.5, (800, 2))
    y = x.sum(1) > 0
    x[::50, 0] = np.nan
    columns = {"x1": x[:, 0], "x2": x[:, 1]}
    pair = []
    for table in (frame(columns), frame(columns | {"s": 2 * y - 1})):
        fitted = HistGradientBoostingClassifier(max_iter=10).fit(table[:400], y[:400])
        pair.append(
            PythonModel(
                fitted.predict_proba,
                table[400:],
                baseline="zero",
                outputs="probabilities",
                takes_nan=True,
                num_orders=4,
            )
        )
    result = audit_explanations(*pair, y[400:], r=1, loss="zero_one")
    assert [group.personalized for group in result.sufficiency.groups] == [0, 0]
    assert result.incomprehensiveness.overall.personalized == pytest.approx(-0.5, abs=0.1)
    kept, _ = masked_rows(x[400:], result.attributions["generic"], 1, 0)
    full, masked = (pair[0].model(frame({"x1": v[:, 0], "x2": v[:, 1]})).argmax(1) for v in (x[400:], kept))
    np.testing.assert_array_equal(result.benefits["sufficiency"], full != masked)


def test_the_comparison_has_the_layout_of_the_papers_tables():
    groups = np.where(GROUPS["sex"] == "F", "<b>x</b>", "$a_1$")
    result = audit_explanations(*linear_pair(), groups, r=2, loss="squared", curves=[0, 6], epsilon=0.5)
    prediction = jbop.audit(linear(X), linear(X[:, :4]), linear(X), groups, loss="squared")
    table = result.compare(prediction)
    header, _, first, second, total, verdicts = str(table).splitlines()[:6]
    assert header.split() == ["Group", "n", "Prediction", "Incomprehensiveness", "Sufficiency"]
    assert [line.split()[:2] for line in (first, second, total)] == [
        ["$a_1$", str(sum(groups == "$a_1$"))],
        ["<b>x</b>", str(sum(groups == "<b>x</b>"))],
        ["Total", "120"],
    ]
    cells = [float(cell.strip("[],")) for cell in total.split()[2:]]
    expected = [(a.overall.bop, a.overall.low, a.overall.high) for a in table.audits.values()]
    np.testing.assert_allclose(cells, np.ravel(expected), atol=0.006)
    assert verdicts.split()[:3] == ["Verdict", "all", "benefit"]
    assert "&lt;b&gt;x" in table._repr_html_()
    assert "incomprehensiveness" in result.incomprehensiveness.summary

    saved = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert jbop.Audit.from_dict(saved["sufficiency"]) == result.sufficiency
    assert saved["curves"]["sufficiency"]["bop"]["low"][1] == [None, None]
    with pytest.raises(InputError, match="other groups"):
        result.compare(jbop.audit_losses(X[1:, 0], X[1:, 1], groups[1:]))
    with pytest.raises(InputError, match="alpha"):
        result.compare(jbop.audit_losses(X[:, 0], X[:, 1], groups, alpha=0.1))


TABLE = pd.DataFrame(X, columns=list("abcdef"))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (linear, {}, "personalized: must be a jbop.JaxModel"),
        (PythonModel(linear, X[1:], baseline=0), {}, "personalized.x: has 119 rows"),
        (JaxModel(linear, TABLE.assign(f="F"), baseline=0), {}, "personalized.x.*must hold numbers"),
        (
            PythonModel(linear, TABLE.assign(f="F"), baseline=0),
            {},
            "0 is not a value that column 'f' can hold",
        ),
        (PythonModel(linear, X[:0], baseline=0), {}, "at least one row"),
        (
            PythonModel(linear, X.reshape(-1, 2, 3), baseline=0, feature_ids=[0] * 4),
            {},
            r"each value of a row, \(2, 3",
        ),
        (PythonModel(linear, X, baseline=0, attributions=np.ones((ROWS, 6, 3))), {}, "values for 3 classes"),
        (PythonModel(linear, X, baseline=[0, 1]), {}, "personalized.baseline: must be a number or"),
        (PythonModel(linear, X, baseline=np.nan), {}, "personalized.baseline: must be finite"),
        (PythonModel(linear, TABLE, baseline=TABLE.mean()[::-1]), {}, "columns of x in another order"),
        (PythonModel(linear, TABLE, baseline=0, attributions=TABLE[::-1]), {}, "pandas index differs"),
        (PythonModel(linear, X, baseline=0, attributions=X[:, :3]), {}, "must have the shape of x"),
        (PythonModel(linear, X, baseline=0, attributions="integrated_gradients"), {}, "one of 'shapley'"),
        (PythonModel(lambda x: x[0], X, baseline=0), {}, r"personalized.model: must return \[rows\]"),
        (
            PythonModel(lambda x: np.where(x.all(1), 1, np.nan), X, baseline=0),
            {},
            "NaN or infinity once some",
        ),
        (
            PythonModel(linear, X, baseline=0),
            {"loss": "zero_one"},
            "personalized.outputs: the 'zero_one' loss",
        ),
        (PythonModel(linear, X, baseline=0, outputs="probabilities"), {"loss": "zero_one"}, "run from -"),
        (PythonModel(linear, X, baseline=0, outputs="labels"), {"loss": "zero_one"}, "returns scores"),
        (
            PythonModel(lambda x: linear(x) % 1, X, baseline=0, outputs="logits"),
            {"loss": "zero_one"},
            "as probabilities would",
        ),
        (PythonModel(linear, X, baseline=0, outputs="probabilities"), {}, "on different scales"),
        (JaxModel(lambda row: score(np.asarray(row), np), X, baseline=0), {}, "wrap it in jbop.PythonModel"),
        (
            PythonModel(lambda x: x[:, :2], X, baseline=0),
            {},
            "2 outputs where generic has 1 output",
        ),
        (JaxModel(lambda row: 1 / row[0], X, baseline=0, attributions=X), {}, "NaN or infinity once some"),
        (PythonModel(linear, X, baseline=0), {"loss": lambda a, b: 1 / (0 * a)}, "NaN or infinity as a cost"),
        (PythonModel(linear, X, baseline=0), {"r": 7}, "r: is 7, but neither model has more than 6"),
        (PythonModel(linear, X, baseline=0), {"curves": [0.5]}, "curves: must be a list of whole numbers"),
        (PythonModel(linear, X, baseline=0), {"loss": "log"}, "loss: must be 'squared'"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(InputError, match=message):
        audit_explanations(
            linear_pair(outputs="logits")[0], model, GROUPS, **{"r": 1, "loss": "squared"} | options
        )


def test_depth_bins_and_min_rows_make_the_groups_of_an_audit():
    groups, options = GROUPS | {"age": X[:, 0]}, {"depth": 2, "bins": {"age": 2}, "min_rows": 45}
    result = audit_explanations(*linear_pair(), groups, r=2, loss="squared", curves=[2], **options)
    for metric, costs in brute_force(2, squared).items():
        expected = jbop.audit_losses(*costs, groups, **options)
        assert_same_findings(getattr(result, metric), expected)
        assert getattr(result, metric).too_small == expected.too_small
        np.testing.assert_allclose(result.curves[metric].bop.low[0], [g.low for g in expected.groups])
    assert (len(expected.groups), len(expected.too_small)) == (4, 4)


def test_a_function_of_jbop_losses_compares_outputs_like_any_other():
    def chance(x):
        return 1 / (1 + np.exp(-linear(x) / 9))

    pair = [replace(model, model=chance) for model in linear_pair()]
    found, expected = (
        audit_explanations(*pair, GROUPS, r=2, loss=loss).incomprehensiveness
        for loss in (jbop.losses.brier, squared)
    )
    assert_same_findings(found, expected)


def test_the_transfer_guard_does_not_matter_and_tracing_is_refused():
    def run(x, scale=1.0):
        pair = [JaxModel(lambda row: scale * linear(row), x[:, :n], baseline="zero") for n in (4, 6)]
        return audit_explanations(*pair, GROUPS, r=2, loss="squared").sufficiency.overall.bop

    with jax.transfer_guard("disallow"):
        assert run(X) == pytest.approx(np.subtract(*brute_force(2, squared)["sufficiency"]).mean(), rel=1e-4)
    for traced in (jax.jit(run), jax.jit(lambda _: run(X)), lambda _: jax.grad(partial(run, X))(1.0)):
        with pytest.raises(InputError, match=r"cannot run under jit, vmap or grad; use jbop\.explain"):
            traced(X)
