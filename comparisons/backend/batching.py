"""NumPy steps for `Blockwise` nodes, which PyTensor evaluates by a loop over the batch."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc, Join, Split
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor, Subtensor

from .cost import LOOP_ITERATION_COST, LoopStep, Step, estimate_loop_cost
from .errors import IndexOutOfRangeError
from .scan import CreateProgram, can_batch_scan, create_batched_scan_step

type CreateStep = Callable[[Apply], Step]

_SOLVERS = ("Solve", "SolveTriangular", "CholeskySolve")
_MAX_SUBSTITUTION_SIZE = 32  # above this many rows, one LAPACK call for each matrix is faster
_COST_PER_INPUT_ELEMENT = 10  # about that of a LAPACK factorisation of a matrix with up to a few hundred rows

# Operations on leading axes, and the number of their first inputs that are arrays of data. The rest are indices.
_DATA_INPUT_COUNTS = {Subtensor: 1, AdvancedSubtensor: 1, Split: 1, IncSubtensor: 2, AdvancedIncSubtensor: 2}


def _create_loop_step(node: Apply, batch_ndim: int, create_step: CreateStep) -> Step:
    """Apply the core operation to each point. Blockwise's own loop would compile it first, which takes seconds."""
    core_inputs = [pt.tensor(dtype=x.dtype, shape=x.type.shape[batch_ndim:]) for x in node.inputs]
    core_step, has_one_output = create_step(node.op.core_op.make_node(*core_inputs)), len(node.outputs) == 1

    def get_batch_shape(values: tuple[Any, ...]) -> tuple[int, ...]:
        return np.broadcast_shapes(*(value.shape[:batch_ndim] for value in values))

    def step(*values: Any) -> Any:
        batch_shape = get_batch_shape(values)
        values = tuple(np.broadcast_to(value, batch_shape + value.shape[batch_ndim:]) for value in values)
        results = [core_step(*(value[index] for value in values)) for index in np.ndindex(batch_shape)]
        stacks = map(np.array, [results] if has_one_output else zip(*results, strict=True))
        outputs = [stack.reshape(batch_shape + stack.shape[1:]) for stack in stacks]
        return outputs[0] if has_one_output else outputs

    def estimate_cost(*values: Any) -> int:
        iteration_count = prod(get_batch_shape(values))
        if iteration_count == 0:
            return 0
        first = [value[(0,) * batch_ndim] for value in values]
        core_cost = _COST_PER_INPUT_ELEMENT * sum(map(np.size, first)) + estimate_loop_cost(core_step, *first)
        return iteration_count * (LOOP_ITERATION_COST + core_cost)

    return LoopStep(step, estimate_cost)


def _create_trailing_batch_step(node: Apply, data_count: int, create_step: CreateStep) -> Step:
    """Move the batch axis of the first `data_count` inputs to the end, where the core operation ignores it."""
    inputs = [
        pt.tensor(dtype=x.dtype, shape=(*x.type.shape[1:], None) if index < data_count else x.type.shape[1:])
        for index, x in enumerate(node.inputs)
    ]
    core_step, has_one_output = create_step(node.op.core_op.make_node(*inputs)), len(node.outputs) == 1

    def step(*values: Any) -> Any:
        batch_size = max(len(value) for value in values[:data_count])
        moved = [np.moveaxis(np.broadcast_to(v, (batch_size, *v.shape[1:])), 0, -1) for v in values[:data_count]]
        result = core_step(*moved, *(value[0] for value in values[data_count:]))
        return np.moveaxis(result, -1, 0) if has_one_output else [np.moveaxis(part, -1, 0) for part in result]

    return step


def _broadcast_batch(value: Any, *shape: Any) -> Any:
    padded = value.reshape(len(value), *[1] * (len(shape) + 1 - value.ndim), *value.shape[1:])
    return np.broadcast_to(padded, (len(value), *(int(length[0]) for length in shape)))


def _index_batch(table: Any, index: Any) -> Any:
    """table[b][index[b]] for each point b."""
    try:
        return table[np.arange(len(table)).reshape(-1, *[1] * (index.ndim - 1)), index]
    except IndexError as error:
        raise IndexOutOfRangeError(str(error)) from error


