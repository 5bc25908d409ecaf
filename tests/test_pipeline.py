"""Every metric gives one audit, or a named refusal, whichever way its rows come."""

import json
from dataclasses import dataclass
from functools import partial

import duckdb
import jax
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as sklearn_metrics

import jbop
from jbop import metrics, stats
from jbop.metrics.names import BUILT_IN

ROWS, GROUPS, BATCHES = 1200, 4, 3


@dataclass(frozen=True)
class Huber(metrics.MeanLoss):
    """A user's own loss, which the package knows nothing of."""

    delta: float

    def cost(self, y, prediction):
        distance = abs(prediction - y)
        inner = distance.clip(max=self.delta)
        return inner * (distance - inner / 2)


@dataclass(frozen=True)
class FBeta(metrics.RatioOfDecisions):
    beta: float

    def ratios(self, y, decision):
        return [((1 + self.beta**2) * y * decision, self.beta**2 * y + decision)]


@dataclass(frozen=True)
class Profit(metrics.MeanOfDecisions):
    price: float

    def value(self, y, decision):
        return decision * (self.price * y - 1)


PARAMETERS = {"pinball": {"q": 0.9}, "tweedie": {"power": 1.5}, "net_benefit": {"threshold": 0.3}}
OWN = [Huber(0.5), FBeta(2.0, threshold=0.4), Profit(3.0)]
EVERY = [*(kind(**PARAMETERS.get(name, {})) for name, kind in BUILT_IN.items()), *OWN]


def rows_for(metric):
    """Group 0 is too small for an asymptotic bound, and group 1 is harmed."""
    rng = np.random.default_rng(0)
    ids = rng.choice(GROUPS, ROWS, p=[0.015, 0.2, 0.3, 0.485])
    signal = rng.normal(size=ROWS)
    noise = rng.normal(size=(2, ROWS))
    scores = 0.6 * signal + 0.8 * noise[0], np.where(ids == 1, noise[1], 1.5 * signal + 0.2 * noise[1])
    if metric.reads is metrics.Reads.NUMBERS:
        y = rng.poisson(np.exp(signal)).astype(float)
        generic, personalized = np.exp(0.6 * np.array(scores))
    else:
        y = (rng.logistic(size=ROWS) < 2 * signal).astype(int)
        generic, personalized = 1 / (1 + np.exp(-np.array(scores)))
    return y, generic, personalized, ids, rng.lognormal(0, 0.4, ROWS)


def in_memory(metric, *rows):
    return jbop.audit(*rows[:4], metric=metric, weights=rows[4])


def in_chunks(metric, *rows):
    given = [column for column in rows if column is not None]
    return jbop.audit_chunks(
        zip(*(np.split(column, BATCHES) for column in given), strict=True), metric=metric
    )


def in_a_table(engine, metric, y, generic, personalized, ids, weights):
    frame = pl.DataFrame({"y": y, "a": generic, "b": personalized, "group": ids, "w": weights})
    table = frame.lazy() if engine == "polars" else duckdb.from_arrow(frame.to_arrow())
    columns = {"label": "y", "generic": "a", "personalized": "b", "groups": "group"}
    return jbop.audit_table(table, **columns, weights=None if weights is None else "w", metric=metric)


@partial(jax.jit, static_argnums=0)
def scanned(metric, *rows):
    def add(state, batch):
        return stats.merge(state, stats.summarize(*batch[:4], GROUPS, metric=metric, weights=batch[4])), None

    batches = jax.tree.map(lambda column: column.reshape(BATCHES, -1), rows)
    return jax.lax.scan(add, stats.empty_summary(GROUPS, metric=metric), batches)[0]


def in_a_scan(metric, y, generic, personalized, ids, weights):
    # Constant weights are the same as none, and share the weighted program.
    weights = np.full(ROWS, 3.0) if weights is None else weights
    return jbop.audit_summary(scanned(metric, y, generic, personalized, ids, weights))


@partial(jax.jit, static_argnums=0)
def jitted(metric, y, generic, personalized, ids, weights):
    return stats.audit_predictions(y, generic, personalized, ids, GROUPS, metric=metric, weights=weights)


