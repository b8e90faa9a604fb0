"""Compares a claimed density q with the model's p.

log p(θ, data) - log q(θ) is constant if and only if q is proportional to the posterior. If q is normalised too, the
constant is the log evidence (the candidate's formula; Besag 1989, Chib 1995).
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy import optimize

from ...closed_form.validation import EPS, Array
from ..core.model import Model
from . import probes
from .probes import GaussianApproximation
from .specification import ClaimSpecification

# The number of draws from the heaviest mode. The other groups of points are fractions of it.
_MAX_DRAW_COUNT = 2048
_MAX_POINTWISE_DRAW_COUNT = 1024  # for a logpdf that takes one call a point
_MIN_DRAW_COUNT = 128
_OPERATION_BUDGET = 4e6  # for the draws: a few milliseconds
_OPERATIONS_PER_COORDINATE = 30  # to generate and transform a point, and to evaluate the claim
# Sizes of the other groups of points, as divisors of the number of draws at the heaviest mode.
# An error there is gross, so few points show it.
_MINOR_GROUP_DIVISOR, _PROBE_GROUP_DIVISOR = 8, 16
_BULK_QUANTILES = (0.5, 0.9)  # of the draws' log masses; their difference measures the spread without the outliers

_MAX_MODE_COUNT = 8
_REFLECTED_DRAW_COUNT = 2
_PERTURBED_POINT_COUNT = 12
_PERTURBATION = 1e-4  # sd; changes the rounding errors, and a wrong log ratio by only 1e-4 of its error
_BOUNDARY_INSET = 1e-9  # of the distance to the centre; moves a draw that was rounded onto a boundary inside
_ROUNDING_ULPS = 8  # the rounding error of a short formula, in units in the last place

_BULK_DEPTH = 10.0  # nats below the median mass, beyond which a draw is in a tail of the posterior
_MIN_RELEVANT_DEPTH = 8.0  # nats; a wide tolerance does not excuse a claim from the tails
_MIN_RELEVANT_MASS = 1e-12  # for tolerance=0
_BULK_RADIUS = 3.0  # a shift of δ sd changes the log ratio by up to about 3 δ in the bulk
_MAX_CANCELLATION_CHECKS = 256  # each evaluates the model at one point
_CANCELLATION_ULPS = 64  # of the largest term: a few in each of the terms of both densities
_OUTLIER_FACTOR = 4.0  # times the median residual: 2.7 sd of a normal residual

_SEARCH_START_COUNT = 3
_MAX_SEARCH_ITERATIONS = 30
_MAX_SEARCH_DIMENSION = 64  # a gradient costs two evaluations of the claim a coordinate
_MIN_EXCESS = 1.0  # nats by which the claim must exceed the model at a start
_DIFFERENCE_STEP = 1e-5  # relative; about the cube root of the machine epsilon


@dataclass(frozen=True)
class DensityRatio:
    """How far log p - log q is from constant.

    Attributes:
        error: About δ for a claim that is shifted by δ sd. Infinite if only one density is zero at a relevant point.
        rounding: The `error` that floating point alone can cause, `noise` and `density_epsilon` included.
        log_constant: The median of log p - log q in the bulk. NaN if the claim is zero in most of the bulk.
        constant_rounding: The rounding error of `log_constant`, in nats.
        point_count: The number of points at which both densities were evaluated.
        draw_count: How many of those were draws from the Gaussian approximation. A wrong region that they missed has
            less than about 3 / draw_count of its mass.
        location: The values of the free variables at the point with the largest error.
        claim_is_zero, claim_is_nan, model_is_zero: What holds at that point.
    """

    error: float
    rounding: float
    log_constant: float
    constant_rounding: float
    point_count: int
    draw_count: int
    location: str
    claim_is_zero: bool
    claim_is_nan: bool
    model_is_zero: bool


@dataclass(frozen=True)
class _Evaluations:
    """Both densities at n constrained vectors.

    Attributes:
        log_claim: -inf outside the region on which the claim is read. May be NaN.
        log_volume: Of the region that a point represents, times its distance from the nearest mode. Added to a log
            density, it estimates the effect of that region on the posterior mean.
    """

    vectors: Array
    log_model: Array
    log_claim: Array
    log_volume: Array

    def concatenate(self, other: Self) -> Self:
        return type(self)(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))


@dataclass(frozen=True)
class _DensityPair:
    """The model's density and the claim's, as functions of the same constrained vectors."""

    model: Model
    specification: ClaimSpecification
    gaussians: list[GaussianApproximation]
    centre: Array  # the heaviest mode, as a constrained vector
    widths: Array  # the approximate sd of each entry of a constrained vector; 0 for a discrete one
    angles: dict[str, float]  # the lower end of the interval of each free variable that is an angle

    @property
    def continuous_size(self) -> int:
        """The number of continuous entries of a constrained vector."""
        return len(self.centre) - (self.model.coordinate_count - self.model.continuous_count)

    def evaluate_claim(self, vectors: Array) -> Array:
        assert self.specification.logpdf is not None
        return np.asarray(self.specification.logpdf(self.model.unflatten(vectors)), dtype=float)

    def constrain(self, points: Array) -> Array:
        """Constrained vectors. The centre replaces one that overflows or is rounded onto a boundary."""
        vectors = self.model.constrain(points)
        vectors = np.where(np.isfinite(vectors).all(axis=1, keepdims=True), vectors, self.centre)
        if self.model.is_transformed.any():
            vectors[~np.isfinite(self.model.unconstrain(vectors)).all(axis=1)] = self.centre
        return vectors

    def evaluate(self, vectors: Array, *, is_claim_draw: Array | bool = False) -> _Evaluations:
        """The claim is read on the model's declared support, at its own draws, and everywhere if it has a support."""
        model = self.model
        points = model.unconstrain_or_nan(vectors)
        is_declared = np.all((points >= model.limits[0]) & (points <= model.limits[1]), axis=1)  # False for NaN
        for name, lower in self.angles.items():
            angles = vectors[:, model.free[name].constrained]
            is_declared &= np.all((angles >= lower) & (angles <= lower + 2 * np.pi), axis=1)
        points = np.where(is_declared[:, None], points, self.gaussians[0].centre)
        log_model = model.log_density(points, jacobian=False)
        log_volume = np.zeros(len(points))
        if model.is_transformed.any():
            log_jacobian = model.log_density(points) - log_model
            is_known = np.isfinite(log_jacobian)
            log_volume = np.where(is_known, log_jacobian, log_jacobian[is_known.argmax()] if is_known.any() else 0)
        log_model = np.where(is_declared, log_model, -np.inf)

        # Points at distance r are spread over a volume r^d, and have the lever arm r.
        distances = np.min([gaussian.compute_distances(points) for gaussian in self.gaussians], axis=0)
        bulk_distance = np.sqrt(model.continuous_count - 1 + _BULK_RADIUS**2)
        log_volume += (model.continuous_count + 1) * np.log(np.maximum(distances / bulk_distance, 1))

        is_read = is_declared | is_claim_draw | self.specification.has_own_support
        log_claim = np.full(len(vectors), -np.inf)
        if is_read.any():
            log_claim[is_read] = self.evaluate_claim(vectors[is_read])
        return _Evaluations(vectors, log_model, log_claim, log_volume)

    def estimate_pointwise_rounding(self, vectors: Array, log_model: Array, log_claim: Array) -> Array:
        """How much the two log densities change when `vectors` change in their last digits.

        It is large beside a pole and infinite on a discontinuity, where the log ratio says nothing about the claim.
        """
        relative_step = _ROUNDING_ULPS * self.specification.density_epsilon
        steps = relative_step * (np.abs(vectors) + np.abs(self.centre) + self.widths)
        steps[:, self.continuous_size :] = 0
        if len(self.centre) > self.model.coordinate_count:  # stay on a manifold such as the simplex
            steps = np.minimum(steps, _ROUNDING_ULPS * EPS * np.maximum(np.abs(vectors), 1))
        moved = self.evaluate(np.vstack([vectors + steps, vectors - steps]))
        rounding = np.zeros(len(vectors))
        for before, after in ((log_model, moved.log_model), (log_claim, _replace_nan(moved.log_claim))):
            after = after.reshape(2, -1)
            rounding += np.where(after == before, 0, np.abs(after - before)).max(axis=0)
            rounding += relative_step * np.where(np.isfinite(before), np.abs(before), 0)
        return rounding


