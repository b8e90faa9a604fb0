"""Our log density and gradient against PyMC's, for each distribution as prior and as likelihood, and each transform.

    uv run python benchmarks/log_density_sweep.py [NAME ...]

The oracle is `model.logp()` with its gradient, compiled by PyTensor in the mode FAST_COMPILE. The parameters of each
distribution depend on two unknowns, so that its derivatives in the parameters are covered too.
"""

import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import scipy.sparse
from bayesverify.closed_form.validation import InputError
from bayesverify.comparisons.backend.model import CompiledModel
from pymc.distributions import transforms

POINT_COUNT = 4
VALUE_TOLERANCE = 1e-10  # all errors are relative to 1 + |PyMC's result|
GRADIENT_TOLERANCE = 1e-8
DIFFERENCE_TOLERANCE = 1e-5  # where either gradient is a finite difference
DIFFERENCE_STEP = 1e-5

COV = np.array([[2.0, 0.3, 0.1], [0.3, 1.0, -0.2], [0.1, -0.2, 1.5]])
ADJACENCY = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
RAMP = np.array([0.5, 1.0, 1.5])
REALS, POSITIVES, FRACTIONS = [-0.4, 0.3, 1.2], [0.4, 1.3, 2.2], [0.2, 0.3, 0.5]
COUNTS, VECTORS = [0, 1, 2], [REALS, POSITIVES]

normal, sigmoid, softmax = pm.Normal.dist, pm.math.sigmoid, partial(pm.math.softmax, axis=-1)