def under_jit(metric, y, generic, personalized, ids, weights):
    return jitted(metric, y, generic, personalized, ids, np.full(ROWS, 3.0) if weights is None else weights)


PATHS = {
    "chunks": (in_chunks, 1e-9),
    "duckdb": (partial(in_a_table, "duckdb"), 1e-9),
    "polars": (partial(in_a_table, "polars"), 1e-9),
    "scan": (in_a_scan, 2e-4),
    "jit": (under_jit, 2e-3),
}


def refusal(metric, path):
    if isinstance(metric, metrics.Auc) and path != "jit":
        return "needs all rows at once"
    if isinstance(metric, Huber) and path in ("duckdb", "polars"):
        return "is computed in Python"
    return None


def figures(audit):
    """The verdicts, and the numbers that both kinds of result have."""
    if isinstance(audit, stats.DeviceAudit):
        verdicts = [
            stats.VERDICTS[audit.verdict],
            *(stats.GROUP_VERDICTS[i] for i in audit.group_verdict.tolist()),
        ]
        by_group = [audit.count, audit.bop, audit.low, audit.high, audit.p_value]
        return verdicts, np.r_[np.ravel(by_group), audit.gamma, audit.gamma_low, audit.gamma_high]
    by_group = [[getattr(g, name) for g in audit.groups] for name in ("n", "bop", "low", "high", "p_value")]
    verdicts = [audit.verdict, *(group.verdict for group in audit.groups)]
    return verdicts, np.r_[np.ravel(by_group), audit.gamma.estimate, audit.gamma.low, audit.gamma.high]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("metric", EVERY, ids=lambda metric: type(metric).__name__)
def test_every_path_gives_the_same_audit_or_a_named_refusal(metric, path):
    run, tolerance = PATHS[path]
    *rows, unequal = rows_for(metric)
    if words := refusal(metric, path):
        with pytest.raises(jbop.InputError, match=words):
            run(metric, *rows, None)
        return
    for weights in (None, unequal):
        expected = in_memory(metric, *rows, weights)
        found = run(metric, *rows, weights)
        assert figures(found)[0] == figures(expected)[0]
        assert np.isfinite(expected.groups[3].low)
        assert_allclose(figures(found)[1], figures(expected)[1], rtol=tolerance, atol=tolerance / 10)
        if path != "jit":
            assert found.summary == expected.summary
            assert found.settings == expected.settings


ORACLES = [
    (metrics.Pinball(0.9), partial(sklearn_metrics.mean_pinball_loss, alpha=0.9)),
    *(
        (metrics.Tweedie(p), partial(sklearn_metrics.mean_tweedie_deviance, power=p))
        for p in (-1, 0, 1, 1.5, 2, 3)
    ),
    (FBeta(2.0), lambda y, p: sklearn_metrics.fbeta_score(y, p >= 0.5, beta=2)),
]


@pytest.mark.parametrize(("metric", "oracle"), ORACLES, ids=[repr(metric) for metric, _ in ORACLES])
def test_figures_equal_those_of_scikit_learn(metric, oracle):
    y, generic, personalized, ids, _ = rows_for(metric)
    y = y + {-1: -1, 2: 0.5, 3: 0.5}.get(getattr(metric, "power", None), 0)
    rows = y, generic, personalized, ids, None
    for audit in (in_memory(metric, *rows), in_a_table("duckdb", metric, *rows)):
        expected = [oracle(y[ids == group], personalized[ids == group]) for group in range(GROUPS)]
        assert_allclose([group.personalized for group in audit.groups], expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("power", "column", "value", "words"),
    [(1.5, 0, -1.0, "0 or more"), (2, 0, 0.0, "above 0"), (1, 2, 0.0, "above 0")],
)
def test_a_value_that_tweedie_cannot_score_is_named_on_every_path(power, column, value, words):
    metric = metrics.Tweedie(power)
    rows = [*rows_for(metric)[:4], None]
    rows[0] += 1
    rows[column][7] = value
    argument = ["(y|label)", "generic", "personalized"][column]
    eager = lambda metric, *rows: stats.summarize(*rows[:4], GROUPS, loss=metric)  # noqa: E731
    for run in (in_memory, partial(in_a_table, "duckdb"), eager):
        with pytest.raises(jbop.InputError, match=f"{argument}.*{words} for the Tweedie deviance"):
            run(metric, *rows)