def _replace_nan(log_density: Array) -> Array:
    """NaN means zero density, as in the logarithm of a negative number."""
    return np.where(np.isnan(log_density), -np.inf, log_density)


def _make_pair(model: Model, specification: ClaimSpecification, centres: Array, bases: Array) -> _DensityPair:
    gaussians = [GaussianApproximation(*mode) for mode in zip(centres[:_MAX_MODE_COUNT], bases, strict=False)]
    heaviest = gaussians[0]
    centre = model.constrain(heaviest.centre[None])[0]
    if model.is_transformed.any():
        above, below = (model.constrain(heaviest.shift(sign * heaviest.basis.T)) for sign in (1, -1))
        widths = np.linalg.norm(above - below, axis=0) / 2
    else:
        widths = np.pad(heaviest.scales, (0, len(centre) - len(heaviest.scales)))
    angles = {name: lower for name, lower in model.space.angles.items() if name in model.free}
    return _DensityPair(model, specification, gaussians, centre, widths, angles)


def _choose_draw_count(model: Model, specification: ClaimSpecification) -> int:
    point_cost = model.operation_count + _OPERATIONS_PER_COORDINATE * model.coordinate_count
    largest = _MAX_DRAW_COUNT if specification.vectorized else _MAX_POINTWISE_DRAW_COUNT
    return int(np.clip(_OPERATION_BUDGET / point_cost, _MIN_DRAW_COUNT, largest))


