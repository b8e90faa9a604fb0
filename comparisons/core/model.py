"""The protocols through which all packages above `backend` see a model.

A *point* holds the unconstrained continuous coordinates, then the discrete values. A *constrained vector* holds the
same unknowns as the model declares them, in the same order. Arrays of either may have any leading axes.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np

from ...closed_form.validation import Array
from .sampler import Chains, NutsOptions
from .space import FreeVariable, ParameterSpace
from .structure import GraphAnalysis


class LogDensity(Protocol):
    """An unnormalised log density over some unknowns: a whole model, or one independent block of it."""

    @property
    def coordinate_count(self) -> int: ...

    @property
    def continuous_count(self) -> int: ...

    @property
    def is_transformed(self) -> Array:
        """Which continuous coordinates pass through a transform. Shape (continuous_count,)."""

    @property
    def limits(self) -> Array:
        """The least and greatest value of each coordinate, or infinity. Shape (2, coordinate_count)."""

    @property
    def operation_count(self) -> int:
        """The approximate cost of one point, in elementwise floating-point operations."""

    @property
    def differentiable(self) -> bool:
        """Whether the gradient is analytic. Otherwise it is a finite difference."""

    def log_density(self, points: Array, *, jacobian: bool = True) -> Array:
        """log p(θ, data): a density of the point, or without `jacobian` of the constrained vector. Never NaN."""

    def log_density_and_gradient(self, points: Array, *, jacobian: bool = True) -> tuple[Array, Array]:
        """The gradient is in the continuous coordinates, and NaN where the density is zero."""

    def largest_term(self, point: Array) -> float:
        """The largest magnitude of an intermediate result at one point, which bounds cancellation."""

    def constrain(self, points: Array) -> Array: ...

    def unconstrain(self, constrained: Array) -> Array:
        """Points from a 2-D batch of constrained vectors. A coordinate that does not exist is not finite."""

    def unconstrain_or_nan(self, constrained: Array) -> Array:
        """Like `unconstrain`, but all NaN for a vector that is the image of no point, such as one off a simplex."""


class Model(LogDensity, Protocol):
    """A log density with named variables."""

    @property
    def call_cost(self) -> int:
        """The fixed cost of one batch of points, in the units of `operation_count`."""

    @property
    def space(self) -> ParameterSpace: ...

    @property
    def free(self) -> Mapping[str, FreeVariable]: ...

    @property
    def observed(self) -> Mapping[str, Array]: ...

    @property
    def initial_values(self) -> Mapping[str, Any]: ...

    @property
    def numbers(self) -> Sequence[Array]:
        """The model's constants and data."""

    def get_shape(self, name: str) -> tuple[int, ...]: ...

    def evaluate_quantities(self, points: Array, names: Sequence[str]) -> dict[str, Array]:
        """The named free variables and Deterministics at each point."""

    def flatten(self, values: Mapping[str, Array]) -> Array:
        """Constrained vectors from a dict of all free variables."""

    def unflatten(self, constrained: Array) -> dict[str, Any]: ...

    def log_density_constrained(self, constrained: Array) -> Array:
        """log p(θ, data) at a 2-D batch of constrained vectors: -inf outside the support."""

    def estimate_constant_rounding(self) -> float:
        """The rounding error of the terms of the log density that are the same at every point."""

    @property
    def machine_epsilon(self) -> float:
        """That of float32 if a variable, the data or a constant has single precision, and otherwise of float64."""

    def analyze_graph(self) -> GraphAnalysis: ...

    def can_run_nuts(self, *, is_dense: bool) -> bool:
        """Whether all variables are continuous and the gradient compiles, for a dense or a diagonal basis."""

    def run_nuts(self, options: NutsOptions) -> Chains:
        """Raises `SamplerError` if NUTS fails or exceeds its limit."""

    def with_data(self, observed: Mapping[str, Any]) -> Self:
        """The same model on other data of the same shapes."""

    def with_doubled_jitter(self) -> Self | None:
        """The same model with each `pm.gp` jitter doubled, or None if it has none."""

    def only(self, *, prior: bool = False, likelihood: bool = False) -> Self:
        """The same model with only the selected terms of its log density."""

    def simulate(
        self, rng: np.random.Generator, count: int, names: Sequence[str], *, lenient: bool = False
    ) -> dict[str, Any]:
        """Joint draws from the prior. With `lenient`, a variable that cannot be simulated is NaN."""