# name: (its arguments as a function of a real a and a positive b, observed data)
DISTRIBUTIONS = {
    "AR": (lambda a, b: {"rho": [a, 0.2], "sigma": b, "init_dist": normal(shape=2), "steps": 3}, [*REALS, 0.1, 0.7]),
    "AsymmetricLaplace": (lambda a, b: {"kappa": b, "mu": a, "b": b + 1}, REALS),
    "Bernoulli": (lambda a, b: {"logit_p": a * b}, [0, 1, 1]),
    "Beta": (lambda a, b: {"alpha": b, "beta": pt.exp(a)}, FRACTIONS),
    "BetaBinomial": (lambda a, b: {"n": 5, "alpha": b, "beta": pt.exp(a)}, COUNTS),
    "Binomial": (lambda a, b: {"n": 5, "p": sigmoid(a * b)}, COUNTS),
    "CAR": (lambda a, b: {"mu": a * RAMP, "W": ADJACENCY, "alpha": 0.5, "tau": b}, REALS),
    "CAR sparse": (
        lambda a, b: {"mu": a * RAMP, "W": scipy.sparse.csr_matrix(ADJACENCY), "alpha": 0.5, "tau": b},
        REALS,
    ),
    "Categorical": (lambda a, b: {"p": softmax(a * b * RAMP)}, COUNTS),
    "Cauchy": (lambda a, b: {"alpha": a, "beta": b}, REALS),
    "Censored": (lambda a, b: {"dist": normal(a, b), "lower": -0.4, "upper": 1.2}, REALS),
    "ChiSquared": (lambda a, b: {"nu": b}, POSITIVES),
    "CustomDist": (lambda a, b: {"dist": lambda size: pt.exp(normal(0.5, 2, size=size))}, POSITIVES),
    "DensityDist": (lambda a, b: {"logp": lambda value: -(value**4)}, REALS),
    "DiracDelta": (lambda a, b: {"c": 1}, [1, 1]),
    "Dirichlet": (lambda a, b: {"a": b * RAMP}, FRACTIONS),
    "DirichletMultinomial": (lambda a, b: {"n": 3, "a": b * RAMP}, COUNTS),
    "DiscreteUniform": (lambda a, b: {"lower": -1, "upper": 4}, COUNTS),
    "DiscreteWeibull": (lambda a, b: {"q": sigmoid(a), "beta": b}, [1, 2, 3]),
    "EulerMaruyama": (
        lambda a, b: {
            "dt": 0.1,
            "sde_fn": lambda x, rate, sd: (rate * x, sd),
            "sde_pars": (a, b),
            "init_dist": normal(),
            "steps": 2,
        },
        REALS,
    ),
    "ExGaussian": (lambda a, b: {"mu": a, "sigma": b, "nu": b + 1}, REALS),
    "Exponential": (lambda a, b: {"lam": b}, POSITIVES),
    "Flat": (lambda a, b: {}, REALS),
    "GARCH11": (
        lambda a, b: {"omega": b, "alpha_1": sigmoid(a) / 2, "beta_1": 0.3, "initial_vol": 1.0, "steps": 2},
        REALS,
    ),
    "Gamma": (lambda a, b: {"alpha": b, "beta": pt.exp(a)}, POSITIVES),
    "GaussianRandomWalk": (lambda a, b: {"mu": a, "sigma": b, "init_dist": normal(), "steps": 2}, REALS),
    "Geometric": (lambda a, b: {"p": sigmoid(a)}, [1, 2, 5]),
    "Gumbel": (lambda a, b: {"mu": a, "beta": b}, REALS),
    "HalfCauchy": (lambda a, b: {"beta": b}, POSITIVES),
    "HalfFlat": (lambda a, b: {}, POSITIVES),
    "HalfNormal": (lambda a, b: {"sigma": b}, POSITIVES),
    "HalfStudentT": (lambda a, b: {"nu": b + 1, "sigma": b}, POSITIVES),
    "HurdleGamma": (lambda a, b: {"psi": sigmoid(a), "alpha": 2, "beta": b}, [0, 0.5, 2]),
    "HurdleLogNormal": (lambda a, b: {"psi": sigmoid(a), "mu": a, "sigma": b}, [0, 0.5, 2]),
    "HurdleNegativeBinomial": (lambda a, b: {"psi": sigmoid(a), "mu": b, "alpha": 2}, COUNTS),
    "HurdlePoisson": (lambda a, b: {"psi": sigmoid(a), "mu": b}, COUNTS),
    "HyperGeometric": (lambda a, b: {"N": 10, "k": 4, "n": 5}, COUNTS),
    "ICAR": (lambda a, b: {"W": ADJACENCY, "sigma": b}, REALS),
    "Interpolated": (lambda a, b: {"x_points": np.array([0, 0.4, 1]), "pdf_points": np.array([1, 2, 0.5])}, FRACTIONS),
    "InverseGamma": (lambda a, b: {"alpha": b, "beta": pt.exp(a)}, POSITIVES),
    "KroneckerNormal": (lambda a, b: {"mu": a * np.ones(6), "covs": [COV, COV[:2, :2]], "sigma": b}, REALS + POSITIVES),
    "Kumaraswamy": (lambda a, b: {"a": b, "b": pt.exp(a)}, FRACTIONS),
    "LKJCholeskyCov": (lambda a, b: {"n": 3, "eta": 2.0, "sd_dist": pm.Exponential.dist(b, shape=3)}, None),
    "LKJCorr": (lambda a, b: {"n": 3, "eta": 2.0}, None),
    "Laplace": (lambda a, b: {"mu": a, "b": b}, REALS),
    "LogNormal": (lambda a, b: {"mu": a, "sigma": b}, POSITIVES),
    "Logistic": (lambda a, b: {"mu": a, "s": b}, REALS),
    "LogitNormal": (lambda a, b: {"mu": a, "sigma": b}, FRACTIONS),
    "MatrixNormal": (lambda a, b: {"mu": a * np.ones((2, 3)), "rowcov": COV[:2, :2], "colcov": b * COV}, VECTORS),
    "Mixture": (lambda a, b: {"w": softmax(a * RAMP[:2]), "comp_dists": [normal(a), pm.Laplace.dist(0, b)]}, REALS),
    "Moyal": (lambda a, b: {"mu": a, "sigma": b}, REALS),
    "Multinomial": (lambda a, b: {"n": 3, "p": softmax(a * RAMP)}, COUNTS),
    "MvGaussianRandomWalk": (
        lambda a, b: {"mu": a * RAMP, "cov": b * COV, "init_dist": pm.MvNormal.dist(RAMP, COV), "steps": 1},
        VECTORS,
    ),
    "MvNormal": (lambda a, b: {"mu": a * RAMP, "cov": COV + b * np.eye(3)}, VECTORS),
    "MvNormal precision": (lambda a, b: {"mu": a * RAMP, "tau": b * COV}, VECTORS),
    "MvStudentT": (lambda a, b: {"nu": b + 2, "mu": a * RAMP, "scale": b * COV}, VECTORS),
    "MvStudentTRandomWalk": (
        lambda a, b: {"nu": 4, "mu": a * RAMP, "scale": b * COV, "init_dist": pm.MvNormal.dist(RAMP, COV), "steps": 1},
        VECTORS,
    ),
    "NegativeBinomial": (lambda a, b: {"mu": pt.exp(a), "alpha": b}, COUNTS),
    "Normal": (lambda a, b: {"mu": a, "sigma": b}, REALS),
    "NormalMixture": (lambda a, b: {"w": FRACTIONS, "mu": a * RAMP, "sigma": b}, REALS),
    "OrderedLogistic": (lambda a, b: {"eta": a, "cutpoints": b * RAMP}, COUNTS),
    "OrderedMultinomial": (lambda a, b: {"eta": a, "cutpoints": b * RAMP[:2], "n": 3}, COUNTS),
    "OrderedProbit": (lambda a, b: {"eta": a, "cutpoints": RAMP, "sigma": b}, COUNTS),
    "Pareto": (lambda a, b: {"alpha": b, "m": sigmoid(a) / 3}, POSITIVES),
    "Poisson": (lambda a, b: {"mu": b}, COUNTS),
    "RandomWalk": (lambda a, b: {"init_dist": normal(), "innovation_dist": pm.Laplace.dist(a, b), "steps": 2}, REALS),
    "Rice": (lambda a, b: {"nu": pt.exp(a), "sigma": b}, POSITIVES),
    "SkewNormal": (lambda a, b: {"mu": a, "sigma": b, "alpha": a + 1}, REALS),
    "SkewStudentT": (lambda a, b: {"a": b + 1, "b": 2, "mu": a, "sigma": b}, REALS),
    "StickBreakingWeights": (lambda a, b: {"alpha": b, "K": 2}, FRACTIONS),
    "StudentT": (lambda a, b: {"nu": b + 1, "mu": a, "sigma": b}, REALS),
    "Triangular": (lambda a, b: {"lower": -1 - b, "c": pt.tanh(a), "upper": 2 + b}, REALS),
    "Truncated": (lambda a, b: {"dist": pm.Gamma.dist(b, 1), "lower": 0.1, "upper": 3}, POSITIVES),
    "Truncated discrete": (lambda a, b: {"dist": pm.Poisson.dist(b), "upper": 4}, COUNTS),
    "TruncatedNormal": (lambda a, b: {"mu": a, "sigma": b, "lower": -1, "upper": 2}, REALS),
    "Uniform": (lambda a, b: {"lower": -1 - b, "upper": 2 + b}, REALS),
    "VonMises": (lambda a, b: {"mu": a, "kappa": b}, REALS),
    "Wald": (lambda a, b: {"mu": pt.exp(a), "lam": b}, POSITIVES),
    "Weibull": (lambda a, b: {"alpha": b, "beta": pt.exp(a)}, POSITIVES),
    "Wishart": (lambda a, b: {"nu": 4 + b, "V": COV}, COV),
    "ZeroInflatedBinomial": (lambda a, b: {"psi": sigmoid(a), "n": 5, "p": b / (1 + b)}, COUNTS),
    "ZeroInflatedNegativeBinomial": (lambda a, b: {"psi": sigmoid(a), "mu": b, "alpha": 2}, COUNTS),
    "ZeroInflatedPoisson": (lambda a, b: {"psi": sigmoid(a), "mu": b}, COUNTS),
    "ZeroSumNormal": (lambda a, b: {"sigma": b, "shape": 3}, [-1.0, 0.25, 0.75]),
}
# Abstract classes and aliases; PolyaGamma needs another package; the log density of a Simulator is random.
NOT_SWEPT = {"Continuous", "Discrete", "Distribution", "SymbolicRandomVariable", "Lognormal", "WishartBartlett"}
NOT_SWEPT |= {"PolyaGamma", "Simulator"}
# A free variable of these has a point mass and no density, and must be refused.
REFUSED_PRIORS = {"Censored", "HurdleGamma", "HurdleLogNormal"}

