"""Run a PyTensor graph with NumPy.

Nothing is compiled, so the first call is as fast as the rest, and on a batch of points NumPy does the work.
PyTensor's own Python backend is several times slower per node and loops over elements in some.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.random.op import RandomVariable

from .batching import create_blockwise_step
from .cost import CALL_COST, LoopStep, Step, estimate_loop_cost
from .elementwise import create_elementwise_step, get_ufunc
from .errors import EvaluationError, InvalidPointError
from .perform import create_perform_step
from .scan import create_scan_step

type Watch = Callable[[Any, Any], None]


def _create_dimshuffle_step(op: DimShuffle) -> Step:
    index = tuple(None if axis == "x" else slice(None) for axis in op.new_order) + (0,) * len(op.drop)
    order = (*op.shuffle, *op.drop)
    return lambda x: x.transpose(order)[index]


def _allocate(value: Any, *shape: Any) -> Any:
    """Unlike PyTensor's Alloc, this broadcasts an axis whose length of 1 is not static, as gradients need."""
    if any(length < 0 for length in shape):
        raise InvalidPointError("an array has a negative length")
    return np.full(tuple(map(int, shape)), value)


def _create_check_step(op: CheckAndRaise) -> Step:
    def step(value: Any, *conditions: Any) -> Any:
        if not all(conditions):
            raise InvalidPointError(op.msg)
        return value

    return step


def _create_draw_step(node: Apply, lenient: bool) -> Step:
    op = node.op

    def step(rng: np.random.Generator, size: Any, *parameters: Any) -> Any:
        try:
            value = op.rng_fn(rng, *parameters, None if size is None else tuple(size))
        except NotImplementedError, ValueError, ArithmeticError:
            if not lenient:
                raise
            static_shape = [length or 1 for length in node.outputs[1].type.shape]
            return rng, np.full(static_shape if size is None or op.ndim_supp else size, np.nan)
        return rng, np.asarray(value, dtype=op.dtype)

    return step


def _create_subprogram_step(op: OpFromGraph, lenient: bool) -> Step:
    inputs = [variable.type() for variable in op.inner_inputs]
    program = Program(inputs, op.fgraph.bind(inputs), lenient=lenient)
    return LoopStep(
        program if len(op.inner_outputs) > 1 else lambda *values: program(*values)[0],
        lambda *values: program.step_count * CALL_COST + program.estimate_cost(*values)[0],
    )


def _create_branch_step(output_count: int) -> Step:
    def step(condition: Any, *branches: Any) -> Any:
        selected = branches[:output_count] if condition else branches[output_count:]
        if isinstance(condition, Exception):
            selected = (condition,) * output_count
        return selected[0] if output_count == 1 else selected

    return step


def create_step(node: Apply, lenient: bool) -> Step:
    """A function from the values of `node.inputs` to that of its output, or to a sequence if it has several.

    It raises InvalidPointError where the node is undefined. With `lenient`, a random variable that cannot be
    simulated gives NaN.
    """
    op = node.op
    match op:
        case Elemwise():
            return create_elementwise_step(node) or create_perform_step(node)
        case DimShuffle():
            return _create_dimshuffle_step(op)
        case CAReduce(scalar_op=scalar.Add() | scalar.AND() | scalar.OR()):
            ufunc, dtype = get_ufunc(op.scalar_op), node.outputs[0].dtype
            axis = op.axis if node.inputs[0].ndim > 0 else None  # PyTensor accepts an axis for a scalar
            return lambda x: ufunc.reduce(x, axis, dtype)
        case Blockwise():
            return create_blockwise_step(node, partial(create_step, lenient=lenient), partial(Program, lenient=lenient))
        case Alloc():
            return _allocate
        case CheckAndRaise():
            return _create_check_step(op)
        case RandomVariable():
            return _create_draw_step(node, lenient)
        case OpFromGraph():
            return _create_subprogram_step(op, lenient)
        case Scan():
            return create_scan_step(op, partial(Program, lenient=lenient))
        case IfElse():
            return _create_branch_step(len(node.outputs))
    return create_perform_step(node)


