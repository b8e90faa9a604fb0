"""Reads SciPy's three kinds of distribution: frozen, new-style and multivariate."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from scipy import special, stats

from ....closed_form.records import Estimates
from ....closed_form.validation import EPS, Array, InputError
from ...core.space import ParameterSpace, wrap_angle
from ..specification import ClaimedDistribution, ClaimSpecification, Marginal
from .precision import get_machine_epsilon
from .values import has_same_layout
from .wrapping import restrict_von_mises, wrap_marginal

# SciPy computes the mean and the quantiles of these from well-conditioned formulas.
_CLOSED_FORM_FAMILIES = (
    *(type(family) for family in (stats.norm, stats.t, stats.cauchy, stats.laplace, stats.logistic, stats.uniform)),
    *(type(family) for family in (stats.gamma, stats.invgamma, stats.chi2, stats.expon, stats.halfnorm)),
    *(type(family) for family in (stats.beta, stats.lognorm, stats.pareto)),
    *(type(family) for family in (stats.bernoulli, stats.binom, stats.poisson, stats.nbinom, stats.geom)),
    *(stats.Normal, stats.Uniform, stats.Logistic, stats.Binomial),
)
_INTERVAL_TOLERANCE = 1e-5  # users round 2π
_SIMPLEX_TOLERANCE = 1e-9  # SciPy's Dirichlet raises for a sum that is further from 1

_MODE_PROBABILITIES = np.concatenate([[0], special.ndtr(np.linspace(-6, 6, 97)), [1]])
_MODE_GRID_SIZE = 33
_MODE_REFINEMENT_COUNT = 7  # each narrows the interval 16-fold, to 1e-8 sd, where the log density is flat to rounding


@dataclass(frozen=True)
class ParsedDistribution:
    """A distribution of any kind, on flat elements.

    Attributes:
        sample: `sample(rng, size)` returns `size` draws along the first axis.
        logpdf: The joint log density of vectors of shape (n, element_count), where the distribution states one.
        compute_summaries: Returns the mean, median and mode by the estimator's name, where they are known.
        numerical: The summaries that may come from a numerical method.
        angle_lower: The lower end of the interval onto which the distribution is wrapped.
    """

    shape: tuple[int, ...]
    sample: Callable[[np.random.Generator, int], Array]
    compute_summaries: Callable[[], dict[str, Any]]
    marginal: Marginal | None = None
    logpdf: Callable[[Array], Array] | None = None
    numerical: frozenset[str] = field(default_factory=frozenset)
    joint: bool = False
    vectorized: bool = True
    normal_cov: Array | None = None
    angle_lower: float | None = None
    machine_epsilon: float = EPS


def _get_parameter_epsilon(distribution: Any) -> float:
    parts = [distribution, *getattr(distribution, "components", ())]
    return get_machine_epsilon([getattr(part, "__dict__", {}) for part in parts])


def _has_ancestor(distribution: Any, class_name: str) -> bool:
    """For SciPy's classes that have no public name."""
    ancestors = type(distribution).__mro__
    return any(kind.__name__ == class_name and kind.__module__.startswith("scipy.") for kind in ancestors)


def _is_new_style(distribution: Any) -> bool:
    return _has_ancestor(distribution, "_ProbabilityDistribution")


def _make_marginal(distribution: Any, shape: tuple[int, ...]) -> Marginal:
    """From a univariate distribution whose parameters have the given shape."""
    if _is_new_style(distribution):
        discrete, quantile = _has_ancestor(distribution, "DiscreteDistribution"), distribution.icdf
    else:
        discrete, quantile = hasattr(distribution, "logpmf"), distribution.ppf

    def flatten_function(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
        def apply_function(values: Array) -> Array:
            values = np.broadcast_to(values, (*np.shape(values)[:-1], prod(shape)))
            return np.reshape(function(values.reshape(values.shape[:-1] + shape)), values.shape)

        return apply_function

    logpdf = distribution.logpmf if discrete else distribution.logpdf
    cdf, quantile, logpdf = map(flatten_function, (distribution.cdf, quantile, logpdf))
    return Marginal(cdf, quantile, logpdf, discrete, _get_parameter_epsilon(distribution))


def _find_mode(marginal: Marginal) -> float:
    """The mode of a scalar, by refining a grid around the quantile with the highest density. It can miss a spike."""
    grid = marginal.quantile(_MODE_PROBABILITIES[:, None])[:, 0]
    grid = grid[np.isfinite(grid)]
    for _ in range(_MODE_REFINEMENT_COUNT):
        best = int(np.nan_to_num(marginal.logpdf(grid[:, None])[:, 0], nan=-np.inf).argmax())
        mode = grid[best]
        grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], _MODE_GRID_SIZE)
        grid = np.unique(np.append(mode + np.round(grid - mode) if marginal.discrete else grid, mode))
    return float(mode)


