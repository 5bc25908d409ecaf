"""The anchored bounds against reference values, a float64 formula, and true risks."""

import jax
import numpy as np
import pytest
from scipy import optimize, special, stats

from jbop import InputError, datasets, fair
from jbop.stats.gaffke import gaffke_low

CLASSES = {
    "logistic": fair.LinearClass(fair.L2Ball(6), row_norm_bound=1),
    "softmax": fair.LinearClass(fair.L2Ball(6), "softmax", num_classes=3, row_norm_bound=1),
    "squared": fair.LinearClass(fair.L2Ball(6), "squared", row_norm_bound=1),
}
ROWS, FEATURES = 300, 120


def losses_and_slopes(loss, scores, y):
    """For `[rows, outputs]` scores."""
    if loss == "softmax":
        labels = np.eye(scores.shape[1])[y]
        return -(special.log_softmax(scores, 1) * labels).sum(1), special.softmax(scores, 1) - labels
    if loss == "logistic":
        return np.logaddexp(0, scores[:, 0]) - y * scores[:, 0], special.expit(scores) - y[:, None]
    return (scores[:, 0] - y) ** 2, 2 * (scores - y[:, None])


def risk_and_gradient(loss, params, x, y):
    losses, slopes = losses_and_slopes(loss, x @ params.reshape(len(params), -1), y)
    return losses.mean(), (x.T @ slopes / len(y)).reshape(params.shape)


def formula(loss, params, anchor, x, y, longest, delta):
    params, anchor = (np.asarray(model, float).reshape(len(model), -1) for model in (params, anchor))
    m, distance, reach = len(y), np.linalg.norm(params - anchor), np.linalg.norm(anchor) * longest
    steepest, curvature, largest = {
        "logistic": (1, 1 / 4, np.logaddexp(0, reach)),
        "softmax": (2**0.5, 1 / 2, np.log1p((anchor.shape[1] - 1) * np.exp(2**0.5 * reach))),
        "squared": (2 * (reach + 1), 2, (reach + 1) ** 2),
    }[loss]

    def upper(z, top, level):
        return top - gaffke_low(np.maximum(top - z, 0), np.ones(m), np.float64(level), np.float64(0))

    def deviation(z, top):
        rate = np.log(16 / delta) / m
        return np.sqrt(2 * upper(z, top**2, delta / 8) * rate) + 4 * top * rate / 3

    (losses, slopes), shifts = losses_and_slopes(loss, x @ anchor, y), x @ (params - anchor)
    squares = (x**2).sum(1)
    first = (slopes * shifts).sum() / m + distance * deviation(
        (slopes**2).sum(1) * squares, steepest * longest
    )
    second = min(
        (shifts**2).sum() / m + distance**2 * deviation(squares**2, longest**2), (distance * longest) ** 2
    )
    cap = np.inf if loss == "squared" else steepest * distance * longest
    return upper(losses, largest, delta / 2) + min(first + curvature / 2 * second, cap)