@pytest.mark.parametrize("metric", [metrics.Pinball(0.9), metrics.Tweedie(1.5), *OWN], ids=repr)
def test_results_are_stored_and_read_back(metric):
    rows = rows_for(metric)[:4]
    audit = jbop.audit(*rows, metric=metric)
    blend = jbop.safe_blend(*rows, metric=metric)
    gate = jbop.gate(*rows[:2], {"new": rows[2]}, rows[3], metrics=[metric])
    for result in (audit, blend, gate):
        stored = type(result).from_dict(json.loads(json.dumps(result.to_dict())))
        assert stored.to_dict() == result.to_dict()
        assert "<table" in stored.to_html()
    if metric not in OWN:
        assert jbop.Audit.from_dict(audit.to_dict()).options.measured.metric == metric
    if isinstance(metric, metrics.MeanLoss):
        saved = jbop.PartialAudit.from_json(jbop.partial_audit([rows], loss=metric).to_json())
        assert saved.audit().to_dict() == audit.to_dict()
        assert jbop.plan(audit, epsilon=0.05).groups[3].n_needed > 30
    else:
        with pytest.raises(jbop.InputError, match="a file cannot hold the code"):
            jbop.partial_audit([rows], metric=metric).to_json()


def test_a_saved_monitor_of_ones_own_metric_goes_on_once_it_is_given_again():
    metric = Profit(3.0, threshold=0.3)
    first, second = zip(*(np.split(column, 2) for column in rows_for(metric)[:4]), strict=True)
    monitor = jbop.Monitor(metric=metric, num_groups=GROUPS).update(*first)
    assert jbop.Monitor.from_dict(monitor.to_dict(), loss=metric).update(*second) == monitor.update(*second)
    with pytest.raises(jbop.InputError, match="does not hold its loss"):
        jbop.Monitor.from_dict(monitor.to_dict()).update(*second)
    with pytest.raises(jbop.InputError, match="is not the one"):
        jbop.Monitor.from_dict(monitor.to_dict(), loss=Profit(4.0))


def test_a_name_and_an_object_are_one_metric():
    rows = rows_for(metrics.Pinball(0.9))[:4]
    assert jbop.audit(*rows, loss="pinball(0.9)") == jbop.audit(*rows, loss=metrics.Pinball(0.9))
    rows = rows_for(metrics.Recall())[:4]
    assert jbop.audit(*rows, metric="recall", threshold=0.3) == jbop.audit(
        *rows, metric=metrics.Recall(threshold=0.3)
    )
    gate = jbop.gate(*rows[:2], {"new": rows[2]}, rows[3], metrics=["recall", metrics.Recall(threshold=0.3)])
    assert gate.metrics == ["recall", "recall at 0.3"]
    assert gate.audits["new", "recall at 0.3"].overall.generic > gate.audits["new", "recall"].overall.generic


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"loss": "pinball"}, "needs a number for its parameter"),
        ({"loss": "pinball(power=0.5)"}, "needs a number for its parameter"),
        ({"loss": "pinball(1.5)"}, "between 0 and 1"),
        ({"loss": "tweedie(0.5)"}, "at most 0 or at least 1"),
        ({"loss": "brier(2)"}, "has no parameter"),
        ({"loss": metrics.Brier}, "not its class"),
        ({"metric": metrics.Recall(threshold=0.3), "threshold": 0.4}, "give it in one place"),
    ],
)
def test_a_metric_that_cannot_be_made_is_refused(options, words):
    with pytest.raises(jbop.InputError, match=words):
        jbop.audit([1], [0.5], [0.5], ["a"], **options)


def test_the_hosts_bounds_compile_nothing():
    """Counted decisions need no device either, so the whole audit runs where JAX cannot compile."""
    metric = FBeta(0.5)
    compiled = []

    def listen(event, duration, **_):
        compiled.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        in_memory(metric, *rows_for(metric))
        assert compiled == []
        jax.jit(lambda x: x + 1)(1.0)
        assert compiled
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
