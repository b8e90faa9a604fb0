"""A `LogDensity` made from a NumPy function, to test numerical code without PyMC."""

import numpy as np
from bayesverify.comparisons.modes.search import find_modes

COMPLEX_STEP = 1e-150


def absolute(x):
    """|x| in a form that the complex-step derivative supports."""
    return x * np.sign(x.real)


class NumpyDensity:
    """The gradient is a complex-step derivative, so `function` must accept complex arrays.

    Args:
        function: Maps constrained vectors (..., size) to log densities (...).
        support: Maps constrained vectors to whether their density is positive.
        positive: Indices of the coordinates that are the logarithm of their constrained value.
        discrete_limits: The least and greatest value of each discrete coordinate. These come last.
    """

    differentiable = True

    def __init__(self, function, size, *, support=None, positive=(), discrete_limits=(), operation_count=100):
        self.function, self.support, self.operation_count = function, support, operation_count
        self.coordinate_count, self.continuous_count = size, size - len(discrete_limits)
        self.is_positive = np.isin(np.arange(size), positive)
        self.is_transformed = self.is_positive[: self.continuous_count]
        self.limits = np.array([(-np.inf, np.inf)] * self.continuous_count + list(discrete_limits)).T
        self.point_count = 0

    def evaluate(self, points, jacobian):
        return self.function(self.constrain(points)) + (points[..., self.is_positive].sum(axis=-1) if jacobian else 0)

    def log_density(self, points, *, jacobian=True):
        self.point_count += points.size // self.coordinate_count
        values = self.evaluate(points, jacobian)
        is_inside = True if self.support is None else self.support(self.constrain(points))
        return np.where(np.isfinite(values) & is_inside, values, -np.inf)

    def log_density_and_gradient(self, points, *, jacobian=True):
        values = self.log_density(points, jacobian=jacobian)
        steps = 1j * COMPLEX_STEP * np.eye(self.continuous_count, self.coordinate_count)
        gradients = self.evaluate(points[..., None, :] + steps, jacobian).imag / COMPLEX_STEP
        return values, np.where(np.isfinite(values)[..., None], gradients, np.nan)

    def largest_term(self, point):
        return abs(self.log_density(point).item())

    def constrain(self, points):
        return np.where(self.is_positive, np.exp(points), points) if self.is_positive.any() else points

    def unconstrain(self, constrained):
        return np.where(self.is_positive, np.log(constrained), constrained)

    def unconstrain_or_nan(self, constrained):
        points = self.unconstrain(constrained)
        return np.where(np.isfinite(points).all(axis=1, keepdims=True), points, np.nan)


def search_density(density, seed=0, *, centre=0.0, spread=3.0, **options):
    """`find_modes` from 32 starts: Gaussian in the continuous coordinates, and uniform in the discrete ones."""
    rng = np.random.default_rng(seed)
    points = centre + spread * rng.standard_normal((1000, density.coordinate_count))
    low, high = density.limits[:, density.continuous_count :].astype(int)
    points[:, density.continuous_count :] = rng.integers(low, high + 1, (len(points), len(low)))
    points = points[density.log_density(points) > -np.inf][:32]
    return find_modes(density, points[np.argsort(-density.log_density(points))], rng, **options)
