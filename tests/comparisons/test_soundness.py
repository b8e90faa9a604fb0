"""End-to-end verdicts on models whose structure a finite set of test points would miss.

Every true value comes from a closed form, enumeration or root finding.
"""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from bayesverify.closed_form import Posterior
from bayesverify.comparisons import Cause, compare
from bayesverify.comparisons.core.estimate import Support
from bayesverify.comparisons.verification import sampling_rounds
from scipy import optimize, special, stats

from .api.examples import GAMMA, build_coupled_model, build_model, compute_verdict


def assert_distinguishes(model, estimator, right, wrong, *, sample=False):
    """The claim `right` agrees, and the claim `wrong` disagrees."""
    for claim, expected in ((right, "agree"), (wrong, "disagree")):
        result = compare(model, sample=sample, **{estimator: claim})
        assert result.verdict == expected, result


def list_refuted_claims(result):
    return sorted({str(check.key) for check in result.checks if check.verdict == "disagree"})


@pytest.mark.parametrize(
    "add_variable",
    [lambda: None, lambda: pm.Normal("z", shape=5), lambda: pm.Gamma("z", 2, 1, shape=3), lambda: pm.Poisson("z", 3)],
    ids=["alone", "Gaussian", "gamma", "discrete"],
)
def test_spike_is_weighed_beside_any_independent_variable(add_variable):
    weights, means, variances, datum = np.array([0.02, 0.98]), np.array([1.7, 0]), np.array([1e-10, 9]), 1.2
    with pm.Model() as model:
        add_variable()
        pm.Normal("y", pm.NormalMixture("x", w=weights, mu=means, sigma=np.sqrt(variances)), 1, observed=datum)
    masses = weights * stats.norm.pdf(datum, means, np.sqrt(variances + 1))
    conditional_means = (means + variances * datum) / (1 + variances)
    right = np.average(conditional_means, weights=masses)
    assert_distinguishes(model, "mmse", {"x": right}, {"x": conditional_means[1]})


def test_spike_in_four_coupled_dimensions_is_weighed_by_draws():
    centre = np.array([1.5, -1, 0.5, 2])
    components = [pm.MvNormal.dist(centre, 1e-8 * np.eye(4)), pm.MvNormal.dist(np.zeros(4), np.eye(4))]
    model = build_model(lambda: pm.Mixture("x", w=[0.3, 0.7], comp_dists=components))
    assert_distinguishes(model, "mmse", {"x": 0.3 * centre}, {"x": np.zeros(4)}, sample=True)


@pytest.mark.parametrize(("weight", "rate"), [(0.01, 200), (1e-4, 50_000)])
def test_remote_component_of_a_count_moves_the_mean(weight, rate):
    weights, rates = np.array([1 - weight, weight]), np.array([2, rate])
    model = build_model(lambda: pm.Mixture("count", w=weights, comp_dists=pm.Poisson.dist(rates)))
    assert_distinguishes(model, "mmse", {"count": weights @ rates}, {"count": 2})


def test_remote_spike_of_a_count_is_the_map():
    """The prior's log probability at 500 is -2267."""
    model = build_model(lambda: pm.Potential("spike", 3000.0 * pt.eq(pm.Poisson("count", 2), 500)))
    assert_distinguishes(model, "map", {"count": 500}, {"count": 2})


@pytest.mark.parametrize(
    "is_inside",
    [
        lambda offsets: (abs(offsets) < 0.01).all(),
        lambda offsets: (abs(offsets[0]) < 0.01) & (abs(offsets[1]) < 0.01) & (abs(offsets[2]) < 0.01),
    ],
    ids=["vector comparison", "conjunction of scalar comparisons"],
)
def test_small_box_with_a_higher_density_refutes_the_prior_mode(is_inside):
    model = build_model(lambda: pm.Potential("box", 40.0 * is_inside(pm.Normal("x", shape=3) - np.array([3, -2, 1]))))
    assert compute_verdict(model, map={"x": np.zeros(3)}) == "disagree"


