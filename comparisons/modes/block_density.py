"""The density of one independent block of a model."""

import numpy as np

from ...closed_form.validation import Array
from ..core.model import Model
from ..core.structure import Block
from ..numerics.newton import shift_points

_MIN_GENERIC_OFFSET = 1e-100  # negligible at any scale, yet its square does not underflow


class BlockDensity:
    """Implements `LogDensity`. The other coordinates are fixed at `anchor`, which only adds a constant."""

    def __init__(self, model: Model, block: Block, anchor: Array) -> None:
        self._model, self.anchor = model, anchor
        self._coordinates, self._constrained_indices = block.coordinates, block.constrained_indices
        self._is_whole_model = len(block.coordinates) == model.coordinate_count
        self._continuous = block.coordinates[block.coordinates < model.continuous_count]
        self.coordinate_count, self.continuous_count = len(block.coordinates), len(self._continuous)
        self.is_transformed = model.is_transformed[self._continuous]
        self.limits = model.limits[:, block.coordinates]
        self._has_null_sets = block.has_null_sets

    @property
    def operation_count(self) -> int:
        return self._model.operation_count

    @property
    def differentiable(self) -> bool:
        return self._model.differentiable

    def embed(self, points: Array) -> Array:
        """Points of the whole model."""
        return points if self._is_whole_model else _insert(points, self._coordinates, self.anchor)

    def _embed_generic(self, points: Array, jacobian: bool) -> Array:
        """The density with its Jacobian serves integrals, so its points move off any set of measure zero."""
        if jacobian and self._has_null_sets:
            continuous = points[..., : self.continuous_count]
            steps = np.spacing(np.abs(continuous)) + _MIN_GENERIC_OFFSET
            points = shift_points(points, steps * np.arange(1, self.continuous_count + 1))
        return self.embed(points)

    def log_density(self, points: Array, *, jacobian: bool = True) -> Array:
        return self._model.log_density(self._embed_generic(points, jacobian), jacobian=jacobian)

    def log_density_and_gradient(self, points: Array, *, jacobian: bool = True) -> tuple[Array, Array]:
        values, gradients = self._model.log_density_and_gradient(
            self._embed_generic(points, jacobian), jacobian=jacobian
        )
        return values, gradients if self._is_whole_model else gradients[..., self._continuous]

    def largest_term(self, point: Array) -> float:
        return self._model.largest_term(self.embed(point))

    def constrain(self, points: Array) -> Array:
        constrained = self._model.constrain(self.embed(points))
        return constrained if self._is_whole_model else constrained[..., self._constrained_indices]

    def _embed_constrained(self, constrained: Array) -> Array:
        if self._is_whole_model:
            return constrained
        return _insert(constrained, self._constrained_indices, self._model.constrain(self.anchor))

    def unconstrain(self, constrained: Array) -> Array:
        return self._model.unconstrain(self._embed_constrained(constrained))[:, self._coordinates]

    def unconstrain_or_nan(self, constrained: Array) -> Array:
        return self._model.unconstrain_or_nan(self._embed_constrained(constrained))[:, self._coordinates]


def _insert(values: Array, indices: Array, background: Array) -> Array:
    result = np.empty((*values.shape[:-1], len(background)))
    result[...] = background
    result[..., indices] = values
    return result