def _compute_mean(distribution: Any) -> Any:
    """None for a new-style distribution without a formula, whose quadrature can miss all the mass."""
    if not _is_new_style(distribution):
        return distribution.mean()
    try:
        return distribution.mean(method="formula")
    except NotImplementedError:
        return None


def _read_univariate(distribution: Any, *, needs_mode: bool) -> ParsedDistribution:
    median = distribution.icdf(0.5) if _is_new_style(distribution) else distribution.ppf(0.5)
    if not np.isfinite(median).all():
        raise ValueError("its median is NaN or infinite")
    shape, family = np.shape(median), getattr(distribution, "dist", distribution)
    marginal = _make_marginal(distribution, shape)

    def sample(rng: np.random.Generator, size: int) -> Array:
        if _is_new_style(distribution):
            return distribution.sample(size, rng=rng)
        if marginal.discrete and (hasattr(family, "xk") or np.any(median != np.round(median))):
            # `rvs` would truncate the values to integers. The quantile at 0 is below the support.
            return marginal.quantile(rng.uniform(EPS, 1, (size, prod(shape))))
        return distribution.rvs(size=(size, *shape), random_state=rng)

    def compute_summaries() -> dict[str, Any]:
        mean = _compute_mean(distribution)
        return {"mmse": mean, "mmae": median, "map": _find_mode(marginal) if needs_mode and mean is not None else None}

    numerical = {"map"} if type(family) in _CLOSED_FORM_FAMILIES else {"mmse", "mmae", "map"}
    logpdf = (lambda vectors: marginal.logpdf(vectors)[:, 0]) if prod(shape) == 1 else None
    return ParsedDistribution(shape, sample, compute_summaries, marginal, logpdf, frozenset(numerical))


def _is_von_mises(distribution: Any) -> bool:
    family = getattr(distribution, "dist", None)
    return isinstance(family, type(stats.vonmises)) and family.name == "vonmises"  # not vonmises_line


def _read_von_mises(distribution: Any) -> ParsedDistribution:
    """One period about `loc`. SciPy's density is periodic, and its draws are in [-π, π) whatever `loc` is."""
    parsed = _read_univariate(distribution, needs_mode=False)
    assert parsed.marginal is not None
    given = {"loc": 0, "scale": 1} | dict(zip(("kappa", "loc", "scale"), distribution.args, strict=False))
    given |= distribution.kwds
    kappa, loc, scale = (np.full(parsed.shape, given[key], dtype=float).ravel() for key in ("kappa", "loc", "scale"))
    return replace(
        parsed,
        marginal=restrict_von_mises(parsed.marginal, kappa, loc, scale),
        sample=lambda rng, size: loc + scale * rng.vonmises(0, kappa, (size, len(kappa))),
    )


def _needs_wrapping(parsed: ParsedDistribution, lower: float) -> bool:
    """Whether the distribution is continuous, with a support that reaches beyond the interval of an angle."""
    if parsed.marginal is None:
        return True
    ends = parsed.marginal.quantile(np.array([[0.0], [1.0]]))
    return not parsed.marginal.discrete and not np.all(np.abs(ends - lower - np.pi) <= np.pi + _INTERVAL_TOLERANCE)