def test_precise_measurements_in_clutter_are_not_mistaken_for_the_prior():
    data, sd = np.array([-3.1, 2.2, 2.2004]), 1e-3
    with pm.Model() as model:
        x = pm.Normal("x", 0, 4)
        pm.NormalMixture("y", w=[0.01, 0.99], mu=pt.stack([x, 0.0]), sigma=[sd, 5], observed=data)
    log_masses, means = [], []
    for is_signal in map(np.array, product((False, True), repeat=len(data))):
        covariance = np.diag(np.where(is_signal, sd**2, 25)) + 16 * np.outer(is_signal, is_signal)
        log_prior = stats.bernoulli.logpmf(is_signal, 0.01).sum()
        log_masses.append(log_prior + stats.multivariate_normal.logpdf(data, cov=covariance))
        means.append(data[is_signal].sum() / (is_signal.sum() + sd**2 / 16))
    assert_distinguishes(model, "mmse", {"x": special.softmax(log_masses) @ means}, {"x": 0})


def test_narrow_excluded_interval_moves_the_mean():
    lower, upper = 1.3, 1.3005
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("exclusion", pt.switch((x > lower) & (x < upper), -np.inf, 0))
    right = (stats.norm.pdf(upper) - stats.norm.pdf(lower)) / (stats.norm.cdf(lower) + stats.norm.sf(upper))
    assert_distinguishes(model, "mmse", {"x": right}, {"x": 0})


@pytest.mark.parametrize(
    "is_positive",
    [lambda x: x > 0, lambda x: pt.eq(abs(x), x), lambda x: pt.neq(x + abs(x), 0), lambda x: pt.sqrt(x) >= 0],
    ids=["comparison", "absolute value", "rectifier", "square root"],
)
def test_step_in_the_density_moves_the_mean(is_positive):
    model = build_model(lambda: pm.Potential("step", np.log(3) * is_positive(pm.Normal("x"))))
    assert_distinguishes(model, "mmse", {"x": stats.norm.pdf(0)}, {"x": 0}, sample=True)


def test_jump_between_two_formulas_moves_the_mean():
    """The right half is exp(1 + x) φ(x) = exp(3 / 2) φ(x - 1), and the left half is exp(1 / 2) φ(x + 1)."""
    model = build_model(lambda: pm.Potential("jump", pt.switch((x := pm.Normal("x")) > 0, x + 1, -x)))
    half_mean = 1 + stats.norm.pdf(1) / stats.norm.cdf(1)
    assert_distinguishes(model, "mmse", {"x": half_mean * np.tanh(0.5)}, {"x": 0})


def test_draws_that_miss_a_thin_curved_component_decide_nothing():
    """A precise range of 3.5 holds more than half of the mass, so the mean radius is 2.68 and not the prior's 1.60."""
    with pm.Model() as model:
        radius = pm.Deterministic("radius", pt.sqrt((pm.Normal("x", shape=3) ** 2).sum()))
        pm.NormalMixture("y", w=[0.7, 0.3], mu=pt.stack([radius, 0.0]), sigma=[1e-5, 10], observed=3.5)
    (check,) = compare(model, mmse={"radius": stats.chi.mean(3)}, max_draws=4000).checks
    assert (check.verdict, check.cause) == ("inconclusive", Cause.SAMPLER)


def test_mean_of_the_degrees_of_freedom_under_a_half_cauchy_prior_is_undefined():
    """The likelihood tends to the normal one, so the posterior keeps the prior's tail."""
    data = np.random.default_rng(0).standard_t(3, 150)
    model = build_model(
        lambda: pm.StudentT("y", pm.HalfCauchy("nu", 5), mu=pm.Normal("mu"), sigma=pm.HalfNormal("sd"), observed=data)
    )
    (check,) = compare(model, mmse={"nu": 4.1}, sample=False).checks
    assert (check.verdict, check.cause) == ("inconclusive", Cause.UNDEFINED)


