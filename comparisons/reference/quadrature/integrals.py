"""Integrals over the nodes of one product grid, with estimates of their errors."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from ....closed_form.validation import Array
from ...numerics.axes import ProductAxes
from ...numerics.chebyshev import estimate_panel_errors, split_panels

_UNDERFLOW_HEIGHT = 1e-290  # relative to the maximum; smaller heights are set to 0, since subnormal floats are slow
_MIN_MAGNITUDE = 1e-300  # keeps ratios to a magnitude finite
_TAIL_SAFETY_FACTOR = 2  # the rate of decay of a tail such as 1 / (x log² x) keeps falling beyond the last node
# At an integrable pole x^-a the nodes of the innermost panel miss most of its mass, by a factor of order 1 / (1 - a).
_UNSPLITTABLE_PANEL_FACTOR = 30
_UNRESOLVED_LINE_ERROR = 0.4  # relative error of the integral along one grid line, at which its peak is unresolved


@dataclass(frozen=True)
class Nodes:
    """A log density and some functions of the point, the elements, at every node of a product grid.

    Attributes:
        log_density: One array axis per grid axis.
        values: The same shape, with a last axis for the elements.
        height: The normalised density with respect to the positions in the panels.
        mass: `height` times the quadrature weights. It sums to 1.
        log_integral: The logarithm of the integral of the density.
    """

    axes: ProductAxes
    log_density: Array
    values: Array
    height: Array
    mass: Array
    log_integral: float


def create_nodes(axes: ProductAxes, log_density: Array, values: Array) -> Nodes:
    """Normalise the density over the grid."""
    log_height = log_density + reduce(np.add.outer, [np.log(axis.jacobian) for axis in axes.axes])
    maximum = log_height.max()
    height = np.exp(log_height - maximum)
    height[height < _UNDERFLOW_HEIGHT] = 0
    mass = height * reduce(np.multiply.outer, [axis.weights for axis in axes.axes])
    total = mass.sum()
    return Nodes(axes, log_density, values, height / total, mass / total, float(maximum + np.log(total)))


class AxisErrors(NamedTuple):
    """One axis's contribution to the errors of several integrals."""

    marginals: Array  # |integrand|, integrated over the other axes: (integrand_count, size)
    panel_errors: Array  # (integrand_count, panel_count), with no panels on a discrete axis
    tails: Array  # beyond the lower and the upper end: (2, integrand_count)


@dataclass(frozen=True)
class Integrals:
    """Integrals over a grid. Each array has shape (integrand_count,), and the first integrand is the density.

    Attributes:
        magnitudes: The integrals of the absolute values.
        errors: Of the quadrature rule, within the grid.
    """

    values: Array
    magnitudes: Array
    errors: Array
    by_axis: tuple[AxisErrors, ...]

    @cached_property
    def tails(self) -> Array:
        """The integrals of the absolute values outside the grid. Infinite where an integrand does not decay."""
        tails = _TAIL_SAFETY_FACTOR * np.sum([axis.tails for axis in self.by_axis], axis=(0, 1))
        return np.where(np.isfinite(self.magnitudes), tails, np.inf)

    @cached_property
    def uncertainties(self) -> Array:
        """Of each integral as an expectation, which includes the error of the normalising constant."""
        totals = self.errors + self.tails
        totals[1:] += totals[0] * np.abs(self.values[1:])
        return np.where(np.isnan(totals), np.inf, totals)


def compute_integrals(axes: ProductAxes, integrands: Array) -> Integrals:
    """Integrate `integrands`, of shape (integrand_count, *grid shape), whose first entry is `Nodes.height`.

    The error along an axis is estimated on each grid line, and integrated over the other axes.
    """
    absolute_values = np.abs(integrands)
    errors = np.zeros(len(integrands))
    by_axis = []
    for index, axis in enumerate(axes.axes):
        marginals = axes.integrate(absolute_values, keep=(index,))
        panel_errors = np.zeros((len(integrands), 0))
        if index < len(axes.continuous_axes):
            panel_errors = estimate_panel_errors(split_panels(np.moveaxis(integrands, index + 1, -1)))
            for other in axes.axes[:index] + axes.axes[index + 1 :]:
                panel_errors = np.moveaxis(panel_errors, 1, -1) @ other.weights
            errors += panel_errors @ np.where(axes.continuous_axes[index].is_splittable, 1, _UNSPLITTABLE_PANEL_FACTOR)
        by_axis.append(AxisErrors(marginals, panel_errors, axis.estimate_tails(marginals)))
    magnitudes = np.maximum(by_axis[0].marginals @ axes.axes[0].weights, _MIN_MAGNITUDE)
    return Integrals(axes.integrate(integrands), magnitudes, errors, tuple(by_axis))


def _find_unresolved_ends(nodes: Nodes, index: int) -> tuple[Array, slice]:
    """Towards which ends of axis `index` the density gets too narrow for the other axis, and the nodes before that."""
    lines = np.moveaxis(nodes.axes.integrate(nodes.height, keep=(0, 1)), index, 0)
    masses = lines @ nodes.axes.axes[1 - index].weights
    is_unresolved = estimate_panel_errors(split_panels(lines)).sum(axis=1) > _UNRESOLVED_LINE_ERROR * masses
    centre, unresolved = np.where(is_unresolved, 0, masses).argmax(), np.flatnonzero(is_unresolved)
    before, after = unresolved[unresolved < centre], unresolved[unresolved > centre]
    resolved = slice(before.max(initial=-1) + 1, after.min(initial=len(lines)))
    return np.array([before.size > 0, after.size > 0]), resolved


def add_ridge_errors(nodes: Nodes, integrals: Integrals) -> Integrals:
    """Add the mass of a two-dimensional ridge that narrows below the node spacing, as in a funnel, to the errors.

    A ridge between two nodes causes no interpolation error, so its mass is extrapolated from the resolved lines.
    A ridge on a node appears not to decay, so an infinite tail there is no evidence of divergence and is removed.
    """
    errors, by_axis = integrals.errors.copy(), list(integrals.by_axis)
    for index, axis in enumerate(nodes.axes.continuous_axes):
        marginals, _, tails = by_axis[index]
        ends, resolved = _find_unresolved_ends(nodes, index)
        ridge_mass = _TAIL_SAFETY_FACTOR * axis.estimate_tails(marginals, resolved)[ends].sum(axis=0)
        errors += np.minimum(ridge_mass, integrals.magnitudes)
        is_spurious = ends & np.isinf(tails[:, 0])
        by_axis[index] = by_axis[index]._replace(tails=np.where(is_spurious[:, None], 0, tails))
    return Integrals(integrals.values, integrals.magnitudes, errors, tuple(by_axis))
