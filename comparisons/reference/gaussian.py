"""A block whose log density the graph proves to be quadratic, solved in any dimension by Newton's method."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from ...closed_form.validation import EPS, Array
from ..core.estimate import (
    Basis,
    CovarianceQuery,
    Estimate,
    LogEvidenceQuery,
    MarginalQuery,
    Query,
    Statistic,
    Support,
    Unavailable,
)
from ..core.model import LogDensity
from ..modes.block_search import BlockProblem
from ..modes.mode import Mode
from ..modes.problem import Problem, Stream
from ..numerics.newton import compute_inverse_root, estimate_derivatives
from ..numerics.rounding import VALUE_ROUNDING
from .method import NO_METHOD, Targets

_METHOD = "gaussian"
_BASIS = Basis(Support.PROVED, ": the log density is quadratic")
_RESIDUAL_POINT_COUNT = 12  # random directions; each entry of a wrong precision shows in one with high probability
_MAX_REFINEMENTS = 6  # each gains about as many digits as the conditioning leaves
_CONVERGED_RESIDUAL = 1e-10
_STAGNATED_RESIDUAL = 1e-8  # accepted, with a multiple of the noise, once two refinements have not reached the former
_RESIDUAL_PER_NOISE = 64
_ERROR_PER_RESIDUAL = 4  # the residual is measured at normal points, which may be shorter than unit vectors
_MIN_CURVATURE_ROOT = 1e-3


def solve_gaussian(
    density: LogDensity, mode: Mode, noise: float, rng: np.random.Generator
) -> tuple[Mode, float] | None:
    """Refine `mode` until point + basis @ N(0, I) is the distribution. Returns it with its error, or None.

    In the right basis the gradient at the whitened position u is -u. The largest residual bounds the error of the mean
    in sd, and the relative error of each sd.
    """
    offsets = rng.standard_normal((_RESIDUAL_POINT_COUNT, density.continuous_count))
    offsets[0] = 0
    for refinement in range(_MAX_REFINEMENTS):
        log_densities, gradients = density.log_density_and_gradient(mode.point + offsets @ mode.basis.T)
        residual = float(np.abs(gradients @ mode.basis + offsets).max())
        limit = _STAGNATED_RESIDUAL + _RESIDUAL_PER_NOISE * noise if refinement > 1 else _CONVERGED_RESIDUAL
        if residual < limit:
            return Mode(mode.point, log_densities[0], mode.basis), _ERROR_PER_RESIDUAL * (residual + 4 * EPS)
        quadratic = estimate_derivatives(density, mode.point[None], mode.basis[None], 1.0)
        root = compute_inverse_root(quadratic.negative_hessian, _MIN_CURVATURE_ROOT)[0]
        basis = mode.basis @ root
        mode = Mode(mode.point + basis @ (quadratic.gradient[0] @ root), mode.log_density, basis)
    return None


@dataclass(frozen=True)
class GaussianPosterior:
    problem: Problem
    part: BlockProblem
    mode: Mode
    error: float
    _moments: dict[str, tuple[Array, Array]] = field(default_factory=dict)

    def _get_moments(self, name: str) -> tuple[Array, Array]:
        """The mean of an affine variable, and R such that its covariance is Rᵀ R."""
        if name not in self._moments:
            points = self.mode.point + np.vstack([np.zeros(len(self.mode.point)), self.mode.basis.T])
            values = self.problem.model.evaluate_quantities(self.part.density.embed(points), [name])[name]
            values = values.reshape(len(points), -1)
            self._moments[name] = values[0], values[1:] - values[0]
        return self._moments[name]

    def estimate(self, query: Query) -> Estimate | Unavailable:
        if isinstance(query, LogEvidenceQuery):
            dimension = len(self.mode.point)
            value = np.array([self.mode.log_mass + dimension * np.log(2 * np.pi) / 2])
            uncertainty = np.array([self.error * dimension + self.part.search.noise])
            return Estimate(value, uncertainty, uncertainty, np.ones(1), _METHOD, _BASIS)
        if not isinstance(query, MarginalQuery | CovarianceQuery):
            return NO_METHOD
        elements = query.elements if isinstance(query, MarginalQuery) else slice(None)
        if not self.problem.analysis.describe_quantity(query.variable).is_affine[elements].all():
            return NO_METHOD
        mean, root = (moment[..., elements] for moment in self._get_moments(query.variable))
        sd = np.linalg.norm(root, axis=0)
        if isinstance(query, CovarianceQuery):
            scale = np.outer(sd, sd).ravel()
            return Estimate(
                (root.T @ root).ravel(), 2 * self.error * scale, 2 * self.error * scale, scale, _METHOD, _BASIS
            )

        cancellation = VALUE_ROUNDING * np.abs(
            mean
        )  # each column of the root is a difference of two values near the mean
        match query.statistic:
            case Statistic.SD:
                value, uncertainty = sd, self.error * sd + cancellation
            case Statistic.CDF:
                value = special.ndtr((query.values - mean) / sd)
                uncertainty = np.broadcast_to(self.error + cancellation / sd, value.shape)
            case _:  # every other statistic of a symmetric, unimodal distribution is its centre
                value, uncertainty = mean, self.error * sd
        return Estimate(value, uncertainty, uncertainty, sd, _METHOD, _BASIS)


def fit_gaussian(problem: Problem, part: BlockProblem, targets: Targets) -> GaussianPosterior | Unavailable:
    if not (part.block.is_gaussian and part.density.differentiable):
        return NO_METHOD
    rng = problem.create_generator(Stream.GAUSSIAN)
    solution = solve_gaussian(part.density, part.search.modes[0], part.search.noise, rng)
    return NO_METHOD if solution is None else GaussianPosterior(problem, part, *solution)
