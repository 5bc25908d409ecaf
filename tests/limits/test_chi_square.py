import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats

from jbop import InputError, limits
from jbop.limits import Empirical, FromLogMGF, Gamma, Gaussian, Laplace, Ternary, error_bound, tv_bound
from tests.limits.cases import (
    FAMILIES,
    REFERENCE,
    assert_gradients_match_differences,
    gamma_log_mgf,
    jit_once,
)


def brute_tv(log_rho, sizes):
    chi2 = 1 / np.sum(1 / np.expm1(np.multiply(log_rho, sizes)))
    return np.sqrt(chi2) / 2 if chi2 <= 1 else chi2 / (1 + chi2)


def tilted(values, epsilon):
    """The probabilities that lower the mean of equally likely `values` by `epsilon`."""
    centred = values - values.mean()
    theta = optimize.brentq(lambda t: special.softmax(t * centred) @ centred + epsilon, -1e3, 0, xtol=1e-18)
    return special.softmax(theta * centred)


def test_reference_values():
    for case in REFERENCE["tv_bound"]:
        arguments = getattr(limits, case["family"])(**case["params"]), case["epsilon"], case["group_sizes"]
        assert tv_bound(*arguments) == pytest.approx(case["tv"], rel=1e-4)
        if len(case["group_sizes"]) == 4:  # These include errors down to 6e-9, which `1 − tv` would lose.
            assert error_bound(*arguments) == pytest.approx(1 - case["tv"], rel=1e-4, abs=0)


def test_equal_groups_in_every_spelling():
    expected = error_bound(Gaussian(0.5), 0.02, [284] * 4)
    assert error_bound(Gaussian(0.5), 0.02, 284, 4) == pytest.approx(expected)
    assert error_bound(Gaussian([0.5] * 4), 0.02, 284, 4) == pytest.approx(expected)
    assert error_bound(Gaussian(0.5), 0.02, 10**10, 2**40) == 0


def test_parameters_by_group():
    sigma, sizes = np.array([0.3, 0.5, 2.0]), [40, 300, 2000]
    expected = pytest.approx(brute_tv((0.05 / sigma) ** 2, sizes), rel=1e-5)
    assert tv_bound(Gaussian(sigma), 0.05, sizes) == expected
    assert tv_bound(FromLogMGF(lambda theta: (sigma * theta) ** 2 / 2), 0.05, sizes) == expected


def test_log_mgf_matches_the_closed_form_at_any_epsilon():
    # Tilting a Gamma lowers its scale. This K has a nonzero mean and a log that rounds near θ = 0.
    epsilon = np.geomspace(1e-6, 0.89, 40)
    log_rho = -3 * np.log1p(-((epsilon / 0.9) ** 2))
    got = jax.vmap(lambda e, m: tv_bound(gamma_log_mgf(3.0, 0.3), e, m, 4))(epsilon, 1 / log_rho)
    np.testing.assert_allclose(got, brute_tv(1.0, np.ones(4)), rtol=1e-4)


def test_log_mgf_with_a_pole():
    # At ε = 0.1 twice the tilt is inside Laplace's pole. At ε = 5 it is not, and χ² is infinite.
    laplace = FromLogMGF(lambda theta: -jnp.log1p(-(theta**2)))
    f = jit_once(jax.value_and_grad(lambda epsilon: tv_bound(laplace, epsilon, 50, 4)))
    theta = (1 - np.sqrt(1.01)) / 0.1
    log_rho = 2 * np.log1p(-(theta**2)) - np.log1p(-4 * theta**2)
    assert f(0.1)[0] == pytest.approx(brute_tv(log_rho, [50] * 4), rel=1e-4)
    assert f(5.0) == (1, 0)


def test_empirical_matches_brute_force():
    rng = np.random.default_rng(0)
    outlier = np.arange(200) == 0
    for values in (1000 + rng.normal(size=200), rng.lognormal(size=200), rng.normal(size=200) - 50 * outlier):
        values = values.astype(np.float32)
        for share in (1e-6, 1e-3, 0.1, 0.8):
            epsilon = share * float(values.mean() - values.min())
            log_rho = np.log1p(np.mean((200 * tilted(values.astype(float), epsilon) - 1) ** 2))
            got = tv_bound(Empirical(values), epsilon, 1 / log_rho, 4)
            assert got == pytest.approx(brute_tv(1.0, np.ones(4)), rel=1e-4)


