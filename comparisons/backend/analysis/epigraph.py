"""A piecewise smooth log density as a smooth objective with inequality constraints: its epigraph form."""

from collections.abc import Mapping, Sequence

import numpy as np

from ....closed_form.validation import Array
from . import builders as build
from .derivatives import is_kink, pull_back, scatter_add, select_piece
from .expression import Node, Op, apply_op, evaluate_nodes, sort_nodes


def list_wall_slacks(nodes: Sequence[Node]) -> list[Node]:
    """b - a for each requirement a < b or a ≤ b on continuous values among `nodes`."""
    conditions = [node.inputs[0] for node in nodes if node.op is Op.REQUIRE and node.is_continuous]
    return [build.subtract(*each.inputs[::-1]) for each in conditions if each.op in (Op.LESS, Op.LESS_EQUAL)]


def _list_kink_slacks(kink: Node) -> list[tuple[Node, Array]]:
    """The kink minus each of its pieces, with the flat index of the kink's element for each slack."""
    indices = build.list_indices(kink)
    if kink.op is Op.MAX:
        indices = np.broadcast_to(np.expand_dims(indices, kink.data), kink.inputs[0].shape)
        return [(build.subtract(build.gather([kink], indices), kink.inputs[0]), indices)]
    pieces = kink.inputs if kink.op is Op.MAXIMUM else (kink.inputs[0], build.negate(kink.inputs[0]))
    return [(build.subtract(kink, piece), indices) for piece in pieces]


class EpigraphExpressions:
    """Implements `core.structure.EpigraphForm`.

    Args:
        kinks, walls: The block's kinks, and the slacks of its walls.
        variables: The free variables whose constrained values are the arguments, with their indices in a point.
        coordinates: The indices of the block's continuous coordinates in a point.
        coordinate_count: The length of a point.
    """

    def __init__(
        self,
        log_density: Node,
        kinks: Sequence[Node],
        walls: Sequence[Node],
        variables: Mapping[Node, Array],
        coordinates: Array,
        coordinate_count: int,
    ) -> None:
        self._variables, self._coordinates, self._coordinate_count = variables, coordinates, coordinate_count
        self._is_argument = np.isin(np.arange(coordinate_count), coordinates)
        self.is_constrained = bool(variables)
        bounds = np.repeat([[-np.inf], [np.inf]], coordinate_count, axis=1)
        for node, indices in variables.items():
            bounds[0, indices], bounds[1, indices] = node.lower, node.upper
        self.bounds = bounds[:, coordinates]
        starts = np.cumsum([0, *(kink.size for kink in kinks)])
        self._kink_indices = {kink: build.list_indices(kink, start) for kink, start in zip(kinks, starts, strict=False)}
        self._kink_count = int(starts[-1])
        outputs = [(node, np.full(node.size, -1)) for node in (log_density, *walls)]
        for kink, start in zip(kinks, starts, strict=False):
            outputs += [(slack, start + indices.ravel()) for slack, indices in _list_kink_slacks(kink)]
        self._outputs = [node for node, _ in outputs]
        self.owners = np.concatenate([owners for _, owners in outputs])
        self._nodes = sort_nodes(self._outputs)
        self.operation_count = sum(node.size for node in self._nodes)

    def _evaluate_nodes(
        self, point: Array, arguments: Array, *, is_frozen: bool
    ) -> tuple[dict[Node, Array], dict[Node, list[Array]]]:
        """The values of all nodes, and the piece of each kink. If `is_frozen`, arguments[0] selects every piece."""
        points = np.repeat(point[None], len(arguments), axis=0)
        points[:, self._coordinates] = arguments
        values: dict[Node, Array] = {}
        pieces: dict[Node, list[Array]] = {}
        for node in self._nodes:
            operands = [values[operand] for operand in node.inputs]
            if not node.inputs:
                value = evaluate_nodes([node], points)[node]
            elif node in self._variables:
                indices = self._variables[node]
                value = np.where(self._is_argument[indices], points[:, indices], operands[0])
            elif node.op is Op.REQUIRE and node.inputs[0].op in (Op.LESS, Op.LESS_EQUAL):
                value = np.zeros(operands[0].shape)
            elif is_frozen and is_kink(node):
                pieces[node] = select_piece(node, [operand[:1] for operand in operands])
                value = sum(np.where(w == 0, 0, w * x) for w, x in zip(pieces[node], operands, strict=True))  # type: ignore[assignment]
                value = value.sum(axis=node.data) if node.op is Op.MAX else value
            else:
                value = apply_op(node.op, node.data, operands)
            values[node] = value[:1] if is_frozen and node.op in (Op.LESS, Op.LESS_EQUAL) else value
        return values, pieces

    def evaluate(self, point: Array, arguments: Array, *, is_frozen: bool = False) -> Array:
        values = self._evaluate_nodes(point, arguments, is_frozen=is_frozen)[0]
        flat = [values[node].reshape(len(values[node]), node.size) for node in self._outputs]
        return np.hstack([np.broadcast_to(each, (len(arguments), each.shape[1])) for each in flat])

    def differentiate(self, point: Array, arguments: Array, weights: Array, lifted: Array) -> Array:
        values, pieces = self._evaluate_nodes(point, arguments, is_frozen=True)
        count = max(len(arguments), len(weights))
        gradient, by_kink = np.zeros((count, self._coordinate_count)), np.zeros((count, self._kink_count))
        is_lifted = np.isin(np.arange(self._kink_count), lifted)
        adjoints: dict[Node, Array] = {}
        ends = np.cumsum([node.size for node in self._outputs])[:-1]
        for node, part in zip(self._outputs, np.split(weights, ends, axis=1), strict=True):
            adjoints[node] = adjoints.get(node, 0) + np.broadcast_to(part, (count, node.size)).reshape(
                count, *node.shape
            )
        for node in reversed(self._nodes):
            if (adjoint := adjoints.pop(node, None)) is None or not node.is_continuous:
                continue
            if node.op is Op.COORDINATE or node in self._variables:
                gradient += scatter_add(adjoint, self._variables.get(node, node.data), self._coordinate_count)
                continue
            if (indices := self._kink_indices.get(node)) is not None:
                by_kink[:, indices] = adjoint
                adjoint = np.where(is_lifted[indices], 0, adjoint)
            for operand, part in zip(node.inputs, pull_back(node, adjoint, values, pieces.get(node)), strict=False):
                if operand.is_continuous:
                    adjoints[operand] = adjoints.get(operand, 0) + part
        return np.hstack([gradient[:, self._coordinates], by_kink[:, lifted]])
