"""Numerically difficult posteriors: a right formula agrees, and a wrong one disagrees."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from bayesverify.comparisons import Cause, compare
from pytensor import wrap_py
from scipy import optimize, special, stats

from .api.examples import build_model, compute_verdict, is_decided_by_draws

ESTIMATORS = ("mmse", "mmae", "map")
DETERMINISTIC_ERROR, SAMPLED_ERROR = 1e-5, 0.15  # of a wrong claim, in sd
POSTERIORS = {}


class Expected(NamedTuple):
    """The true estimates. `sd` scales the error of a wrong claim. The `deterministic` estimators need no draws."""

    sd: dict
    mmse: dict | None = None
    mmae: dict | None = None
    map: dict | None = None
    deterministic: tuple = ESTIMATORS

    def get_claims(self):
        return {estimator: values for estimator in ESTIMATORS if (values := getattr(self, estimator))}


def summarize_distribution(name, distribution, mode):
    mean = {name: distribution.mean()} if np.isfinite(distribution.mean()) else None
    scale = min(np.nan_to_num(distribution.std(), nan=np.inf), np.diff(distribution.ppf([0.25, 0.75]))[0] / 1.349)
    return Expected({name: scale}, mean, {name: distribution.median()}, {name: mode})


def summarize_symmetric(centres, sds, **fields):
    return Expected(sds, centres, centres, centres, **fields)


def register_posterior(define):
    """`define` declares the variables of a model, and returns its `Expected`."""
    POSTERIORS[define.__name__.removeprefix("define_")] = define
    return define


@cache
def build_posterior(name):
    with pm.Model() as model:
        expected = POSTERIORS[name]()
    return model, expected


@register_posterior
def define_mode_on_the_boundary():
    pm.Exponential("x", 1)
    return summarize_distribution("x", stats.expon(), 0)


@register_posterior
def define_unbounded_at_the_upper_end():
    pm.Binomial("k", 4, pm.Beta("p", 0.5, 0.1), observed=4)
    return Expected({"p": 1e-2}, {"p": 4.5 / 4.6}, {"p": stats.beta(4.5, 0.1).median()}, {"p": 1})


@register_posterior
def define_gamma_posterior_with_a_pole():
    pm.Poisson("k", pm.Gamma("rate", 0.05, 0.001), observed=[0, 0, 0])
    return summarize_distribution("rate", stats.gamma(0.05, scale=1 / 3.001), 0)._replace(sd={"rate": 1e-2})


@register_posterior
def define_support_boundary_without_a_transform():
    pm.Uniform("x", 0, pm.Pareto("upper", 3, 1), observed=[0.5, 41.0, 7.0])
    return summarize_distribution("upper", stats.pareto(6, scale=41), 41)


@register_posterior
def define_infinite_variance():
    pm.InverseGamma("v", 1.5, 2)
    return summarize_distribution("v", stats.invgamma(1.5, scale=2), 0.8)


@register_posterior
def define_no_mean():
    pm.Cauchy("x", 3, 2)
    return summarize_distribution("x", stats.cauchy(3, 2), 3)


@register_posterior
def define_separated_modes():
    pm.NormalMixture("x", w=[0.3, 0.7], mu=[-600, 600], sigma=[0.1, 1])
    return Expected({"x": 550}, {"x": 240}, {"x": 600 + stats.norm.ppf(0.2 / 0.7)}, {"x": -600})


@register_posterior
def define_spike_and_slab():
    pm.Normal("y", pm.NormalMixture("x", w=[0.01, 0.99], mu=[1, 0], sigma=[1e-6, 2]), 1, observed=0.5)
    v = np.array([1e-12, 4])
    w = np.array([0.01, 0.99]) * stats.norm.pdf(0.5, [1, 0], np.sqrt(v + 1))
    means = (np.array([1, 0]) + 0.5 * v) / (1 + v)
    return Expected({"x": 0.9}, mmse={"x": w @ means / w.sum()}, map={"x": means[0]})


@register_posterior
def define_separated_modes_in_two_dimensions():
    components = [pm.MvNormal.dist(mean, np.eye(2)) for mean in ([-40, -40], [40, 40])]
    pm.Mixture("x", w=[0.4, 0.6], comp_dists=components)
    median = 40 + stats.norm.ppf(0.1 / 0.6)
    return Expected({"x": 39}, {"x": [8, 8]}, {"x": [median] * 2}, {"x": [40, 40]})


@register_posterior
def define_gaussians_at_extreme_scales():
    scales = np.array([1e-12, 1, 1e12])
    pm.Normal("y", pm.Normal("x", 0, scales), scales, observed=2 * scales)
    return summarize_symmetric({"x": scales}, {"x": scales / np.sqrt(2)})


@register_posterior
def define_gammas_at_extreme_scales():
    rates = np.array([1e12, 1e-12])
    pm.Gamma("x", 3, rates)
    return Expected({"x": 1.6 / rates}, {"x": 3 / rates}, {"x": stats.gamma(3).median() / rates}, {"x": 2 / rates})


@register_posterior
def define_heavy_tails_at_many_scales():
    scales = np.array([1e-12, 1e-4, 1e4, 1e12])
    pm.StudentT("x", 6, mu=3 * scales, sigma=scales)
    return summarize_symmetric({"x": 3 * scales}, {"x": 1.07 * scales})


@register_posterior
def define_coupled_heavy_tails_at_many_scales():
    scales = np.array([1e-12, 1e-4, 1e4, 1e12])
    pm.Potential("coupling", -((pm.StudentT("x", 6, mu=3 * scales, sigma=scales) / scales - 3).sum() ** 2) / 200)
    return summarize_symmetric({"x": 3 * scales}, {"x": 1.07 * scales}, deterministic=("map",))


@register_posterior
def define_large_offset():
    pm.Normal("y", pm.Flat("x"), 2e-3, observed=1e9 + np.array([0, 1, 2, 3]) / 1024)
    return summarize_symmetric({"x": 1e9 + 1.5 / 1024}, {"x": 1.0})  # 1,000 sd: one ulp is 1e-4 sd here


@register_posterior
def define_large_offset_with_heavy_tails():
    pm.StudentT("x", 5, mu=1e9, sigma=1e-3)
    return summarize_symmetric({"x": 1e9}, {"x": 3.0})


@register_posterior
def define_strongly_correlated_regression():
    years = np.arange(2000, 2012.0)
    design, y = np.c_[np.ones(12), years], np.sin(years)
    b = pm.Flat("b", shape=2)
    pm.MvStudentT("y", 5, mu=design @ b, scale=np.eye(12), observed=y)
    return summarize_symmetric({"b": np.linalg.lstsq(design, y)[0]}, {"b": np.array([170, 0.085])})


@register_posterior
def define_lasso():
    y = np.array([3, 0.4, -0.9, -2, 1.5])
    pm.Normal("y", pm.Laplace("x", 0, 1, shape=5), 1, observed=y)
    return Expected({"x": 0.8}, map={"x": np.sign(y) * np.maximum(np.abs(y) - 1, 0)})


@register_posterior
def define_lasso_with_correlated_columns():
    design = np.array([[1, 0.8, 0.1], [0.5, 1, 0.3], [0.2, 0.4, 1], [1, 1, 0]])
    y = design @ [3, 2, 0]
    pm.Normal("y", design @ pm.Laplace("x", 0, 1, shape=3), 1, observed=y)
    active = design[:, :2]
    return Expected({"x": 1}, map={"x": [*np.linalg.solve(active.T @ active, active.T @ y - 1), 0]})


@register_posterior
def define_logistic_regression():
    x, y = np.array([-2, -1, 0.5, 1, 30]), np.array([0, 1, 0, 1, 1])
    pm.Bernoulli("y", logit_p=pm.Normal("b", 0, 3) * x, observed=y)
    return Expected({"b": 0.9}, map={"b": optimize.brentq(lambda b: x @ (y - special.expit(b * x)) - b / 9, 0, 9)})


@register_posterior
def define_unbounded_count():
    pm.Binomial("detected", pm.Poisson("n", 300), 0.25, observed=90)
    return Expected({"n": 15}, {"n": 315}, {"n": 90 + stats.poisson(225).median()}, None)


@register_posterior
def define_independent_binary_variables():
    y = np.linspace(-0.9, 2, 8)
    pm.Normal("y", pm.Bernoulli("on", 0.5, shape=8), 1, observed=y)
    p = special.expit(y - 0.5)
    return Expected({"on": 0.45}, {"on": p}, {"on": np.round(p)}, {"on": np.round(p)})


@register_posterior
def define_discrete_and_continuous():
    k = pm.Categorical("k", [0.2, 0.8])
    pm.Normal("y", pm.Normal("x", pt.as_tensor([-1.0, 3.0])[k], 1), 1, observed=0.0)
    w = np.array([0.2, 0.8]) * stats.norm.pdf(0, [-1, 3], np.sqrt(2))
    w /= w.sum()
    median = optimize.brentq(lambda x: w @ stats.norm.cdf(x, [-0.5, 1.5], np.sqrt(0.5)) - 0.5, -9, 9)
    return Expected({"x": 1.2, "k": 0.5}, {"x": w @ [-0.5, 1.5], "k": w[1]}, {"x": median, "k": 0}, {"x": -0.5, "k": 0})


@register_posterior
def define_change_point():
    counts = np.array([5, 4, 6, 3, 1, 0, 2, 1])
    k = pm.DiscreteUniform("k", 1, 7)
    rates = pm.Exponential("rates", 1, shape=2)
    pm.Poisson("y", pt.where(np.arange(8) < k, rates[0], rates[1]), observed=counts)
    ks = np.arange(1, 8)
    a = 1 + np.array([np.cumsum(counts)[:-1], counts.sum() - np.cumsum(counts)[:-1]])
    b = 1 + np.array([ks, 8 - ks])
    w = special.softmax(np.sum(special.gammaln(a) - a * np.log(b), axis=0))
    return Expected({"k": 0.8, "rates": 0.7}, {"k": w @ ks, "rates": a / b @ w})


@register_posterior
def define_matrix_with_named_dims():
    pm.modelcontext(None).add_coords({"row": ["a", "b"], "column": ["u", "v", "w"]})
    y = pm.Data("values", np.arange(6.0).reshape(2, 3), dims=("row", "column"))
    pm.Normal("y", pm.Normal("x", dims=("row", "column")), 1, observed=y, dims=("row", "column"))
    return summarize_symmetric({"x": np.arange(6).reshape(2, 3) / 2}, {"x": 0.7})


@register_posterior
def define_labelled_tensors():
    import pymc.dims as pmd

    pm.modelcontext(None).add_coords({"row": ["a", "b"], "column": ["u", "v", "w"]})
    y = np.arange(6.0).reshape(2, 3)
    x = pmd.Normal("x", 0, 1, dims=("row", "column"))
    pmd.Normal("y", x, 1, observed=pmd.Data("values", y.T, dims=("column", "row")), dims=("column", "row"))
    pmd.Deterministic("totals", x.sum("column"))
    return summarize_symmetric({"x": y / 2, "totals": y.sum(axis=1) / 2}, {"x": 0.7, "totals": 1.2})


@register_posterior
def define_affine_deterministic():
    x = pm.Normal("x", [1, 2, 3], 1)
    pm.Deterministic("contrast", 5 + x[0] - 2 * x[2])
    return summarize_symmetric({"contrast": 0}, {"contrast": np.sqrt(5)})


@register_posterior
def define_non_monotonic_deterministic():
    pm.Deterministic("square", pm.Normal("x") ** 2)
    return summarize_distribution("square", stats.chi2(1), 0)._replace(map=None)


@register_posterior
def define_deterministic_of_two_variables():
    a, b = pm.Gamma("a", 3, 1), pm.Gamma("b", 5, 1)
    pm.Deterministic("share", a / (a + b))
    return summarize_distribution("share", stats.beta(3, 5), 0)._replace(map=None)


@register_posterior
def define_indicator_deterministic():
    pm.Deterministic("positive", pm.Normal("x", 0.7) > 0)
    return Expected({"positive": 0.43}, {"positive": stats.norm.cdf(0.7)}, {"positive": 1})


@register_posterior
def define_subset_of_the_variables():
    pm.Normal("x", 0, pm.math.sqrt(pm.InverseGamma("v", 6, 9)), shape=3)
    return summarize_distribution("v", stats.invgamma(6, scale=9), 9 / 8.5)._replace(deterministic=("map",))


@register_posterior
def define_random_walk():
    walk = pm.GaussianRandomWalk("x", sigma=1, init_dist=pm.Normal.dist(0, 1), shape=6)
    pm.Normal("y", walk, 1, observed=np.arange(6.0))
    prior = np.minimum.outer(np.arange(1, 7), np.arange(1, 7))
    return summarize_symmetric({"x": prior @ np.linalg.solve(prior + np.eye(6), np.arange(6.0))}, {"x": 0.7})


@register_posterior
def define_sum_to_zero():
    y = np.array([1.0, 2, 6, 3])
    pm.Normal("y", pm.ZeroSumNormal("x", shape=4), 1, observed=y)
    return summarize_symmetric({"x": (y - y.mean()) / 2}, {"x": 0.6})


@register_posterior
def define_truncated():
    pm.Truncated("x", pm.Normal.dist(-1, 3), lower=0, upper=4)
    return summarize_distribution("x", stats.truncnorm(1 / 3, 5 / 3, -1, 3), 0)


@register_posterior
def define_angle():
    pm.VonMises("x", 0, 2)
    return summarize_symmetric({"x": 0}, {"x": 0.8})


@register_posterior
def define_potential_without_a_prior():
    pm.Potential("joint", 4 * pt.log(x := pm.HalfFlat("x")) - 5 * x)
    return summarize_distribution("x", stats.gamma(5, scale=0.2), 0.8)


@register_posterior
def define_small_integer_literals():
    pm.Gamma("x", 10**8, 3)  # in float32, 1 / 3 would be off by 3e-4 sd
    return summarize_distribution("x", stats.gamma(10**8, scale=1 / 3), (10**8 - 1) / 3)._replace(sd={"x": 1e5})


@register_posterior
def define_log_normal_in_many_dimensions():
    pm.Deterministic("x", pt.exp(pm.MvNormal("log_x", np.zeros(4), 0.7 * np.eye(4) + 0.3)))
    return Expected({"x": 1.08}, mmse={"x": np.full(4, np.exp(0.5))}, deterministic=())


@register_posterior
def define_constant_density_around_the_median():
    pm.Laplace("y", pm.Flat("x"), 1, observed=[1, 2, 4, 5])
    return summarize_symmetric({"x": 3}, {"x": 1.0})._replace(map=None)


@register_posterior
def define_narrow_support_between_the_data():
    x = pm.Flat("x")
    pm.Uniform("y", x - 0.5, x + 0.5, observed=[33.001, 33.999])
    return summarize_symmetric({"x": 33.5}, {"x": 6e-4})._replace(map=None)


@register_posterior
def define_diffuse_gamma_prior():
    pm.Poisson("k", pm.Gamma("rate", 0.001, 0.001), observed=[0, 0])
    return Expected({"rate": 1.6e-2}, mmse={"rate": 0.001 / 2.001})


@register_posterior
def define_variance_prior_whose_draws_overflow():
    pm.Normal("y", 0, pt.sqrt(pm.InverseGamma("v", 0.001, 0.001)), observed=[1, -2, 0.5, 3, -1, 2])
    return summarize_distribution("v", stats.invgamma(3.001, scale=9.626), 9.626 / 4.001)


@register_posterior
def define_covariance_with_an_lkj_prior():
    pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.Gamma.dist(5, 5))
    return Expected({"c_stds": 0.44}, mmse={"c_stds": [1, 1]}, deterministic=())


@pytest.mark.parametrize("name", POSTERIORS)
def test_right_formulas_agree(name):
    model, expected = build_posterior(name)
    claims = expected.get_claims()
    compare(model, sample=not set(claims) <= set(expected.deterministic), **claims).assert_agrees()


@pytest.mark.parametrize("name", POSTERIORS)
def test_error_in_any_one_estimate_disagrees(name):
    model, expected = build_posterior(name)
    for estimator, values in expected.get_claims().items():
        is_deterministic = estimator in expected.deterministic
        error = DETERMINISTIC_ERROR if is_deterministic else SAMPLED_ERROR
        for variable, value in values.items():
            for sign in (1, -1):
                wrong = np.array(value, dtype=float)
                wrong.flat[-1] += sign * error * np.ravel(expected.sd[variable])[-1]
                result = compare(model, sample=not is_deterministic, **{estimator: values | {variable: wrong}})
                assert result.verdict == "disagree", f"{estimator} of {variable}\n{result}"
                assert is_deterministic or is_decided_by_draws(result), f"{estimator} of {variable}\n{result}"


@pytest.mark.parametrize(
    "name",
    [
        "separated_modes",
        "support_boundary_without_a_transform",
        "infinite_variance",
        "discrete_and_continuous",
        "large_offset",
        "constant_density_around_the_median",
    ],
)
def test_draws_of_a_difficult_posterior_do_not_contradict_right_formulas(name):
    model, expected = build_posterior(name)
    result = compare(model, **expected.get_claims())
    result.assert_agrees()
    assert result.draws and not any(check.overruled for check in result.checks)


def test_rounding_error_of_many_observations_does_not_change_verdicts():
    counts = np.random.default_rng(0).poisson(3.0, 10**5)
    model = build_model(lambda: pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=counts))
    a, b = 2 + counts.sum(), 1 + counts.size
    posterior = stats.gamma(a, scale=1 / b)
    compare(model, {"rate": posterior}, mmse={"rate": a / b}, map={"rate": (a - 1) / b}, sample=False).assert_agrees()
    assert compute_verdict(model, mmse={"rate": a / b + DETERMINISTIC_ERROR * posterior.std()}) == "disagree"


def assert_undefined(result):
    assert {(check.verdict, check.cause) for check in result.checks} == {("inconclusive", Cause.UNDEFINED)}, result


@pytest.mark.parametrize(
    "define", [lambda: pm.Cauchy("x", 0, 1), lambda: pm.InverseGamma("x", 1, 1)], ids=["Cauchy", "inverse gamma"]
)
@pytest.mark.parametrize("claimed", [0, 1.4, 50])
def test_mean_of_a_heavy_tail_is_undefined(define, claimed):
    assert_undefined(compare(build_model(define), mmse={"x": claimed}))


@pytest.mark.parametrize(
    "define",
    [lambda: pm.Cauchy("x", 0, 1, shape=3), lambda: pm.MvStudentT("x", 1, mu=np.zeros(3), scale=np.eye(3))],
    ids=["independent", "coupled"],
)
def test_mean_of_a_heavy_tailed_vector_is_undefined(define):
    assert_undefined(compare(build_model(define), mmse={"x": np.zeros(3)}))


def define_flat_prior():
    pm.Flat("x")


def define_haldane_prior_and_no_successes():
    x = pm.Beta("x", 1, 1)
    pm.Potential("haldane", -pt.log(x) - pt.log1p(-x))
    pm.Binomial("k", 5, x, observed=0)


def define_separated_classes():
    pm.Bernoulli("y", logit_p=pm.Flat("x") * np.array([-1, 2]), observed=[0, 1])


def define_unidentified_sum():
    pm.Normal("y", pm.Flat("x") + 0.7 * pm.Flat("other"), 1, observed=[1.0, 1.2])


def define_log_uniform_group_scale():
    scale = pm.HalfFlat("scale")
    pm.Potential("prior", -pt.log(scale))
    pm.Normal("y", pm.Normal("x") + scale * pm.Normal("groups", shape=4), 1, observed=[-9, 9, 8, -8])


def define_convex_quadratic():
    pm.Potential("convex", pm.Normal("x") ** 2)


def define_saddle():
    define_convex_quadratic()
    pm.Normal("others", shape=2)


@pytest.mark.parametrize(
    "define",
    [
        define_flat_prior,
        define_haldane_prior_and_no_successes,
        define_separated_classes,
        define_unidentified_sum,
        define_log_uniform_group_scale,
        define_convex_quadratic,
        define_saddle,
    ],
)
def test_improper_posterior_is_reported(define):
    result = compare(build_model(define), mmse={"x": 0.0}, mmae={"x": 0.0})
    assert_undefined(result)
    assert "improper" in str(result)


@pytest.mark.parametrize(
    ("define", "estimator", "right", "wrong"),
    [
        (lambda: pm.Beta("x", 0.5, 0.5), "map", [0, 1], [0.5, 0.01]),
        (lambda: pm.Uniform("x", 2, 3), "map", [2, 2.3, 3], [3.001, 0]),
        (lambda: pm.NormalMixture("x", w=[0.5, 0.5], mu=[-9, 9]), "map", [-9, 9], [0, 9.001]),
        (lambda: pm.Poisson("x", 4), "map", [3, 4], [3.5, 5]),
        (lambda: pm.Poisson("x", 10**5), "map", [10**5 - 1, 10**5], [10**5 + 1]),
        (lambda: pm.DiscreteUniform("x", 1, 4), "mmae", [2, 2.5, 3], [1.99, 4]),
    ],
)
def test_exactly_the_tied_estimates_agree(define, estimator, right, wrong):
    model = build_model(define)
    verdicts = [compute_verdict(model, **{estimator: {"x": value}}) for value in right + wrong]
    assert verdicts == ["agree"] * len(right) + ["disagree"] * len(wrong)


def build_mixture_model(weight, means, dimension):
    components = [pm.MvNormal.dist(np.full(dimension, mean), np.eye(dimension)) for mean in means]
    return build_model(lambda: pm.Mixture("x", w=[weight, 1 - weight], comp_dists=components))


@pytest.mark.parametrize(("mean", "expected"), [(2.4, "agree"), (6, "disagree"), (-6, "disagree"), (0, "disagree")])
def test_draws_weigh_separated_modes(mean, expected):
    result = compare(build_mixture_model(0.3, (-6, 6), 4), mmse={"x": np.full(4, mean)})
    assert result.verdict == expected and is_decided_by_draws(result), result


def test_higher_of_separated_modes_is_the_map():
    compare(build_mixture_model(0.3, (-6, 6), 4), map={"x": np.full(4, 6)}, sample=False).assert_agrees()


def test_lower_of_separated_modes_is_reported_as_a_local_mode():
    result = compare(build_mixture_model(0.3, (-6, 6), 4), map={"x": np.full(4, -6)}, sample=False)
    assert result.verdict == "disagree" and "lower local mode" in str(result)


@pytest.mark.parametrize(("mean", "wrong_verdict"), [(3.0, "disagree"), (0.0, "agree")])
def test_remote_mode_with_a_small_weight_gives_no_wrong_verdict(mean, wrong_verdict):
    """The mode has a weight of 0.001 and moves the mean by 3 sd, so the draws must contain it."""
    result = compare(build_mixture_model(1e-3, (3000, 0), 3), mmse={"x": np.full(3, mean)})
    assert result.verdict != wrong_verdict and result.draws["x"].max() > 2990


@pytest.mark.parametrize(("mean", "expected"), [(500, "agree"), (100, "disagree")])
@pytest.mark.parametrize("coupling", [0, 1e-3], ids=["independent", "coupled"])
def test_symmetric_mode_under_a_flat_prior_is_found(coupling, mean, expected):
    with pm.Model() as model:
        x = pm.Flat("x")
        pm.Normal("y", (x - 500) ** 2, 0.5, observed=400**2)
        pm.Gumbel("others", coupling * x, 1, shape=2)
    result = compare(model, mmse={"x": mean}, sample=bool(coupling))
    assert result.verdict == expected, result


@pytest.mark.parametrize("claimed", [1.0, np.exp(-1)])
def test_map_of_a_nonlinear_deterministic_alone_is_undefined(claimed):
    model = build_model(lambda: pm.Deterministic("y", pt.exp(pm.Normal("x"))))
    assert_undefined(compare(model, map={"y": claimed}, sample=False))


@pytest.mark.parametrize(("claimed", "expected"), [(1.0, "agree"), (np.exp(-1), "inconclusive")])
def test_nonlinear_deterministic_in_a_complete_map_can_agree_but_not_refute(claimed, expected):
    model = build_model(lambda: pm.Deterministic("y", pt.exp(pm.Normal("x"))))
    assert compute_verdict(model, map={"x": 0, "y": claimed}) == expected


def test_likelihood_without_a_gradient_is_checked_by_every_method():
    compute_log_likelihood = wrap_py([pt.dscalar], [pt.dscalar])(lambda x: np.asarray(-((x - 2) ** 2) / 2))
    model = build_model(lambda: pm.Potential("likelihood", compute_log_likelihood(pm.Normal("x"))))
    assert [check.verdict for check in compare(model, mmse={"x": 1}, map={"x": 1}).checks] == ["agree"] * 4


def test_event_that_is_absent_from_the_draws_does_not_refute_its_probability():
    result = compare(build_model(lambda: pm.Bernoulli("x", 1e-7)), mmse={"x": 1e-7})
    assert not result.draws["x"].any() and [check.verdict for check in result.checks] == ["agree", "agree"]