def test_empirical_groups_padded_by_weights():
    groups = [np.array([-1.0, 0.0, 2.0]), np.array([-0.5, 1.0, 1.0])]
    family = Empirical([groups[0], [-0.5, 1.0, -99.0]], weights=[[1, 1, 1], [1, 2, 0]])
    log_rho = [np.log(3 * np.sum(tilted(values, 0.1) ** 2)) for values in groups]
    assert tv_bound(family, 0.1, [30, 50]) == pytest.approx(brute_tv(log_rho, [30, 50]), rel=1e-4)


SAMPLE = np.array(FAMILIES["empirical"][1])
WORLDS = {  # each family's row without and with a loss of 0.1, written independently
    "gaussian": (stats.norm(0, 0.5), stats.norm(-0.1, 0.5)),
    "laplace": (stats.laplace(0, 0.5 / 2**0.5), stats.laplace(-0.1, 0.5 / 2**0.5)),
    "ternary": [stats.rv_discrete(values=([-1, 0, 1], p)) for p in ([0.15, 0.7, 0.15], [0.2, 0.7, 0.1])],
    "gamma": (stats.gamma(3, scale=0.3), stats.gamma(3, scale=0.8 / 3)),
    "log_mgf": (stats.gamma(3, scale=0.3), stats.gamma(3, scale=0.8 / 3)),
    "empirical": [stats.rv_discrete(values=(range(5), p)) for p in ([0.2] * 5, tilted(SAMPLE, 0.1))],
}


@pytest.mark.parametrize("name", FAMILIES)
def test_no_bound_exceeds_the_likelihood_ratio_tests_error(name):
    build, parameters = FAMILIES[name]
    family, (same, lowered) = build(parameters), WORLDS[name]
    rng, draws, rows = np.random.default_rng(1), 3000, 90

    def log_ratios(world, shape):
        x = world.rvs(size=shape, random_state=rng)
        if not hasattr(world, "pk"):
            return lowered.logpdf(x) - same.logpdf(x)
        return np.log(lowered.pk / same.pk)[np.searchsorted(world.xk, x)]

    under_same, under_loss = log_ratios(same, (3, draws, rows)), log_ratios(lowered, (3, draws, rows))
    log_rho = np.log(np.exp(under_loss).mean())
    for sizes in ([3, 5, 8], [15, 20, 40], [60, 70, 90]):
        prior = special.softmax(-np.log(np.expm1(log_rho * np.array(sizes))))
        kept = np.arange(rows) < np.reshape(sizes, (3, 1, 1))
        null, loss = (under_same * kept).sum(-1), (under_loss * kept).sum(-1)
        mixture = np.where(np.arange(3)[:, None] == rng.choice(3, draws, p=prior), loss, null)
        best = np.mean(prior @ np.exp(null) > 1) + np.mean(prior @ np.exp(mixture) <= 1)
        assert best - 0.5 < error_bound(family, 0.1, sizes) < best + 3 * np.sqrt(0.5 / draws)


@pytest.mark.parametrize("name", FAMILIES)
def test_gradients(name, x64):
    build, parameters = FAMILIES[name]

    def on_both_branches(x):
        return jax.vmap(lambda k: error_bound(build(x[3:]), x[0], k * x[1:3]))(jnp.array([1.0, 9.0])).sum()

    assert_gradients_match_differences(on_both_branches, [0.05, 40.5, 70.0, *parameters])


@pytest.mark.parametrize("name", FAMILIES)
def test_finite_over_the_whole_range(name):
    build, parameters = FAMILIES[name]
    most = {"gaussian": 5.0, "laplace": 5.0, "ternary": 0.3, "empirical": 1.0}.get(name, 0.89)
    grid = np.meshgrid(np.geomspace(1e-6, most, 15), np.geomspace(1, 1e10, 6), [1.0, 3, 2**10, 2**30])
    f = jax.value_and_grad(lambda p, *rest: error_bound(build(p), *rest), (0, 1, 2, 3))
    value, gradients = jit_once(jax.vmap(f, (None, 0, 0, 0)))(np.array(parameters), *map(np.ravel, grid))
    assert value.dtype == jnp.float32
    assert np.all((value >= 0) & (value <= 1))
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    assert np.all(gradients[1] <= 0)


