"""Bounds on a quantity if an event occurs that occurs at none of some points."""

from collections.abc import Sequence

import numpy as np

from ....closed_form.validation import Array
from .expression import COMPARISONS, Node, Op, evaluate_nodes
from .intervals import Interval, bound_op, get_static_bounds

_CHUNK_ELEMENTS = 2_000_000  # of all nodes at all points: tens of megabytes
_MIN_POINT_COUNT = 16


def _widen_bounds(node: Node, value: Array, operands: Sequence[Interval]) -> Interval:
    """What a node could be besides its constant `value`: its next integer, or its result for any mix of operands."""
    if node.op in COMPARISONS:
        return get_static_bounds(node)
    if node.op is Op.COORDINATE:
        return np.maximum(value - 1, node.lower), np.minimum(value + 1, node.upper)
    hulls = [(lower.min(axis=0, keepdims=True), upper.max(axis=0, keepdims=True)) for lower, upper in operands]
    return bound_op(node.op, node.data, hulls)


def bound_rare_values(nodes: Sequence[Node], points: Array) -> Interval:
    """Bounds on the last of the sorted `nodes` at some of `points` (n, coordinate). Shape (m, element) each.

    An element that has one value at all points, such as the product of indicators that are never all 1, is replaced
    by an interval. So is each index into a table. Everything else keeps its value at the point.
    """
    point_count = max(_MIN_POINT_COUNT, _CHUNK_ELEMENTS // sum(node.size for node in nodes))
    values = evaluate_nodes(nodes, points[:: -(-len(points) // point_count)])
    bounds: dict[Node, Interval] = {}
    for node in nodes:
        value, operands = values[node], [bounds[operand] for operand in node.inputs]
        if node.op is Op.LOOKUP:
            operands[1] = get_static_bounds(node.inputs[1])
        lower, upper = bound_op(node.op, node.data, operands) if operands else (value, value)
        if node.has_atoms and (is_constant := (value == value[0]).all(axis=0)).any():
            least, greatest = _widen_bounds(node, value, operands)
            lower, upper = np.where(is_constant, least, lower), np.where(is_constant, greatest, upper)
        bounds[node] = lower, upper
    return lower.reshape(len(lower), -1), upper.reshape(len(upper), -1)