def _defer_errors(step: Step, output_count: int) -> Step:
    """Make `step` return its exception, or that of an input, so that an IfElse can discard a branch that failed."""

    def find_error(values: Sequence[Any]) -> Exception | None:
        return next((value for value in values if isinstance(value, Exception)), None)

    def deferring_step(*values: Any) -> Any:
        error = find_error(values)
        if error is None:
            try:
                return step(*values)
            except Exception as raised:
                error = raised
        return error if output_count == 1 else [error] * output_count

    return LoopStep(deferring_step, lambda *values: 0 if find_error(values) else estimate_loop_cost(step, *values))


class Program:
    """The graph from `inputs` to `outputs` as a list of NumPy calls. It holds no state, so threads can share it.

    With `lenient`, a random variable that cannot be simulated gives NaN.
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable], *, lenient: bool = False):
        nodes = list(toposort(outputs, blockers=inputs))
        last_use = {variable: node for node in nodes for variable in node.inputs} | dict.fromkeys(outputs)
        indices = {variable: index for index, variable in enumerate(inputs)}
        self.step_count = len(nodes)
        self._has_branches = any(isinstance(node.op, IfElse) for node in nodes)
        self._input_count = len(inputs)
        self._registers: list[Any] = [None] * len(inputs)
        self._steps: list[tuple[Any, Step, list[int], int | list[int]]] = []
        reusable: list[int] = []  # reusing registers frees the temporaries of a large batch early

        def assign_register(variable: Variable) -> int:
            if variable not in indices:
                if variable.owner is not None and reusable:
                    indices[variable] = reusable.pop()
                else:
                    indices[variable] = len(self._registers)
                    self._registers.append(None if variable.owner else leaf_value(variable))
            return indices[variable]

        for node in nodes:
            sources = [assign_register(variable) for variable in node.inputs]
            reusable += {indices[v] for v in node.inputs if v.owner is not None and last_use[v] is node}
            targets = [assign_register(variable) for variable in node.outputs]
            step = create_step(node, lenient)
            if self._has_branches and not isinstance(node.op, IfElse):
                step = _defer_errors(step, len(targets))
            self._steps.append((node.op, step, sources, targets if len(targets) > 1 else targets[0]))
        self._outputs = [assign_register(variable) for variable in outputs]

    def __call__(self, *values: Any, watch: Watch | None = None) -> list[Any]:
        """The outputs for the input `values`. `watch` is called with each operation and each of its array results."""
        return self._run(self._steps, values, watch)

    def _run(self, steps: Sequence[Any], values: Sequence[Any], watch: Watch | None) -> list[Any]:
        registers = [*values, *self._registers[self._input_count :]]
        read = registers.__getitem__
        with np.errstate(all="ignore"):
            for op, step, sources, target in steps:
                result = step(*map(read, sources))
                if isinstance(target, int):
                    registers[target] = result
                else:
                    for index, value in zip(target, result, strict=True):
                        registers[index] = value
                if watch is not None:
                    for value in [result] if isinstance(target, int) else result:
                        if isinstance(value, np.ndarray | np.generic):
                            watch(op, value)
        outputs = [registers[index] for index in self._outputs]
        if self._has_branches:
            for output in outputs:
                if isinstance(output, Exception):
                    raise output
        return outputs

    def estimate_cost(self, *values: Any) -> tuple[int, int]:
        """The cost of a call with `values`, without the overhead of its steps, and the size of its largest array.

        Steps after one that is undefined at `values` are not counted.
        """
        sizes, loop_costs = [1], []

        def run_and_record(step: Step, *inputs: Any) -> Any:
            with suppress(InvalidPointError, EvaluationError):
                loop_costs.append(estimate_loop_cost(step, *inputs))
            return step(*inputs)

        steps = [(op, partial(run_and_record, step), *registers) for op, step, *registers in self._steps]
        with suppress(InvalidPointError, EvaluationError):
            self._run(steps, values, lambda _, result: sizes.append(result.size))
        return sum(sizes) + sum(loop_costs), max(sizes)


def leaf_value(variable: Variable) -> Any:
    """The value of a constant or a shared variable."""
    if isinstance(variable, Constant):
        return variable.data
    if isinstance(variable, SharedVariable):
        return variable.get_value(borrow=True)
    raise ValueError(f"the graph needs a value for {variable}, which is not a variable of this model")