def _evaluate_probes(
    pair: _DensityPair, draws: Array, starts: Array, count: int, rng: np.random.Generator
) -> tuple[_Evaluations, Array]:
    """Both densities at `draws` and then at all other probes, and which of the probes are draws from the claim."""
    model, heaviest = pair.model, pair.gaussians[0]
    groups = [draws, starts, np.array([gaussian.centre for gaussian in pair.gaussians])]
    if model.coordinate_count > model.continuous_count:
        groups.append(probes.make_discrete_points(model, heaviest, count, rng))
    tail_log_weights = np.zeros(0)
    if model.continuous_count:
        groups += [
            gaussian.shift(gaussian.draw_offsets(count // _MINOR_GROUP_DIVISOR, rng)) for gaussian in pair.gaussians[1:]
        ]
        groups += [
            probes.make_distant_points(model, gaussian, count // _PROBE_GROUP_DIVISOR, rng)
            for gaussian in pair.gaussians
        ]
        groups.append(probes.reflect_about_zero(draws[:_REFLECTED_DRAW_COUNT], model.continuous_count))
        if model.continuous_count <= probes.MAX_SCAN_DIMENSION:
            groups.append(probes.make_scan_points(model, heaviest, count))
        tail_points, tail_log_weights = probes.make_tail_points(heaviest)
        groups.append(tail_points)
    inside = pair.constrain(np.vstack(groups))

    groups = [inside]
    if model.is_transformed.any():
        groups.append(probes.reflect_about_zero(inside[:_REFLECTED_DRAW_COUNT], pair.continuous_size))
        groups.append(
            probes.reflect_about_centre(inside[: count // _PROBE_GROUP_DIVISOR], pair.centre, pair.continuous_size)
        )
    first_claim_draw = sum(map(len, groups))
    for law in pair.specification.laws:
        # An angle's draws may be on another interval than the model's.
        if not (law.covered_by_density and set(model.free) <= set(law.names) and law.angle_lower is None):
            continue
        drawn = model.flatten(law.sample(rng, count // _MINOR_GROUP_DIVISOR))
        drawn[:, : pair.continuous_size] += _BOUNDARY_INSET * (pair.centre - drawn)[:, : pair.continuous_size]
        groups.append(drawn[np.isfinite(drawn).all(axis=1)])

    vectors = np.vstack(groups)
    is_claim_draw = np.arange(len(vectors)) >= first_claim_draw
    evaluations = pair.evaluate(vectors, is_claim_draw=is_claim_draw)
    evaluations.log_volume[len(inside) - len(tail_log_weights) : len(inside)] += tail_log_weights
    return evaluations, is_claim_draw


def _maximise_claim(pair: _DensityPair, start: Array) -> Array:
    """A local maximum of the claimed density near the point `start`, by L-BFGS-B with central differences."""
    heaviest, dimension = pair.gaussians[0], pair.model.continuous_count
    origin = GaussianApproximation(np.concatenate([heaviest.centre[:dimension], start[dimension:]]), heaviest.basis)

    def compute_loss_and_gradient(position: Array) -> tuple[float, Array]:
        steps = _DIFFERENCE_STEP * (1 + np.abs(position))
        positions = np.vstack([position, position + np.diag(steps), position - np.diag(steps)])
        losses = -_replace_nan(pair.evaluate_claim(pair.constrain(origin.shift(positions * heaviest.scales))))
        gradient = (losses[1 : dimension + 1] - losses[dimension + 1 :]) / (2 * steps)
        return losses[0], np.where(np.isfinite(gradient), gradient, 0)

    limits = probes.compute_offset_limits(pair.model, heaviest) / heaviest.scales
    result = optimize.minimize(
        compute_loss_and_gradient,
        np.clip((start - heaviest.centre)[:dimension] / heaviest.scales, -limits, limits),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(-limits, limits),
        options={"maxiter": _MAX_SEARCH_ITERATIONS, "maxfun": 2 * _MAX_SEARCH_ITERATIONS},
    )
    return origin.shift(result.x[None] * heaviest.scales)[0]


def _find_claim_modes(pair: _DensityPair, evaluations: _Evaluations, log_constant: float) -> Array:
    """Constrained vectors at the modes that only the claim has. Shape (mode_count, size).

    Such a mode makes q much larger than p far around it, even where both are negligible, so a search starts there.
    """
    log_model, log_claim = evaluations.log_model, evaluations.log_claim
    rounding = np.sqrt(pair.specification.density_epsilon) * np.abs(log_model)
    has_excess = np.isfinite(log_claim) & (log_claim + log_constant - log_model > _MIN_EXCESS + rounding)
    if not has_excess.any() or not 0 < pair.model.continuous_count <= _MAX_SEARCH_DIMENSION:
        return evaluations.vectors[:0]
    highest = np.argsort(-log_claim[has_excess])[:_SEARCH_START_COUNT]
    starts = pair.model.unconstrain(evaluations.vectors[has_excess][highest])
    return pair.constrain(np.array([_maximise_claim(pair, start) for start in starts]))


def _select_bulk(log_mass: Array) -> tuple[Array, float]:
    """The indices of the draws that are typical of the posterior too, and the median of `log_mass`."""
    possible = np.flatnonzero(log_mass > -np.inf)
    median, upper_decile = np.quantile(log_mass[possible], _BULK_QUANTILES)
    return possible[log_mass[possible] > median - _BULK_DEPTH - (upper_decile - median)], float(median)


def _compute_errors(
    pair: _DensityPair,
    evaluations: _Evaluations,
    is_claim_draw: Array,
    bulk: Array,
    bulk_log_mass: float,
    log_constant: float,
    tolerance: float,
) -> tuple[Array, float]:
    """The error at each point, and the root mean square of the residual log p - log q - c over the bulk.

    A point's depth is how far the larger of its masses under p and q lies below that of the bulk, in nats. Its error is
    |residual| / (3 + depth), or 0 if it has too little mass to move an estimator by `tolerance`.
    """
    log_model, log_claim = evaluations.log_model, _replace_nan(evaluations.log_claim)
    depth = bulk_log_mass - np.maximum(log_model, log_claim + log_constant) - evaluations.log_volume
    is_relevant = depth < max(-np.log(tolerance + _MIN_RELEVANT_MASS), _MIN_RELEVANT_DEPTH)
    is_relevant |= is_claim_draw & (log_claim > -np.inf)
    is_relevant[bulk] = True
    is_relevant &= log_claim < np.inf  # a pole, or an overflow
    residuals = np.where(is_relevant, np.abs(log_model - log_claim - log_constant), 0)

    outliers = np.flatnonzero(residuals > _OUTLIER_FACTOR * np.median(residuals[bulk]) + tolerance / _OUTLIER_FACTOR)
    if len(outliers):
        vectors = evaluations.vectors[outliers]
        rounding = pair.estimate_pointwise_rounding(vectors, log_model[outliers], log_claim[outliers])
        # The claim is not read around a draw of its own that is outside the model's support.
        rounding[is_claim_draw[outliers] & (log_model[outliers] == -np.inf)] = 0
        residuals[outliers] = np.where(residuals[outliers] > rounding, residuals[outliers] - rounding, 0)
    errors = residuals / (_BULK_RADIUS + np.where(is_relevant, np.maximum(depth, 0), 0))
    # Far out, terms that cancel, such as the log-gammas of a huge concentration, can have no correct digit.
    for index in np.argsort(-errors, kind="stable")[:_MAX_CANCELLATION_CHECKS]:
        point = pair.model.unconstrain(evaluations.vectors[[index]])[0]
        if not (tolerance < errors[index] < np.inf and np.isfinite(point).all()):
            break
        if residuals[index] > _CANCELLATION_ULPS * EPS * pair.model.largest_term(point):
            break
        errors[index] = 0
    return errors, float(np.sqrt(np.mean(residuals[bulk] ** 2)))


def _measure_noise(
    pair: _DensityPair, evaluations: _Evaluations, draws: Array, bulk: Array, rng: np.random.Generator
) -> float:
    """The rounding error of log p - log q in the bulk, from its change under a small perturbation of some draws."""
    heaviest, indices = pair.gaussians[0], bulk[:_PERTURBED_POINT_COUNT]
    perturbed = draws[indices] + heaviest.shift(_PERTURBATION * heaviest.draw_offsets(len(indices), rng))
    moved = pair.evaluate(pair.constrain(perturbed - heaviest.centre))
    changes = np.abs(moved.log_model - moved.log_claim - (evaluations.log_model - evaluations.log_claim)[indices])
    model_size, claim_size = (np.abs(values[bulk]) for values in (evaluations.log_model, evaluations.log_claim))
    return float(
        2 * np.max(changes, where=np.isfinite(changes), initial=0)
        + _ROUNDING_ULPS * EPS * model_size.max()
        + pair.specification.density_epsilon * np.max(claim_size, where=np.isfinite(claim_size), initial=0)
    )


def _estimate_parameter_rounding(pair: _DensityPair) -> float:
    """The error, in sd, from the last digits of the claim's location and covariance and of the model's constants."""
    condition_number = pair.gaussians[0].condition_number
    has_width = pair.widths > 0
    location = np.linalg.norm(pair.centre[has_width] / pair.widths[has_width]) * condition_number
    covariance = condition_number**2 * np.sqrt(pair.model.continuous_count)
    claim_rounding = _ROUNDING_ULPS / 2 * pair.specification.density_epsilon * (location + covariance)
    return float(claim_rounding + pair.model.estimate_constant_rounding())


def _format_location(model: Model, vector: Array) -> str:
    with np.printoptions(threshold=6, edgeitems=2, precision=6):
        return ", ".join(f"{name} = {np.array(value)}" for name, value in model.unflatten(vector).items())


@np.errstate(all="ignore")
def compare_densities(
    model: Model,
    specification: ClaimSpecification,
    centres: Array,
    bases: Array,
    starts: Array,
    noise: float,
    tolerance: float,
    rng: np.random.Generator,
) -> DensityRatio:
    """Estimate from thousands of points how far `specification.logpdf` is from proportional to the model's density.

    The claim is read on the model's declared support: the image of its transforms, within the limits of each discrete
    variable. Beyond that, only a draw from the claim or the mass of a SciPy distribution counts against it.

    Args:
        centres: The posterior's modes as points, heaviest first. Shape (mode_count, coordinate_count).
        bases: `centre + basis @ N(0, I)` approximates each mode. Shape (mode_count, d, d) for d continuous coordinates.
        starts: Further points to compare at, such as prior draws. Shape (n, coordinate_count).
        noise: The rounding error of the model's log density in the bulk.
        tolerance: In sd. A region is ignored if it has too little mass to move an estimator by this much.
    """
    pair = _make_pair(model, specification, centres, bases)
    heaviest, count = pair.gaussians[0], _choose_draw_count(model, specification)
    draws = heaviest.shift(heaviest.draw_offsets(count if model.continuous_count else 1, rng))
    draws[0] = heaviest.centre  # so that at least one has positive density
    evaluations, is_claim_draw = _evaluate_probes(pair, draws, starts, count, rng)

    bulk, bulk_log_mass = _select_bulk((evaluations.log_model + evaluations.log_volume)[: len(draws)])
    bulk_ratios = evaluations.log_model[bulk] - _replace_nan(evaluations.log_claim[bulk])
    log_constant = float(np.median(bulk_ratios))
    if np.isfinite(log_constant):
        if len(claim_modes := _find_claim_modes(pair, evaluations, log_constant)):
            evaluations = evaluations.concatenate(pair.evaluate(claim_modes))
            is_claim_draw = np.pad(is_claim_draw, (0, len(claim_modes)))
        errors, bulk_error = _compute_errors(
            pair, evaluations, is_claim_draw, bulk, bulk_log_mass, log_constant, tolerance
        )
        error, worst = max(bulk_error, float(errors.max())), errors.argmax()
    else:
        error, worst, log_constant = np.inf, bulk[np.isfinite(bulk_ratios).argmin()], np.nan

    noise += _measure_noise(pair, evaluations, draws, bulk, rng)
    parameter_rounding = _estimate_parameter_rounding(pair)
    return DensityRatio(
        error=error,
        rounding=2 * noise + parameter_rounding,
        log_constant=log_constant,
        constant_rounding=4 * noise + parameter_rounding,
        point_count=int(np.sum((evaluations.log_model > -np.inf) | (evaluations.log_claim > -np.inf))),
        draw_count=len(draws),
        location=_format_location(model, evaluations.vectors[worst]),
        claim_is_zero=bool(evaluations.log_claim[worst] == -np.inf),
        claim_is_nan=bool(np.isnan(evaluations.log_claim[worst])),
        model_is_zero=bool(evaluations.log_model[worst] == -np.inf),
    )
