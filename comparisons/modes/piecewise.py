"""Certified maxima of a block's density on its kinks and walls, from the epigraph form of its graph."""

from dataclasses import dataclass

import numpy as np

from ...closed_form.validation import EPS, Array
from ..core.structure import EpigraphForm
from ..numerics.newton import DEGENERATE_DISTANCE
from ..numerics.sequential_quadratic import maximize_piecewise
from .block_density import BlockDensity
from .mode import Mode

_MAX_LOSS = 1e-9  # nats below the start, beyond the noise: the start may be nearer to a wall than the result
_BOUND_MARGIN = EPS  # in widths, since the bound of a transform has no coordinate


@dataclass(frozen=True)
class PiecewiseMaximizer:
    density: BlockDensity
    form: EpigraphForm

    def maximize(self, point: Array, mode: Mode, scales: Array, noise: float) -> tuple[Array, Array, bool] | None:
        """The local maximum from `point`, its error and whether it is isolated, or None if none is certified.

        Args:
            mode: The mode that is nearest to `point`.
            scales: The approximate sd of each constrained value.
            noise: The rounding error of the log density.
        """
        density, form, dimension = self.density, self.form, self.density.continuous_count
        start, widths = (density.constrain(point), scales[:dimension]) if form.is_constrained else (point, mode.scales)
        result = maximize_piecewise(form, density.embed(point), start[:dimension], widths)
        if result is None:
            return None
        candidates = np.repeat(start[None], len(result.candidates), axis=0)
        margin = _BOUND_MARGIN * (widths + np.abs(result.candidates[0]))
        candidates[:, :dimension] = np.clip(result.candidates, form.bounds[0] + margin, form.bounds[1] - margin)
        points = density.unconstrain(candidates) if form.is_constrained else candidates
        # The model's own density has the last word on rounding at a wall, and on jumps that the form does not list.
        values = density.log_density(np.vstack([point, points]), jacobian=False)
        accepted = np.flatnonzero((values[1:] >= values[0] - noise - _MAX_LOSS) & np.isfinite(points).all(axis=1))
        if not len(accepted):
            return None
        point = points[accepted[0]]
        is_saturated = density.is_transformed & (np.abs(point - mode.point)[:dimension] > DEGENERATE_DISTANCE)
        if not form.is_constrained and is_saturated.any():
            return None  # the gradient in such a coordinate vanishes whether or not the bound is a maximum
        error = result.error + np.abs(result.candidates[accepted[0]] - result.candidates[0])
        return point, error * mode.scales / widths, result.is_strict