@pytest.mark.parametrize("sizes", [600, [600] * 4])
def test_second_derivatives_hold_at_small_errors_in_float32(sizes):
    epsilon = np.array([0.2, 0.23, 0.25])  # Below an error of 1e-19, float32 derivatives are 0.
    curvature = jax.grad(jax.grad(lambda epsilon: error_bound(Gaussian(1.0), epsilon, sizes, 4)))
    # Here the error is 4·exp(−600·ε²).
    expected = 4 * np.exp(-600 * epsilon**2) * ((1200 * epsilon) ** 2 - 1200)
    np.testing.assert_allclose(jit_once(jax.vmap(curvature))(epsilon), expected, rtol=1e-4)


def test_no_information_is_a_coin_flip():
    assert error_bound(Gaussian(0.5), 0.0, [40, 300, 2000]) == 1
    assert error_bound(Gaussian(0.5), 0.1, [0, 300, 2000]) == 1


def test_a_family_is_a_pytree():
    gradient = jit_once(jax.grad(tv_bound))(Gaussian(0.5), 0.02, 284, 4)
    assert isinstance(gradient, Gaussian)
    assert gradient.sigma < 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Gaussian(0.0), "sigma: must be positive"),
        (lambda: Laplace([1.0, np.nan]), "sigma: must be positive and finite, not nan"),
        (lambda: Gaussian("1"), "sigma: must be real numbers"),
        (lambda: Ternary(1.5), "disagreement: must be above 0 and at most 1"),
        (lambda: Empirical([1.0]), "at least two rows"),
        (lambda: Empirical([1.0, np.inf]), "benefits: must be finite"),
        (lambda: FromLogMGF(1.0), "fn: must be a function"),
        (lambda: error_bound(Ternary(0.2), 0.3, 10, 4), "at most the disagreement rate"),
        (lambda: error_bound(Gamma(3, 0.3), 0.9, 10, 4), "below shape × scale"),
        (lambda: error_bound(Empirical([0.0, 1.0]), 0.5, 10, 4), "below the mean benefit minus"),
        (lambda: error_bound(gamma_log_mgf(3.0, 0.3), 1.0, 10, 4), "no tilt lowers"),
        (lambda: error_bound(Gaussian(1.0), -0.1, 10, 4), "epsilon: must be finite and at least 0"),
        (lambda: error_bound(Gaussian(1.0), [0.1, 0.2], 10, 4), "use jax.vmap"),
        (lambda: error_bound(Gaussian(1.0), 0.1, [10, -1]), "group_sizes: must be finite"),
        (lambda: error_bound(Gaussian(1.0), 0.1, []), "at least one group"),
        (lambda: error_bound(Gaussian(1.0), 0.1, 10, 0), "num_groups"),
        (lambda: error_bound(Gaussian(1.0), 0.1, [10, 20], 4), "num_groups: must be omitted or 2"),
        (lambda: error_bound(Gaussian([1.0, 2.0]), 0.1, [10, 20, 30]), "parameters for 2"),
        (lambda: error_bound(1.0, 0.1, 10, 4), "must be a family"),
        (lambda: limits.exact_error_bound(Laplace(1.0), 0.1, 10, 4), "needs Gaussian"),
        (lambda: limits.exact_error_bound(Gaussian(1.0), 0.1, np.ones(5000)), "takes 4,096"),
        (lambda: jax.jit(lambda m: error_bound(Ternary(0.2), 0.3, m))(1.0), "disagreement rate"),
    ],
)
def test_concrete_arguments_outside_the_domain_raise(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_traced_arguments_outside_the_domain_give_nan():
    def all_bounds(x):
        gaussian = Gaussian(-x), 0.1, 10.0, 4
        return jnp.stack(
            [
                error_bound(*gaussian),
                limits.exact_error_bound(*gaussian),
                limits.achievable_error(*gaussian),
                tv_bound(Laplace(0 * x), 0.1, 10.0, 4),
                error_bound(Ternary(0.2), x, 10.0, 4),
                error_bound(Gamma(1.0, 0.2), x, 10.0, 4),
                error_bound(Empirical([0.0, 0.1]), x, 10.0, 4),
                error_bound(Gaussian(1.0), 0.1, -x, 4),
            ]
        )

    assert np.isnan(jit_once(lambda x: jax.jvp(all_bounds, (x,), (x,)))(0.3)).all()


def test_a_large_offset_does_not_round_away_a_samples_spread():
    near, far = (limits.Empirical(offset + np.array([-0.7, 0.0, 0.7])) for offset in (0, 1e7))
    assert limits.error_bound(far, 0.1, 50) == pytest.approx(
        float(limits.error_bound(near, 0.1, 50)), rel=1e-5
    )
