"""Degree, curvature and dependence of each element of each expression, and the additive terms of a sum.

Curvature follows the composition rules of disciplined convex programming (Grant, Boyd and Ye, 2006), applied to each
expression and to its logarithm. A flag that is true is proved. A flag that is false means "not proved".
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ....closed_form.validation import Array
from .expression import COMPARISONS, EXP, LOG, REDUCTIONS, Function, Node, Op, gather_batch

OTHER = 3  # the degree of all that is not a polynomial of degree 0, 1 or 2


class Form(NamedTuple):
    """Arrays that broadcast to a node's shape. The log flags concern log x, and imply x ≥ 0."""

    degree: Array
    convex: Array
    concave: Array
    log_convex: Array
    log_concave: Array


_TRUE, _FALSE = np.array(True), np.array(False)
_UNKNOWN = Form(np.array(OTHER), _FALSE, _FALSE, _FALSE, _FALSE)
_AFFINE = Form(np.array(1), _TRUE, _TRUE, _FALSE, _FALSE)


def _expand(values: Array, node: Node) -> Array:
    return values if values.shape == node.shape else np.broadcast_to(values, node.shape)


def _classify_product(node: Node, x: Form, y: Form) -> Form:
    convex, concave = _FALSE, _FALSE
    for factor, own, other in ((node.inputs[0], x, y), (node.inputs[1], y, x)):
        if (is_constant := own.degree == 0).any():
            may_be_positive, may_be_negative = factor.upper > 0, factor.lower < 0
            convex = convex | (is_constant & (other.convex | ~may_be_positive) & (other.concave | ~may_be_negative))
            concave = concave | (is_constant & (other.concave | ~may_be_positive) & (other.convex | ~may_be_negative))
    degree = np.minimum(x.degree + y.degree, OTHER)
    return Form(degree, convex, concave, x.log_convex & y.log_convex, x.log_concave & y.log_concave)


def _classify_power(node: Node, x: Form) -> Form:
    p, base = node.data, node.inputs[0]
    is_integer = p == np.round(p)
    degree = np.where(is_integer & (p >= 0), np.minimum(x.degree * p, OTHER), OTHER).astype(int)
    is_nonnegative = base.lower >= 0
    is_even_power_of_affine = (p > 0) & (p % 2 == 0) & x.convex & x.concave
    convex = is_even_power_of_affine | (is_nonnegative & np.where(p >= 1, x.convex, (p < 0) & x.concave))
    concave = is_nonnegative & (p > 0) & (p <= 1) & x.concave
    log_convex, log_concave = np.where(p > 0, x.log_convex, x.log_concave), np.where(p > 0, x.log_concave, x.log_convex)
    return Form(degree, convex, concave, log_convex, log_concave)


def _classify_function(node: Node, x: Form) -> Form:
    function: Function = node.data
    if function is LOG:
        degree = np.where(x.log_convex & x.log_concave, 1, OTHER)
        return Form(degree, x.log_convex, x.log_concave, _FALSE, _FALSE)
    if function is EXP:
        return _UNKNOWN._replace(log_convex=x.convex, log_concave=x.concave)
    argument, is_affine = node.inputs[0], x.convex & x.concave
    in_domain = (argument.lower >= function.domain[0]) & (argument.upper <= function.domain[1])
    # The argument's curvature that preserves the function's convexity, and that which preserves its concavity.
    keeps_convex, keeps_concave = {"increasing": (x.convex, x.concave), "decreasing": (x.concave, x.convex)}.get(
        function.trend, (is_affine, is_affine)
    )
    return _UNKNOWN._replace(
        convex=in_domain & keeps_convex & (function.curvature == "convex"),
        concave=in_domain & keeps_concave & (function.curvature == "concave"),
        log_concave=keeps_concave & function.is_log_concave,
    )


def _classify_matmul(node: Node, x: Form) -> Form:
    if (x.degree <= 1).all():
        return _AFFINE
    x = Form(*(_expand(values, node.inputs[0]) for values in x))
    positive, negative = (node.data > 0).astype(np.float32), (node.data < 0).astype(np.float32)
    degree = np.sum([(positive + negative) @ (x.degree > bound) > 0 for bound in range(OTHER)], axis=0)
    convex = positive @ ~x.convex + negative @ ~x.concave == 0
    concave = positive @ ~x.concave + negative @ ~x.convex == 0
    return Form(degree, convex, concave, _FALSE, _FALSE)


