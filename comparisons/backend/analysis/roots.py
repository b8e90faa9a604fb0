"""Expressions at whose roots a density or a quantity may have a spike, a jump or a pole.

`stop` holds the nodes of the variables' transforms, which have no features of their own.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from .builders import gather
from .expression import Node, Op, sort_nodes
from .features import Feature, Kind

_ROOT_KINDS = (Kind.JUMP, Kind.BRANCH, Kind.SIGMOIDAL)
_MAX_JOINT_SET_COUNT = 64  # each costs a traversal of the graph
_MAX_JOINT_SET_SIZE = 64  # more functions than this belong to separate observations


def _list_vanishing_factors(node: Node) -> list[Node]:
    """The factors of `node` that change sign. Their roots are those of `node`, without its scale."""
    if node.is_opaque or not ((node.lower < 0) & (node.upper > 0)).any():
        return []
    if node.op is Op.MULTIPLY:
        return [factor for operand in node.inputs for factor in _list_vanishing_factors(operand)]
    return [node]


def list_residuals(outputs: Iterable[Node], stop: Collection[Node]) -> list[Node]:
    """The sign-changing bases of the powers and absolute values from which `outputs` are computed."""
    nodes = sort_nodes(outputs, stop=stop)
    bases = [n.inputs[0] for n in nodes if n.op is Op.POWER or (n.op is Op.FUNCTION and n.data.trend == "unimodal")]
    return list(dict.fromkeys(factor for base in bases for factor in _list_vanishing_factors(base)))


def list_feature_roots(features: Sequence[Feature], stop: Collection[Node]) -> list[Node]:
    """The residuals inside the features, and the arguments of those that change abruptly at 0."""
    arguments = [feature.argument for feature in features if feature.kind in _ROOT_KINDS]
    factors = [factor for argument in arguments for factor in _list_vanishing_factors(argument)]
    return list(dict.fromkeys([*list_residuals((feature.argument for feature in features), stop), *factors]))


def _is_conjunction(node: Node) -> bool:
    """A logical "and" of conditions on continuous values, or a product of indicators."""
    is_candidate = node.op in (Op.AND, Op.MULTIPLY) and node.has_atoms and node.is_continuous
    return is_candidate and bool(np.all((node.lower == 0) & np.isfinite(node.upper)))


def stack_joint_roots(nodes: Sequence[Node], features: Sequence[Feature], stop: Collection[Node]) -> list[Node]:
    """One array for each set of expressions that must vanish together, as in a conjunction or in exp(-a² - b²).

    Args:
        nodes: Those of the log density, sorted.
    """
    candidates = [*filter(_is_conjunction, reversed(nodes)), *(feature.argument for feature in features)]
    stacks = {}
    for node in candidates[:_MAX_JOINT_SET_COUNT]:
        if not (roots := list_residuals([node], stop)):
            inner = set(sort_nodes([node], stop=stop))
            roots = list_feature_roots([feature for feature in features if feature.node in inner], stop)
        if len(roots) > 1 and (size := sum(root.size for root in roots)) <= _MAX_JOINT_SET_SIZE:
            stacks[tuple(roots)] = gather(roots, np.arange(size))
    return list(stacks.values())