def _wrap_distribution(parsed: ParsedDistribution, lower: float, *, needs_mode: bool) -> ParsedDistribution:
    """The distribution modulo 2π. Its mean and median depend on the interval, so only the mode is kept."""
    marginal = None if parsed.marginal is None else wrap_marginal(parsed.marginal, lower)
    is_scalar = marginal is not None and prod(parsed.shape) == 1
    return replace(
        parsed,
        sample=lambda rng, size: wrap_angle(parsed.sample(rng, size), lower),
        compute_summaries=lambda: {"map": _find_mode(marginal) if marginal and is_scalar and needs_mode else None},
        marginal=marginal,
        logpdf=(lambda vectors: marginal.logpdf(vectors)[:, 0]) if marginal and is_scalar else None,
        numerical=frozenset({"map"}),
        normal_cov=None,
        angle_lower=lower,
    )


def _evaluate_pointwise(logpdf: Callable[[Array], Any], shape: tuple[int, ...], vectors: Array) -> Array:
    """For the families that have a batch axis of their own, or that raise outside their support."""
    log_density = np.full(len(vectors), -np.inf)
    for index, vector in enumerate(vectors):
        try:
            log_density[index] = np.asarray(logpdf(vector.reshape(shape))).item()
        except ValueError, np.linalg.LinAlgError:
            continue
    return log_density


def _evaluate_dirichlet(distribution: Any, vectors: Array) -> Array:
    is_inside = np.all((vectors > 0) & (vectors <= 1), axis=1) & (np.abs(vectors.sum(axis=1) - 1) < _SIMPLEX_TOLERANCE)
    log_density = np.full(len(vectors), -np.inf)
    if is_inside.any():
        log_density[is_inside] = distribution.logpdf(vectors[is_inside].T)
    return log_density


def _read_multivariate(distribution: Any) -> ParsedDistribution:
    def sample(rng: np.random.Generator, size: int) -> Array:
        draws = distribution.rvs(size=size, random_state=rng)
        return np.stack(draws, axis=-1) if isinstance(draws, tuple) else draws  # a tuple has one array a variable

    example = sample(np.random.default_rng(0), 2)[0]
    if not np.isfinite(example).all():
        raise ValueError("its draws are NaN or infinite")
    shape = np.shape(example)
    logpdf = getattr(distribution, "logpdf", None) or getattr(distribution, "logpmf", None)

    def make_parsed(mean: Any, mode: Any = None, marginals: Any = None, **rest: Any) -> ParsedDistribution:
        summaries = {"mmse": mean, "mmae": None if marginals is None else marginals.median(), "map": mode}
        marginal = None if marginals is None else _make_marginal(marginals, np.shape(summaries["mmae"]))
        return ParsedDistribution(shape, sample, lambda: summaries, marginal, joint=prod(shape) > 1, **rest)

    match type(distribution).__name__:
        case "multivariate_normal_frozen":
            mean, cov = distribution.mean, distribution.cov
            return make_parsed(mean, mean, stats.norm(mean, np.sqrt(np.diag(cov))), logpdf=logpdf, normal_cov=cov)
        case "multivariate_t_frozen":
            df, loc = distribution.df, distribution.loc
            marginals = stats.t(df, loc, np.sqrt(np.diag(distribution.shape)))
            return make_parsed(loc if df > 1 else None, loc, marginals, logpdf=logpdf)
        case "dirichlet_frozen":
            alpha = distribution.alpha
            mode = (alpha - 1) / (alpha - 1).sum() if alpha.min() >= 1 < alpha.max() else None
            marginals = stats.beta(alpha, alpha.sum() - alpha)
            return make_parsed(
                alpha / alpha.sum(), mode, marginals, logpdf=lambda vectors: _evaluate_dirichlet(distribution, vectors)
            )
        case "multinomial_frozen" if len(shape) == 1:
            return make_parsed(distribution.mean(), logpdf=logpdf)
        case "normal_inverse_gamma_frozen" if shape == (2,):
            return make_parsed(np.stack(distribution.mean()), logpdf=lambda vectors: distribution.logpdf(*vectors.T))
    mean = getattr(distribution, "mean", None)
    return make_parsed(
        mean() if callable(mean) else mean,
        logpdf=None if logpdf is None else lambda vectors: _evaluate_pointwise(logpdf, shape, vectors),
        vectorized=False,
        numerical=frozenset({"mmse"}),
    )