# name: (transform, shape)
TRANSFORMS = {
    "log": (transforms.log, (2,)),
    "log_exp_m1": (transforms.log_exp_m1, (2,)),
    "logodds": (transforms.logodds, (2,)),
    "circular": (transforms.circular, (2,)),
    "ordered": (transforms.ordered, (2, 3)),
    "simplex": (transforms.simplex, (2, 3)),
    "SumTo1": (transforms.SumTo1(), (2, 3)),
    "Interval": (transforms.Interval(-1, 2), (2,)),
    "Interval lower": (transforms.Interval(1, None), ()),
    "Interval upper": (transforms.Interval(None, 1), ()),
    "Interval dependent": (transforms.Interval(bounds_fn=lambda rng, size, mu, sigma: (mu, mu + sigma)), ()),
    "Chain": (transforms.Chain([transforms.log, transforms.ordered]), (3,)),
    "ZeroSumTransform": (transforms.ZeroSumTransform([-2, -1]), (2, 3)),
    "CholeskyCovPacked": (transforms.CholeskyCovPacked(2), (3,)),
    "CholeskyCovTransform": (transforms.CholeskyCovTransform(2), (2, 2)),
    "CholeskyCorrTransform": (transforms.CholeskyCorrTransform(3), (3, 3)),
}