def population(loss):
    """Rows of unit norm with noisy labels, and a model that knows little of them. Samples draw from these rows."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, FEATURES))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    y = {"logistic": x[:, 0] > 0, "softmax": x[:, :3].argmax(1), "squared": np.sign(x[:, 0])}[loss] * 1
    y[500:] = rng.permutation(y[500:])
    return x, y, 0.02 * rng.normal(size=(FEATURES, 3) if loss == "softmax" else FEATURES)


@pytest.fixture(scope="module")
def adult():
    train = datasets.load_adult().train
    return np.clip(train.x, -1, 1), train.y, np.unique(train.groups["race"], return_inverse=True)[1]


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ([0.9, 0.6, 0.9, 0.5, -0.7], 0.5229239738821264),
        ([0.92, 0.58, 0.91, 0.5, -0.71], 0.5271282078053144),
        ([1.1, 0.4, 1.0, 0.5, -0.8], 0.5743543571144549),
        ([1.9, -0.4, 1.4, 0.5, -1.2], 0.9886990900537385),
    ],
)
def test_reference_values(adult, params, expected):
    hypotheses, x, y = fair.LinearClass(fair.L2Ball(3), intercept=True), adult[0][:400, :4], adult[1][:400]
    bound = fair.anchored_risk_bound(hypotheses, params, [0.9, 0.6, 0.9, 0.5, -0.7], x, y, delta=0.05)
    assert bound == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("loss", CLASSES)
@pytest.mark.parametrize("distance", [0, 0.3, 30])
def test_it_equals_the_formula_in_float64_and_ignores_padding(loss, distance):
    x, y, anchor = population(loss)
    x, y, mask = x[:ROWS] * np.linspace(0, 1, ROWS)[:, None], y[:ROWS], np.arange(ROWS) % 10 > 0
    params = anchor + distance * np.flip(anchor) / np.linalg.norm(anchor)
    padded = np.where(mask[:, None], x, np.nan)
    bound = fair.anchored_risk_bound(CLASSES[loss], params, anchor, padded, y, delta=0.1, mask=mask)
    assert bound == pytest.approx(formula(loss, params, anchor, x[mask], y[mask], 1, 0.1), rel=1e-4)


@pytest.mark.parametrize("loss", CLASSES)
def test_it_holds_for_an_overfitted_model_unless_the_anchor_saw_the_rows(loss):
    (x, y, anchor), rng, delta, repeats = population(loss), np.random.default_rng(1), 0.2, 100
    misses, true_gradient = np.zeros(3, int), risk_and_gradient(loss, anchor, x, y)[1]
    for rows in rng.integers(len(y), size=(repeats, ROWS)):
        sample, overfitted = (x[rows], y[rows]), anchor
        for _ in range(10):
            overfitted = (
                overfitted
                - (5 if loss == "squared" else 30) * risk_and_gradient(loss, overfitted, *sample)[1]
            )
        # The direction in which the sample flatters a model most.
        flattered = anchor + 20 * (true_gradient - risk_and_gradient(loss, anchor, *sample)[1])
        for case, (model, start) in enumerate(
            [(overfitted, anchor), (flattered, anchor), (overfitted, overfitted)]
        ):
            bound = fair.anchored_risk_bound(CLASSES[loss], model, start, *sample, delta=delta)
            misses[case] += bound < risk_and_gradient(loss, model, x, y)[0]
    assert max(misses[:2]) <= delta * repeats
    assert stats.binomtest(misses[2], repeats, delta, alternative="greater").pvalue < 1e-6


def test_its_gradient_equals_finite_differences_and_is_nan_for_bad_traced_input():
    x, y, anchor = population("softmax")
    x, y, params, step = x[:ROWS], y[:ROWS], 3 * np.flip(anchor), 1e-4 * anchor

    @jax.jit
    @jax.value_and_grad
    def bound(params, x):
        return fair.anchored_risk_bound(CLASSES["softmax"], params, anchor, x, y, delta=0.1)

    above, below = (formula("softmax", params + side, anchor, x, y, 1, 0.1) for side in (step, -step))
    assert np.sum(bound(params, x)[1] * step) == pytest.approx((above - below) / 2, rel=1e-3)
    assert np.isfinite(bound(anchor, x)[1]).all()
    assert all(np.isnan(part).all() for part in bound(params, 1.001 * x))


def on_adult(x, y, group_ids, weights):
    hypotheses = fair.LinearClass(fair.L2Ball(3), row_norm_bound=6**0.5, intercept=True)
    malfare = fair.utilitarian(weights)
    return jax.device_get(
        fair.anchored_bounds(jax.random.key(0), hypotheses, malfare, x, y, group_ids, 5, delta=0.05)
    )


def test_the_census_table(adult):
    sizes = np.bincount(adult[2])
    by_size, equal = (on_adult(*adult, weights) for weights in (sizes, np.ones(5)))
    order = np.argsort(sizes)
    assert by_size.count[order].tolist() == [271, 311, 1039, 3124, 27816]
    widths = (by_size.risk_bound - by_size.fit.risks)[order]
    np.testing.assert_allclose(widths[:4], [0.140, 0.132, 0.058, 0.029], rtol=0.03)
    np.testing.assert_allclose(
        (equal.risk_bound - equal.fit.risks)[order], [0.276, 0.360, 0.130, 0.038, 0.019], rtol=0.03
    )
    local_bounds, holding_out_a_fifth = [4.76, 4.51, 2.49, 1.48, 0.52], [0.399, 0.354, 0.127, 0.049]
    np.testing.assert_array_less(widths, 0.06 * np.array(local_bounds))
    np.testing.assert_array_less(widths[:4], holding_out_a_fifth)


def test_each_candidate_is_the_bound_of_its_anchor_on_the_rows_that_it_never_saw(adult):
    x, y, group_ids = adult
    bounds, design = on_adult(*adult, np.ones(5)), np.column_stack([x, np.ones(len(x))])
    np.testing.assert_array_equal(np.bincount(group_ids[bounds.held_out]), (bounds.count + 1) // 2)
    for group in range(5):
        own = group_ids == group
        cases = [(bounds.anchors[group], own), (bounds.anchors[-1], own & bounds.held_out)]
        exact = [formula("logistic", bounds.fit.params, a, design[r], y[r], 7**0.5, 0.025) for a, r in cases]
        risk = bounds.fit.risks[group]
        np.testing.assert_allclose(bounds.candidates[group] - risk, exact - risk, rtol=0.01)
        nearer = cases[np.argmin(exact)][0]
        assert bounds.distance[group] == pytest.approx(np.linalg.norm(bounds.fit.params - nearer), rel=1e-5)


def on_three_classes(x, y, group_ids, malfare=None, seed=0, **options):
    malfare = malfare or fair.egalitarian()
    return jax.device_get(
        fair.anchored_bounds(
            jax.random.key(seed), CLASSES["softmax"], malfare, x, y, group_ids, 3, **{"delta": 0.2} | options
        )
    )


X, Y = (column[:ROWS] for column in population("softmax")[:2])
IDS = np.repeat([0, 1, 2], [200, 70, 30])


@pytest.mark.parametrize("malfare", [fair.egalitarian(), fair.utilitarian([20, 7, 3])])
def test_an_anchor_stays_exactly_the_same_whatever_its_certifying_rows_hold(malfare):
    before = on_three_classes(X, Y, IDS, malfare)
    for anchor, certifying in enumerate([IDS == 0, IDS == 1, IDS == 2, before.held_out]):
        x, y = np.where(certifying[:, None], abs(X) / 2, X), np.where(certifying, 0, Y)
        after = on_three_classes(x, y, IDS, malfare)
        np.testing.assert_array_equal(after.anchors[anchor], before.anchors[anchor])
        assert not np.allclose(after.fit.params, before.fit.params, atol=1e-2)


def test_the_bounds_of_an_overfitted_fit_hold_where_its_training_risks_do_not():
    (x, y, _), rng, misses = population("softmax"), np.random.default_rng(2), np.zeros((2, 3))
    for seed, rows in enumerate(rng.integers(len(y), size=(40, ROWS))):
        bounds = on_three_classes(x[rows], y[rows], IDS, seed=seed)
        misses += (
            np.array([bounds.risk_bound, bounds.fit.risks])
            < risk_and_gradient("softmax", bounds.fit.params, x, y)[0]
        )
    assert misses[0].max() <= 0.2 * 40
    assert misses[1].min() == 40


def test_a_softmax_fit_and_its_anchors_reach_the_least_malfare():
    weights = np.array([1.0, 2, 3])
    bounds = on_three_classes(X, Y, IDS, fair.utilitarian(weights))

    def least(used):
        parts = [(w, X[rows], Y[rows]) for j, w in enumerate(weights) if (rows := used & (j == IDS)).any()]

        def on_the_sphere(direction):
            length = np.linalg.norm(direction)
            params = 6 * direction.reshape(-1, 3) / length
            terms = [[w * a for a in risk_and_gradient("softmax", params, x, y)] for w, x, y in parts]
            value, gradient = map(sum, zip(*terms, strict=True))
            return value, (gradient - params * np.sum(gradient * params) / 36).ravel() * 6 / length

        found = optimize.minimize(
            on_the_sphere, np.ones(3 * FEATURES), jac=True, method="L-BFGS-B", tol=1e-13
        )
        return found.fun / weights.sum(), 6 * found.x.reshape(-1, 3) / np.linalg.norm(found.x)

    value, params = least(IDS >= 0)
    assert bounds.fit.converged
    assert -1e-6 < bounds.fit.malfare - value <= bounds.fit.gap < 1e-4
    np.testing.assert_allclose(bounds.fit.params, params, atol=1e-3)
    np.testing.assert_allclose(bounds.anchors[1], least(IDS != 1)[1], atol=1e-3)
    np.testing.assert_allclose(bounds.anchors[-1], least(~bounds.held_out)[1], atol=1e-3)
    losses = CLASSES["softmax"].losses(bounds.fit.params, X, Y)
    np.testing.assert_allclose(np.bincount(IDS, losses) / bounds.count, bounds.fit.risks, rtol=1e-5)


def test_a_lone_group_a_lone_row_and_an_empty_group():
    alone = on_three_classes(X, Y, np.where(IDS == 2, -1, 0))
    assert np.isnan(alone.risk_bound).tolist() == np.isnan(alone.distance).tolist() == [False, True, True]
    assert not alone.anchors[0].any()
    assert not alone.held_out[IDS == 2].any()
    lone_row = on_three_classes(X, Y, np.minimum(np.arange(ROWS), 1))
    exact = formula("softmax", lone_row.fit.params, lone_row.anchors[0], X[:1], Y[:1], 1, 0.1)
    assert lone_row.candidates[0, 0] == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: on_three_classes(1.0001 * X, Y, IDS), r"x \(first at row 0\): is longer than the declared"),
        (lambda: on_three_classes(X, Y + 1, IDS), "y .* must be a whole number from 0 to 2"),
        (lambda: on_three_classes(X, Y / 2, IDS), "y .* must be a whole number from 0 to 2"),
        (lambda: on_three_classes(X, Y, IDS, delta=1), "delta: must lie strictly between"),
        (lambda: on_three_classes(X, Y, IDS, fit=np.zeros(3)), "fit: must be a Fit"),
        (
            lambda: fair.LinearClass(fair.Box(1), "softmax"),
            "num_classes: must be a whole number of at least 2",
        ),
        (lambda: fair.LinearClass(fair.Box(1), num_classes=3), "num_classes: applies only to softmax"),
        (lambda: fair.LinearClass(fair.Box(1), row_norm_bound=0), "row_norm_bound: must be positive"),
        (
            lambda: fair.anchored_risk_bound(CLASSES["softmax"], X[:3].T, X[:3], X, Y, delta=0.1),
            r"anchor: must have shape \[120, 3\]",
        ),
        (
            lambda: fair.anchored_risk_bound(CLASSES["squared"], X[0] * np.nan, X[0], X, Y / 2, delta=0.1),
            "params: must be finite",
        ),
        (
            lambda: fair.rademacher_averages(jax.random.key(0), CLASSES["softmax"], X, IDS, 3),
            "hypotheses: has softmax loss",
        ),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
