"""Find the jitter that `pm.gp` adds to the diagonal of a covariance matrix."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pymc.gp.util import stabilize
from pytensor import scalar
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Eye
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import Subtensor

from .interpreter import leaf_value
from .rewrites import get_scalar_op, strip_dimshuffles

# PyMC's default is 1e-6. Where no stack trace tells which function built a term, a larger one is read as noise.
_MAX_UNTRACED_JITTER = 1e-4


def _is_length_of(length: Variable, matrix: Variable) -> bool:
    if length.owner is not None and isinstance(length.owner.op, Subtensor):
        length = length.owner.inputs[0]
    node = length.owner
    return node is not None and isinstance(node.op, Shape | Shape_i) and node.inputs[0] is matrix


def _is_identity_like(identity: Variable, matrix: Variable) -> bool:
    node = identity.owner
    return node is not None and isinstance(node.op, Eye) and all(_is_length_of(n, matrix) for n in node.inputs[:2])


def _is_from_stabilize(term: Variable, value: float) -> bool:
    """Decide by the stack trace that PyTensor records on each variable, or without one by the size of `value`."""
    traces = [trace for trace in getattr(term.tag, "trace", []) if trace]
    if not traces:
        return value <= _MAX_UNTRACED_JITTER
    filename, _, function_name, _ = traces[0][-1]
    return (filename, function_name) == (stabilize.__code__.co_filename, stabilize.__name__)


def find_jitters(outputs: Sequence[Variable]) -> dict[Variable, Constant]:
    """Map the factor c of each `K + c * identity_like(K)` from `pm.gp.util.stabilize` to a new, equal constant."""
    jitters = {}
    for node in toposort(outputs):
        if not isinstance(get_scalar_op(node.outputs[0]), scalar.Add) or len(node.inputs) != 2:
            continue
        matrix, term = node.inputs
        if not isinstance(get_scalar_op(term), scalar.Mul) or len(term.owner.inputs) != 2:
            continue
        factor, identity = term.owner.inputs
        if factor.owner is None or not isinstance(factor.owner.op, DimShuffle):
            continue
        leaf = strip_dimshuffles(factor)
        if isinstance(leaf, Constant | SharedVariable) and leaf.ndim == 0 and _is_identity_like(identity, matrix):
            value = leaf_value(leaf)
            if value > 0 and _is_from_stabilize(term, value):
                jitters[factor] = pt.constant(value.reshape(1, 1).copy(), dtype=factor.dtype)
    return jitters
