"""Interval arithmetic on a batch of cells: bounds on the density, and which features each cell leaves unresolved."""

from collections.abc import Mapping, Sequence

import numpy as np

from ....closed_form.validation import Array
from ...core.structure import CellAssessment
from .expression import Node, evaluate_nodes, sort_nodes
from .features import NON_SMOOTH_KINDS, Feature, Kind, find_unresolved
from .intervals import bound_nodes
from .properties import Form

_CHUNK_ELEMENTS = 2_000_000  # of all nodes in one batch of cells: tens of megabytes
# A transform has reached its bound, or overflowed, beyond this coordinate.
_MAX_TRANSFORMED_COORDINATE = 700.0


class CellAssessor:
    """Implements `core.structure.CellAssessor`.

    An affine expression takes its extremes at the corners of a parallelogram, so its bounds are attained. This keeps
    them narrow for strongly correlated coordinates, such as the intercept and slope of an uncentred regression.
    """

    def __init__(
        self,
        log_density: Node,
        log_jacobian: Node,
        features: Sequence[Feature],
        forms: Mapping[Node, Form],
        is_transformed: Array,
    ) -> None:
        self._log_density, self._log_jacobian, self._features = log_density, log_jacobian, features
        outputs = [log_density, log_jacobian, *(feature.argument for feature in features)]
        nodes = sort_nodes(outputs)
        affine = {node for node in nodes if node in forms and node.inputs and (forms[node].degree <= 1).all()}
        affine.update(node for node in nodes if not node.inputs and node.lower is not node.upper)  # the coordinates
        self._bounded_nodes = sort_nodes(outputs, stop=affine)
        used = {*outputs, *(operand for node in self._bounded_nodes for operand in node.inputs)}
        self._affine_outputs = [node for node in nodes if node in affine and node in used]
        self._affine_nodes = sort_nodes(self._affine_outputs)
        self._chunk_size = max(1, _CHUNK_ELEMENTS // sum(node.size for node in nodes))
        self._limit = np.where(is_transformed, _MAX_TRANSFORMED_COORDINATE, np.inf)

    def __call__(self, corners: Array) -> CellAssessment:
        corners = np.clip(corners, -self._limit, self._limit)
        starts = range(0, len(corners), self._chunk_size)
        chunks = [self._assess_chunk(corners[start : start + self._chunk_size]) for start in starts]
        return CellAssessment(*map(np.concatenate, zip(*chunks, strict=True)))

    def _assess_chunk(self, corners: Array) -> CellAssessment:
        cell_count, corner_count, coordinate_count = corners.shape
        values = evaluate_nodes(self._affine_nodes, corners.reshape(-1, coordinate_count))
        known = {}
        for node in self._affine_outputs:
            at_corners = values[node].reshape(cell_count, corner_count, *node.shape)
            known[node] = np.fmax(at_corners.min(axis=1), -np.inf), np.fmin(at_corners.max(axis=1), np.inf)
        bounds = bound_nodes(self._bounded_nodes, known)

        is_steep, has_jump, has_branch = np.zeros((3, cell_count), dtype=bool)
        for feature in self._features:
            is_unresolved = find_unresolved(feature, bounds[feature.argument])
            if feature.kind is Kind.BRANCH and not feature.argument.is_piecewise:
                flags = has_branch
            else:
                flags = has_jump if feature.kind in NON_SMOOTH_KINDS else is_steep
            flags |= is_unresolved.reshape(len(is_unresolved), -1).any(axis=1)
        without_jacobian = np.broadcast_to(bounds[self._log_density][1], cell_count)
        with_jacobian = np.where(without_jacobian == -np.inf, -np.inf, without_jacobian + bounds[self._log_jacobian][1])
        return CellAssessment(np.fmin(with_jacobian, np.inf), without_jacobian, is_steep, has_jump, has_branch)