def test_marginals_of_a_dirichlet_posterior_are_resolved_by_quadrature():
    model = build_model(lambda: pm.Dirichlet("p", [4, 3.5, 1.8]))
    claims = [{"p": stats.beta(a, 9.3 - a)} for a in np.array([[4, 3.5, 1.8], [4, 3.5, 1.81]])]
    assert_distinguishes(model, "claim", *claims)


@pytest.mark.parametrize(("lower", "upper"), [(0.7, 0.7001), (5.5, 50)], ids=["narrow", "rare"])
def test_probability_of_an_event_is_not_taken_for_zero(lower, upper):
    with pm.Model() as model:
        x = pm.Normal("x", shape=6)
        pm.Deterministic("event", (x[2] > lower) & (x[2] < upper))
    assert_distinguishes(model, "mmse", {"event": stats.norm.sf(lower) - stats.norm.sf(upper)}, {"event": 0})


@pytest.mark.parametrize("claimed", [0, 1e-6])
def test_constant_draws_of_an_event_never_confirm(claimed):
    with build_coupled_model() as model:
        pm.Deterministic("event", model["others"].sum() > 12)
    result = compare(model, mmse={"event": claimed})
    assert not result.draws["event"].any()
    assert [(check.verdict, check.cause) for check in result.checks] == [("inconclusive", Cause.IMPRECISE)]


def test_draws_that_miss_a_rare_large_value_do_not_confirm_a_mean():
    """The event has a probability of 1.9e-8, so it adds 19 to the mean of y."""
    with pm.Model() as model:
        x = pm.MvNormal("x", np.zeros(4), (np.eye(4) + 1) / 2)
        pm.Deterministic("y", x[1] + x[2] + x[3] + 1e9 * (x[0] > 5.5))
    result = compare(model, mmse={"x": np.zeros(4), "y": 0})
    assert {check.variable for check in result.checks if check.verdict == "agree"} == {"x"}


def define_continuous_joint_event():
    x = pm.Normal("x", shape=3)
    pm.Deterministic("cost", x[0] + 1e7 * (x > 3).all())


def define_discrete_joint_event():
    probabilities = pm.Beta("probabilities", 2, 50, shape=3)
    pm.Deterministic("cost", probabilities.sum() + 1e5 * pm.Bernoulli("failed", probabilities / 4).prod())


@pytest.mark.parametrize(
    ("define", "right", "without_event"),
    [
        (define_continuous_joint_event, 1e7 * stats.norm.sf(3) ** 3, 0),
        (define_discrete_joint_event, 6 / 52 + 1e5 / 104**3, 6 / 52),
    ],
)
def test_draws_that_miss_a_joint_event_neither_confirm_nor_refute(define, right, without_event):
    for claimed in (right, without_event):
        (check,) = compare(build_model(define), mmse={"cost": claimed}, max_draws=8000).checks
        assert (check.verdict, check.cause) == ("inconclusive", Cause.IMPRECISE)


@pytest.mark.parametrize("is_nonzero", [lambda x: abs(x) > 0, lambda x: pt.neq(x, 0)], ids=["abs", "neq"])
@pytest.mark.parametrize(
    ("factors", "expected"), [([0, 1, 0], "inconclusive"), ([1, 1, 1], "inconclusive"), ([1, 2, 1], "disagree")]
)
def test_map_under_an_l0_penalty_is_refuted_only_by_a_higher_point(is_nonzero, factors, expected):
    """The MAP is the hard threshold, which keeps only the second element."""
    data = np.array([1, 3, -0.5])
    with pm.Model() as model:
        pm.Potential("penalty", -2 * is_nonzero(pm.Normal("x", 0, 10, shape=3)).sum())
        pm.Normal("y", model["x"], 1, observed=data)
    assert compute_verdict(model, map={"x": data / 1.01 * factors}) == expected


def test_mean_ignores_a_set_of_measure_zero():
    model = build_model(lambda: pm.Potential("penalty", -2 * pt.neq(pm.Normal("x", 1), 0)))
    assert_distinguishes(model, "mmse", {"x": 1}, {"x": 0.999})