def _classify_reduction(node: Node, x: Form) -> Form:
    def holds_for_all(flags: Array) -> Array:
        return flags if flags.ndim == 0 else _expand(flags, node.inputs[0]).all(axis=node.data)

    if node.op is Op.ALL:
        return _UNKNOWN._replace(log_concave=holds_for_all(x.log_concave))
    if node.op is not Op.SUM:
        return _UNKNOWN._replace(convex=holds_for_all(x.convex))
    degree = _expand(x.degree, node.inputs[0]).max(axis=node.data, initial=0)
    return Form(degree, holds_for_all(x.convex), holds_for_all(x.concave), holds_for_all(x.log_convex), _FALSE)


def _classify_gather(node: Node, *sources: Form) -> Form:
    def gather_field(fields: Sequence[Array]) -> Array:
        if len(fields) == 1 and fields[0].ndim == 0:
            return fields[0]
        operands = [_expand(values, source)[None] for values, source in zip(fields, node.inputs, strict=True)]
        return gather_batch(operands, node.data)[0, ...]

    return Form(*map(gather_field, zip(*sources, strict=True)))


def _classify_switch(_: Node, condition: Form, x: Form, y: Form) -> Form:
    """A choice that is constant has every property that both branches have."""
    is_constant = condition.degree == 0
    degree = np.where(is_constant, np.maximum(x.degree, y.degree), OTHER)
    return Form(degree, *(is_constant & first & second for first, second in zip(x[1:], y[1:], strict=True)))


def _classify_lookup(node: Node, table: Form, index: Form) -> Form:
    degree, *flags = (_expand(values, node.inputs[0]) for values in table)
    is_constant = index.degree == 0
    return Form(np.where(is_constant, degree.max(axis=-1), OTHER), *(is_constant & each.all(axis=-1) for each in flags))


def _classify_sum(_: Node, x: Form, y: Form) -> Form:
    degree = np.maximum(x.degree, y.degree)
    return Form(degree, x.convex & y.convex, x.concave & y.concave, x.log_convex & y.log_convex, _FALSE)


def _classify_inequality(_: Node, x: Form, y: Form) -> Form:
    """The indicator of a convex set is log-concave."""
    return _UNKNOWN._replace(log_concave=x.convex & y.concave)


_FORM_RULES: Mapping[Op, Callable[..., Form]] = {
    Op.COORDINATE: lambda _: _AFFINE,
    Op.VARIABLE: lambda _, x: x,
    Op.GATHER: _classify_gather,
    Op.MATMUL: _classify_matmul,
    Op.SWITCH: _classify_switch,
    Op.LOOKUP: _classify_lookup,
    Op.ADD: _classify_sum,
    Op.RESTRICT: _classify_sum,
    Op.MULTIPLY: _classify_product,
    Op.POWER: _classify_power,
    Op.FUNCTION: _classify_function,
    Op.MAXIMUM: lambda _, x, y: _UNKNOWN._replace(convex=x.convex & y.convex),
    Op.LESS: _classify_inequality,
    Op.LESS_EQUAL: _classify_inequality,
    Op.AND: lambda _, x, y: _UNKNOWN._replace(log_concave=x.log_concave & y.log_concave),
    Op.REQUIRE: lambda _, x: _UNKNOWN._replace(concave=x.log_concave),
    **dict.fromkeys(REDUCTIONS, _classify_reduction),
}


def classify_nodes(
    nodes: Sequence[Node], forms: dict[Node, Form], *, is_constrained: bool, is_conditional: bool
) -> None:
    """Add the form of each of the sorted `nodes` to `forms`.

    Args:
        is_constrained: Whether forms are functions of the free variables' own values, and not of the coordinates.
        is_conditional: Whether the discrete variables count as constants.
    """
    for node in nodes:
        if node.op is Op.CONSTANT or (is_conditional and not node.is_continuous):
            is_nonnegative = np.asarray(node.lower >= 0)
            forms[node] = Form(np.array(0), _TRUE, _TRUE, is_nonnegative, is_nonnegative)
            continue
        if node.op is Op.VARIABLE and is_constrained:
            form = _AFFINE if node.data else _UNKNOWN
        elif node.op in _FORM_RULES:
            form = _FORM_RULES[node.op](node, *(forms[operand] for operand in node.inputs))
        else:
            form = _UNKNOWN
        is_nonnegative = node.lower >= 0
        degree, convex, concave, log_convex, log_concave = form
        convex, log_concave = convex | log_convex, log_concave | (concave & is_nonnegative)
        if (is_constant := node.lower == node.upper).any():
            degree, convex, concave = np.where(is_constant, 0, degree), convex | is_constant, concave | is_constant
            log_convex, log_concave = (flags | (is_constant & is_nonnegative) for flags in (log_convex, log_concave))
        forms[node] = Form(degree, convex, concave, log_convex, log_concave)


