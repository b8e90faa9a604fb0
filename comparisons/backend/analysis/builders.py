"""Constructors of expressions. Each bounds its result over the whole space, and simplifies what the bounds decide.

PyMC guards every density with comparisons such as sigma > 0. Those that always hold disappear here, so the comparisons
that remain are the model's real discontinuities.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....closed_form.validation import Array
from .expression import ABS, COMPARISONS, EXP, SIGMOID, Function, Node, Op
from .intervals import bound_op, get_static_bounds

_POLYNOMIAL_OPS = frozenset({Op.CONSTANT, Op.GATHER, Op.MATMUL, Op.ADD, Op.MULTIPLY, Op.SUM})
_MAX_COMPARED_DEPTH = 10  # enough for a linear predictor; shared operands make the work exponential in the depth

_PIECEWISE_OPS = COMPARISONS | {Op.MAXIMUM, Op.MAX}
_ZERO_PRESERVING_OPS = (Op.VARIABLE, Op.GATHER, Op.MULTIPLY, Op.POWER)  # the result is 0 only where an input is


def create_constant(value: Any) -> Node:
    array = np.asarray(value, dtype=float)
    return Node(Op.CONSTANT, (), array, array, array, may_vanish=not array.all())


def create_opaque(inputs: Sequence[Node], example: Any, shape: tuple[int, ...], *, is_boolean: bool = False) -> Node:
    lower, upper = (0.0, 1.0) if is_boolean else (-np.inf, np.inf)
    bounds, is_continuous = (np.full(shape, lower), np.full(shape, upper)), any(x.is_continuous for x in inputs)
    return Node(
        Op.OPAQUE,
        tuple(inputs),
        example,
        *bounds,
        is_piecewise=True,
        has_atoms=True,
        is_continuous=is_continuous,
        is_opaque=True,
    )


def _has_atoms(op: Op, inputs: Sequence[Node]) -> bool:
    """A choice among functions without atoms has none, and nor has an analytic function of one such choice.

    Two piecewise functions can cancel on a region, as in x + abs(x).
    """
    if op in (Op.SWITCH, Op.LOOKUP):
        options = inputs[1:] if op is Op.SWITCH else inputs[:1]
        return any(option.has_atoms or (option.lower == option.upper).any() for option in options)
    varying = [operand for operand in inputs if operand.op is not Op.CONSTANT]
    if op is Op.GATHER or (len(varying) == 1 and op in (Op.ADD, Op.MULTIPLY, Op.POWER, Op.FUNCTION)):
        return any(operand.has_atoms for operand in varying)
    return True


def _leaves_domain(op: Op, x: Node, data: Any) -> bool:
    if op is Op.FUNCTION:
        return bool(((x.lower < data.domain[0]) | (x.upper > data.domain[1])).any())
    return op is Op.POWER and bool(((x.lower < 0) & (data != np.round(data))).any())


def _has_kink(op: Op, x: Node, data: Any) -> bool:
    """Whether the argument can reach a point at which the function is finite but not analytic."""
    if op is Op.FUNCTION:
        return data is ABS or (data.domain == (-1, 1) and bool(((x.lower <= -1) | (x.upper >= 1)).any()))
    return op is Op.POWER and x.may_vanish and bool(((data > 0) & (data != np.round(data))).any())


def _may_vanish(op: Op, inputs: Sequence[Node], data: Any, lower: Array, upper: Array) -> bool:
    if not ((lower <= 0) & (upper >= 0)).any() or (op is Op.FUNCTION and data in (EXP, SIGMOID)):
        return False
    if op is Op.ADD and all((operand.lower >= 0).all() for operand in inputs):
        return all(operand.may_vanish for operand in inputs)
    return op not in _ZERO_PRESERVING_OPS or any(operand.may_vanish for operand in inputs)


def create_node(op: Op, *inputs: Node, data: Any = None) -> Node:
    """A node with its bounds, or a constant if they coincide and it is defined everywhere."""
    lower, upper = bound_op(op, data, [get_static_bounds(operand) for operand in inputs])
    lower, upper = lower[0, ...], upper[0, ...]
    may_be_nan = any(operand.may_be_nan for operand in inputs) or _leaves_domain(op, inputs[0], data)
    if may_be_nan and op in COMPARISONS:  # a comparison with NaN is false
        lower, may_be_nan = np.zeros(lower.shape), False
    if (lower == upper).all():
        is_partial = may_be_nan and np.isfinite(lower).any() and any(x.op is not Op.CONSTANT for x in inputs)
        return create_opaque(inputs, lower, lower.shape) if is_partial else create_constant(lower)
    is_non_analytic = op in _PIECEWISE_OPS or (op is Op.FUNCTION and data.is_step)
    is_piecewise = is_non_analytic or any(operand.is_piecewise for operand in inputs)
    has_kinks = any(operand.has_kinks for operand in inputs) or _has_kink(op, inputs[0], data)
    return Node(
        op,
        inputs,
        data,
        lower,
        upper,
        is_piecewise=is_piecewise,
        has_atoms=(is_piecewise or has_kinks) and (is_non_analytic or _has_atoms(op, inputs)),
        has_kinks=has_kinks,
        may_vanish=_may_vanish(op, inputs, data, lower, upper),
        may_be_nan=may_be_nan,
        is_continuous=any(operand.is_continuous for operand in inputs),
        is_opaque=any(operand.is_opaque for operand in inputs),
    )


def assume_range(node: Node, lower: Array | float, upper: Array | float) -> Node:
    """`node` with bounds that are known to hold, although interval arithmetic does not show them."""
    return replace(node, lower=np.maximum(node.lower, lower), upper=np.minimum(node.upper, upper))


def is_constant(node: Node, value: float) -> bool:
    return node.op is Op.CONSTANT and bool((node.data == value).all())


def fill_like(node: Node, value: float) -> Node:
    """A constant that broadcasts against `node`."""
    return create_constant(np.full((1,) * len(node.shape), value))


def list_indices(node: Node, start: int = 0) -> Array:
    """The flat index of each element, counted from `start`. Indexing this array gives the indices of a gather."""
    return np.arange(start, start + node.size).reshape(node.shape)


def gather(sources: Sequence[Node], indices: Array) -> Node:
    indices = np.asarray(indices)
    if len(sources) == 1:
        (source,) = sources
        if source.op is Op.GATHER:
            return gather(source.inputs, source.data.ravel()[indices])
        if indices.shape == source.shape and np.array_equal(indices, list_indices(source)):
            return source
    return create_node(Op.GATHER, *sources, data=indices)


def reshape(node: Node, shape: tuple[int, ...]) -> Node:
    return node if node.shape == shape else gather([node], list_indices(node).reshape(shape))


def broadcast(node: Node, shape: tuple[int, ...]) -> Node:
    return node if node.shape == shape else gather([node], np.broadcast_to(list_indices(node), shape))


def _get_common_shape(*nodes: Node) -> tuple[int, ...]:
    return nodes[0].shape if len({node.shape for node in nodes}) == 1 else np.broadcast(*(n.lower for n in nodes)).shape


def _negate_sigmoid_argument(node: Node) -> Node | None:
    """sigmoid(-u) for a node that is sigmoid(u), or a gather of it."""
    if node.op is Op.GATHER and len(node.inputs) == 1:
        source = _negate_sigmoid_argument(node.inputs[0])
        return source and gather([source], node.data)
    return apply_function(SIGMOID, negate(node.inputs[0])) if node.data is SIGMOID else None


def add(x: Node, y: Node) -> Node:
    for constant, other in ((x, y), (y, x)):
        if is_constant(constant, 0):
            return broadcast(other, _get_common_shape(x, y))
        # 1 - sigmoid(u) is sigmoid(-u), whose logarithm is concave.
        is_one_minus = other.op is Op.MULTIPLY and is_constant(constant, 1) and is_constant(other.inputs[0], -1)
        if is_one_minus and (complement := _negate_sigmoid_argument(other.inputs[1])):
            return broadcast(complement, _get_common_shape(x, y))
    return create_node(Op.ADD, x, y)


def multiply(x: Node, y: Node) -> Node:
    """A constant factor becomes the first input."""
    if y.op is Op.CONSTANT:
        x, y = y, x
    if is_constant(x, 1):
        return broadcast(y, _get_common_shape(x, y))
    return create_node(Op.POWER, x, data=np.array(2.0)) if x is y else create_node(Op.MULTIPLY, x, y)


def scale(x: Node, factor: float) -> Node:
    return multiply(fill_like(x, factor), x)


def shift(x: Node, offset: float) -> Node:
    return add(fill_like(x, offset), x)


def negate(x: Node) -> Node:
    return scale(x, -1)


def _split_offset(node: Node) -> tuple[Node, Array | float]:
    """u and c of a node u + c with a constant c, which may be 0."""
    if node.op is Op.ADD:
        for constant, other in (node.inputs, node.inputs[::-1]):
            if constant.op is Op.CONSTANT:
                return other, constant.data
    return node, 0.0


def _is_same_polynomial(x: Node, y: Node, depth: int = _MAX_COMPARED_DEPTH) -> bool:
    """Whether both nodes are the same sums and products of variables and finite constants, and so are never NaN."""
    if x.op is Op.VARIABLE:
        return x is y
    if x.op is not y.op or x.op not in _POLYNOMIAL_OPS or len(x.inputs) != len(y.inputs) or not depth:
        return False
    if x.data is not None and not (np.array_equal(x.data, y.data) and np.isfinite(x.data).all()):
        return False
    return all(_is_same_polynomial(*pair, depth - 1) for pair in zip(x.inputs, y.inputs, strict=True))


def subtract(x: Node, y: Node) -> Node:
    """(u + a) - (u + b) is a constant, such as the width of a Uniform around an unknown centre."""
    (first, first_offset), (second, second_offset) = _split_offset(x), _split_offset(y)
    if first.op is not Op.CONSTANT and _is_same_polynomial(first, second):
        return create_constant(np.broadcast_to(first_offset - second_offset, _get_common_shape(x, y)))
    return add(x, create_constant(-y.data) if y.op is Op.CONSTANT else negate(y))


def raise_to_power(x: Node, exponents: Array | float) -> Node:
    exponents = np.asarray(exponents, dtype=float)
    x = broadcast(x, np.broadcast(x.lower, exponents).shape)
    return x if (exponents == 1).all() else create_node(Op.POWER, x, data=exponents)


def divide(x: Node, y: Node) -> Node:
    return multiply(x, create_constant(1 / y.data) if y.op is Op.CONSTANT else raise_to_power(y, -1))


def apply_function(function: Function, x: Node) -> Node:
    return create_node(Op.FUNCTION, x, data=function)


def take_absolute(x: Node) -> Node:
    return x if (x.lower >= 0).all() else apply_function(ABS, x)


def take_maximum(x: Node, y: Node) -> Node:
    for larger, smaller in ((x, y), (y, x)):
        if (larger.lower >= smaller.upper).all() and not smaller.may_be_nan:
            return broadcast(larger, _get_common_shape(x, y))
    return create_node(Op.MAXIMUM, x, y)


def take_minimum(x: Node, y: Node) -> Node:
    return negate(take_maximum(negate(x), negate(y)))


def compare(op: Op, x: Node, y: Node) -> Node:
    """x < y, x ≤ y or x = y. A function without atoms takes any one value on a null set, which is ignored."""
    node = create_node(op, x, y)
    if node.op is Op.CONSTANT or x.has_atoms or y.has_atoms:
        return node
    is_decided = node.lower == node.upper
    if op is Op.EQUAL:
        is_unequal = (x.lower == x.upper) | (y.lower == y.upper)
        return create_constant(node.lower) if (is_decided | is_unequal).all() else node
    is_less, is_greater = x.upper <= y.lower, x.lower >= y.upper
    is_less &= not (x.may_be_nan or y.may_be_nan)
    return create_constant(np.where(is_decided, node.lower, is_less)) if (is_less | is_greater).all() else node


def logical_not(x: Node) -> Node:
    if x.op is Op.NOT:
        return x.inputs[0]
    if x.op in (Op.LESS, Op.LESS_EQUAL) and not any(operand.may_be_nan for operand in x.inputs):
        return create_node(Op.LESS if x.op is Op.LESS_EQUAL else Op.LESS_EQUAL, *reversed(x.inputs))
    return create_node(Op.NOT, x)


def logical_and(x: Node, y: Node) -> Node:
    for constant, other in ((x, y), (y, x)):
        if is_constant(constant, 1):
            return broadcast(other, _get_common_shape(x, y))
    return create_node(Op.AND, x, y)


def logical_or(x: Node, y: Node) -> Node:
    return logical_not(logical_and(logical_not(x), logical_not(y)))


def reduce_axes(op: Op, x: Node, axes: Sequence[int] | None = None) -> Node:
    """A reduction over `axes`, by default all."""
    ndim = len(x.shape)
    if not ndim:
        return x
    from_end = tuple(axis % ndim - ndim for axis in (range(ndim) if axes is None else axes))
    if all(x.shape[axis] == 1 for axis in from_end):
        return reshape(x, x.lower.squeeze(from_end).shape)
    return create_node(op, x, data=from_end)


def require(condition: Node) -> Node:
    """0 where `condition` holds and -∞ elsewhere. A conjunction becomes a sum, so that its terms stay separate."""
    if condition.op is Op.AND:
        return add(*map(require, condition.inputs))
    if condition.op is Op.ALL:
        return create_node(Op.SUM, require(condition.inputs[0]), data=condition.data)
    if condition.op is Op.GATHER:
        return gather([require(source) for source in condition.inputs], condition.data)
    return create_node(Op.REQUIRE, condition)


def switch(condition: Node, x: Node, y: Node) -> Node:
    shape = _get_common_shape(condition, x, y)
    if condition.op is Op.CONSTANT:
        if condition.data.all() or not condition.data.any():
            return broadcast(x if condition.data.all() else y, shape)
        return gather([x, y], np.where(condition.data, list_indices(x), list_indices(y, x.size)))
    if is_constant(x, -np.inf):
        condition, x, y = logical_not(condition), y, x
    if is_constant(y, -np.inf):
        return broadcast(create_node(Op.RESTRICT, x, require(condition)), shape)
    return create_node(Op.SWITCH, condition, x, y)
