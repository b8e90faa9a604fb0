"""Lowering rules for operations that rearrange elements, index by an unknown, or are linear."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply
from pytensor.tensor.subtensor import unflatten_index_variables
from scipy import linalg

from ....closed_form.validation import Array
from ..interpreter import create_step
from . import builders as build
from .expression import Node, Op

_MAX_ELEMENTS = 25_000_000  # of a matrix or table that a rule creates: 200 MB, a square matrix on 5,000 unknowns
_ALL_INPUTS = 10**6
# Operations whose outputs are copies of elements of their first n inputs.
_DATA_INPUT_COUNTS = dict.fromkeys(("Subtensor", "AdvancedSubtensor", "Reshape", "Alloc", "Split", "Repeat"), 1) | {
    "ExtractDiag": 1,
    "JoinDims": 1,
    "SplitDims": 1,
    "IncSubtensor": 2,
    "AdvancedIncSubtensor": 2,
    "FillDiagonal": 2,
    "Join": _ALL_INPUTS,
}
# Operations that are linear in their floating-point inputs jointly, and those that are linear in each one alone.
_LINEAR_OPS = frozenset({"IncSubtensor", "AdvancedIncSubtensor", "CumOp", "RFFTOp", "IRFFTOp"})
_BILINEAR_OPS = frozenset({"Convolve1d", "Convolve2d", "StructuredDot", "Dot"})
_SOLVE_OPS = frozenset({"Solve", "SolveTriangular", "CholeskySolve"})


def take_row(node: Node, index: int) -> Node:
    return build.gather([node], build.list_indices(node)[index])


def stack_rows(rows: Sequence[Node]) -> Node:
    return build.gather(rows, np.arange(len(rows) * rows[0].size).reshape(len(rows), *rows[0].shape))


def _as_node(value: Any) -> Node:
    return value if isinstance(value, Node) else build.create_constant(value)


def _transpose(node: Node) -> Node:
    return build.gather([node], build.list_indices(node).swapaxes(-1, -2))


def _rearrange(node: Apply, operands: Sequence[Any], data_count: int) -> list[Node]:
    """Run the operation on the indices of its data inputs. Its result is then the indices of a gather."""
    sources = [_as_node(operand) for operand in operands[:data_count]]
    starts = np.cumsum([0, *(source.size for source in sources)])
    indices = [build.list_indices(source, start) for source, start in zip(sources, starts, strict=False)]
    inputs = [pt.tensor(dtype="int64", shape=variable.type.shape) for variable in node.inputs[:data_count]]
    step = create_step(node.op.make_node(*inputs, *node.inputs[data_count:]), False)
    results = step(*indices, *operands[data_count:])
    return [build.gather(sources, result) for result in ([results] if len(node.outputs) == 1 else results)]


def _index_by_unknowns(node: Apply, operands: Sequence[Any]) -> list[Node] | None:
    """x[i, j] as lookups. The candidates of each element have one trailing axis for each unknown index."""
    table, indices = _as_node(operands[0]), list(unflatten_index_variables(operands[1:], node.op.idx_list))
    unknown_axes = [axis for axis, index in enumerate(indices) if isinstance(index, Node)]
    has_mask = any(getattr(variable.type, "dtype", "") == "bool" for variable in node.inputs[1:])
    if has_mask or len(unknown_axes) < sum(isinstance(operand, Node) for operand in operands[1:]):
        return None  # a mask or slice that depends on the unknowns changes the shape

    at_zero = [np.zeros(index.shape, dtype=int) if isinstance(index, Node) else index for index in indices]
    candidates = np.asarray(build.list_indices(table)[tuple(at_zero)])
    shape = candidates.shape
    if prod(shape) * prod(table.shape[axis] for axis in unknown_axes) > _MAX_ELEMENTS:
        return None
    for axis in unknown_axes:
        candidates = candidates[..., None] + np.arange(table.shape[axis]) * prod(table.shape[axis + 1 :])
    result = build.gather([table], candidates)
    for position, axis in reversed(list(enumerate(unknown_axes))):
        # Indexing an array that counts along `axis` shows which element of the index selects each output.
        index = indices[axis]
        counter = np.arange(index.size).reshape(-1, *[1] * (len(table.shape) - axis - 1))
        counter = np.broadcast_to(counter, (*table.shape[:axis], index.size, *table.shape[axis + 1 :]))
        selector = np.asarray(counter[(*at_zero[:axis], build.list_indices(index), *at_zero[axis + 1 :])])
        result = build.create_node(Op.LOOKUP, result, build.gather([index], selector.reshape(shape + (1,) * position)))
    return [result]


def _multiply_matrices(x: Node, y: Node) -> Node | None:
    if x.op is Op.CONSTANT:
        return build.create_node(Op.MATMUL, y, data=x.data)
    if y.op is Op.CONSTANT:
        return _transpose(build.create_node(Op.MATMUL, _transpose(x), data=y.data.swapaxes(-1, -2)))
    if x.size * y.shape[-1] > _MAX_ELEMENTS:
        return None
    rows, columns = build.reshape(x, (*x.shape, 1)), build.reshape(y, (*y.shape[:-2], 1, *y.shape[-2:]))
    return build.reduce_axes(Op.SUM, build.multiply(rows, columns), [-2])


def _solve(op: Any, matrix: Array, right_side: Node) -> Node:
    name, identity = type(op).__name__, np.eye(matrix.shape[-1])
    if name == "SolveTriangular":
        inverse = linalg.solve_triangular(matrix, identity, lower=op.lower, unit_diagonal=op.unit_diagonal)
    elif name == "CholeskySolve":
        inverse = linalg.cho_solve((matrix, op.lower), identity)
    else:
        inverse = linalg.solve(matrix, identity, lower=op.lower, assume_a=op.assume_a)
    columns = build.reshape(right_side, (*right_side.shape, 1)) if op.b_ndim == 1 else right_side
    solution = build.create_node(Op.MATMUL, columns, data=inverse)
    return build.reshape(solution, solution.shape[:-1]) if op.b_ndim == 1 else solution


def _extract_matrix(node: Apply, operands: Sequence[Any]) -> Node | None:
    """An operation that is affine in its unknown inputs by definition: its columns are its values on unit vectors."""
    positions = [position for position, operand in enumerate(operands) if isinstance(operand, Node)]
    if any(not node.inputs[position].type.dtype.startswith("float") for position in positions):
        return None
    step = create_step(node, False)
    at_zero = [np.zeros(operand.shape) if isinstance(operand, Node) else operand for operand in operands]
    offset = np.array(step(*at_zero))
    if offset.dtype.kind != "f" or offset.size * sum(operands[p].size for p in positions) > _MAX_ELEMENTS:
        return None
    result = build.create_constant(offset)
    for position in positions:
        operand, columns = operands[position], []
        for index in range(operand.size):
            unit = np.eye(1, operand.size, index).reshape(operand.shape)
            columns.append(np.ravel(step(*at_zero[:position], unit, *at_zero[position + 1 :]) - offset))
        product = build.create_node(Op.MATMUL, build.reshape(operand, (operand.size, 1)), data=np.transpose(columns))
        result = build.add(result, build.reshape(product, offset.shape))
    return result


def _search_sorted(table: Array, values: Node, side: str) -> Node:
    """The number of entries of `table` that are below each value."""
    entries = build.create_constant(table.reshape((1,) * len(values.shape) + (-1,)))
    is_below = build.compare(
        Op.LESS if side == "left" else Op.LESS_EQUAL, entries, build.reshape(values, (*values.shape, 1))
    )
    return build.reduce_axes(Op.SUM, is_below, [-1])


def _is_affine(op: Any, is_unknown: Sequence[bool]) -> bool:
    """In its unknown inputs. A custom operation declares that with `linear_inputs`, a tuple of input indices."""
    name = type(op).__name__
    if name in _LINEAR_OPS:
        return getattr(op, "mode", "add") == "add"
    if name in _BILINEAR_OPS:
        return sum(is_unknown) == 1
    return set(np.flatnonzero(is_unknown).tolist()) <= set(getattr(op, "linear_inputs", ()))


def lower_tensor_op(node: Apply, operands: Sequence[Any]) -> Sequence[Any] | None:
    """The outputs of `node`, each a Node or an array, or None if no rule applies."""
    op = getattr(node.op, "core_op", node.op)
    name, first = type(op).__name__, operands[0]
    is_unknown = [isinstance(operand, Node) for operand in operands]
    if name in ("Shape", "Shape_i") and op is node.op:
        return [np.array(first.shape if name == "Shape" else first.shape[op.i], dtype=np.int64)]
    if name == "DimShuffle":
        indices = build.list_indices(first).transpose(*op.shuffle, *op.drop)
        return [build.gather([first], indices.reshape([1 if a == "x" else first.shape[a] for a in op.new_order]))]
    if name == "MakeVector" and op is node.op:
        return [stack_rows([_as_node(operand) for operand in operands])]
    if name in _DATA_INPUT_COUNTS and getattr(op, "set_instead_of_inc", True):
        if not any(is_unknown[_DATA_INPUT_COUNTS[name] :]):
            return _rearrange(node, operands, _DATA_INPUT_COUNTS[name])
        is_indexing = name in ("Subtensor", "AdvancedSubtensor") and op is node.op
        return _index_by_unknowns(node, operands) if is_indexing else None

    result = None
    if isinstance(op, pt.math.Dot):
        result = _multiply_matrices(*map(_as_node, operands))
    elif name in _SOLVE_OPS and not is_unknown[0]:
        result = _solve(op, first, operands[1])
    elif name == "SearchsortedOp" and is_unknown == [False, True] and first.size * operands[1].size <= _MAX_ELEMENTS:
        result = _search_sorted(first, operands[1], op.side)
    elif _is_affine(op, is_unknown):
        result = _extract_matrix(node, operands)
    return None if result is None else [result]