@dataclass(frozen=True)
class Errors:
    """The largest errors over the points at which PyMC's result is finite, and the numbers of such points."""

    value: float
    gradient: float
    value_count: int
    gradient_count: int
    is_analytic: bool

    @property
    def is_within_tolerance(self):
        gradient_tolerance = GRADIENT_TOLERANCE if self.is_analytic else DIFFERENCE_TOLERANCE
        return self.value_count > 0 and self.value <= VALUE_TOLERANCE and self.gradient <= gradient_tolerance


def list_cases():
    """(name, role) for each model of the sweep."""
    cases = [(name, "prior") for name in DISTRIBUTIONS]
    cases += [(name, "likelihood") for name, (_, data) in DISTRIBUTIONS.items() if data is not None]
    return cases + [(name, "transform") for name in TRANSFORMS]


def build_model(name, role):
    with pm.Model() as model:
        a, b = pm.Normal("a", 0.3, 2), pm.Gamma("b", 3, 2)
        if role == "transform":
            transform, shape = TRANSFORMS[name]
            pm.Normal("x", a, b, shape=shape, transform=transform)
        else:
            get_arguments, data = DISTRIBUTIONS[name]
            observed = {"observed": np.array(data)} if role == "likelihood" else {}
            getattr(pm, name.split()[0])("x", **get_arguments(a, b), **observed)
    return model


def compile_oracle(model, compiled):
    """PyMC's log density and its gradient or None, as functions of one of our points."""
    point = pt.vector(shape=(compiled.coordinate_count,))
    values, angle_jacobian = {}, 0
    for rv in model.free_RVs:
        variable, value = compiled.free[rv.name], model.rvs_to_values[rv]
        coordinates = point[variable.coordinates].reshape(variable.coordinate_shape)
        if model.rvs_to_transforms[rv] is transforms.circular:  # our coordinate is the logit of the angle's fraction
            fraction = sigmoid(coordinates)
            angle_jacobian += pt.log(2 * np.pi * fraction * (1 - fraction)).sum()
            coordinates = 2 * np.pi * fraction - np.pi
        values[value] = coordinates.astype(value.dtype)
    logp = pytensor.graph.graph_replace(model.logp(), values, strict=False) + angle_jacobian
    compile_function = partial(pm.compile, [point], mode="FAST_COMPILE", on_unused_input="ignore")
    try:
        gradient = pt.grad(pm.pytensorf.rewrite_pregrad(logp), point)[: compiled.continuous_count]
    except NotImplementedError, pytensor.gradient.NullTypeGradError:
        return compile_function(logp), None
    return compile_function(logp), compile_function(gradient)