@pytest.mark.parametrize(("is_scale_known", "expected"), [(False, Cause.UNDEFINED), (True, None)])
def test_exponential_of_a_mean_has_no_expectation_if_its_scale_is_unknown(is_scale_known, expected):
    data = np.log([2, 3, 2.5, 4, 3.3, 2.1, 2.9, 3.1, 3.6, 2.4])
    with pm.Model() as model:
        mean = pm.Flat("mean")
        pm.Normal("y", mean, tau=20 if is_scale_known else pm.Gamma("precision", 2, 0.1), observed=data)
        pm.Deterministic("median", pt.exp(mean))
    (check,) = compare(model, mmse={"median": np.exp(data.mean() + 1 / 400)}, sample=False).checks
    assert check.cause == expected


def test_side_lobe_is_not_the_map_of_a_tone_with_unknown_amplitudes():
    times = np.arange(120)
    data = 0.9 * np.cos(2.31 * times + 0.4) + np.random.default_rng(0).standard_normal(len(times))
    with pm.Model() as model:
        phase, amplitudes = pm.Uniform("frequency", 0.1, 3) * times, pm.Normal("amplitudes", shape=2)
        pm.Normal("y", amplitudes[0] * pt.cos(phase) + amplitudes[1] * pt.sin(phase), 1, observed=data)

    def fit_amplitudes(frequency):
        """The ridge estimate, and the derivative of the profile log density in the frequency."""
        design = np.c_[np.cos(frequency * times), np.sin(frequency * times)]
        estimate = np.linalg.solve(design.T @ design + np.eye(2), design.T @ data)
        return estimate, (data - design @ estimate) @ (times * (design @ [estimate[1], -estimate[0]]))

    grid = np.linspace(2.29, 2.45, 80)
    slopes = np.array([fit_amplitudes(frequency)[1] for frequency in grid])
    main_lobe, side_lobe, *_ = [
        optimize.brentq(lambda frequency: fit_amplitudes(frequency)[1], grid[index], grid[index + 1], xtol=1e-15)
        for index in np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] < 0))
    ]
    claims = [{"frequency": each, "amplitudes": fit_amplitudes(each)[0]} for each in (main_lobe, side_lobe)]
    assert_distinguishes(model, "map", *claims)


def test_locally_optimal_path_is_not_the_map_of_a_markov_chain():
    """Leaving a state costs 6.9 nats, so no single change improves the constant path. A run of 12 ones gains 18."""
    data, log_transitions = np.repeat([0, 1, 0], [14, 12, 14]), np.log([[0.999, 0.001], [0.001, 0.999]])
    with pm.Model() as model:
        states = pm.Bernoulli("states", 0.5, shape=len(data))
        pm.Potential("transitions", pt.as_tensor(log_transitions)[states[:-1], states[1:]])
        pm.Normal("y", states, np.sqrt(1 / 3), observed=data)
    assert_distinguishes(model, "map", {"states": data}, {"states": np.zeros(len(data))})


@pytest.mark.parametrize(
    "transform",
    [lambda x: 1 / x[0], lambda x: x[1] / x[0], lambda x: pt.tan(x[0]), lambda x: pt.exp(x[0] ** 2)],
    ids=["reciprocal", "ratio", "tangent", "exponential of a square"],
)
def test_mean_of_a_deterministic_with_a_pole_or_heavy_tail_is_undefined(transform):
    model = build_model(lambda: pm.Deterministic("y", transform(pm.Normal("x", 5, 1, shape=2))))
    result = compare(model, mmse={"y": 0.2093}, sample=False)
    assert [(check.verdict, check.cause) for check in result.checks] == [("inconclusive", Cause.UNDEFINED)], result


def test_mean_beside_an_integrable_pole_is_checked():
    model = build_model(lambda: pm.Deterministic("y", pt.log(abs(pm.Normal("x")))))
    right = -(np.euler_gamma + np.log(2)) / 2
    assert_distinguishes(model, "mmse", {"y": right}, {"y": right + 1e-3})