def _create_shared_matrix_step(apply: Step, core_ndim: int) -> Step:
    """`apply(matrix, columns)` for one matrix and a batch of right-hand sides, in one call of LAPACK or BLAS."""

    def step(matrix: Any, operands: Any) -> Any:
        columns = np.moveaxis(operands, -core_ndim, 0)
        result = apply(matrix.reshape(matrix.shape[-2:]), columns.reshape(len(columns), -1))
        return np.moveaxis(result.reshape(len(result), *columns.shape[1:]), 0, -core_ndim)

    return step


def _create_substitution_step(op: Any, loop_step: Step) -> Step:
    """Solve many small triangular systems by a loop over the rows: x_i = (b_i - Σ_j A_ij x_j) / A_ii."""

    def step(matrix: Any, operands: Any) -> Any:
        size = matrix.shape[-1]
        if size > _MAX_SUBSTITUTION_SIZE:
            return loop_step(matrix, operands)
        columns = operands[..., None] if op.b_ndim == 1 else operands
        shape = np.broadcast_shapes(matrix.shape[:-2], columns.shape[:-2]) + columns.shape[-2:]
        x = np.zeros(shape, np.result_type(matrix, columns, float))
        for i in range(size) if op.lower else reversed(range(size)):
            solved = slice(i) if op.lower else slice(i + 1, None)
            residual = columns[..., i, :] - np.einsum("...j,...jk->...k", matrix[..., i, solved], x[..., solved, :])
            x[..., i, :] = residual if op.unit_diagonal else residual / matrix[..., i, i, None]
        return x[..., 0] if op.b_ndim == 1 else x

    def estimate_cost(matrix: Any, operands: Any) -> int:
        is_large = matrix.shape[-1] > _MAX_SUBSTITUTION_SIZE
        return estimate_loop_cost(loop_step, matrix, operands) if is_large else matrix.size

    return LoopStep(step, estimate_cost)


def _create_linear_algebra_step(node: Apply, batch_ndim: int, is_shared: list[bool], create_step: CreateStep) -> Step:
    core = node.op.core_op
    if isinstance(core, Dot):
        if is_shared[0]:
            return _create_shared_matrix_step(np.matmul, 2)
        return (lambda x, y: np.tensordot(x, y.reshape(y.shape[-2:]), 1)) if is_shared[1] else np.matmul
    if is_shared[0]:
        matrix_solver = type(core)(**core._props_dict() | {"b_ndim": 2})
        matrices = [pt.matrix(dtype=x.dtype) for x in node.inputs]
        return _create_shared_matrix_step(create_step(matrix_solver.make_node(*matrices)), core.b_ndim)
    loop_step = _create_loop_step(node, batch_ndim, create_step)
    return _create_substitution_step(core, loop_step) if type(core).__name__ == "SolveTriangular" else loop_step


def create_blockwise_step(node: Apply, create_step: CreateStep, create_program: CreateProgram) -> Step:
    """The step for a Blockwise `node`. `create_step` and `create_program` handle its core operation."""
    core, batch_ndim = node.op.core_op, node.op.batch_ndim(node)
    is_shared = [all(x.type.broadcastable[:batch_ndim]) for x in node.inputs]
    if isinstance(core, Dot) or type(core).__name__ in _SOLVERS:
        return _create_linear_algebra_step(node, batch_ndim, is_shared, create_step)
    if batch_ndim == 1:
        if isinstance(core, Alloc) and all(is_shared[1:]):
            return _broadcast_batch
        if isinstance(core, Scan) and can_batch_scan(core, is_shared):
            return create_batched_scan_step(core, is_shared, create_program)
        data_count = len(node.inputs) if type(core) is Join else _DATA_INPUT_COUNTS.get(type(core))
        if data_count is not None and all(is_shared[data_count:]):
            return _create_trailing_batch_step(node, data_count, create_step)
        if isinstance(core, Subtensor | AdvancedSubtensor) and core.idx_list == (0,) and node.inputs[1].dtype != "bool":
            return _index_batch
    return _create_loop_step(node, batch_ndim, create_step)
