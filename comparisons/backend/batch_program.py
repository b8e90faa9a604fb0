"""Evaluate the graph of one point on a batch of points."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.conditional.op import IfElse
from pytensor.graph import Variable, vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.shape import Shape, Shape_i

from .cache import graph_work
from .cost import CALL_COST
from .errors import EvaluationError, InvalidPointError, describe_error
from .interpreter import Program, Watch
from .rewrites import find_dependants, inlined


class BatchProgram:
    """A program in which the inputs `varying` and all `outputs` have a leading batch axis, and `fixed` do not.

    It runs the vectorised graph. Where PyTensor cannot vectorise a node, or the vectorised graph fails, as with
    shapes that differ between points, it runs the original graph on each point. A call raises InvalidPointError if
    the graph is undefined at any of the points, and EvaluationError for any other failure.
    """

    def __init__(self, varying: Sequence[Variable], fixed: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._varying, self._fixed = list(varying), list(fixed)
        self._vectorised: Program | None = None
        with graph_work():
            self.outputs = inlined(outputs)
            # An IfElse must select its branch for each point, since the other branch may be undefined there.
            if not any(isinstance(node.op, IfElse) for node in toposort(self.outputs)):
                with suppress(Exception):
                    self._vectorised = self._vectorise()

    def _vectorise(self) -> Program:
        dependants = find_dependants(self.outputs, self._varying)
        zero = 0 * pt.sum(pt.eq(self._varying[0], 0))  # gives a constant output its batch axis
        outputs = [output if output in dependants else output + zero for output in self.outputs]
        batched = {v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in self._varying}
        vectorised = vectorize_graph(outputs, batched)
        # A function of a varying input's shape alone comes back without a batch axis.
        (zeros,) = vectorize_graph([zero], batched)
        vectorised = [
            new if new.ndim > old.ndim else new + pt.shape_padright(zeros, old.ndim)
            for new, old in zip(vectorised, outputs, strict=True)
        ]
        return Program([*batched.values(), *self._fixed], vectorised)

    @cached_property
    def _pointwise(self) -> Program:
        with graph_work():
            return Program([*self._varying, *self._fixed], self.outputs)

    @property
    def step_count(self) -> int:
        return (self._vectorised or self._pointwise).step_count

    @cached_property
    def has_computed_integers(self) -> bool:
        """Whether an integer, and so possibly an index, depends on the value of the first varying input."""
        dependants = {self._varying[0]}
        for node in toposort(self.outputs):
            if not isinstance(node.op, Shape | Shape_i) and not dependants.isdisjoint(node.inputs):
                if hasattr(node.op, "inner_inputs") or hasattr(getattr(node.op, "core_op", None), "inner_inputs"):
                    return True
                dependants.update(node.outputs)
        return any("int" in getattr(variable.type, "dtype", "") for variable in dependants)

    def __call__(self, *values: Any, watch: Watch | None = None) -> list[Any]:
        if self._vectorised is not None:
            try:
                return self._vectorised(*values, watch=watch)
            except InvalidPointError, EvaluationError, MemoryError:
                raise
            except Exception:
                pass  # the original graph either succeeds or raises the error that belongs to the model
        batches, fixed = values[: len(self._varying)], values[len(self._varying) :]
        try:
            results = [self._pointwise(*point, *fixed, watch=watch) for point in zip(*batches, strict=True)]
            return [np.array(output) for output in zip(*results, strict=True)]
        except InvalidPointError, EvaluationError, MemoryError:
            raise
        except Exception as error:
            raise EvaluationError(f"model: its graph cannot be evaluated ({describe_error(error)})") from error

    def estimate_cost(self, *values: Any) -> tuple[int, int]:
        """The cost of one more point and the size of its largest array, from `values` for a batch of one point."""
        if self._vectorised is not None:
            with suppress(Exception):
                return self._vectorised.estimate_cost(*values)
        count = len(self._varying)
        cost, largest_size = self._pointwise.estimate_cost(*(batch[0] for batch in values[:count]), *values[count:])
        return cost + CALL_COST * self._pointwise.step_count, largest_size