@pytest.mark.parametrize(("factor", "expected"), [(1, []), (1.001, ["rate sd"]), (np.inf, ["rate no sd"])])
def test_claimed_sd_counts_towards_the_verdict(poisson_model, factor, expected):
    posterior = Posterior(mmse={"rate": 1}, mmae={}, map={}, sd={"rate": factor * GAMMA.std()}, logpdf=GAMMA.logpdf)
    result = compare(poisson_model, posterior, sample=False)
    assert (result.verdict, list_refuted_claims(result)) == ("disagree" if expected else "agree", expected)


def test_marginal_with_the_right_quartiles_and_wrong_tails_disagrees():
    model, student = build_model(lambda: (pm.StudentT("x", nu=8), pm.Normal("other", shape=3))), stats.t(8)
    normal = stats.norm(scale=student.ppf(0.75) / stats.norm.ppf(0.75))
    assert_distinguishes(model, "claim", {"x": student}, {"x": normal})


def test_float32_claim_is_checked_at_its_own_precision():
    model, right = build_model(lambda: pm.Normal("x", 1000.1, 0.5)), np.float32(1000.1)
    assert_distinguishes(model, "mmse", {"x": right}, {"x": right + np.float32(0.01)})
    (check,) = compare(model, mmse={"x": right}, sample=False).checks
    assert abs(check.error) > 1e-6 and abs(check.error) < check.tolerance < 0.01


@pytest.mark.parametrize(
    "arguments",
    [{"mmse": {"x": float(np.float32(1000.1))}}, {"mmse": {"x": np.float32(1000.1)}, "tolerance": 1e-6}],
    ids=["float64 claim", "explicit tolerance"],
)
def test_tolerance_is_widened_only_for_a_float32_claim_by_default(arguments):
    assert compute_verdict(build_model(lambda: pm.Normal("x", 1000.1, 0.5)), **arguments) == "disagree"


def test_float64_formula_agrees_with_a_model_of_float32_data():
    data = np.array([300.1, 300.7, 299.6])
    model = build_model(lambda: pm.Normal("y", pm.Flat("x"), 0.25, observed=data.astype(np.float32)))
    assert_distinguishes(model, "mmse", {"x": data.mean()}, {"x": data.mean() + 0.01})


def test_textbook_formula_is_not_refuted_by_the_jitter_of_a_gaussian_process():
    inputs, data = np.linspace(0, 3, 6)[:, None], np.array([0.5, 1.2, -0.3, 0.9, -1.1, 0.2])
    with pm.Model() as model:
        values = pm.gp.Latent(cov_func=pm.gp.cov.ExpQuad(1, ls=1.0)).prior("f", X=inputs)
        pm.Normal("y", values, 0.2, observed=data)
    kernel = np.exp(-((inputs - inputs.T) ** 2) / 2)
    right, wrong = (kernel @ np.linalg.solve(kernel + noise * np.eye(6), data) for noise in (0.2**2, 0.2))
    assert_distinguishes(model, "mmse", {"f": right}, {"f": wrong})


@pytest.fixture(scope="module")
def direction():
    """A model of an angle whose posterior is a von Mises distribution that straddles ±π, and its parameters."""
    data = np.array([3.0, -2.9, 2.8])
    model = build_model(lambda: pm.VonMises("y", pm.VonMises("angle", -3, 1), 2, observed=data))
    resultant = np.exp(-3j) + 2 * np.exp(1j * data).sum()
    return SimpleNamespace(model=model, location=np.angle(resultant), concentration=abs(resultant))


def test_map_of_an_angle_is_compared_on_the_circle(direction):
    claims = [{"angle": direction.location + offset} for offset in (-2 * np.pi, np.pi)]
    assert_distinguishes(direction.model, "map", *claims)


def test_error_of_the_map_of_an_angle_is_in_units_of_its_circular_sd(direction):
    (check,) = compare(direction.model, map={"angle": direction.location + 0.01}, sample=False).checks
    assert abs(check.error) == pytest.approx(0.01 * np.sqrt(direction.concentration), rel=0.1)


def test_distribution_of_an_angle_is_compared_on_the_circle(direction):
    claims = [{"angle": stats.vonmises(factor * direction.concentration, direction.location)} for factor in (1, 1.01)]
    assert_distinguishes(direction.model, "claim", *claims)


