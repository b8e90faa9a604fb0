"""The operations behind which a narrow feature of a density can hide, and whether a cell resolves them.

A sum of polynomials and of logarithms and powers of the variables varies on the scale of the coordinates themselves.
A spike, a gap or an oscillation needs one of the operations listed here. A cell *resolves* such an operation if the
bounds on its argument span so few of the operation's own length scales that one panel of quadrature nodes sees it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ....closed_form.validation import Array
from . import builders as build
from .expression import ABS, COMPARISONS, COS, EXP, LOG, Node, Op
from .intervals import Interval
from .properties import Form

# Each limit is the range of an argument that a panel of 21 Chebyshev nodes samples at least once per length scale.
_MAX_PHASE_RANGE = 8.0  # radians
_MAX_LOG_RATIO = 3.0  # of the largest to the smallest argument of a logarithm or power
_MAX_DEPTH_RANGE = 5.0  # of sign(x) √(2|x|), which for the exponent x of a Gaussian counts standard deviations
_SATURATION = 45.0  # exp(-45) of a term is below the rounding error of the other terms
_OVERFLOW = 710.0  # the exponential of more is infinite


class Kind(Enum):
    JUMP = auto()  # a discontinuity, pole or domain boundary where `argument` is 0
    BRANCH = auto()  # a change of formula where `argument` is 0, such as abs or PyMC's switch to an asymptotic form
    STEP = auto()  # floor and its kin
    PERIODIC = auto()
    EXPONENTIAL = auto()
    SIGMOIDAL = auto()
    ALGEBRAIC = auto()  # a logarithm, or a negative or fractional power
    MIXTURE = auto()  # log Σ exp
    ARGMAX = auto()  # a maximum along an axis


NON_SMOOTH_KINDS = frozenset({Kind.JUMP, Kind.BRANCH, Kind.STEP, Kind.ARGMAX})


@dataclass(frozen=True, eq=False)
class Feature:
    kind: Kind
    node: Node
    argument: Node


def _find_branch_conditions(nodes: Sequence[Node]) -> set[Node]:
    """The comparisons that only choose between two non-constant formulas."""
    branches, others = set[Node](), set[Node]()
    for node in nodes:
        is_branching = node.op is Op.SWITCH and all(operand.op is not Op.CONSTANT for operand in node.inputs)
        branches.update(node.inputs[:1] if is_branching else ())
        others.update(node.inputs[1:] if is_branching else node.inputs)
    return branches - others


def _list_function_features(node: Node, is_simple: bool) -> list[Feature]:
    function, argument = node.data, node.inputs[0]
    features = [
        Feature(Kind.JUMP, node, build.shift(argument, -end))
        for end in function.domain
        if ((argument.lower < end) & (argument.upper > end)).any()
    ]
    if function is ABS:
        features.append(Feature(Kind.BRANCH, node, argument))
    elif function.is_step:
        features.append(Feature(Kind.STEP, node, argument))
    elif function is COS:
        features.append(Feature(Kind.PERIODIC, node, argument))
    elif function.saturates:
        features.append(Feature(Kind.SIGMOIDAL, node, argument))
    elif function is EXP and not is_simple:
        features.append(Feature(Kind.EXPONENTIAL, node, argument))
    elif (function is LOG or function.domain[0] == 0) and not is_simple:
        features.append(Feature(Kind.ALGEBRAIC, node, argument))
    return features


def list_features(nodes: Sequence[Node], all_forms: Sequence[Mapping[Node, Form]]) -> list[Feature]:
    """The features among the sorted `nodes`, given their forms in each parameterisation."""

    def is_simple(node: Node) -> bool:
        """Affine or a monomial: monotonic in each variable, so a function of it has no interior spike."""
        forms = [forms[node] for forms in all_forms]
        return bool(
            np.all(
                np.any(np.broadcast_arrays(*((f.degree <= 1) | (f.log_convex & f.log_concave) for f in forms)), axis=0)
            )
        )

    branch_conditions = _find_branch_conditions(nodes)
    features = []
    for node in nodes:
        if node.is_opaque or not node.is_continuous:
            continue
        if node.op in COMPARISONS or node.op is Op.MAXIMUM:
            is_branch = node.op is Op.MAXIMUM or node in branch_conditions
            features.append(Feature(Kind.BRANCH if is_branch else Kind.JUMP, node, build.subtract(*node.inputs)))
        elif node.op in (Op.MAX, Op.LOGSUMEXP):
            features.append(Feature(Kind.ARGMAX if node.op is Op.MAX else Kind.MIXTURE, node, node.inputs[0]))
        elif node.op is Op.FUNCTION:
            features += _list_function_features(node, is_simple(node.inputs[0]))
        elif node.op is Op.POWER and ((node.data < 0) | (node.data != np.round(node.data))).any():
            (base,) = node.inputs
            if ((base.lower < 0) & (base.upper > 0)).any():
                features.append(Feature(Kind.JUMP, node, base))
            if not is_simple(base):
                features.append(Feature(Kind.ALGEBRAIC, node, base))
    return features


def _measure_depth_range(lower: Array, upper: Array, greatest: float = _SATURATION) -> Array:
    depths = [np.sign(x) * np.sqrt(2 * np.abs(x)) for x in np.clip([lower, upper], -_SATURATION, greatest)]
    return depths[1] - depths[0]


def _subtract_leader(bounds: Interval, axes: tuple[int, ...]) -> Interval:
    """Bounds on each component minus the one with the highest lower bound. The leader itself gets -∞."""
    lower, upper = (np.moveaxis(x, axes, range(-len(axes), 0)) for x in np.broadcast_arrays(*bounds))
    lower, upper = (x.reshape(*x.shape[: -len(axes)], -1) for x in (lower, upper))
    leader = lower.argmax(axis=-1, keepdims=True)
    is_ignored = (
        (np.arange(lower.shape[-1]) == leader) | (upper == -np.inf) | (lower == upper).all(axis=-1, keepdims=True)
    )
    least = np.fmax(lower - np.take_along_axis(upper, leader, axis=-1), -np.inf)
    greatest = np.fmin(upper - np.take_along_axis(lower, leader, axis=-1), np.inf)
    return np.where(is_ignored, -np.inf, least), np.where(is_ignored, -np.inf, greatest)


def find_unresolved(feature: Feature, bounds: Interval) -> Array:
    """Which elements are unresolved in each cell, given the bounds on `feature.argument`. Shape (cell, ...)."""
    lower, upper = bounds
    match feature.kind:
        case Kind.JUMP | Kind.BRANCH:
            return (lower < 0) & (upper > 0)
        case Kind.STEP:
            return feature.node.data.evaluate(lower) != feature.node.data.evaluate(upper)
        case Kind.PERIODIC:
            return upper - lower > _MAX_PHASE_RANGE
        case Kind.SIGMOIDAL:
            return _measure_depth_range(lower, upper) > _MAX_DEPTH_RANGE
        case Kind.EXPONENTIAL:
            peak = np.minimum(feature.argument.upper, 0)
            return _measure_depth_range(lower - peak, upper - peak, _OVERFLOW) > _MAX_DEPTH_RANGE
        case Kind.ALGEBRAIC:
            # An argument that changes sign has a JUMP feature as well, which locates the root.
            smallest, largest = np.sort(np.abs([lower, upper]), axis=0)
            return (largest > smallest * np.exp(_MAX_LOG_RATIO)) & ~((lower < 0) & (upper > 0))
        case Kind.MIXTURE:
            return _measure_depth_range(*_subtract_leader(bounds, feature.node.data)) > _MAX_DEPTH_RANGE
        case Kind.ARGMAX:
            return _subtract_leader(bounds, feature.node.data)[1] > 0
