"""A deterministic work limit: the operations spent on a log density are counted, and never timed."""

from ...closed_form.validation import Array
from ..core.model import LogDensity

_CALL_OPERATIONS = 100_000  # the overhead of one call of a density and of the array operations around it
_GRADIENT_FACTOR = 5  # the bound on the cost of a reverse-mode gradient, in evaluations of the log density
_ALGEBRA_FACTOR = 5  # times dimension² for each gradient: its share of factorising the Hessian that it is part of


class CountingDensity:
    """A `LogDensity` that counts the operations of its evaluations against `max_operations`."""

    def __init__(self, density: LogDensity, max_operations: float) -> None:
        self._density, self.remaining_operations = density, max_operations
        self.coordinate_count, self.continuous_count = density.coordinate_count, density.continuous_count
        self.is_transformed, self.operation_count = density.is_transformed, density.operation_count
        self.gradient_operations = self.operation_count * _GRADIENT_FACTOR + _ALGEBRA_FACTOR * self.continuous_count**2
        if self.continuous_count and not density.differentiable:
            self.gradient_operations += 2 * self.continuous_count * self.operation_count

    @property
    def limits(self) -> Array:
        return self._density.limits

    @property
    def differentiable(self) -> bool:
        return self._density.differentiable

    def is_exhausted(self) -> bool:
        return self.remaining_operations <= 0

    def _count(self, points: Array, operations_per_point: float) -> None:
        self.remaining_operations -= _CALL_OPERATIONS + operations_per_point * points.size / self.coordinate_count

    def log_density(self, points: Array, *, jacobian: bool = True) -> Array:
        self._count(points, self.operation_count)
        return self._density.log_density(points, jacobian=jacobian)

    def log_density_and_gradient(self, points: Array, *, jacobian: bool = True) -> tuple[Array, Array]:
        self._count(points, self.gradient_operations)
        return self._density.log_density_and_gradient(points, jacobian=jacobian)

    def largest_term(self, point: Array) -> float:
        return self._density.largest_term(point)

    def constrain(self, points: Array) -> Array:
        return self._density.constrain(points)

    def unconstrain(self, constrained: Array) -> Array:
        return self._density.unconstrain(constrained)

    def unconstrain_or_nan(self, constrained: Array) -> Array:
        return self._density.unconstrain_or_nan(constrained)