@pytest.mark.parametrize("wrong", [1.0, 1 + 2j], ids=["real part alone", "conjugate"])
def test_complex_estimate_is_compared_in_both_parts(wrong):
    model = build_model(lambda: pm.Deterministic("gain", pm.Normal("real", 1) + 1j * pm.Normal("imaginary", -2)))
    assert_distinguishes(model, "mmse", {"gain": 1 - 2j}, {"gain": wrong})


@pytest.mark.parametrize(("error", "has_hint"), [(3.217e-5, True), (0.3217, False)])
def test_only_a_small_error_is_attributed_to_a_solver(poisson_model, error, has_hint):
    (check,) = compare(poisson_model, mmse={"rate": 1 + np.pi * error / 3}, sample=False).checks
    assert check.verdict == "disagree" and ("stopping tolerance" in check.hint) == has_hint


@pytest.mark.parametrize("has_model", [False, True])
def test_one_impossible_draw_refutes_the_sampler(poisson_model, has_model):
    model, draws = poisson_model if has_model else None, GAMMA.rvs((4, 8000), random_state=0)
    assert compare(model, {"rate": GAMMA}, idata={"rate": draws}).verdict == "agree"
    draws[2, 77] = -0.01
    result = compare(model, {"rate": GAMMA}, idata={"rate": draws})
    assert {check.cause for check in result.checks if check.verdict == "disagree"} == {Cause.SAMPLER}


@pytest.mark.parametrize(
    "add_variable", [lambda rate: None, lambda rate: pm.Poisson("k", rate)], ids=["NUTS", "Metropolis"]
)
def test_work_limit_ends_in_inconclusive_with_its_cause(monkeypatch, add_variable):
    monkeypatch.setattr(sampling_rounds, "_compute_work_limit", lambda *_: 1e6)
    with build_coupled_model() as model:
        add_variable(model["rate"])
    (check,) = compare(model, mmse={"rate": 1}).checks
    assert (check.verdict, check.cause) == ("inconclusive", Cause.SAMPLER) and "work limit" in check.reason


def define_black_box():
    compute = pytensor.wrap_py([pt.dscalar], [pt.dscalar])(lambda x: np.asarray(-(x**2) / 2))
    pm.Potential("likelihood", compute(pm.Normal("x")))


@pytest.mark.parametrize(
    ("define", "claim", "expected"),
    [
        pytest.param(lambda: pm.Normal("x"), {"mmse": {"x": 0}}, "proved", id="Gaussian"),
        pytest.param(lambda: pm.Gamma("x", 3, 1), {"map": {"x": 2}}, "proved", id="concave maximum"),
        pytest.param(lambda: pm.Binomial("x", 4, 0.25), {"mmse": {"x": 1}}, "proved", id="enumeration"),
        pytest.param(lambda: pm.Gamma("x", 3, 1), {"mmse": {"x": 3}}, "estimated", id="quadrature"),
        pytest.param(lambda: pm.Normal("x"), {"logpdf": stats.norm.logpdf}, "estimated", id="density"),
        pytest.param(define_black_box, {"mmse": {"x": 0}}, "estimated", id="mean of an unknown operation"),
        pytest.param(define_black_box, {"map": {"x": 0}}, "estimated", id="maximum of an unknown operation"),
    ],
)
def test_confirmation_is_called_proved_only_where_the_graph_proves_it(define, claim, expected):
    (record,) = compare(build_model(define), sample=False, **claim).to_dict()["checks"]
    assert (record["verdict"], record["basis"]) == ("agree", expected)


def test_every_decided_row_has_a_basis_that_matches_its_method(poisson_model):
    checks = compare(poisson_model, {"rate": GAMMA}, mmse={"rate": 1}, map={"rate": 0.7}, log_evidence=0).checks
    is_sampled = [check.basis.support is Support.SAMPLED for check in checks]
    assert is_sampled == [check.method == "sampled" for check in checks]
    assert any(is_sampled) and not all(is_sampled)
