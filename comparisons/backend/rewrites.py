"""Small transformations of PyTensor graphs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, Constant, Variable, rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scalar import Cast, Log1p, Mul
from pytensor.scalar.math import Sigmoid
from pytensor.tensor.basic import MakeVector
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import Subtensor
from scipy import sparse

type Remake = Callable[[Apply, list[Variable]], Sequence[Variable] | None]

_WIDE = (
    dict.fromkeys(["float16", "float32"], "float64")
    | dict.fromkeys(["int8", "int16", "int32", "uint8", "uint16", "uint32"], "int64")
    | {"complex64": "complex128"}
)
_MAX_DENSIFIED_SIZE = 2**22  # elements, or 32 MB
_TOTAL_OPS = (Elemwise, DimShuffle, CAReduce, Dot, MakeVector)  # defined for all values of their inputs


def get_wide_dtype(dtype: str) -> str:
    """The type of the same kind with 64-bit precision."""
    return _WIDE.get(dtype, dtype)


def is_tensor(variable: Variable) -> bool:
    """Whether the value of `variable` is a NumPy array. The type of a sparse matrix is a TensorType with a format."""
    return isinstance(variable.type, pt.TensorType) and not hasattr(variable.type, "format")


def get_scalar_op(variable: Variable) -> Any:
    """The scalar operation that computes `variable` elementwise, or None."""
    node = variable.owner
    return node.op.scalar_op if node is not None and isinstance(node.op, Elemwise) else None


def strip_dimshuffles(variable: Variable) -> Variable:
    """The variable of which `variable` is a transposed or broadcast view."""
    while variable.owner is not None and isinstance(variable.owner.op, DimShuffle):
        variable = variable.owner.inputs[0]
    return variable


def rebuild(
    outputs: Sequence[Variable],
    replacements: Mapping[Variable, Variable] | None = None,
    *,
    leaf: Callable[[Variable], Variable] = lambda variable: variable,
    remake: Remake = lambda node, inputs: None,
) -> list[Variable]:
    """Copy the graph of `outputs`, sharing the nodes that do not change.

    Args:
        replacements: Variables and what stands for them. Their ancestors are not visited.
        leaf: Maps each other variable without an owner.
        remake: Maps a node and its new inputs to its new outputs, or to None to keep the operation.
    """
    new = dict(replacements or {})

    def get_copy(variable: Variable) -> Variable:
        if variable not in new:
            new[variable] = leaf(variable)
        return new[variable]

    for node in toposort(outputs, blockers=list(new)):
        inputs = [get_copy(variable) for variable in node.inputs]
        made = remake(node, inputs)
        if made is None:
            unchanged = all(a is b for a, b in zip(inputs, node.inputs, strict=True))
            made = node.outputs if unchanged else node.clone_with_new_inputs(inputs, strict=False).outputs
        for old, replacement in zip(node.outputs, made, strict=True):
            new.setdefault(old, replacement)
    return [get_copy(variable) for variable in outputs]


def fold_static_shape(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
    """A `remake` that turns a static shape into a constant, so that it depends on no value."""
    if isinstance(node.op, Shape) and None not in inputs[0].type.shape:
        return [pt.constant(np.array(inputs[0].type.shape, dtype="int64"))]
    if isinstance(node.op, Shape_i) and inputs[0].type.shape[node.op.i] is not None:
        return [pt.constant(np.int64(inputs[0].type.shape[node.op.i]))]
    return None


def widen(outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]) -> list[Variable]:
    """Compute in 64 bits throughout.

    PyTensor stores a literal 3 as int8, and then takes its logarithm or reciprocal in float32: an error
    of 1e-8 in a parameter, which a check would blame on the formula.
    """

    def leaf(variable: Variable) -> Variable:
        if isinstance(variable, Constant) and is_tensor(variable) and variable.dtype in _WIDE:
            return pt.constant(variable.data.astype(_WIDE[variable.dtype]))
        return variable

    def remake(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
        op, dtype = node.op, getattr(node.outputs[0], "dtype", "")
        if isinstance(op, Elemwise) and isinstance(op.scalar_op, Cast):
            return [inputs[0].astype(get_wide_dtype(dtype))]
        if isinstance(op, MakeVector):
            return [MakeVector(get_wide_dtype(dtype))(*(part.astype(get_wide_dtype(dtype)) for part in inputs))]
        if isinstance(op, CAReduce) and op.dtype in _WIDE:
            return [op.clone(dtype=_WIDE[op.dtype], acc_dtype=_WIDE[op.dtype])(*inputs)]
        if isinstance(op, IfElse):
            return op.make_node(*inputs).outputs
        if hasattr(op, "inner_inputs"):  # an inner graph has its types fixed
            pairs = zip(inputs, node.inputs, strict=True)
            inputs = [new.astype(old.dtype) if is_tensor(old) else new for new, old in pairs]
            return node.clone_with_new_inputs(inputs, strict=False).outputs
        return fold_static_shape(node, inputs)

    return rebuild(outputs, replacements, leaf=leaf, remake=remake)


def inlined(outputs: Sequence[Variable]) -> list[Variable]:
    """Inline composite operations such as logsumexp, which PyTensor would batch by a loop."""

    def remake(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
        if isinstance(node.op, ViewOp):
            return inputs
        if isinstance(node.op, OpFromGraph):
            inner = node.op.fgraph.bind(dict(zip(node.op.fgraph.inputs, inputs, strict=True)))
            return rebuild(inner, remake=remake)
        return fold_static_shape(node, inputs)

    return rebuild(outputs, remake=remake)


def _cannot_raise(node: Apply) -> bool:
    has_constant_indices = isinstance(node.op, Subtensor) and all(isinstance(v, Constant) for v in node.inputs[1:])
    return has_constant_indices or isinstance(node.op, _TOTAL_OPS)


def _replace_branch(inputs: list[Variable]) -> list[Variable] | None:
    """The outputs of an IfElse as switches, if its branches have one static shape and are defined everywhere."""
    condition, *branches = inputs
    pairs = list(zip(branches[: len(branches) // 2], branches[len(branches) // 2 :], strict=True))
    if not all(is_tensor(a) and a.type.shape == b.type.shape and None not in a.type.shape for a, b in pairs):
        return None
    if not all(map(_cannot_raise, toposort(branches))):
        return None
    return [pt.switch(condition, if_true, if_false) for if_true, if_false in pairs]


def _replace_sparse_product(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
    """A product with a small constant sparse matrix as a dense product."""
    matrices = [variable for variable in inputs if hasattr(variable.type, "format")]
    if len(matrices) != 1 or not is_tensor(node.outputs[0]):
        return None
    from pytensor.sparse import basic, math  # slow to import, and loaded already if a graph has a sparse matrix

    leaves = [variable for variable in ancestors(matrices) if variable.owner is None]
    is_small_constant = all(
        isinstance(leaf, Constant) and sparse.issparse(leaf.data) and prod(leaf.data.shape) <= _MAX_DENSIFIED_SIZE
        for leaf in leaves
    )
    if not is_small_constant or not isinstance(node.op, math.Dot | math.StructuredDot):
        return None
    return [pt.dot(*(v if is_tensor(v) else basic.dense_from_sparse(v) for v in inputs))]


def replace_unbatchable_ops(outputs: Sequence[Variable]) -> list[Variable]:
    """Replace branches and sparse products by operations that can be vectorised, where the result is the same."""

    def remake(node: Apply, inputs: list[Variable]) -> Sequence[Variable] | None:
        return _replace_branch(inputs) if isinstance(node.op, IfElse) else _replace_sparse_product(node, inputs)

    return rebuild(outputs, remake=remake)


def stabilise(outputs: Sequence[Variable]) -> list[Variable]:
    """Keep forms such as log(exp(z)) accurate for large z, and make an invalid parameter give -inf at its own point.

    This modifies the graph of `outputs`.
    """
    rewrites = ("canonicalize", "stabilize", "local_check_parameter_to_ninf_switch")
    return rebuild(rewrite_graph(list(outputs), include=rewrites, clone=False), remake=_stabilise_log1p_sigmoid)


def _stabilise_log1p_sigmoid(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
    """log1p(-1 * sigmoid(z)) as -softplus(z). PyTensor misses this form, which loses a Beta's mass near 1."""
    if not isinstance(get_scalar_op(node.outputs[0]), Log1p) or not isinstance(get_scalar_op(inputs[0]), Mul):
        return None
    factor, probability, *others = inputs[0].owner.inputs
    if others or not isinstance(factor, Constant) or np.any(factor.data != -1):
        return None
    sigmoid = strip_dimshuffles(probability)
    if not isinstance(get_scalar_op(sigmoid), Sigmoid):
        return None
    return [factor * rebuild([probability], {sigmoid: pt.softplus(sigmoid.owner.inputs[0])})[0]]


def find_generators(outputs: Sequence[Variable]) -> list[Variable]:
    """The random generators from which `outputs` draw."""
    return [v for v in ancestors(outputs) if v.owner is None and isinstance(v.type, RandomType)]


def find_dependants(outputs: Sequence[Variable], sources: Iterable[Variable]) -> set[Variable]:
    """`sources` and every variable of the graph that is computed from one of them."""
    reached = set(sources)
    for node in toposort(outputs):
        if not reached.isdisjoint(node.inputs):
            reached.update(node.outputs)
    return reached
