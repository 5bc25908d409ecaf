"""Lower for GPUs and TPUs, and record which functions really ran."""

import cProfile
import inspect
import re

import jax
import jax.numpy as jnp

from jbop import fair, limits, losses, stats
from jbop.limits import published
from tests.tracing import traced_anew

GROUPS = 3
KEY = jax.random.key(0)


def mesh():
    return jax.make_mesh((2, 2), ("hosts", "chips"), (jax.sharding.AxisType.Auto,) * 2)


def moments(x, ids):
    return stats.group_moments(x, ids, GROUPS)


def of_each_shape(loss):
    return lambda x, ids: (loss(ids, x), loss(ids, jnp.stack([x, x, x], 1)))


def first_update(objective, *rows):
    return objective.update(objective.init(), *rows)


def local_bound_from_signs(x, ids):
    signs, hypotheses = jnp.sign(x[None, :20]), fair.LinearClass(fair.L2Ball(1.0))
    rows = x[:20, None], ids[:20] % 2, ids[:20]
    return fair.bounds_from_signs(signs, hypotheses, fair.egalitarian(), *rows, GROUPS, delta=0.1).local_bound


# Each is called with `[rows]` floats and `[rows]` integers.
CALLS = {
    losses.absolute: losses.absolute,
    losses.squared: losses.squared,
    losses.brier: of_each_shape(losses.brier),
    losses.log: of_each_shape(losses.log),
    losses.zero_one: of_each_shape(losses.zero_one),
    losses.benefit_extremes: lambda x, _: losses.benefit_extremes(losses.log, x, 1 - x),
    stats.anytime_bounds: lambda x, ids: stats.anytime_bounds(moments(x, ids), 0.025, worst=-1, best=1),
    stats.gaffke_bounds: lambda x, ids: stats.gaffke_bounds(x[:5], ids[:5], 0.025, worst=-1, best=1),
    stats.bernstein_bounds: lambda x, ids: stats.bernstein_bounds(moments(x, ids), 0.025, worst=-1, best=1),
    stats.guarded_bounds: lambda x, ids: stats.guarded_bounds(moments(x, ids), 0.025, worst=-1, best=1),
    stats.t_bounds: lambda x, ids: stats.t_bounds(moments(x, ids), 0.025),
    stats.bootstrap_means: lambda x, ids: stats.bootstrap_means(KEY, x, ids, GROUPS, 8),
    stats.empty_moments: lambda *_: stats.empty_moments(GROUPS),
    stats.group_moments: lambda x, ids: stats.group_moments(x, ids, 1000, weights=x),
    stats.merge: lambda x, ids: stats.merge(moments(x, ids), moments(-x, ids)),
    stats.individual_bop: stats.individual_bop,
    stats.overall_bop: stats.overall_bop,
    stats.group_bop: lambda x, ids: stats.group_bop(x, -x, ids, GROUPS),
    stats.min_group_bop: lambda x, ids: stats.min_group_bop(x, -x, ids, GROUPS, temperature=0.1),
    stats.audit: lambda x, ids: stats.audit(x, -x, ids, GROUPS, weights=x),
    stats.audit_predictions: lambda x, ids: stats.audit_predictions(ids, x, -x, ids, GROUPS, metric="auc"),
    stats.empty_summary: lambda *_: stats.empty_summary(GROUPS, metric="f1"),
    stats.summarize: lambda x, ids: stats.summarize(ids, x, -x, ids, GROUPS, loss="log", logits=True),
    stats.audit_summary: lambda x, ids: stats.audit_summary(
        stats.summarize(ids, x, x, ids, GROUPS, metric="f1")
    ),
    stats.audit_moments: lambda x, ids: stats.audit_moments(moments(x, ids), loss_range=(0, 1)),
    stats.group_extremes: lambda x, ids: stats.group_extremes(x, ids, GROUPS),
    stats.safe_blend: lambda x, ids: stats.safe_blend(ids, x, 1 - x, ids, GROUPS, loss=losses.log).predict(
        x, x, ids
    ),
    stats.threshold_test: lambda x, _: stats.threshold_test(x[0], 0.1),
    stats.no_harm_penalty: jax.value_and_grad(
        lambda x, ids: stats.no_harm_penalty(x, -x, ids, GROUPS, temperature=0.1, standard_errors=2.0)
    ),
    stats.tracked_no_harm: lambda x, ids: first_update(stats.tracked_no_harm(x[:GROUPS]), x, -x, ids),
    stats.sharded_group_moments: lambda x, ids: stats.sharded_group_moments(x, ids, GROUPS, mesh=mesh()),
    stats.sharded_bootstrap_means: lambda x, ids: stats.sharded_bootstrap_means(
        KEY, x, ids, GROUPS, 8, mesh=mesh()
    ),
    limits.error_bound: lambda x, _: limits.error_bound(limits.Gaussian(x[0]), x[1], 100, GROUPS),
    published.categorical: lambda x, _: published.categorical(x[0], 100, GROUPS),
    published.gaussian: lambda x, _: published.gaussian(x[0], x[1], 100, GROUPS),
    published.laplace: lambda x, _: published.laplace(x[0], x[1], 100),
    published.max_attributes_categorical: lambda x, _: published.max_attributes_categorical(x[0], 100),
    published.max_attributes_laplace: lambda x, _: published.max_attributes_laplace(x[0], x[1], 100),
    fair.egalitarian: lambda x, _: fair.egalitarian()(x[:GROUPS]),
    fair.utilitarian: lambda x, _: fair.utilitarian(x[:GROUPS])(x[-GROUPS:]),
    fair.tracked_malfare: lambda x, ids: first_update(
        fair.tracked_malfare(fair.PowerMean(x[0]), GROUPS), x, ids
    ),
    fair.bounds_from_signs: local_bound_from_signs,
    fair.localization_experiment: lambda *_: fair.localization_experiment(KEY, fair.egalitarian(), [20]),
}


def lower(function, *arguments):
    """The export, and the code of every Python function that was called on the way."""
    # A function that is already traced would not be called.
    with traced_anew(), cProfile.Profile() as profile:
        exported = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments)
    return exported, {entry.code for entry in profile.getstats()}


def assert_is_light(function, *arguments):
    program = jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments).mlir_module()
    assert not {"while", "case", "if"} & set(re.findall(r"stablehlo\.(\w+)", program))
    assert 20 < len(re.findall(r"^\s*%\S+ = ", program, re.MULTILINE)) < 400


def abstract_rows(rows):
    return [jax.ShapeDtypeStruct((rows,), kind) for kind in ("float32", "int32", "float32")]


def code_of(function):
    return inspect.unwrap(function).__code__


def never_lowered(module, called=()):
    """The public functions that are neither in `CALLS` nor among the `called` code."""
    public = {name: getattr(module, name) for name in module.__all__}
    return [
        name
        for name, value in public.items()
        if callable(value)
        and not inspect.isclass(value)
        and value not in CALLS
        and code_of(value) not in called
    ]
