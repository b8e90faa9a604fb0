"""Interval arithmetic on expressions (Moore, Interval Analysis, 1966).

Bounds are not rounded outward, so they hold up to rounding error. Where an expression is NaN the density is zero, and
the bounds cover only the points at which it is defined.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ....closed_form.validation import Array
from .expression import COMPARISONS, Function, Node, Op, apply_op, look_up_batch

type Interval = tuple[Array, Array]  # the lower and upper bounds, each with a leading batch axis

_INCREASING_OPS = frozenset(
    {Op.GATHER, Op.MAXIMUM, Op.AND, Op.REQUIRE, Op.RESTRICT, Op.MAX, Op.ALL, Op.LOGSUMEXP, Op.VARIABLE}
)


def _widen_nan(lower: Array, upper: Array) -> Interval:
    return np.fmax(lower, -np.inf), np.fmin(upper, np.inf)


def _bound_product(_: None, x: Interval, y: Interval) -> Interval:
    if y[0] is y[1]:
        x, y = y, x
    products = [a * b for a in (x[:1] if x[0] is x[1] else x) for b in y]
    products = [np.where(np.isnan(product), 0, product) for product in products]  # 0 × ∞
    lower, upper = products[0], products[0]
    for product in products[1:]:
        lower, upper = np.minimum(lower, product), np.maximum(upper, product)
    return lower, upper


def _bound_matmul(matrix: Array, x: Interval) -> Interval:
    positive, negative = np.maximum(matrix, 0), np.minimum(matrix, 0)
    lower, upper = (np.where(np.isfinite(bound), bound, 0) for bound in x)
    lower, upper = positive @ lower + negative @ upper, positive @ upper + negative @ lower
    no_lower, no_upper = np.isinf(x[0]), np.isinf(x[1])
    if no_lower.any() or no_upper.any():
        lower = np.where(positive @ no_lower - negative @ no_upper > 0, -np.inf, lower)
        upper = np.where(positive @ no_upper - negative @ no_lower > 0, np.inf, upper)
    return _widen_nan(lower, upper)


def _bound_power(exponents: Array, x: Interval) -> Interval:
    """A power is monotonic on each side of 0, so its extremes are at the ends and at ±0."""
    least_base = np.where(exponents == np.round(exponents), -np.inf, 0)
    lower, upper = np.maximum(x[0], least_base), np.maximum(x[1], least_base)
    lower, upper = lower + 0.0, np.where((upper == 0) & (lower < 0), -0.0, upper + 0.0)  # the sign of each zero end
    crosses_zero = (lower < 0) & (upper > 0)
    bases = [lower, upper]
    if crosses_zero.any():
        bases += [np.where(crosses_zero, zero, lower) for zero in (0.0, -0.0)]
    powers = np.array([base**exponents for base in bases])
    return powers.min(axis=0), powers.max(axis=0)


def _bound_cosine(x: Interval) -> Interval:
    ends = np.cos(x[0]), np.cos(x[1])
    first_cycle, last_cycle = x[0] / (2 * np.pi), x[1] / (2 * np.pi)
    has_maximum = np.floor(last_cycle) >= first_cycle
    has_minimum = np.floor(last_cycle - 0.5) >= first_cycle - 0.5
    return np.where(has_minimum, -1, np.fmin(*ends)), np.where(has_maximum, 1, np.fmax(*ends))


def _bound_function(function: Function, x: Interval) -> Interval:
    if function.trend == "periodic":
        return _widen_nan(*_bound_cosine(x))
    least, greatest = function.domain
    lower, upper = (np.minimum(np.maximum(bound, least), greatest) for bound in x)
    at_lower, at_upper = function.evaluate(lower), function.evaluate(upper)
    if function.trend == "increasing":
        return _widen_nan(at_lower, at_upper)
    if function.trend == "decreasing":
        return _widen_nan(at_upper, at_lower)
    minimum = function.evaluate(np.minimum(np.maximum(function.minimum_at, lower), upper))
    # log Γ is defined, and unbounded, below the domain on which it is convex.
    return _widen_nan(np.where(x[0] < least, -np.inf, minimum), np.maximum(at_lower, at_upper))


def _bound_switch(_: None, condition: Interval, x: Interval, y: Interval) -> Interval:
    is_true, is_false = condition[0] > 0, condition[1] == 0
    return (
        np.where(is_true, x[0], np.where(is_false, y[0], np.minimum(x[0], y[0]))),
        np.where(is_true, x[1], np.where(is_false, y[1], np.maximum(x[1], y[1]))),
    )


def _bound_lookup(_: None, table: Interval, index: Interval) -> Interval:
    is_known = index[0] == index[1]
    return _widen_nan(
        np.where(is_known, look_up_batch(table[0], index[0]), table[0].min(axis=-1)),
        np.where(is_known, look_up_batch(table[1], index[0]), table[1].max(axis=-1)),
    )


def _bound_equality(_: None, x: Interval, y: Interval) -> Interval:
    return ((x[0] == y[1]) & (x[1] == y[0])).astype(float), ((x[0] <= y[1]) & (y[0] <= x[1])).astype(float)


_RULES: Mapping[Op, Callable[..., Interval]] = {
    Op.ADD: lambda _, x, y: _widen_nan(x[0] + y[0], x[1] + y[1]),
    Op.SUM: lambda axes, x: _widen_nan(x[0].sum(axis=axes), x[1].sum(axis=axes)),
    Op.MULTIPLY: _bound_product,
    Op.MATMUL: _bound_matmul,
    Op.POWER: _bound_power,
    Op.FUNCTION: _bound_function,
    Op.SWITCH: _bound_switch,
    Op.LOOKUP: _bound_lookup,
    Op.LESS: lambda _, x, y: ((x[1] < y[0]).astype(float), (x[0] < y[1]).astype(float)),
    Op.LESS_EQUAL: lambda _, x, y: ((x[1] <= y[0]).astype(float), (x[0] <= y[1]).astype(float)),
    Op.EQUAL: _bound_equality,
    Op.NOT: lambda _, x: (1 - x[1], 1 - x[0]),
}


def bound_op(op: Op, data: Any, operands: Sequence[Interval]) -> Interval:
    """Bounds on the result of one operation, given bounds on its operands."""
    if op in _INCREASING_OPS:
        return apply_op(op, data, [x[0] for x in operands]), apply_op(op, data, [x[1] for x in operands])
    return _RULES[op](data, *operands)


def get_static_bounds(node: Node) -> Interval:
    """The node's bounds over the whole space. Those of a constant are one array, which `_bound_product` exploits."""
    lower = node.lower[None]
    return lower, lower if node.lower is node.upper else node.upper[None]


def bound_nodes(nodes: Sequence[Node], known: Mapping[Node, Interval]) -> dict[Node, Interval]:
    """Bounds on each of the sorted `nodes` in a batch of cells. `known` holds those of the coordinates, at least."""
    bounds = dict(known)
    for node in nodes:
        if node.op in (Op.CONSTANT, Op.OPAQUE):
            bounds[node] = get_static_bounds(node)
            continue
        lower, upper = bound_op(node.op, node.data, [bounds[operand] for operand in node.inputs])
        if node.op is Op.VARIABLE:  # its range is known from its transform, and is tighter than arithmetic shows
            lower, upper = np.clip(lower, node.lower, node.upper), np.clip(upper, node.lower, node.upper)
        elif node.op in COMPARISONS and any(operand.may_be_nan for operand in node.inputs):
            lower = np.zeros(lower.shape)
        bounds[node] = lower, upper
    return bounds
