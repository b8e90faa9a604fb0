"""Steps that call an operation's own Python implementation, and classify its exceptions."""

import threading
import time
from collections.abc import Sequence
from math import log, prod
from typing import Any

import numpy as np
import pytensor
from pytensor.graph import Apply, Op
from pytensor.graph.op import HasMultipleInnerGraph
from pytensor.link.c.op import COp
from pytensor.tensor.elemwise import Elemwise

from .cache import graph_work
from .cost import CALL_COST, LoopStep, Step
from .errors import EvaluationError, IndexOutOfRangeError, InvalidPointError, describe_error
from .provenance import are_library_defined
from .rewrites import is_tensor

_SCALAR_LOOP_COST = 200_000  # per element: a series of some tens of terms, each evaluated in Python
# Only timing can tell the cost of an opaque operation, but work limits should not vary from run to run. So faster
# operations all get one cost, and slower ones a power of `_COST_RESOLUTION`.
_MIN_TIMED_COST = 100_000
_FAST_OPAQUE_COST = 10_000
_COST_RESOLUTION = 4

# An opaque operation may keep state between calls, as a compiled PyTensor function does.
_opaque_lock = threading.RLock()


def _has_nonfinite(values: Sequence[Any]) -> bool:
    arrays = [value for value in values if isinstance(value, np.ndarray | np.generic)]
    return any(array.dtype.kind in "fc" and not np.isfinite(array).all() for array in arrays)


def _is_numerical_failure(error: Exception, inputs: Sequence[Any]) -> bool:
    """Whether `error` stands for a result of NaN or infinity."""
    if isinstance(error, np.linalg.LinAlgError | ArithmeticError):
        return True
    return isinstance(error, ValueError) and _has_nonfinite(inputs)


def _perform(node: Apply, inputs: Sequence[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(inputs), storage)
    return [cell[0] for cell in storage]


def _create_library_step(node: Apply) -> Step:
    def step(*inputs: Any) -> Any:
        try:
            results = _perform(node, inputs)
        except IndexError as error:
            raise IndexOutOfRangeError(str(error)) from error
        except Exception as error:
            if _is_numerical_failure(error, inputs):
                raise InvalidPointError(describe_error(error)) from error
            raise
        return results[0] if len(results) == 1 else results

    return step


def _compile_node(node: Apply) -> Step:
    inputs = [variable.type() for variable in node.inputs]
    with graph_work(), pytensor.config.change_flags(mode="FAST_COMPILE"):
        return pytensor.function(inputs, node.clone_with_new_inputs(inputs).outputs, on_unused_input="ignore")


def _measure_cost(step: Step, inputs: Sequence[Any]) -> int:
    durations = []
    for _ in range(2):  # the first call may compile
        start = time.perf_counter_ns()
        step(*inputs)
        durations.append(time.perf_counter_ns() - start)
    if min(durations) < _MIN_TIMED_COST:
        return _FAST_OPAQUE_COST
    return int(_COST_RESOLUTION ** round(log(min(durations), _COST_RESOLUTION)))


def _create_opaque_step(node: Apply, *, must_compile: bool) -> Step:
    """The step for a user's operation, or for one that evaluates an inner graph by its own means."""
    evaluate = _compile_node(node) if must_compile else lambda *inputs: _perform(node, inputs)

    def convert_tensors(values: Sequence[Any], variables: Sequence[Any]) -> list[Any]:
        return [np.asarray(x) if is_tensor(v) else x for x, v in zip(values, variables, strict=True)]

    def step(*inputs: Any) -> Any:
        try:
            with _opaque_lock:
                results = convert_tensors(evaluate(*convert_tensors(inputs, node.inputs)), node.outputs)
        except Exception as error:
            if _is_numerical_failure(error, inputs):
                raise InvalidPointError(describe_error(error)) from error
            raise EvaluationError(
                f"model: the operation {node.op} raised {describe_error(error)}. "
                "It needs a Python implementation, which must return NaN where it is undefined"
            ) from error
        return results[0] if len(results) == 1 else results

    return LoopStep(step, lambda *inputs: _measure_cost(step, inputs))


def create_perform_step(node: Apply) -> Step:
    """The step for a `node` that has no NumPy equivalent here."""
    op = node.op
    has_own_thunk = type(op).make_thunk not in (Op.make_thunk, COp.make_thunk)
    if isinstance(op, HasMultipleInnerGraph):
        return _create_opaque_step(node, must_compile=True)
    if not are_library_defined([op]):
        return _create_opaque_step(node, must_compile=has_own_thunk)
    step = _create_library_step(node)
    if not isinstance(op, Elemwise):
        return step
    element_cost = _SCALAR_LOOP_COST if isinstance(op.scalar_op, HasMultipleInnerGraph) else CALL_COST
    return LoopStep(step, lambda *inputs: element_cost * prod(np.broadcast_shapes(*map(np.shape, inputs))))