def read_distribution(argument: str, distribution: Any, name: str, space: ParameterSpace) -> ParsedDistribution:
    """Read the distribution that is claimed for the variable `name`, and wrap it if that is an angle."""
    if not (_is_new_style(distribution) or hasattr(distribution, "rvs")):
        kind = type(distribution)
        raise InputError(
            f"{argument} must be a SciPy distribution that can be sampled, not {kind.__module__}.{kind.__name__}; "
            "pass numbers as mmse=, mmae= or map=, and another library's density as logpdf="
        )
    needs_mode = list(space.free) == [name] and prod(space.shape(name)) == 1
    try:
        if _is_von_mises(distribution):
            parsed = _read_von_mises(distribution)
        elif _is_new_style(distribution) or hasattr(distribution, "ppf"):
            parsed = _read_univariate(distribution, needs_mode=needs_mode)
        else:
            parsed = _read_multivariate(distribution)
    except TypeError as error:
        raise InputError(f"{argument} needs its parameters, as in scipy.stats.gamma(5, scale=0.2): {error}") from None
    except (ValueError, IndexError) as error:
        raise InputError(f"{argument} has invalid parameters: {error}") from error
    except (AttributeError, NotImplementedError) as error:
        raise InputError(f"{argument} does not have the methods of a SciPy distribution: {error!r}") from error
    if not has_same_layout(parsed.shape, space.shape(name)):
        raise InputError(
            f"{argument} is a distribution of shape {parsed.shape}, but {name} has shape {space.shape(name)}"
        )

    parsed = replace(parsed, machine_epsilon=_get_parameter_epsilon(distribution))
    if name in space.angles and (_is_von_mises(distribution) or _needs_wrapping(parsed, space.angles[name])):
        return _wrap_distribution(parsed, space.angles[name], needs_mode=needs_mode)
    if _is_von_mises(distribution):  # the interval is that of SciPy's draws, and the density holds on any other too
        return replace(_wrap_distribution(parsed, -np.pi, needs_mode=False), logpdf=parsed.logpdf)
    return parsed


def add_marginal(
    specification: ClaimSpecification,
    name: str,
    parsed: ParsedDistribution,
    space: ParameterSpace,
    *,
    covered_by_density: bool = False,
) -> None:
    """Record that the variable `name` has this distribution."""
    shape = space.shape(name)

    def sample(rng: np.random.Generator, size: int) -> Estimates:
        return {name: np.asarray(parsed.sample(rng, size), dtype=float).reshape(size, *shape)}

    if parsed.marginal is not None:
        specification.marginals[name] = parsed.marginal
    specification.laws.append(
        ClaimedDistribution((name,), sample, parsed.joint, covered_by_density, parsed.normal_cov, parsed.angle_lower)
    )


def add_distribution(specification: ClaimSpecification, name: str, distribution: Any, space: ParameterSpace) -> None:
    """Record a claimed distribution, the joint density if it covers the whole model, and the estimates it implies."""
    parsed = read_distribution(f"claim[{name!r}]", distribution, name, space)
    logpdf = parsed.logpdf if list(space.free) == [name] else None
    add_marginal(specification, name, parsed, space, covered_by_density=logpdf is not None)
    if logpdf is not None:
        specification.logpdf = lambda values: np.ravel(logpdf(values[name].reshape(len(values[name]), -1)))
        specification.normalised, specification.vectorized = True, parsed.vectorized
        specification.has_own_support = parsed.angle_lower is None
        specification.density_epsilon = parsed.machine_epsilon

    for estimator, value in parsed.compute_summaries().items():
        if value is None or not np.isfinite(value).all() or (estimator == "map" and logpdf is None):
            continue
        specification.estimates[estimator][name] = np.asarray(value, dtype=float).reshape(space.shape(name))
        specification.implied.add((estimator, name))
        if estimator in parsed.numerical:
            specification.numerical.add((estimator, name))
        specification.set_machine_epsilon((estimator, name), parsed.machine_epsilon)