def draw_points(compiled, name):
    points = 0.5 * np.random.default_rng(1).standard_normal((POINT_COUNT, compiled.coordinate_count))
    discrete = points[:, compiled.continuous_count :]
    if discrete.size:  # the observed data lie in the support
        data = np.array(DISTRIBUTIONS[name][1])
        discrete[:] = [np.roll(data, shift)[: discrete.shape[1]] for shift in range(POINT_COUNT)]
    return points


def compute_relative_error(actual, expected):
    return float(np.max(np.nan_to_num(np.abs(actual - expected) / (1 + np.abs(expected)), nan=np.inf)))


def measure_errors(model, name):
    """Compare with PyMC on one batch of points. `name` is that of the distribution or transform in `model`."""
    compiled = CompiledModel(model)
    points = draw_points(compiled, name)
    values, (joint_values, gradients) = compiled.log_density(points), compiled.log_density_and_gradient(points)
    value_errors, gradient_errors = [], []
    with pytensor.config.change_flags(cxx=""), np.errstate(all="ignore"):
        logp, dlogp = compile_oracle(model, compiled)
        shifts = DIFFERENCE_STEP * np.eye(compiled.continuous_count, compiled.coordinate_count)
        for point, value, joint_value, gradient in zip(points, values, joint_values, gradients, strict=True):
            expected = logp(point)
            if not np.isfinite(expected):
                value_errors += [] if value == joint_value == -np.inf else [np.inf]
                continue
            value_errors.append(compute_relative_error(np.array([value, joint_value]), expected))
            if dlogp is None:
                expected = np.array([logp(point + s) - logp(point - s) for s in shifts]) / (2 * DIFFERENCE_STEP)
            else:
                expected = dlogp(point)
            if np.isfinite(expected).all():
                gradient_errors.append(compute_relative_error(gradient, expected))
    return Errors(
        max(value_errors, default=0.0),
        max(gradient_errors, default=0.0),
        len(value_errors),
        len(gradient_errors),
        compiled.differentiable and dlogp is not None,
    )


def main(names):
    warnings.simplefilter("ignore")
    counts, results = Counter(), {}
    for name, role in list_cases():
        if names and name not in names:
            continue
        label, must_be_refused = f"{name} as {role}", role == "prior" and name in REFUSED_PRIORS
        try:
            errors = results[label] = measure_errors(build_model(name, role), name)
        except InputError as error:
            outcome, detail = "refused for a point mass" if must_be_refused else "FAILED", error
        else:
            outcome, detail = "equal" if errors.is_within_tolerance and not must_be_refused else "FAILED", errors
        counts[outcome] += 1
        if outcome == "FAILED":
            print(f"{label}: {detail}", flush=True)

    print(f"{counts.total()} models:", ", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    analytic = {label: errors.gradient for label, errors in results.items() if errors.is_analytic}
    for quantity, worst in {
        "log density": {label: errors.value for label, errors in results.items()},
        "analytic gradient": analytic,
        "finite difference": {label: errors.gradient for label, errors in results.items() if label not in analytic},
    }.items():
        if worst:
            label = max(worst, key=worst.get)
            print(f"{quantity}: {len(worst)} models, largest relative error {worst[label]:.1e} ({label})")
    if no_gradient := [label for label, errors in results.items() if errors.gradient_count == 0]:
        print("PyMC has no finite gradient for", ", ".join(no_gradient))
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
