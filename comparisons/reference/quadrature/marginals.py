"""The marginal distribution of one element of a grid, and its summaries."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ....closed_form.validation import EPS, Array
from ...core.estimate import MIN_SCALE_PER_RANGE
from ...core.space import wrap_angle
from .atoms import approximate_cdf, compute_median_and_gap, compute_median_and_spread
from .circular import find_circular_median
from .distributions import MAX_TIE_ERROR, DiscreteDistribution, Distribution, create_distribution
from .grid import Grid
from .integrals import compute_integrals

_NEGLIGIBLE_MASS = 1e-12  # of nodes at which an element that is not finite is attributed to overflow
_SUMMATION_ERROR = 1e-13  # relative error of a sum over the nodes, including that of each term
_VALUE_ERROR = 2 * EPS  # relative error of undoing the standardisation
# The error that rounding alone can explain: the panels' tolerances add up to this multiple of the density's noise,
_ROUNDING_PER_NOISE = 800
# and to this fraction of a moment's magnitude.
_MOMENT_ROUNDING = 4e-8
_MIN_CONSTANT_LOSS_WIDTH = 0.1  # in scales; a smooth minimum is located far more precisely


class Summary(NamedTuple):
    """A number computed on a grid."""

    value: float
    uncertainty: float  # an estimate of the greatest error; infinite if the number does not exist or is not located
    rounding: float  # the uncertainty that floating-point arithmetic alone can explain


@dataclass(frozen=True)
class Marginal:
    """One element of a grid. Among tied values, an estimator gives the one nearest to `near`."""

    grid: Grid
    element: int

    @cached_property
    def _values(self) -> Array:
        return self.grid.nodes.values[..., self.element].ravel()

    @cached_property
    def _masses(self) -> Array:
        return self.grid.nodes.mass.ravel()

    @cached_property
    def _finite_values(self) -> Array:
        return np.where(np.isfinite(self._values), self._values, self.grid.centres[self.element])

    @cached_property
    @np.errstate(all="ignore")
    def _distribution(self) -> Distribution:
        return create_distribution(self.grid, self.element)

    @cached_property
    def has_nan(self) -> bool:
        """Whether the element is NaN on a part of the support that has mass."""
        return bool(self._masses[np.isnan(self._values)].sum() > _NEGLIGIBLE_MASS)

    @cached_property
    def _has_infinity(self) -> bool:
        return bool(self._masses[np.isinf(self._values)].sum() > _NEGLIGIBLE_MASS)

    def _get_moment(self, order: int) -> tuple[float, float, float]:
        """E (g - centre)^order, its uncertainty, and E |g - centre|^order."""
        integrals, index = self.grid.integrals, self.grid.get_moment_index(self.element, order)
        unit, magnitude = self.grid.spreads[self.element] ** order, integrals.magnitudes[index]
        uncertainty = np.inf if self._has_infinity else integrals.uncertainties[index] + _SUMMATION_ERROR * magnitude
        return unit * integrals.values[index], unit * uncertainty, unit * magnitude

    @cached_property
    @np.errstate(all="ignore")
    def _variance(self) -> tuple[float, float]:
        """The variance and its uncertainty. Both are infinite if it diverges."""
        offset, offset_uncertainty, _ = self._get_moment(1)
        uncertainty = self._get_moment(2)[1] + 2 * abs(offset) * offset_uncertainty
        if not np.isfinite(uncertainty):
            return np.inf, np.inf
        deviations = self._finite_values - self.grid.centres[self.element] - offset
        return float((self._masses * deviations) @ deviations), float(uncertainty)

    def _compute_min_discrete_scale(self, values: Array) -> float:
        """The range of an unbounded element depends on the extent of the grid, so the gap limits its effect."""
        gap = compute_median_and_gap(values, self._masses)[1]
        return min(MIN_SCALE_PER_RANGE * float(np.ptp(values)), gap)

    @cached_property
    @np.errstate(all="ignore")
    def scale(self) -> float:
        """min(sd, IQR / 1.349), with the IQR accurate to a few percent.

        For a discrete element it is the sd, but at least 1e-6 of the range or, if that is less, the distance from the
        median to the nearest other value. It is 0 if the element is the same at every node.
        """
        sd, distribution = float(np.sqrt(self._variance[0])), self._distribution
        if isinstance(distribution, DiscreteDistribution):
            return max(sd, self._compute_min_discrete_scale(self._finite_values))
        return min(sd, compute_median_and_spread(distribution.knots, distribution.probabilities)[1] or np.inf)

    @cached_property
    @np.errstate(all="ignore")
    def circular_scale(self) -> float:
        """Like `scale`, for the signed arc from the circular mean. It does not depend on where the circle is cut."""
        arcs = wrap_angle(self._finite_values - self.circular_mean().value)
        sd = float(np.sqrt(self._masses @ arcs**2))
        if isinstance(self._distribution, DiscreteDistribution):
            return max(sd, self._compute_min_discrete_scale(arcs))
        return min(sd, compute_median_and_spread(*approximate_cdf(arcs, self._masses))[1] or np.inf)

    def _create_summary(self, value: float, uncertainty: float, magnitude: float = 0.0) -> Summary:
        scale = self.scale if np.isfinite(self.scale) else 0.0
        value_error = _VALUE_ERROR * abs(value)
        rounding = _ROUNDING_PER_NOISE * self.grid.noise * scale + _MOMENT_ROUNDING * magnitude + value_error
        uncertainty += value_error
        if not np.isfinite(uncertainty):
            return Summary(float(value), np.inf, 0.0)
        return Summary(float(value), float(uncertainty), float(rounding))

    @np.errstate(all="ignore")
    def mean(self) -> Summary:
        offset, uncertainty, magnitude = self._get_moment(1)
        return self._create_summary(self.grid.centres[self.element] + offset, uncertainty, magnitude)

    def sd(self) -> Summary:
        variance, variance_uncertainty = self._variance
        if variance == np.inf:
            return Summary(np.inf, np.inf, 0.0)
        sd = np.sqrt(variance)
        lower, upper = np.sqrt([max(variance - variance_uncertainty, 0), variance + variance_uncertainty])
        # Each deviation inherits the rounding error of the element's value.
        cancellation = _VALUE_ERROR * abs(self.grid.centres[self.element])
        return self._create_summary(sd, max(sd - lower, upper - sd) + cancellation, sd)

    @np.errstate(all="ignore")
    def median(self, near: float) -> Summary:
        return self._create_summary(*self._distribution.find_median(near))

    @np.errstate(all="ignore")
    def window_centre(self, epsilon: float, near: float) -> Summary:
        """The c that maximises P(|g - c| ≤ epsilon)."""
        return self._create_summary(*self._distribution.find_window_centre(epsilon, near))

    @np.errstate(all="ignore")
    def estimate_window_centre(self, epsilon: float) -> float:
        """A cheap approximation of `window_centre`, whose window has within about 1% of the greatest probability."""
        return self._distribution.estimate_window_centre(epsilon)

    @np.errstate(all="ignore")
    def circular_mean(self) -> Summary:
        """atan2(E sin g, E cos g), in [-π, π]. Its uncertainty is infinite if both expectations may be 0."""
        height = self.grid.nodes.height
        angles = self._finite_values.reshape(height.shape)
        integrands = np.stack([height, height * np.sin(angles), height * np.cos(angles)])
        integrals = compute_integrals(self.grid.axes, integrands)
        sine, cosine = integrals.values[1:]
        # Since |sin| and |cos| are at most 1, the error of the mass covers their tails.
        error = np.hypot(*integrals.errors[1:]) + 2 * self.grid.mass_error + _SUMMATION_ERROR
        length = np.hypot(sine, cosine)
        return self._create_summary(np.arctan2(sine, cosine), np.arcsin(error / length) if error < length else np.inf)

    @np.errstate(all="ignore")
    def circular_median(self, near: float) -> Summary:
        """The angle with the least expected arc length to g, within π of `near`."""
        return self._create_summary(*find_circular_median(self._distribution, near))

    @np.errstate(all="ignore")
    def cdf(self, values: Array) -> tuple[Array, Array]:
        """P(g ≤ value) and its uncertainty, each with the shape of `values`."""
        values = np.asarray(values, dtype=float)
        probabilities, uncertainties = self._distribution.compute_cdf(values.ravel())
        return probabilities.reshape(values.shape), uncertainties.reshape(values.shape)

    def is_loss_constant(self, summary: Summary) -> bool:
        """Whether `summary`, a median, window centre or circular mean, is uncertain because its loss is constant.

        That is so if its uncertainty is wide although the probabilities are accurate.
        """
        if not summary.uncertainty > _MIN_CONSTANT_LOSS_WIDTH * self.scale:
            return False
        return bool(self.cdf(np.array(summary.value))[1] < MAX_TIE_ERROR and self._distribution.error < MAX_TIE_ERROR)


def get_marginal(grid: Grid, element: int) -> Marginal:
    """The marginal of the element with that index. Its summaries are computed on demand."""
    return Marginal(grid, element)