def trace_dependence(
    nodes: Sequence[Node], sources: Array, dependence: dict[Node, Array], *, through_steps: bool = True
) -> None:
    """Add to `dependence`, for each of the sorted `nodes`, a mask of shape (group, *node.shape).

    Args:
        sources: A mask of shape (group, coordinate). The result tells which elements depend on each group.
        through_steps: If false, a piecewise constant function of a coordinate does not count as depending on it.
    """
    group_count = len(sources)
    for node in nodes:
        operands = [dependence[operand] for operand in node.inputs]
        is_step = node.op in COMPARISONS or (node.op is Op.FUNCTION and node.data.is_step)
        if (not node.inputs and node.op is not Op.COORDINATE) or (is_step and not through_steps):
            mask = np.zeros((1,) * (1 + len(node.shape)), dtype=bool)
        elif node.op is Op.COORDINATE:
            mask = sources[:, node.data]
        elif node.op is Op.OPAQUE:
            mask = np.any([operand.reshape(group_count, -1).any(axis=1) for operand in operands], axis=0)
            mask = mask.reshape(group_count, *[1] * len(node.shape))
        elif node.op is Op.GATHER:
            mask = gather_batch(operands, node.data)
        elif node.op is Op.MATMUL:
            mask = (node.data != 0).astype(np.float32) @ operands[0].astype(np.float32) > 0
        elif node.op is Op.LOOKUP:
            mask = operands[0].any(axis=-1) | operands[1]
        elif node.op in REDUCTIONS:
            mask = operands[0].any(axis=node.data)
        else:
            mask = np.any(np.broadcast_arrays(*operands), axis=0)
        if node.op is not Op.CONSTANT:
            mask = mask & (node.lower != node.upper)
        dependence[node] = np.broadcast_to(mask, (group_count, *node.shape))


def _sum_to_shape(weights: Array, shape: tuple[int, ...]) -> Array:
    axes = tuple(axis for axis, length in enumerate(shape) if length != weights.shape[axis])
    return weights.sum(axis=axes, keepdims=True) if axes else weights


def split_terms(nodes: Sequence[Node], outputs: Sequence[Node]) -> list[tuple[Node, Array]]:
    """Write the sum of `outputs` as a constant plus Σ weights × node, over the first nonlinear nodes.

    This is reverse-mode differentiation through the linear operations. A REQUIRE node is -∞ on part of the space, and
    has weight 0 only if it is unused: contributions of opposite signs would already be NaN in the model.
    """
    weights: dict[Node, Array] = {}
    terms = []

    def accumulate(node: Node, contribution: Array) -> None:
        if node.op is not Op.CONSTANT:
            weights[node] = weights.get(node, 0) + _sum_to_shape(np.asarray(contribution), node.shape)

    for output in outputs:
        accumulate(output, np.ones(output.shape))
    for node in reversed(nodes):
        if node not in weights:
            continue
        weight = np.asarray(weights[node])
        if node.op in (Op.ADD, Op.RESTRICT):
            for operand in node.inputs:
                accumulate(operand, weight)
        elif node.op is Op.MULTIPLY and node.inputs[0].op is Op.CONSTANT:
            accumulate(node.inputs[1], weight * node.inputs[0].data)
        elif node.op is Op.SUM:
            accumulate(node.inputs[0], np.broadcast_to(np.expand_dims(weight, node.data), node.inputs[0].shape))
        elif node.op is Op.MATMUL:
            accumulate(node.inputs[0], node.data.swapaxes(-1, -2) @ weight)
        elif node.op is Op.GATHER:
            ends = np.cumsum([source.size for source in node.inputs])
            flat = np.bincount(node.data.ravel(), weight.ravel(), ends[-1])
            for source, part in zip(node.inputs, np.split(flat, ends[:-1]), strict=True):
                accumulate(source, part.reshape(source.shape))
        else:
            terms.append((node, weight))
    return terms
